"""Child processes that end with us, however we end."""

import sys
from collections.abc import AsyncIterator, Mapping, Sequence
from contextlib import asynccontextmanager, suppress
from pathlib import Path

import anyio
from anyio.abc import ByteReceiveStream

from bridge.host.spawned import Spawned

if sys.platform == "win32":
    from bridge.host.windows import spawn
else:
    from bridge.host.posix import spawn

STOP_GRACE_S = 2
_STDERR_TAIL_BYTES = 4096
_LAST_WORDS_S = 0.2
_STREAM_GONE = (anyio.BrokenResourceError, anyio.ClosedResourceError, OSError)


class Child:
    def __init__(self, spawned: Spawned) -> None:
        self._spawned = spawned
        self._writing = anyio.Lock(fast_acquire=True)
        self._stderr = b""
        self._stderr_ended = anyio.Event()
        self.stdout: ByteReceiveStream = spawned.stdout

    async def send(self, data: bytes) -> None:
        """Write to the child's stdin. A child that is gone is noticed by `wait`, not here."""
        async with self._writing:
            with suppress(*_STREAM_GONE):
                await self._spawned.stdin.send(data)

    async def wait(self) -> int:
        """The exit status. A grandchild that keeps the pipes open delays it only for a moment."""
        status = await self._spawned.process.wait()
        with anyio.move_on_after(_LAST_WORDS_S):
            await self._stderr_ended.wait()
        return status

    @property
    def stderr_tail(self) -> str:
        return self._stderr.decode(errors="replace").strip()

    async def _keep_stderr_tail(self) -> None:
        with suppress(*_STREAM_GONE):
            async for data in self._spawned.stderr:
                self._stderr = (self._stderr + data)[-_STDERR_TAIL_BYTES:]
        self._stderr_ended.set()


@asynccontextmanager
async def open_child(
    argv: Sequence[str], *, cwd: Path, env: Mapping[str, str], farewell: str = ""
) -> AsyncIterator[Child]:
    """Run a program on pipes of its own. Raises `OSError` if it cannot start.

    On leaving, or if we are killed, it gets `farewell` and the end of its input, then a moment to exit,
    and then it is killed with all that it started.
    """
    with anyio.CancelScope(shield=True):
        spawned = await spawn(argv, cwd, env, farewell, STOP_GRACE_S)
    child = Child(spawned)
    failure = None
    try:
        async with anyio.create_task_group() as tasks:
            tasks.start_soon(child._keep_stderr_tail)
            try:
                yield child
            except Exception as error:  # Raised below, so that the caller sees it and not a group.
                failure = error
            tasks.cancel_scope.cancel()
    finally:
        with anyio.CancelScope(shield=True):
            with anyio.move_on_after(STOP_GRACE_S):
                if farewell:
                    await child.send(farewell.encode())
                await spawned.end_input()
                await spawned.process.wait()
            await spawned.kill_all()
    if failure:
        raise failure
