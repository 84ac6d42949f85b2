"""Native libraries that the frozen executable unpacks only when they are first imported.

The launcher unpacks every file that it knows of before any of our code runs. So the build hides the large ones
from it, as modules that hold bytes; `build/late_files.py` writes them, with the index.
"""

import _imp
import os
import sys
from collections.abc import Sequence

from bridge.frozen.bundle import UNPACKED

BASE_LIBRARY = "base_library.zip"
PACKED_RPI = "packed/rpi.exe" if sys.platform == "win32" else "packed/rpi"

# By module or file name: each file's path, and the modules that hold its pieces.
_needs: dict[str, list[tuple[str, list[str]]]] = {}


class _Finder:
    @staticmethod
    def find_spec(name: str, path: Sequence[str] | None, target: object = None) -> None:
        """Finds nothing itself, but puts the files where the usual finders look."""
        try:
            # The codecs lie in the one archive that the launcher unpacks, and a temp cleaner may have removed it.
            unpack(BASE_LIBRARY if name.startswith("encodings.") else name)
        except OSError as error:
            raise ImportError(f"cannot unpack {name}: {error}") from error


def install() -> None:
    if sys.platform == "linux":
        # This name stays valid when the executable is replaced or removed while we run.
        sys.modules["pyimod02_importers"].pyz_archive._filename = "/proc/self/exe"
    _needs.update(__import__("_late_index").NEEDS)
    sys.meta_path.insert(0, _Finder)


def packed_rpi() -> str | None:
    """The rpi inside this executable, if it was built with one."""
    if not UNPACKED:
        return None
    unpack(PACKED_RPI)
    path = os.path.join(UNPACKED, PACKED_RPI)
    return path if os.path.isfile(path) else None


def unpack(name: str) -> None:
    if name not in _needs:
        return
    assert UNPACKED
    _imp.acquire_lock()  # A finder holds it already, so a lock of our own could deadlock with it.
    try:
        _own_folder(UNPACKED)
        for relative, holders in _needs[name]:
            path = os.path.join(UNPACKED, relative)
            if not os.path.exists(path):
                os.makedirs(os.path.dirname(path), exist_ok=True)
                with open(os.open(f"{path}.part", os.O_WRONLY | os.O_CREAT | os.O_TRUNC, 0o700), "wb") as file:
                    for holder in holders:
                        file.write(__import__(holder).DATA)
                        del sys.modules[holder]
                os.replace(f"{path}.part", path)
                # The finders remember folders as they were.
                sys.path_importer_cache.pop(os.path.dirname(path), None)
    finally:
        _imp.release_lock()


def _own_folder(folder: str) -> None:
    """If a temp cleaner has removed it, another user could have taken its name."""
    os.makedirs(folder, mode=0o700, exist_ok=True)
    if sys.platform != "win32" and os.lstat(folder).st_uid != os.geteuid():
        raise PermissionError(f"{folder} belongs to another user")
