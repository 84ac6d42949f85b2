"""Files that also have a name outside the workspace, which a write inside would change too.

uv and pnpm link each package from a store that all the user's projects share.
"""

import os
import shutil
import stat
from collections import Counter
from collections.abc import Iterable
from contextlib import closing, suppress

from bridge.host.no_follow import FILE_FLAGS
from bridge.workspace.replacing import ChangedMeanwhile, FileDraft, stamp_of

_RESERVE_BYTES = 1024 * 1024 * 1024  # We never take the last of a disk.


def linked_beyond(paths: Iterable[str]) -> list[str]:
    """Those that have more names than are among `paths`."""
    found = {}
    for path in paths:
        with suppress(OSError):
            found[path] = os.lstat(path)
    inside = Counter((status.st_dev, status.st_ino) for status in found.values())
    return [path for path, status in found.items() if status.st_nlink > inside[status.st_dev, status.st_ino]]


def give_own_copy(path: str) -> bool:
    """Part the file from its other names, with the same bytes, mode and times. False if that cannot be done."""
    with suppress(OSError, ChangedMeanwhile), closing(FileDraft(path)) as draft:
        with open(path, "rb", opener=lambda name, flags: os.open(name, flags | FILE_FLAGS)) as file:
            status = os.fstat(file.fileno())
            room = shutil.disk_usage(path).free - _RESERVE_BYTES
            if not stat.S_ISREG(status.st_mode) or status.st_size > room:
                return False
            draft.copy(file, status)
        draft.put_in_place(stamp_of(status))
        return True
    return False
