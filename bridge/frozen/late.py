"""Native libraries that the frozen executable unpacks only when they are first imported.

The launcher unpacks every file that it knows of before any of our code runs. So the build hides the large ones
from it, as modules that hold bytes; `build/late_files.py` writes them, with the index. Where there is a
cache, the unpack folder gets only links to the files in that.
"""

import _imp
import os
import sys
from collections.abc import Iterator, Sequence

from bridge.frozen import cache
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


def cache_folder() -> str | None:
    return cache.folder_for(__import__("_late_index").BUILD)


def unpack(name: str) -> None:
    if name not in _needs:
        return
    assert UNPACKED
    _imp.acquire_lock()  # A finder holds it already, so a lock of our own could deadlock with it.
    try:
        cache.own_folder(UNPACKED)  # If a temp cleaner has removed it, another user could have taken its name.
        files = {relative: _content(holders) for relative, holders in _needs[name]}
        if not (missing := [relative for relative in files if not os.path.exists(os.path.join(UNPACKED, relative))]):
            return
        kept = _kept(files)
        for relative in missing:
            path = os.path.join(UNPACKED, relative)
            if kept:
                _link(path, os.path.join(kept, relative))
            else:
                cache.write(path, files[relative])
            sys.path_importer_cache.pop(os.path.dirname(path), None)  # The finders remember folders as they were.
    finally:
        _imp.release_lock()


def _content(holders: list[str]) -> cache.Content:
    def pieces() -> Iterator[bytes]:
        for holder in holders:
            __import__(holder)
            yield sys.modules.pop(holder).DATA

    return pieces


def _kept(files: dict[str, cache.Content]) -> str | None:
    """The cache, once it holds all these files: macOS looks for a module's libraries beside the module's real file."""
    if folder := cache_folder():
        try:
            cache.keep(folder, files)
        except OSError:  # A full disk or a read-only home must only make the start slower.
            return None
    return folder


def _link(path: str, target: str) -> None:
    os.makedirs(os.path.dirname(path), exist_ok=True)
    if os.path.islink(path):  # The cache has been emptied while we ran.
        os.unlink(path)
    os.symlink(target, path)
