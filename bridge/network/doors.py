"""Linux's network: the doors that lead out of the namespace, and those that lead into it from the host's loopback."""

import errno
import logging
import os
import socket
import struct
import threading
from collections.abc import Collection, Mapping
from contextlib import suppress
from functools import partial
from ipaddress import IPv4Address, IPv6Address
from itertools import count
from pathlib import Path

import anyio
from anyio.abc import TaskGroup
from anyio.to_thread import run_sync
from msgspec import Struct

from bridge.network import listeners
from bridge.network.destinations import LOCALHOST, LOOPBACKS, Destination, Unreached, as_address, is_forbidden
from bridge.network.dns import Query
from bridge.network.namespace import DNS_ADDRESS, ROUTES, TABLE, TCP4, TCP6, UDP4, Namespace
from bridge.network.network import BACKLOG, Gatekeeper, Network, PortEvent
from bridge.network.streams import TcpStream, splice

log = logging.getLogger(__name__)

# A confined command cannot listen on a port below 1024, so these take none from it.
_PROXY = Destination("127.77.0.1", 888)
_USUAL_PORTS = (22, 80, 443)
_FIRST_STAND_IN, _STAND_INS = IPv4Address("127.77.0.2"), 2**21
_MAX_NAMES, _MAX_SERVICES, _MAX_OPEN_PORTS = 128, 256, 64
_REFRESH_S = 0.25
_ONLY_LOOKED_UP = "its name was looked up, but no connection came. A port other than 22, 80 or 443 must be named ahead"


class _InsidePort(Struct):
    """A port that a command listens on."""

    command: str | None
    doors: list[socket.socket] = []
    taken: bool = False


class NamespaceNetwork(Network):
    """Owns every door. `refresh` works out which there should be, and opens and closes them to match."""

    def __init__(self, tasks: TaskGroup, gatekeeper: Gatekeeper, env: Mapping[str, str], namespace: Namespace) -> None:
        super().__init__(tasks, gatekeeper, env)
        self._namespace = namespace
        self._changing = anyio.Lock(fast_acquire=True)
        self._reading_table = threading.Lock()
        self._polling = anyio.CancelScope()
        self._granted: dict[str, Collection[Destination]] = {}  # By command.
        self._stand_ins: dict[str, str] = {}  # By name, the least recently used first.
        self._numbers = count()
        self._only_looked_up: set[str] = set()
        self._doors: dict[Destination, socket.socket | None] = {}  # By where they are. None did not open.
        self._door_inodes: set[int] = set()
        self._inside: dict[int, _InsidePort] = {}
        self._left_to_commands: set[int] = set()

    async def start(self) -> None:
        async with self._changing:
            if not self.proxy:
                await self._open_proxy_and_dns()

    async def begin(self, command: str, granted: Collection[Destination] = ()) -> dict[str, str]:
        await self.start()
        async with self._changing:
            self._left_to_commands.clear()
            self._doors = {place: door for place, door in self._doors.items() if door}
        self._granted[command] = granted
        try:
            await self.refresh()
        except BaseException:
            del self._granted[command]
            raise
        if not self._commands:
            self._polling = anyio.CancelScope()
            self._tasks.start_soon(self._poll, self._polling)
        local = [*self._namespace.local_names, ".localhost", *LOOPBACKS, "127.0.0.0/8", "0.0.0.0"]
        return self._admit(command, no_proxy=",".join(local))

    def end(self, command: str) -> None:
        super().end(command)
        self._granted.pop(command, None)
        for port, inside in list(self._inside.items()):
            if inside.command == command or not self._commands:
                self._close_port(port, self._inside.pop(port))
        for host in sorted(self._only_looked_up):
            self._gatekeeper.report(
                Unreached(Destination(host, 0), _ONLY_LOOKED_UP), None if self._commands else command
            )
        self._only_looked_up.clear()
        if not self._commands:
            self._polling.cancel()
            self._stand_ins.clear()

    async def refresh(self) -> None:
        async with self._changing:
            if not self._granted:
                return
            inside, services = await run_sync(self._read_tables)
            served = {port: inode for inode, port in inside.items() if inode not in self._door_inodes}
            self._left_to_commands |= served.keys()  # A server that restarts gets its port back.
            await self._arrange_doors(self._wanted_doors(services))
            await self._arrange_ports(served)

    async def _open_proxy_and_dns(self) -> None:
        self._table = await self._namespace.take(TABLE)
        self._settings = await self._namespace.take(ROUTES)
        # When it is asked to, glibc looks up only the families in which the machine has more than the usual loopback.
        self._add_address(IPv4Address(_PROXY.host))
        self._add_address(IPv6Address("fe80::1"))
        dns = await self._namespace.take(UDP4)
        dns.bind((DNS_ADDRESS, 53))
        self._serve(await self._listen(_PROXY), partial(self._lead_out, None))
        self._tasks.start_soon(self._answer_queries, dns)
        self.proxy = _PROXY

    async def _poll(self, scope: anyio.CancelScope) -> None:
        """The kernel tells nobody when a socket starts to listen."""
        with scope:
            while True:
                await anyio.sleep(_REFRESH_S)
                await self._refresh_or_log()

    async def _refresh_or_log(self) -> None:
        try:
            await self.refresh()
        except OSError as error:
            log.warning("the sandbox's ports could not be brought up to date: %s", error)

    def _read_tables(self) -> tuple[dict[int, int], set[int]]:
        with self._reading_table, suppress(FileNotFoundError):
            return listeners.listening(self._table), listeners.host_ports()[0]
        return {}, set()  # The kernel lacks tcp_diag. Commands still run, and hosts can be reached.

    # The doors that lead out.

    async def _answer_queries(self, dns: socket.socket) -> None:
        with dns, self._table, self._settings:
            dns.setblocking(False)
            while True:
                await anyio.wait_readable(dns)
                with suppress(OSError, ValueError):
                    packet, asker = dns.recvfrom(512)
                    query = Query(packet)
                    address = await self._stand_in(query.host) if query.host and query.wants_address else None
                    dns.sendto(query.reply(address), asker)

    async def _stand_in(self, host: str) -> str:
        if host == LOCALHOST:
            return LOOPBACKS[0]
        known = self._stand_ins.pop(host, None)
        address = self._stand_ins[host] = known or str(_FIRST_STAND_IN + next(self._numbers) % _STAND_INS)
        if len(self._stand_ins) > _MAX_NAMES:
            del self._stand_ins[oldest := next(iter(self._stand_ins))]
            self._only_looked_up.discard(oldest)
        self._only_looked_up.add(host)
        if not known:
            await self._refresh_or_log()
        return address

    def _wanted_doors(self, services: set[int]) -> dict[Destination, Destination]:
        """Where each door is, and where it leads."""
        offered = sorted(port for port in services - self._left_to_commands if not self._gatekeeper.is_reserved(port))
        wanted = {
            Destination(at, port): Destination(LOCALHOST, port) for port in offered[:_MAX_SERVICES] for at in LOOPBACKS
        }
        usual = (Destination(host, port) for host in self._stand_ins for port in _USUAL_PORTS)
        for to in (*usual, *(to for granted in self._granted.values() for to in granted)):
            if (address := as_address(to.host)) and not is_forbidden(address):
                wanted[to] = to
            elif to.host in self._stand_ins:
                wanted[Destination(self._stand_ins[to.host], to.port)] = to
        return wanted

    async def _arrange_doors(self, wanted: dict[Destination, Destination]) -> None:
        for place in self._doors.keys() - wanted.keys():
            if door := self._doors.pop(place):
                self._door_inodes.discard(os.fstat(door.fileno()).st_ino)
                door.shutdown(socket.SHUT_RDWR)
        for place in wanted.keys() - self._doors.keys():
            try:
                door = self._doors[place] = await self._listen(place)
            except OSError:  # A command has the port, or there is no IPv6.
                self._doors[place] = None
                continue
            self._door_inodes.add(os.fstat(door.fileno()).st_ino)
            self._serve(door, partial(self._lead_out, wanted[place]))

    async def _listen(self, place: Destination) -> socket.socket:
        door = await self._namespace.take(TCP6 if ":" in place.host else TCP4)
        if (address := as_address(place.host)) and not address.is_loopback:
            self._add_address(address)
        return _bind(door, place.host, place.port)

    def _add_address(self, address: IPv4Address | IPv6Address) -> None:
        """As `ip address add ADDRESS dev lo nodad scope host`. The numbers are from linux/rtnetlink.h and if_addr.h."""
        family = socket.AF_INET if address.version == 4 else socket.AF_INET6
        request = struct.pack("=4BIHH", family, address.max_prefixlen, 2, 254, 1, 4 + len(address.packed), 2)
        listeners.ask_kernel(self._settings, 20, 0x404, request + address.packed)

    async def _lead_out(self, behind_door: Destination | None, client: TcpStream, scope: anyio.CancelScope) -> None:
        if behind_door:
            self._only_looked_up.discard(behind_door.host)
        await super()._lead_out(behind_door, client, scope)

    async def _judge(self, command: str | None, to: Destination) -> str | None:
        reason = await super()._judge(command, to)
        if reason is not None and to.host == LOCALHOST and to.port not in self._left_to_commands:
            # A test that finds no service of the user's may now start its own.
            self._left_to_commands.add(to.port)
            await self._refresh_or_log()
        return reason

    async def _who_made(self, client: TcpStream) -> str | None:
        def inode() -> int | None:
            with self._reading_table:
                return listeners.other_end(self._table, client.socket)

        return await self._owner(await run_sync(inode) if len(self._commands) > 1 else None)

    async def _owner(self, inode: int | None) -> str | None:
        """A process shows its command by the token in its variables, unless it has cleared them."""
        commands = dict(self._commands)

        def search() -> str | None:
            for process in listeners.processes():
                with suppress(OSError):
                    is_inside = os.stat(f"{process}/ns/net").st_ino == self._namespace.inode
                    if is_inside and inode in listeners.sockets_of(process):
                        variables = Path(process, "environ").read_bytes()
                        return next((name for token, name in commands.items() if token.encode() in variables), None)
            return None

        if len(commands) == 1:
            return commands.popitem()[1]
        return await run_sync(search) if inode else None

    # The doors that lead in.

    async def _arrange_ports(self, served: dict[int, int]) -> None:
        for port in self._inside.keys() - served.keys():
            self._close_port(port, self._inside.pop(port))
        for port in sorted(served.keys() - self._inside.keys())[: _MAX_OPEN_PORTS - len(self._inside)]:
            command = await self._owner(served[port])
            if self._commands and command in (None, *self._commands.values()):  # It may have ended meanwhile.
                self._inside[port] = _InsidePort(command)
        for port, inside in list(self._inside.items()):
            if not self._gatekeeper.may_open(port, inside.command) or self._gatekeeper.is_reserved(port):
                self._close_port(port, inside)
            # A taken port is not tried again, or we would seize it while the user's own server restarts.
            elif not inside.doors and not inside.taken:
                self._open_port(port, inside)

    def _open_port(self, port: int, inside: _InsidePort) -> None:
        """On both loopbacks or on neither, because a browser may try either for `localhost`."""
        doors = []
        for family, address in zip((socket.AF_INET, socket.AF_INET6), LOOPBACKS, strict=True):
            try:
                doors.append(_bind(socket.socket(family), address, port))
            except OSError as error:
                inside.taken |= family == socket.AF_INET or error.errno == errno.EADDRINUSE
        for door in doors:
            if inside.taken:
                door.close()
            else:
                inside.doors.append(door)
                self._serve(door, partial(self._lead_in, port, inside.command))
        self._gatekeeper.report(PortEvent(port, "taken" if inside.taken else "open"), inside.command)

    def _close_port(self, port: int, inside: _InsidePort) -> None:
        if inside.doors:
            while inside.doors:
                with suppress(OSError):  # The tasks have been cancelled, and have closed it.
                    inside.doors.pop().shutdown(socket.SHUT_RDWR)
            self._gatekeeper.report(PortEvent(port, "closed"), inside.command)

    async def _lead_in(self, port: int, command: str | None, client: TcpStream, scope: anyio.CancelScope) -> None:
        self._connections[scope] = command
        async with await self._connect_inside(port) as server:
            await splice(client, server)

    async def _served_inside(self, to: Destination) -> TcpStream | None:
        """A client that ignores `no_proxy` asks the proxy even for a confined server."""
        if to.host != LOCALHOST:
            return None
        await self.refresh()
        return await self._connect_inside(to.port) if to.port in self._inside else None

    async def _connect_inside(self, port: int) -> TcpStream:
        try:
            return await TcpStream.connect(await self._namespace.take(TCP4), LOOPBACKS[0], port)
        except ConnectionRefusedError:
            return await TcpStream.connect(await self._namespace.take(TCP6), LOOPBACKS[1], port)


def _bind(door: socket.socket, address: str, port: int) -> socket.socket:
    try:
        door.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
        door.bind((address, port))
        door.listen(BACKLOG)
    except OSError:
        door.close()
        raise
    return door
