"""Unpack folders. The launcher removes its own on a clean exit, but editors usually end it with SIGKILL."""

import os
import sys
import time
from contextlib import suppress
from io import FileIO

from bridge.frozen import cache, late
from bridge.frozen.bundle import UNPACKED
from bridge.host.locks import is_locked, locked

_OURS = os.path.join("bridge", "rpi", "plugin.bin")
_LOCK = "in-use.lock"
_START_UP_S = 600  # A folder with no lock yet may belong to a bridge that is starting.
_LAUNCHER_S = 60  # An empty lock is about to be taken, or its folder is about to be removed by the launcher.
_CHECK_S = 1  # Another bridge's sweep takes the lock for a moment.

_held: list[FileIO] = []


def claim() -> None:
    """Hold a lock for as long as this process lives. It has content until `hand_back`."""
    assert UNPACKED
    with suppress(OSError):
        _held.append(lock := locked(os.path.join(UNPACKED, _LOCK), _CHECK_S))
        lock.write(b"\n")


def hand_back() -> None:
    """Call it before exiting. If a sweep removed the folder first, Windows' launcher would try for 15 s to do so."""
    for lock in _held:
        with suppress(OSError):
            lock.truncate(0)


def sweep() -> None:
    """Remove the folders beside ours that are provably this program's, this user's and unused."""
    if not UNPACKED:
        return
    with suppress(OSError), os.scandir(os.path.dirname(UNPACKED)) as entries:
        for entry in entries:
            with suppress(OSError):
                if entry.name.startswith("_MEI") and entry.path != UNPACKED and _is_abandoned(entry):
                    _remove(entry.path)
    if ours := late.cache_folder():
        with suppress(OSError):
            for folder in cache.unused_beside(ours):
                _remove(folder)


def _remove(folder: str) -> None:
    import shutil  # Most starts find nothing to remove.

    shutil.rmtree(folder)


def _is_abandoned(folder: os.DirEntry[str]) -> bool:
    status, lock = folder.stat(follow_symlinks=False), os.path.join(folder.path, _LOCK)
    if folder.is_symlink() or not os.path.isfile(os.path.join(folder.path, _OURS)):
        return False
    if sys.platform != "win32" and status.st_uid != os.geteuid():
        return False
    if not os.path.exists(lock):
        return time.time() - status.st_mtime > _START_UP_S
    # Asked again, because a bridge that is ending empties its lock just before it lets go of it.
    return _was_left(lock) and not is_locked(lock) and _was_left(lock)


def _was_left(lock: str) -> bool:
    status = os.stat(lock)
    return status.st_size > 0 or time.time() - status.st_mtime > _LAUNCHER_S
