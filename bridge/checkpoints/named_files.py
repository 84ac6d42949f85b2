"""Copies of the files that a command names, where no snapshot holds them, as in an ignored folder."""

import os
import stat
from collections.abc import Callable, Iterable
from contextlib import suppress

from bridge.checkpoints.objects import Objects
from bridge.checkpoints.scanner import SNAPSHOT_BYTES
from bridge.checkpoints.state import MB, State, blob_of, look
from bridge.workspace.named_paths import FILE_BYTES

_INPUTS_BYTES = 8 * MB  # In all. Most are only read, so their copies must cost little.


def keep_named(
    targets: Iterable[str], inputs: Iterable[str], objects: Objects, room: Callable[[], int]
) -> dict[str, State | None]:
    """Gives the state of each file that is now kept. `room` tells how many more bytes the disk can spare."""
    kept: dict[str, State | None] = {}
    for paths, limit in ((targets, SNAPSHOT_BYTES), (inputs, _INPUTS_BYTES)):
        files = sorted((size, path) for path in paths if path not in kept and (size := _size(path)) is not None)
        left = min(limit, room()) if files else 0
        for size, path in files:
            left -= size
            if left >= 0 and size <= FILE_BYTES and blob_of(state := look(path, objects.add).state):
                kept[path] = state
    return kept


def _size(path: str) -> int | None:
    """None unless it is a regular file."""
    with suppress(OSError):
        if stat.S_ISREG((status := os.lstat(path)).st_mode):
            return status.st_size
    return None
