"""A connection between two of the user's processes that nobody else can make.

It is a loopback port and a random token, because that works on every system and through every wrapper script.
Inherited pipes do not survive npm's launcher or Scoop's shim.
"""

import os
import socket
from contextlib import suppress

import anyio
from anyio.abc import SocketListener, SocketStream

from bridge.host.tasks import STREAM_GONE, background

_LOOPBACK = "127.0.0.1"
_TOKEN_WAIT_S = 5


class Rendezvous:
    """Owns the listening port. Whoever is given `invitation` can connect to it."""

    def __init__(self, listener: SocketListener, port: int) -> None:
        self._listener = listener
        self._token = os.urandom(16).hex()
        self.invitation = f"{_LOOPBACK}:{port} {self._token}"

    @classmethod
    async def open(cls) -> "Rendezvous":
        listening = socket.create_server((_LOOPBACK, 0))
        return cls(await SocketListener.from_socket(listening), listening.getsockname()[1])

    async def accept(self) -> SocketStream:
        """The next connection that begins with the token. A stranger who stays silent holds nobody up."""
        invited: list[SocketStream] = []

        async def admit(stream: SocketStream) -> None:
            try:
                if await self._has_token(stream) and not invited:
                    invited.append(stream)
                    tasks.cancel_scope.cancel()
            finally:
                if stream not in invited:
                    await anyio.aclose_forcefully(stream)

        async with background() as tasks:
            while True:
                tasks.start_soon(admit, await self._listener.accept())
        return invited[0]

    async def close(self) -> None:
        await anyio.aclose_forcefully(self._listener)

    async def _has_token(self, stream: SocketStream) -> bool:
        said, token = b"", self._token.encode()
        with anyio.move_on_after(_TOKEN_WAIT_S), suppress(anyio.EndOfStream, *STREAM_GONE):
            while len(said) < len(token):
                said += await stream.receive(len(token) - len(said))
        return said == token


async def visit(invitation: str) -> SocketStream:
    """Raises `OSError` if nobody listens there any more, and `ValueError` for what is no invitation."""
    address, token = invitation.split(" ")
    stream = await anyio.connect_tcp(_LOOPBACK, int(address.rpartition(":")[2]))
    await stream.send(token.encode())
    return stream
