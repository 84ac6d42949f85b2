"""Starting a child on Linux and macOS, beside a sweeper that outlives us."""

import fcntl
import os
import signal
import struct
import sys
import termios
from collections.abc import Mapping, Sequence
from contextlib import ExitStack, suppress
from pathlib import Path

import anyio
from anyio.abc import ByteStream
from anyio.lowlevel import checkpoint

from bridge.host import sweeper
from bridge.host.tree import Spawned

assert sys.platform != "win32"

_PIPE_BYTES = 1024 * 1024


class _PipeEnd(ByteStream):
    def __init__(self, descriptor: int) -> None:
        os.set_blocking(descriptor, False)
        self._descriptor = descriptor

    async def receive(self, max_bytes: int = _PIPE_BYTES) -> bytes:
        await anyio.wait_readable(self._open_descriptor())
        # `os.read` allocates all that it is asked for, which is slow for the usual few bytes.
        (waiting,) = struct.unpack("i", fcntl.ioctl(self._open_descriptor(), termios.FIONREAD, b"\0" * 4))
        data = os.read(self._descriptor, min(max_bytes, waiting or 1))
        if not data:
            raise anyio.EndOfStream
        return data

    async def send(self, item: bytes) -> None:
        rest = memoryview(item)
        while rest:
            try:
                rest = rest[os.write(self._open_descriptor(), rest) :]
            except BlockingIOError:
                await anyio.wait_writable(self._descriptor)

    async def send_eof(self) -> None:
        await self.aclose()

    async def aclose(self) -> None:
        self.close()
        await checkpoint()

    def close(self) -> None:
        descriptor, self._descriptor = self._descriptor, -1
        if descriptor >= 0:
            anyio.notify_closing(descriptor)
            os.close(descriptor)

    def _open_descriptor(self) -> int:
        if self._descriptor < 0:
            raise anyio.ClosedResourceError
        return self._descriptor


async def spawn(argv: Sequence[str], cwd: Path, env: Mapping[str, str], farewell: str, grace_s: int) -> Spawned:
    with ExitStack() as theirs, ExitStack() as ours:

        def pipe(*, we_read: bool) -> tuple[int, int, _PipeEnd]:
            reading, writing = os.pipe()
            near, far = (reading, writing) if we_read else (writing, reading)
            theirs.callback(os.close, far)
            end = _PipeEnd(near)
            ours.callback(end.close)
            return far, near, end

        far_stdin, near_stdin, stdin = pipe(we_read=False)
        far_stdout, near_stdout, stdout = pipe(we_read=True)
        far_stderr, _, stderr = pipe(we_read=True)
        if sys.platform == "linux":
            with suppress(OSError):  # rpi drops events when this pipe is full; the user's quota may say no.
                fcntl.fcntl(near_stdout, fcntl.F_SETPIPE_SZ, _PIPE_BYTES)
        variable = sweeper.new_variable()
        # It starts first, so that there is no moment at which the child could be left behind.
        watcher = await sweeper.Sweeper.start(
            variable, child_input=near_stdin, child_output=near_stdout, farewell=farewell, grace_s=grace_s
        )
        env = {**env, variable: "1"}
        try:
            process = await anyio.open_process(
                argv, stdin=far_stdin, stdout=far_stdout, stderr=far_stderr, cwd=cwd, env=env, start_new_session=True
            )
        except BaseException:
            await watcher.sweep()
            raise
        watcher.watch([process.pid])
        pipes = ours.pop_all()

    async def end_input() -> None:
        stdin.close()
        watcher.end_input()

    async def kill_all() -> None:
        with suppress(OSError):
            os.killpg(process.pid, signal.SIGKILL)
        await watcher.sweep()
        await process.wait()
        pipes.close()

    return Spawned(process, stdin, stdout, stderr, end_input, kill_all)
