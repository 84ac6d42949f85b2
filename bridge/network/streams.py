"""TCP connections, and passing bytes between two of them.

anyio's own streams read ahead without limit until they are first read, and ours may wait hours for a judge.
"""

import errno
import os
import socket
import struct
import sys
from contextlib import suppress
from functools import partial

import anyio
from anyio.abc import ByteStream
from anyio.lowlevel import checkpoint

from bridge.host.tasks import STREAM_GONE, together

if sys.platform != "win32":
    import resource

CHUNK_BYTES = 128 * 1024
_SPARE_DESCRIPTORS = 128


def make_room(descriptor: int) -> None:
    """Raises `OSError` rather than leave the rest of the bridge no descriptors.

    The usual limit is 1024, or 256 on macOS. Commands inherit ours, so it is raised only when it is nearly reached.
    """
    if sys.platform != "win32":
        soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
        if descriptor + _SPARE_DESCRIPTORS > hard:
            raise OSError(errno.EMFILE, "the bridge has too many connections open")
        if descriptor + _SPARE_DESCRIPTORS > soft:
            with suppress(ValueError):
                resource.setrlimit(resource.RLIMIT_NOFILE, (min(hard, 2 * (descriptor + _SPARE_DESCRIPTORS)), hard))


class TcpStream(ByteStream):
    """Owns a TCP socket. An error in its `async with` resets the connection, so that a part never seems the whole."""

    def __init__(self, raw: socket.socket) -> None:
        self.socket = raw
        raw.setblocking(False)

    @classmethod
    async def connect(cls, raw: socket.socket, address: str, port: int) -> "TcpStream":
        stream = cls(raw)
        try:
            make_room(raw.fileno())
            raw.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
            with suppress(BlockingIOError):
                raw.connect((address, port))
            await anyio.wait_writable(raw)
            if code := raw.getsockopt(socket.SOL_SOCKET, socket.SO_ERROR):
                raise OSError(code, os.strerror(code))
        except BaseException:
            raw.close()
            raise
        return stream

    async def receive(self, max_bytes: int = CHUNK_BYTES) -> bytes:
        await checkpoint()
        while True:
            with suppress(BlockingIOError):
                if data := self.socket.recv(max_bytes):
                    return data
                raise anyio.EndOfStream
            await anyio.wait_readable(self.socket)

    async def send(self, item: bytes) -> None:
        left = memoryview(item)
        while left:
            try:
                left = left[self.socket.send(left) :]
            except BlockingIOError:
                await anyio.wait_writable(self.socket)

    async def send_eof(self) -> None:
        self.socket.shutdown(socket.SHUT_WR)

    async def aclose(self) -> None:
        self.socket.close()

    async def __aexit__(self, failure: type[BaseException] | None, *_: object) -> None:
        if failure:
            with suppress(OSError):
                self.socket.setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, struct.pack("ii", 1, 0))
        self.socket.close()


async def splice(one: ByteStream, other: ByteStream) -> None:
    """Returns when both have finished sending."""
    await together(partial(_pour, one, other), partial(_pour, other, one))


async def _pour(source: ByteStream, sink: ByteStream) -> None:
    async for data in source:
        try:
            await sink.send(data)
        except STREAM_GONE:  # What it said before it stopped reading must still get through.
            return
    try:
        with suppress(*STREAM_GONE):
            await sink.send_eof()
    except NotImplementedError:  # TLS to the user's proxy cannot be half closed.
        raise anyio.BrokenResourceError from None
