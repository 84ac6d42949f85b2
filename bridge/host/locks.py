"""Locks between processes, of the kind that rpi takes on a transcript. The system frees them when their holder dies."""

import os
import sys
import time
from errno import ETIMEDOUT
from io import FileIO

_RETRY_S = 0.005


def try_lock(file: str | os.PathLike[str]) -> FileIO | None:
    """The lock is held until what is returned is closed. None if another holds it. The file itself means nothing."""
    lock = FileIO(os.open(file, os.O_RDWR | os.O_CREAT, 0o600), "r+")
    try:
        if sys.platform == "win32":
            import msvcrt

            msvcrt.locking(lock.fileno(), msvcrt.LK_NBLCK, 1)
        else:
            import fcntl

            fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
    except OSError as error:
        lock.close()
        if isinstance(error, BlockingIOError | PermissionError):
            return None
        raise
    return lock


def shared_lock(file: str | os.PathLike[str]) -> FileIO:
    """Any number may hold it, and `try_lock` fails meanwhile. It does nothing on Windows."""
    lock = FileIO(os.open(file, os.O_RDWR | os.O_CREAT, 0o600), "r+")
    if sys.platform != "win32":
        import fcntl

        fcntl.flock(lock, fcntl.LOCK_SH)
    return lock


def is_locked(file: str | os.PathLike[str]) -> bool:
    if not os.path.exists(file):
        return False
    if lock := try_lock(file):
        lock.close()
    return lock is None


def locked(file: str | os.PathLike[str], wait_s: float) -> FileIO:
    deadline = time.monotonic() + wait_s
    while not (lock := try_lock(file)):
        if time.monotonic() > deadline:
            raise TimeoutError(ETIMEDOUT, "Another process does not release its lock", str(file))
        time.sleep(_RETRY_S)
    return lock
