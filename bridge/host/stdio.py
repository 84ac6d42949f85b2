"""Our standard streams. Threads do the blocking, which works for pipes, sockets and files on every system."""

import os
import select
import sys

import anyio
import anyio.to_thread
from anyio.abc import ByteReceiveStream, ByteSendStream

READ_BYTES = 256 * 1024


class Input(ByteReceiveStream):
    def __init__(self, descriptor: int, already_read: bytes = b"") -> None:
        self._descriptor = descriptor
        self._already_read = already_read
        self._thread = anyio.CapacityLimiter(1)  # Its own, so that other work can never keep it waiting.

    async def receive(self, max_bytes: int = READ_BYTES) -> bytes:
        data, self._already_read = self._already_read, b""
        data = data or await anyio.to_thread.run_sync(
            os.read, self._descriptor, max_bytes, abandon_on_cancel=True, limiter=self._thread
        )
        if not data:
            raise anyio.EndOfStream
        return data

    async def aclose(self) -> None: ...


class Output(ByteSendStream):
    def __init__(self, descriptor: int) -> None:
        self._descriptor = descriptor
        self._thread = anyio.CapacityLimiter(1)

    async def send(self, item: bytes) -> None:
        # A streamed chunk skips the thread: a pipe that has room takes this much without blocking.
        if sys.platform != "win32" and len(item) <= select.PIPE_BUF and select.select((), [self._descriptor], (), 0)[1]:
            self._write(item)
            return
        await anyio.to_thread.run_sync(self._write, item, abandon_on_cancel=True, limiter=self._thread)

    def _write(self, data: bytes) -> None:
        rest = memoryview(data)
        while rest:
            rest = rest[os.write(self._descriptor, rest) :]

    async def aclose(self) -> None: ...
