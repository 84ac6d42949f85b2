"""The built gate, and a copy of it that rpi can load."""

import sys
from contextlib import suppress
from functools import cache
from pathlib import Path

from bridge import __version__
from bridge.host.files import write_atomically
from bridge.rpi.tool_names import GATE_LIBRARY

SUFFIX = {"win32": ".dll", "darwin": ".dylib"}.get(sys.platform, ".so")
BUILT = Path(__file__).with_name("plugin.bin")


@cache
def gate_bytes() -> bytes | None:
    """Kept in memory, because a temp cleaner may remove the folder that we were unpacked to."""
    try:
        return BUILT.read_bytes()
    except OSError:
        return None


def install_gate(session_root: Path) -> Path | None:
    """Checked before each start of rpi. None if this installation has no gate."""
    if (library := gate_bytes()) is None:
        return None
    path = session_root / ".gate" / f"{__version__}-{len(library)}" / f"{GATE_LIBRARY}{SUFFIX}"
    with suppress(OSError):
        if path.read_bytes() == library:
            return path
    write_atomically(path, library, mode=0o700)
    return path
