"""The built plugin, and a copy of it that rpi can load."""

import sys
from contextlib import suppress
from functools import cache
from pathlib import Path

from bridge import __version__
from bridge.config import Config
from bridge.errors import BridgeError
from bridge.host.files import write_atomically
from bridge.rpi.tool_names import PLUGIN_LIBRARY
from bridge.rpi_flags import has_flag

SUFFIX = {"win32": ".dll", "darwin": ".dylib"}.get(sys.platform, ".so")
BUILT = Path(__file__).with_name("plugin.bin")


@cache
def plugin_bytes() -> bytes | None:
    """Kept in memory, because a temp cleaner may remove the folder that we were unpacked to."""
    try:
        return BUILT.read_bytes()
    except OSError:
        return None


def install_plugin(session_root: Path) -> list[str]:
    """Gives the arguments with which rpi loads it. The copy is checked before each start of rpi."""
    if (library := plugin_bytes()) is None:
        return []
    path = session_root / ".gate" / f"{__version__}-{len(library)}" / f"{PLUGIN_LIBRARY}{SUFFIX}"
    if not _holds(path, library):
        try:
            write_atomically(path, library, mode=0o700)
        except PermissionError:  # Another bridge may have been quicker, and Windows replaces no library that is loaded.
            if not _holds(path, library):
                raise
    return [f"--extension={path}"]


def _holds(path: Path, library: bytes) -> bool:
    with suppress(OSError):
        return path.read_bytes() == library
    return False


def missing_plugin(config: Config) -> BridgeError:
    if has_flag(config.rpi_args, "--no-extensions"):
        remedy = "Remove --no-extensions"
    elif not plugin_bytes():
        remedy = "This installation has no plugin: install the bridge again"
    else:
        remedy = f"Check that {config.session_dir} allows programs to run and that rpi is a glibc build on Linux"
    return BridgeError(
        "extension_setup_error",
        f"rpi did not load the bridge's plugin, so its tools would run unasked. {remedy}, or start with --bypass.",
    )
