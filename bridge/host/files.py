"""Files that are private to the user and never half-written, and what Windows needs besides. All of it blocks."""

import os
import sys
import time
import uuid
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import TypeVar

CLOCK_TICK_NS = 20_000_000  # File times come from a clock that moves in steps of up to this much, and so lags ours.
_PAUSES_S = (0.01, 0.02, 0.05, 0.1, 0.2, 0.4, 0.6, 0.6) if sys.platform == "win32" else ()
_MAX_PLAIN_PATH_CHARS = 259

T = TypeVar("T")


def patiently(action: Callable[[], T]) -> T:
    """For renaming or removing, which Windows refuses while a virus scanner or an indexer has a file open."""
    for pause in _PAUSES_S:
        try:
            return action()
        except PermissionError:
            time.sleep(pause)
    return action()


def long_path(path: str, room: int = 0) -> str:
    """Windows takes a long absolute path only with a prefix. `room` is for the names that will be added to it."""
    if sys.platform != "win32" or len(path) + room <= _MAX_PLAIN_PATH_CHARS:
        return path
    return verbatim(os.path.normpath(path))


def for_any_depth(folder: Path) -> Path:
    """For walking or removing a folder, whose files may have long paths."""
    return Path(long_path(str(folder), room=_MAX_PLAIN_PATH_CHARS))


def verbatim(path: str) -> str:
    """A normalised Windows path, with the prefix that tells the system to take it as it is."""
    if path.startswith("\\\\?\\"):
        return path
    return f"\\\\?\\UNC{path[1:]}" if path.startswith("\\\\") else f"\\\\?\\{path}"


def make_private_folder(folder: Path) -> None:
    if not folder.is_dir():
        make_private_folder(folder.parent)
        folder.mkdir(mode=0o700, exist_ok=True)


def age_s(path: Path) -> float:
    """Since it was last changed. What is not there is endlessly old."""
    try:
        return time.time() - path.stat().st_mtime
    except OSError:
        return float("inf")


def append(path: Path, data: bytes | bytearray, *, durable: bool = False) -> None:
    make_private_folder(path.parent)
    with open(path, "ab", opener=partial(os.open, mode=0o600)) as file:
        file.write(data)
        if durable:
            file.flush()
            os.fsync(file.fileno())


def write_atomically(path: Path, data: bytes, *, mode: int = 0o600, durable: bool = False) -> None:
    """Replace `path` in one step. `durable` waits for the disk, for files that we could not make again."""
    make_private_folder(path.parent)
    draft = path.with_name(f".{uuid.uuid4().hex[:12]}.tmp")
    try:
        with open(draft, "xb", opener=partial(os.open, mode=0o600)) as file:
            file.write(data)
            if durable:
                file.flush()
                os.fsync(file.fileno())
        os.chmod(draft, mode)
        patiently(lambda: os.replace(draft, path))
    except BaseException:
        draft.unlink(missing_ok=True)
        raise
