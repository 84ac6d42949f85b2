"""Process trees on Linux and macOS. Each has a session of its own, and a mark in its environment."""

import itertools
import os
import signal
import subprocess
import sys
from collections.abc import Collection
from contextlib import suppress

import anyio
import anyio.to_thread
from anyio.abc import Process

from bridge.host import process_table, sweeper
from bridge.host.tree import READ_BYTES, Launch, Tree

assert sys.platform != "win32"

_PIPE_CLOSING_S = 0.01
_DYING_S = 2  # A process that waits for a dead disk cannot be killed, and must not hold us up.


class Trees:
    """Owns the sweeper, which ends the trees that were started here if we are killed."""

    def __init__(self) -> None:
        self._variable = sweeper.new_variable()
        self._numbers = itertools.count(1)
        self._leaders: set[int] = set()
        self._sweeper: sweeper.Sweeper | None = None
        self._starting = anyio.Lock(fast_acquire=True)

    async def start(self, launch: Launch) -> Tree:
        """Raises `OSError` if the program cannot start."""
        value = f"{next(self._numbers)}."  # The dot keeps the first mark from matching the tenth.
        with anyio.CancelScope(shield=True):
            async with self._starting:
                if not (self._sweeper and self._sweeper.alive):
                    await self.aclose()
                    self._sweeper = await sweeper.Sweeper.start(self._variable)
            older = process_table.all_pids()
            output, theirs = os.pipe()
            try:
                leader = await anyio.open_process(
                    launch.argv,
                    stdin=subprocess.DEVNULL if launch.stdin is None else launch.stdin,
                    stdout=theirs,
                    stderr=theirs,
                    cwd=launch.cwd,
                    env={**launch.env, self._variable: value},
                    pass_fds=launch.inherited,
                    start_new_session=True,
                )
            except BaseException:
                os.close(output)
                raise
            finally:
                os.close(theirs)
        return _Tree(self, leader, output, f"{self._variable}={value}", older)

    def _set_leader(self, pid: int, *, ours: bool) -> None:
        if ours:
            self._leaders.add(pid)
        else:
            self._leaders.discard(pid)
        if self._sweeper:
            self._sweeper.watch(self._leaders)

    async def aclose(self) -> None:
        """Kill whatever still bears our mark."""
        last, self._sweeper = self._sweeper, None
        if last:
            await last.sweep()


def _signal(pids: Collection[int], number: int) -> None:
    for pid in sorted(pids):  # Oldest first, or a shell could see its child end and exit before its own signal.
        with suppress(OSError):
            os.kill(pid, number)


class _Tree:
    def __init__(self, trees: Trees, leader: Process, output: int, mark: str, older: frozenset[str]) -> None:
        os.set_blocking(output, False)
        self._trees = trees
        self._leader = leader
        self._output = output
        self._mark = mark
        self._older = older
        self._sessions = {leader.pid}
        self._output_ended = anyio.Event()
        self._empty = False
        trees._set_leader(leader.pid, ours=True)

    async def read(self) -> bytes:
        await anyio.wait_readable(self._output)
        data = os.read(self._output, READ_BYTES)
        if not data:
            self._output_ended.set()
        return data

    async def wait(self) -> int:
        status = await self._leader.wait()
        return status if status >= 0 else 128 - status

    async def wait_for_all(self) -> None:
        if await self._may_have_left_some():
            await self._until_gone((), self._older)
        self._empty = True

    async def _may_have_left_some(self) -> bool:
        """Spares most commands the reading of the process table."""
        if process_table.HAS_PROC:
            return bool(process_table.all_pids() - self._older)
        with suppress(OSError):
            os.killpg(self._leader.pid, 0)
            return True
        with anyio.move_on_after(_PIPE_CLOSING_S):
            await self._output_ended.wait()
        return not self._output_ended.is_set()

    async def _members(self, known: Collection[int] = (), skip: frozenset[str] = frozenset()) -> list[int]:
        rows = await anyio.to_thread.run_sync(process_table.members, self._mark, self._sessions, known, skip)
        if not any(row.session in self._sessions for row in rows):
            self._forget_session()
        return [row.pid for row in rows]

    def _forget_session(self) -> None:
        """Once a session is empty, the system may give its number to a stranger."""
        if self._sessions:
            self._sessions = set()
            self._trees._set_leader(self._leader.pid, ours=False)

    async def _until_gone(self, known: Collection[int], skip: frozenset[str] = frozenset()) -> None:
        # A process that forks and ends while we read the table hides its child, so an empty table is read twice.
        while pids := await self._members(known, skip) or await self._members(known, skip):
            await process_table.until_one_ends(pids)

    async def is_alive(self) -> bool:
        return bool(await self._members((), self._older))

    async def kill(self, grace_s: float = 0) -> None:
        if not self._empty:
            with anyio.CancelScope(shield=True):
                await self._kill(grace_s)
            self._empty = True

    async def aclose(self) -> None:
        await self.kill()
        self._forget_session()
        anyio.notify_closing(self._output)
        os.close(self._output)

    async def _kill(self, grace_s: float) -> None:
        asked: list[int] = []
        if grace_s:
            _signal(asked := await self._members(), signal.SIGTERM)
            with anyio.move_on_after(grace_s):
                await self._until_gone(asked)
        # A stopped process cannot start another, and its children keep it as their parent until we have found them.
        stopped: set[int] = set()
        with anyio.move_on_after(_DYING_S):
            while more := set(await self._members({*asked, *stopped})) - stopped:
                _signal(more, signal.SIGSTOP)
                stopped |= more
        _signal(stopped, signal.SIGKILL)
        with anyio.move_on_after(_DYING_S):
            await self._leader.wait()
            await self._until_gone(stopped, self._older)
