"""Starting a child on Linux and macOS, beside a watcher that outlives us."""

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

from bridge.host.spawned import Spawned

assert sys.platform != "win32"

_PIPE_BYTES = 1024 * 1024

if sys.platform == "linux":  # Slim containers have no `pkill`. The session is the fourth field after the name.
    _KILL_SESSION = r"""for stat in $(grep -lsE "\) . [0-9]+ [0-9]+ $1 [^)]*\$" /proc/[0-9]*/stat); do
    pid=${stat#/proc/}
    kill -s KILL "${pid%/stat}"
done"""
else:
    _KILL_SESSION = 'exec pkill -KILL -s "$1"'

# Editors end us with SIGKILL, and only the child can stop its own work in good order. The watcher holds the
# child's stdin, and its stdout so that writes do not fail. We send it one line for each step; if our end of
# that pipe closes instead, it takes the steps alone. Commands leave the child's group, but not its session.
_WATCHER = f"""trap '' PIPE
read _ || printf %s "$2"
exec >&-
read _ || sleep "$3"
kill -s KILL -- "-$1"
{_KILL_SESSION}
"""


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
        far_lifeline, _, lifeline = pipe(we_read=False)
        if sys.platform == "linux":
            with suppress(OSError):  # rpi drops events when this pipe is full; the user's quota may say no.
                fcntl.fcntl(near_stdout, fcntl.F_SETPIPE_SZ, _PIPE_BYTES)
        process = await anyio.open_process(
            argv, stdin=far_stdin, stdout=far_stdout, stderr=far_stderr, cwd=cwd, env=env, start_new_session=True
        )
        watcher = await anyio.open_process(
            ["/bin/sh", "-c", _WATCHER, "rpi-acp-watcher", str(process.pid), farewell, str(grace_s)],
            stdin=far_lifeline,
            stdout=near_stdin,
            stderr=near_stdout,
            cwd="/",
            env={"PATH": os.pathsep.join([os.defpath, env.get("PATH", os.defpath)])},
            start_new_session=True,
        )
        pipes = ours.pop_all()

    async def end_input() -> None:
        stdin.close()
        with suppress(OSError):
            await lifeline.send(b"\n")

    async def kill_all() -> None:
        with suppress(OSError):
            os.killpg(process.pid, signal.SIGKILL)
        with suppress(OSError):
            await lifeline.send(b"\n\n")
        await process.wait()
        await watcher.wait()
        pipes.close()

    return Spawned(process, stdin, stdout, stderr, end_input, kill_all)
