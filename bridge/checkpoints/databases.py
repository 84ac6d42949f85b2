"""SQLite spreads a database over several files, which make sense only as they were at one moment. It blocks."""

import os
from collections.abc import Iterable
from contextlib import suppress

from bridge.host.no_follow import FILE_FLAGS

_ENDINGS = ("-wal", "-shm", "-journal")
_HEADER = b"SQLite format 3\0"


def databases_among(paths: Iterable[str]) -> list[list[str]]:
    """For each database that one of the paths belongs to: its own file, and then those that may lie beside it."""
    mains = set()
    for path in paths:
        main = next((path.removesuffix(ending) for ending in _ENDINGS if path.endswith(ending)), path)
        has_parts = main != path or any(os.access(main + ending, os.F_OK) for ending in _ENDINGS)
        if has_parts and _may_be_database(main):
            mains.add(main)
    return [[main, *(main + ending for ending in _ENDINGS)] for main in sorted(mains)]


def _may_be_database(path: str) -> bool:
    with suppress(OSError), open(path, "rb", opener=lambda name, flags: os.open(name, flags | FILE_FLAGS)) as file:
        return file.read(len(_HEADER)) in (_HEADER, b"")
    return not os.path.lexists(path)
