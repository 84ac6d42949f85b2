"""Where the frozen executable starts."""

import gc

gc.disable()  # As `main` does for serving, but before the first import.

from bridge.frozen import bundle, late, leftovers  # noqa: E402

late.install()
leftovers.claim()
bundle.keep_libraries_to_ourselves()

from bridge.cli.main import main  # noqa: E402 (it needs `late`)

main()
