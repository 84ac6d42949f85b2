"""Finding the processes of a tree on Linux and macOS, and waiting for processes that are not our children."""

import os
import select
import subprocess
import sys
from collections import defaultdict
from collections.abc import Collection, Iterator
from contextlib import ExitStack, suppress

import anyio
from msgspec import Struct

from bridge.host.tasks import background

assert sys.platform != "win32"

HAS_PROC = sys.platform == "linux"  # Slim containers have no `ps`, and macOS has no /proc.
_WITHOUT_PIDFD_S = 0.5
_MOST_WATCHED = 16


class Row(Struct, frozen=True):
    pid: int
    parent: int
    session: int
    marked: bool


def all_pids() -> frozenset[str]:
    """The names in /proc. The kernel lists them from memory, in a fraction of a millisecond."""
    return frozenset(os.listdir("/proc") if HAS_PROC else ())


def _rows_from_proc(mark: bytes, skip: frozenset[str]) -> Iterator[Row]:
    for name in filter(str.isdecimal, all_pids() - skip):
        with suppress(OSError, ValueError):  # The process has just ended.
            with open(f"/proc/{name}/stat", "rb", buffering=0) as file:
                state, parent, _, session, *rest = file.read().rpartition(b")")[2].split()
            environment = b""
            with suppress(OSError), open(f"/proc/{name}/environ", "rb", buffering=0) as file:
                environment = file.read()
            # A process whose first thread has ended shows as a zombie, with more than one thread.
            if state not in b"ZX" or int(rest[13]) > 1:
                yield Row(int(name), int(parent), int(session), mark in environment)


def _rows_from_ps(mark: bytes) -> Iterator[Row]:
    argv = ["/bin/ps", "axeww", "-o", "pid=", "-o", "ppid=", "-o", "stat=", "-o", "command="]
    for line in subprocess.run(argv, stdin=subprocess.DEVNULL, capture_output=True, env={}).stdout.splitlines():
        with suppress(OSError, ValueError):
            pid, parent, state, command = line.split(None, 3)
            if not state.startswith(b"Z"):
                yield Row(int(pid), int(parent), os.getsid(int(pid)), mark in command)


def members(
    mark: str, sessions: Collection[int], known: Collection[int] = (), skip: frozenset[str] = frozenset()
) -> list[Row]:
    """The live processes that have `mark` in their environment, are in `sessions` or are `known`, with descendants.

    A process escapes only if it has changed its session, its environment and its parent.
    """
    rows = _rows_from_proc(mark.encode(), skip) if HAS_PROC else _rows_from_ps(mark.encode())
    found: list[Row] = []
    others: dict[int, list[Row]] = defaultdict(list)
    for row in rows:
        if row.marked or row.session in sessions or row.pid in known:
            found.append(row)
        else:
            others[row.parent].append(row)
    for row in found:
        found.extend(others.pop(row.pid, ()))
    return found


def _exit_descriptor(pid: int, stack: ExitStack) -> int:
    """A descriptor that becomes readable when the process ends."""
    if sys.platform == "linux":
        descriptor = os.pidfd_open(pid)
        stack.callback(os.close, descriptor)
    else:
        queue = select.kqueue()
        stack.callback(queue.close)
        queue.control([select.kevent(pid, select.KQ_FILTER_PROC, select.KQ_EV_ADD, select.KQ_NOTE_EXIT)], 0)
        descriptor = queue.fileno()
    stack.callback(anyio.notify_closing, descriptor)
    return descriptor


async def until_one_ends(pids: list[int]) -> None:
    ended = anyio.Event()

    async def watch(descriptor: int) -> None:
        await anyio.wait_readable(descriptor)
        ended.set()

    with ExitStack() as stack:
        try:
            descriptors = [_exit_descriptor(pid, stack) for pid in pids[:_MOST_WATCHED]]
        except ProcessLookupError:
            return
        except (OSError, AttributeError):  # Before Linux 5.3, or in a Python that was built for it.
            await anyio.sleep(_WITHOUT_PIDFD_S)
            return
        async with background() as tasks:
            for descriptor in descriptors:
                tasks.start_soon(watch, descriptor)
            await ended.wait()
