"""Where the frozen executable starts."""

from bridge.frozen import late, leftovers

late.install()
leftovers.claim()

from bridge.cli.main import main  # noqa: E402 (it needs `late`)

main()
