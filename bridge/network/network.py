"""A session's commands and their connections. By itself this is all that macOS has; `doors` adds Linux's part."""

import errno
import logging
import os
import socket
from collections.abc import Awaitable, Callable, Collection, Mapping
from contextlib import suppress
from functools import partial
from typing import TYPE_CHECKING, Literal, Protocol

import anyio
from anyio.abc import TaskGroup
from anyio.to_thread import run_sync
from msgspec import Struct

from bridge.host.tasks import STREAM_GONE
from bridge.importing import import_in_thread
from bridge.network.destinations import Destination, Unreached
from bridge.network.streams import TcpStream, make_room, splice

if TYPE_CHECKING:
    from bridge.network.outbound import Outbound, Way

log = logging.getLogger(__name__)

BACKLOG = 4096
_MAX_CONNECTIONS = 4096
_LAST_BYTES_S = 5  # What a command sent just before its end is still delivered.
_OUT_OF_DESCRIPTORS_S = 0.1
_WEB_PORTS = {80: "http", 443: "https"}


class PortEvent(Struct, frozen=True):
    """A port that a command listens on has opened as the host's `localhost:PORT`, is taken there, or has closed."""

    port: int
    state: Literal["open", "taken", "closed"]


class _Search(Struct):
    over: anyio.Event
    way: "Way | None" = None


class Gatekeeper(Protocol):
    """`command` is a name that was given to `Network.begin`, or None if it could be any that runs."""

    async def judge(self, to: Destination, command: str | None) -> str | None:
        """The reason for a refusal. Every connection waits for it. It is cancelled soon after the command ends."""

    def is_reserved(self, port: int) -> bool:
        """Whether this port of the host's loopback is never to be reached, nor opened."""

    def may_open(self, port: int, command: str | None) -> bool:
        """Whether a port that is listened on inside may be open on the host now. It is called at every refresh."""

    def report(self, event: Unreached | PortEvent, command: str | None) -> None: ...


class Network:
    """Owns the proxy and the connections, which last until `tasks` is cancelled. Nothing is opened before `start`."""

    proxy: Destination | None = None  # Where it listens, from `start` on.

    def __init__(self, tasks: TaskGroup, gatekeeper: Gatekeeper, env: Mapping[str, str]) -> None:
        self._tasks = tasks
        self._gatekeeper = gatekeeper
        self._env = env
        self._commands: dict[str, str] = {}  # By token.
        self._connections: dict[anyio.CancelScope, str | None] = {}
        self._searches: dict[tuple[str | None, Destination, str | None], _Search] = {}
        self._outbound: Outbound | None = None
        self._loading = anyio.Lock(fast_acquire=True)

    async def start(self) -> None:
        """Opens the proxy, unless it is open. Raises `OSError`."""
        if not self.proxy:
            door = socket.create_server(("127.0.0.1", 0), backlog=BACKLOG)
            self.proxy = Destination(*door.getsockname())
            self._serve(door, partial(self._lead_out, None))

    async def begin(self, command: str, granted: Collection[Destination] = ()) -> dict[str, str]:
        """Call it before a command starts. Gives the variables that the command must have. Raises `OSError`.

        `granted` allows nothing: it names the ports that a client may need without the proxy.
        """
        await self.start()
        return self._admit(command, no_proxy="") | {"NODE_USE_ENV_PROXY": "1"}

    def end(self, command: str) -> None:
        """Call it when the last of the command's processes has ended."""
        self._commands = {token: name for token, name in self._commands.items() if name != command}
        for scope, owner in self._connections.items():
            if owner == command or not self._commands:
                scope.deadline = min(scope.deadline, anyio.current_time() + _LAST_BYTES_S)

    async def refresh(self) -> None:
        """Acts at once on a change in what the gatekeeper says about ports."""

    def _admit(self, command: str, no_proxy: str) -> dict[str, str]:
        self._commands[token := os.urandom(16).hex()] = command
        url = f"http://command:{token}@{self.proxy}"
        variables = {"http_proxy": url, "https_proxy": url, "no_proxy": no_proxy}
        return variables | {name.upper(): value for name, value in variables.items()}

    def _serve(self, door: socket.socket, handle: Callable[[TcpStream, anyio.CancelScope], Awaitable[None]]) -> None:
        """The door is closed when it has been shut down, or when the tasks end."""

        async def accept() -> None:
            with door:
                door.setblocking(False)
                while True:
                    await anyio.wait_readable(door)
                    try:
                        for _ in range(64):
                            self._tasks.start_soon(attend, TcpStream(door.accept()[0]))
                    except OSError as error:
                        if error.errno == errno.EINVAL:
                            return
                        if error.errno in (errno.EMFILE, errno.ENFILE):
                            await anyio.sleep(_OUT_OF_DESCRIPTORS_S)

        async def attend(client: TcpStream) -> None:
            scope = anyio.CancelScope()
            self._connections[scope] = None
            if not self._commands:
                scope.deadline = anyio.current_time() + _LAST_BYTES_S
            try:
                with scope, suppress(*STREAM_GONE):
                    async with client:
                        make_room(client.socket.fileno())
                        client.socket.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
                        if len(self._connections) > _MAX_CONNECTIONS:
                            raise anyio.BrokenResourceError
                        await handle(client, scope)
            except Exception:  # A fault costs one connection, and not the session.
                log.exception("a confined command's connection failed")
            finally:
                del self._connections[scope]

        self._tasks.start_soon(accept)

    async def _lead_out(self, behind_door: Destination | None, client: TcpStream, scope: anyio.CancelScope) -> None:
        """Every door but the proxy's has one destination behind it."""
        async with self._loading:
            if not self._outbound:  # Most sessions never get here, and the imports take a while.
                await import_in_thread("bridge.network.proxy")
                from bridge.network.outbound import Outbound

                self._outbound = await run_sync(Outbound, self._env, self._gatekeeper.is_reserved)
        from bridge.network.outbound import connect
        from bridge.network.proxy import ProxyRequest

        request = ProxyRequest(client)
        if not behind_door and not await request.read():
            return
        try:
            command = self._connections[scope] = self._commands.get(request.token) or await self._who_made(client)
        except PermissionError as error:
            await request.decline(407, str(error))
            return
        # What uses neither the proxy nor a port of the web, such as psql or ssh, would not use the user's proxy either.
        to, scheme = (behind_door, _WEB_PORTS.get(behind_door.port)) if behind_door else (request.to, request.scheme)
        try:
            if not behind_door and (server := await self._served_inside(to)):
                async with server:
                    await request.carry(server)
                return
            way = await self._find_way(self._outbound, command, to, scheme)
            # Proxies seldom tunnel to port 80, and want the request itself.
            if behind_door and not (way.proxy and scheme == "http"):
                async with connect(way) as stream:
                    await splice(client, stream)
            elif not behind_door or await request.read(to):
                await request.follow(way)
        except Unreached as failure:
            self._gatekeeper.report(failure, command)
            if behind_door:
                raise anyio.BrokenResourceError from None
            await request.decline(403 if failure.refused else 502, str(failure))

    async def _find_way(self, outbound: "Outbound", command: str | None, to: Destination, scheme: str | None) -> "Way":
        """An install opens connections by the dozen. Those that wait together share one ruling and one look-up."""
        find, key = partial(outbound.find, to, partial(self._judge, command), scheme), (command, to, scheme)
        if search := self._searches.get(key):
            await search.over.wait()
            return search.way or await find()
        search = self._searches[key] = _Search(anyio.Event())
        try:
            search.way = await find()
            return search.way
        finally:
            self._searches.pop(key).over.set()

    async def _judge(self, command: str | None, to: Destination) -> str | None:
        return await self._gatekeeper.judge(to, command)

    async def _who_made(self, client: TcpStream) -> str | None:
        """For a connection that brings no token. Anyone on this machine can reach the host's loopback."""
        raise PermissionError("this proxy needs the user name and the password that are in http_proxy")

    async def _served_inside(self, to: Destination) -> TcpStream | None:
        return None
