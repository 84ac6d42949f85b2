"""Telling the user's Unix sockets from those of confined commands, on Linux.

Whoever sees a socket's file can connect to it, even on a read-only mount. So each of the user's must be covered.
"""

import errno
import os
import re
import socket
import stat
import sys
from collections.abc import Callable, Collection, Iterable
from contextlib import ExitStack, suppress
from functools import lru_cache
from pathlib import Path

from bridge.network.listeners import NETLINK, SOCK_DIAG, UNIX, socket_files
from bridge.workspace.paths import is_below

_ABSOLUTE_NAME = re.compile(rb"(?m)^\S+:(?: +\S+){6} (/.*)$")  # In /proc/net/unix.
_real = lru_cache(maxsize=4096)(os.path.realpath)  # A desktop has hundreds, and they are read for each command.


def _is_alive(file: int) -> bool:
    """A file whose socket was closed leads nowhere for good. No server notices the `connect` of a datagram socket."""
    with socket.socket(UNIX, socket.SOCK_DGRAM) as probe:
        return stat.S_ISSOCK(os.fstat(file).st_mode) and probe.connect_ex(f"/proc/self/fd/{file}") != errno.ECONNREFUSED


def _open_live(paths: Iterable[str], opened: ExitStack) -> dict[str, int]:
    """A path may be too long for an address, and may come to name another socket while we look."""
    live: dict[str, int] = {}
    for path in paths:
        with suppress(OSError), ExitStack() as one:
            if sys.platform == "linux":
                one.callback(os.close, file := os.open(path, os.O_PATH | os.O_NOFOLLOW))
                if _is_alive(file):
                    live[path] = file
                    opened.push(one.pop_all())
    return live


def users_sockets(found: Collection[str], shown: Collection[str], own_files: Callable[[], set[int]]) -> list[str]:
    """`found` are the socket files in the searched folders. `own_files` gives those of the sandbox's network.

    The system's table adds those in any other folder that is shown. It lacks those of containers.
    """
    named = map(_real, map(os.fsdecode, _ABSOLUTE_NAME.findall(Path("/proc/net/unix").read_bytes())))
    with ExitStack() as opened:
        users = set(_open_live({path for path in named if is_below(path, shown)}, opened))
        if live := _open_live(found, opened):
            ours = set[int]()
            with suppress(OSError), socket.socket(NETLINK, socket.SOCK_RAW, SOCK_DIAG) as table:
                ours = own_files() - socket_files(table)  # A file on another disk may have the same inode.
            # One of a command's own is missing from the table if it was closed meanwhile.
            users |= {
                path for path, file in live.items() if os.fstat(file).st_ino % 2**32 not in ours and _is_alive(file)
            }
    return sorted(users)
