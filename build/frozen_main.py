"""Where the frozen executable starts."""

from bridge.frozen import bundle, late, leftovers

late.install()
leftovers.claim()
bundle.keep_libraries_to_ourselves()

from bridge.cli.main import main  # noqa: E402 (it needs `late`)

main()
