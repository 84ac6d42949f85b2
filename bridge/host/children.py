"""Child processes and process trees that end with us, however we end."""

import sys
from collections.abc import AsyncIterator, Callable, Mapping, Sequence
from contextlib import asynccontextmanager, suppress
from pathlib import Path

import anyio
from anyio.abc import ByteReceiveStream

from bridge.host.tasks import STREAM_GONE, background
from bridge.host.tree import Spawned

if sys.platform == "win32":
    from bridge.host.windows import Trees, spawn
else:
    from bridge.host.posix import spawn
    from bridge.host.posix_trees import Trees

__all__ = ["STOP_GRACE_S", "Child", "Trees", "open_child", "run_child"]

STOP_GRACE_S = 2
_STDERR_TAIL_BYTES = 4096
_LAST_WORDS_S = 0.2


class Child:
    def __init__(self, spawned: Spawned) -> None:
        self._spawned = spawned
        self._writing = anyio.Lock(fast_acquire=True)
        self._stderr = b""
        self._unfinished_stderr = b""
        self._stderr_ended = anyio.Event()
        self.stdout: ByteReceiveStream = spawned.stdout
        # Sees each line of stderr first. A line that it claims stays out of the tail.
        self.claim_stderr: Callable[[bytes], bool] = lambda line: False

    async def send(self, data: bytes) -> None:
        """Write to the child's stdin. A child that is gone is noticed by `wait`, not here."""
        async with self._writing:
            with suppress(*STREAM_GONE):
                await self._spawned.stdin.send(data)

    async def wait(self) -> int:
        """The exit status. A grandchild that keeps the pipes open delays it only for a moment."""
        status = await self._spawned.process.wait()
        with anyio.move_on_after(_LAST_WORDS_S):
            await self._stderr_ended.wait()
        return status

    @property
    def stderr_tail(self) -> str:
        return (self._stderr + self._unfinished_stderr).decode(errors="replace").strip()

    async def _keep_stderr_tail(self) -> None:
        with suppress(*STREAM_GONE):
            async for data in self._spawned.stderr:
                *lines, rest = (self._unfinished_stderr + data).split(b"\n")
                self._unfinished_stderr = rest[-_STDERR_TAIL_BYTES:]
                kept = b"".join(line + b"\n" for line in lines if not self.claim_stderr(line))
                self._stderr = (self._stderr + kept)[-_STDERR_TAIL_BYTES:]
        self._stderr_ended.set()


async def _discard(output: ByteReceiveStream) -> None:
    """A child with a full pipe could not finish stopping."""
    with suppress(anyio.EndOfStream, *STREAM_GONE):
        while True:
            await output.receive()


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
    try:
        async with background() as tasks:
            tasks.start_soon(child._keep_stderr_tail)
            yield child
    finally:
        with anyio.CancelScope(shield=True):
            with anyio.move_on_after(STOP_GRACE_S):
                async with background() as tasks:
                    for output in (spawned.stdout, spawned.stderr):
                        tasks.start_soon(_discard, output)
                    await child.send(farewell.encode())
                    await spawned.end_input()
                    await spawned.process.wait()
            await spawned.kill_all()


async def run_child(argv: Sequence[str], *, cwd: Path, env: Mapping[str, str]) -> tuple[int, str]:
    """Run a program to its end. Gives its exit status and the tail of its stderr."""
    async with open_child(argv, cwd=cwd, env=env) as child, background() as tasks:
        tasks.start_soon(_discard, child.stdout)
        return await child.wait(), child.stderr_tail
