"""Where the frozen executable starts."""

from bridge.frozen import bundle, late, leftovers

late.install()
assert bundle.UNPACKED
leftovers.claim(bundle.UNPACKED)

from bridge.cli.main import main  # noqa: E402 (it needs `late`)

main()
