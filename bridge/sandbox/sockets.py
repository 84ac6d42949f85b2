"""Telling the user's Unix sockets from those of confined commands, on Linux.

Whoever sees a socket's file can connect to it, even on a read-only mount. So each of the user's must be covered.
"""

import errno
import os
import re
import socket
import stat
import sys
from collections.abc import Collection, Iterator
from contextlib import suppress
from functools import lru_cache
from pathlib import Path

from bridge.workspace.git import stamps
from bridge.workspace.paths import is_below

_NAME = re.compile(rb"(?m)^\S+:(?: +\S+){6} ([^@\n].*)$")  # In /proc/net/unix. An abstract name starts with "@".
_real = lru_cache(maxsize=4096)(os.path.realpath)  # A desktop has hundreds, and they are read for each command.


def _names_in(table: bytes) -> set[str]:
    """As they were given to `bind`, and so perhaps relative."""
    return set(map(os.fsdecode, _NAME.findall(table)))


def _is_among(path: str, names: Collection[str]) -> bool:
    alike = (name for name in names if os.path.basename(name) == os.path.basename(path))
    return any(not os.path.isabs(name) or os.path.realpath(name) == path for name in alike)


def _is_alive(path: str) -> bool:
    """A file whose socket was closed leads nowhere for good. No server notices the `connect` of a datagram socket."""
    if sys.platform == "linux":
        with suppress(OSError), socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM) as probe:
            file = os.open(path, os.O_PATH | os.O_NOFOLLOW)  # The path may be too long for an address.
            try:
                is_socket = stat.S_ISSOCK(os.fstat(file).st_mode)
                return is_socket and probe.connect_ex(f"/proc/self/fd/{file}") != errno.ECONNREFUSED
            finally:
                os.close(file)
    return False


def users_sockets(found: Collection[str], shown: Collection[str], own_table: int | None) -> Iterator[str]:
    """`found` are the socket files in the searched folders. `own_table` is the open table of the sandbox's network.

    The system's table adds those in any other folder that is shown. It lacks those of containers.
    """
    theirs = _names_in(Path("/proc/net/unix").read_bytes())
    yield from (path for path in map(_real, filter(os.path.isabs, theirs)) if is_below(path, shown) and _is_alive(path))
    if found:
        before = stamps(found)  # A command's own socket may be closed and made again while we look.
        ours = set[str]()
        if own_table is not None:
            with open(own_table, "rb", closefd=False) as table:
                table.seek(0)
                ours = _names_in(table.read())
        foreign = (path for path in found if not _is_among(path, ours) or _is_among(path, theirs))
        yield from (path for path in foreign if _is_alive(path) and any(now in before for now in stamps([path])))
