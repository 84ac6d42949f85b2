"""Locks between processes, of the kind that rpi takes on a transcript. The system frees them when their holder dies.

filelock is not used, because a session needs these as it opens, and that library is slow to import.
"""

import os
import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager
from errno import ETIMEDOUT
from pathlib import Path
from typing import BinaryIO

_RETRY_S = 0.005


def try_lock(file: str | Path) -> BinaryIO | None:
    """The lock is held until what is returned is closed. None if another holds it. The file itself means nothing."""
    lock = open(os.open(file, os.O_RDWR | os.O_CREAT, 0o600), "r+b", buffering=0)  # noqa: SIM115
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


def is_locked(file: str | Path) -> bool:
    if not os.path.exists(file):
        return False
    if lock := try_lock(file):
        lock.close()
    return lock is None


@contextmanager
def locked(file: Path, wait_s: float) -> Iterator[None]:
    deadline = time.monotonic() + wait_s
    while not (lock := try_lock(file)):
        if time.monotonic() > deadline:
            raise TimeoutError(ETIMEDOUT, "Another process does not release its lock", str(file))
        time.sleep(_RETRY_S)
    with lock:
        yield
