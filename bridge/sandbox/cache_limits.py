"""Emptying a project's caches when they have grown too large, or have long been unused. It blocks."""

import os
import shutil
from collections.abc import Callable
from contextlib import suppress
from io import FileIO
from pathlib import Path

from bridge.host.files import age_s, make_private_folder
from bridge.host.locks import shared_lock, try_lock
from bridge.workspace.links import entries_below, entries_in

HELD = "held"  # The part of a project's folder that is emptied.
MAX_BYTES = 10 * 1024**3
_KEPT_S = 30 * 24 * 3600
_BETWEEN_LOOKS_S = 600
_LOCK, _LOOKED = "lock", "looked"


def in_use(folder: Path) -> FileIO:
    """No thread empties it until this is closed."""
    make_private_folder(folder)
    lock = shared_lock(folder / _LOCK)
    os.utime(folder / _LOCK)
    return lock


def trim(own: Path, is_closing: Callable[[], bool]) -> None:
    """Caches that a command is using are left for later."""
    if age_s(own / _LOOKED) < _BETWEEN_LOOKS_S:
        return
    with suppress(OSError):
        (own / _LOOKED).touch()
        unused = [Path(each) for each in entries_in(str(own.parent)) if age_s(Path(each, _LOCK)) > _KEPT_S]
        for folder in [*unused, own] if _is_too_large(own, is_closing) else unused:
            if (folder / HELD).exists() and (lock := try_lock(folder / _LOCK)):
                with lock:
                    (folder / HELD).rename(folder / f"gone-{os.urandom(6).hex()}")
        for gone in own.parent.glob("*/gone-*"):
            _remove(gone)


def _is_too_large(folder: Path, is_closing: Callable[[], bool]) -> bool:
    size = 0
    for entry in entries_below(str(folder / HELD)):
        with suppress(OSError):
            size += entry.stat(follow_symlinks=False).st_size
        if size > MAX_BYTES or is_closing():
            break
    return size > MAX_BYTES


def _remove(folder: Path) -> None:
    for entry in entries_below(str(folder)):
        with suppress(OSError):
            if entry.is_dir(follow_symlinks=False):  # Go makes its folders read-only.
                os.chmod(entry.path, 0o700)
    shutil.rmtree(folder, ignore_errors=True)
