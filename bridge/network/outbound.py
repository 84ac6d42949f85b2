"""The one way out: a destination is judged, then resolved and checked, and only then connected to."""

import base64
import re
import socket
import ssl
from collections.abc import AsyncIterator, Awaitable, Callable, Iterator, Mapping, Sequence
from contextlib import AsyncExitStack, asynccontextmanager, contextmanager, suppress
from functools import cache

import anyio
from anyio.abc import ByteStream
from anyio.streams.buffered import BufferedByteStream
from anyio.streams.tls import TLSStream
from anyio.to_thread import run_sync
from msgspec import Struct

from bridge.host.tasks import STREAM_GONE, background
from bridge.importing import import_in_thread
from bridge.network.destinations import LOCALHOST, LOOPBACKS, Destination, Unreached, as_address, is_forbidden
from bridge.network.listeners import is_a_bridges
from bridge.network.streams import TcpStream
from bridge.network.user_proxy import ProxySettings, UserProxy

Judge = Callable[[Destination], Awaitable[str | None]]  # Gives the reason for a refusal.

CONNECT_S = 30
MAX_HEAD_BYTES = 64 * 1024
_NEXT_ADDRESS_S = 0.25
_LOOK_UP_BESIDE_A_PROXY_S = 2
_TOO_NEAR = "it leads to this machine or to a link-local address. A service on this machine is localhost:PORT"


class Way(Struct, frozen=True):
    """How to reach a destination that has passed every check."""

    to: Destination
    addresses: Sequence[str] = ()
    proxy: UserProxy | None = None


class Outbound:
    """Making one may read the system's settings, so use a thread."""

    def __init__(self, env: Mapping[str, str], is_reserved: Callable[[int], bool]) -> None:
        self._settings = ProxySettings(env)
        self._is_reserved = is_reserved

    async def find(self, to: Destination, judge: Judge, scheme: str | None) -> Way:
        """Raises `Unreached`. `scheme` picks the user's proxy, and is None for what is not HTTP."""
        await self._check(to)  # Nobody is asked about what could never be allowed.
        if (reason := await judge(to)) is not None:
            raise Unreached(to, reason, refused=True)
        if to.host == LOCALHOST:
            await self._check(to)  # The port may have changed hands while the user decided.
            return Way(to, LOOPBACKS)
        with failing_as(to):
            proxy = await run_sync(self._settings.proxy_for, scheme, to, abandon_on_cancel=True) if scheme else None
            found: list[str] = []
            if proxy:  # It resolves the name itself, and may know names that we do not.
                with anyio.move_on_after(_LOOK_UP_BESIDE_A_PROXY_S), suppress(OSError):
                    found = await _resolve(to.host)
            else:
                found = await _resolve(to.host)
        usable = [address for address in found if not _is_too_near(address)]
        if usable != found and (proxy or not usable):
            raise Unreached(to, _TOO_NEAR, refused=True)
        return Way(to, usable, proxy)

    async def _check(self, to: Destination) -> None:
        if to.host == LOCALHOST:
            with failing_as(to):
                if self._is_reserved(to.port) or await run_sync(is_a_bridges, to.port):
                    raise Unreached(to, "the port is one of the bridge's own", refused=True)
        if _is_too_near(to.host):
            raise Unreached(to, _TOO_NEAR, refused=True)
        if f".{to.host}".endswith(".invalid"):
            raise Unreached(to, "there is no such host")


@contextmanager
def failing_as(to: Destination, prefix: str = "") -> Iterator[None]:
    try:
        with anyio.fail_after(CONNECT_S):
            yield
    except TimeoutError:
        raise Unreached(to, f"{prefix}it did not answer in time") from None
    except (*STREAM_GONE, ValueError, anyio.EndOfStream, anyio.IncompleteRead, anyio.DelimiterNotFound) as error:
        raise Unreached(to, prefix + (getattr(error, "strerror", "") or str(error) or "it hung up")) from None


def _new_socket(address: str) -> socket.socket:
    return socket.socket(socket.AF_INET6 if ":" in address else socket.AF_INET)


def _is_too_near(host: str) -> bool:
    if not (address := as_address(host)):
        return False
    if is_forbidden(address):
        return True
    # Only this machine's own addresses can be bound to.
    with suppress(OSError), _new_socket(str(address)) as probe:
        probe.bind((str(address), 0))
        return True
    return False


async def _resolve(host: str) -> list[str]:
    return [each[4][0] for each in await anyio.getaddrinfo(host, None, type=socket.SOCK_STREAM)]


async def _connect_to_any(addresses: Sequence[str], port: int) -> TcpStream:
    """A silent address, as on a network whose IPv6 is broken, holds the next one up only for a moment."""
    streams: list[TcpStream] = []
    errors: list[OSError] = []

    async def attempt(address: str, failed: anyio.Event) -> None:
        try:
            streams.append(await TcpStream.connect(_new_socket(address), address, port))
            attempts.cancel_scope.cancel()
        except OSError as error:
            errors.append(error)
            failed.set()

    try:
        async with background(), anyio.create_task_group() as attempts:
            for address in addresses:
                attempts.start_soon(attempt, address, failed := anyio.Event())
                with anyio.move_on_after(_NEXT_ADDRESS_S):
                    await failed.wait()
        if not streams:
            raise errors[0]
        return streams.pop(0)
    finally:
        for stream in streams:
            stream.socket.close()


@cache
def certificates() -> ssl.SSLContext:
    """It blocks."""
    import httpx2

    return httpx2.create_ssl_context()


async def with_tls(stream: ByteStream, host: str) -> ByteStream:
    await import_in_thread("httpx2")
    context = await run_sync(certificates)
    return await TLSStream.wrap(stream, hostname=host, ssl_context=context, standard_compatible=False)


@asynccontextmanager
async def connect(way: Way, *, tunnel: bool = True) -> AsyncIterator[ByteStream]:
    """Raises `Unreached`. Without `tunnel`, the stream ends at the user's proxy, if there is one."""
    async with AsyncExitStack() as stack:
        stream: ByteStream
        if not (proxy := way.proxy):
            with failing_as(way.to):
                stream = await stack.enter_async_context(await _connect_to_any(way.addresses, way.to.port))
        else:
            with failing_as(way.to, f"the proxy {proxy.place}: "):
                addresses = await _resolve(proxy.place.host)
                stream = await stack.enter_async_context(await _connect_to_any(addresses, proxy.place.port))
                if proxy.scheme == "https":
                    stream = await with_tls(stream, proxy.place.host)
                if tunnel:
                    stream = BufferedByteStream(stream)
                    await (_ask_socks if proxy.scheme == "socks5" else _ask_http)(stream, proxy, way.to)
        yield stream


def authorization(proxy: UserProxy) -> list[tuple[bytes, bytes]]:
    login = base64.b64encode(":".join(proxy.login or ()).encode(errors="surrogateescape"))
    return [(b"Proxy-Authorization", b"Basic " + login)] if login else []


async def _ask_http(stream: BufferedByteStream, proxy: UserProxy, to: Destination) -> None:
    headers = b"".join(b"%b: %b\r\n" % header for header in authorization(proxy))
    await stream.send(f"CONNECT {to} HTTP/1.1\r\nHost: {to}\r\n".encode() + headers + b"\r\n")
    status = re.match(rb"HTTP/1\.\d (\d{3})", await stream.receive_until(b"\r\n\r\n", MAX_HEAD_BYTES))
    if not status or not status[1].startswith(b"2"):
        raise OSError(f"it answered HTTP {status[1].decode()}" if status else "it does not speak HTTP")


async def _ask_socks(stream: BufferedByteStream, proxy: UserProxy, to: Destination) -> None:
    """RFC 1928 and RFC 1929."""

    async def ask(request: bytes, expected: bytes, problem: str) -> None:
        await stream.send(request)
        if (await stream.receive_exactly(2))[1:] != expected:
            raise OSError(problem)

    def counted(text: str) -> bytes:
        data = text.encode(errors="surrogateescape")
        return bytes([len(data)]) + data

    method = b"\2" if proxy.login else b"\0"
    await ask(b"\5\1" + method, method, "it wants another kind of login")
    if proxy.login:
        await ask(b"\1" + b"".join(map(counted, proxy.login)), b"\0", "it refused the login")
    address = as_address(to.host)
    host = (b"\1" if address.version == 4 else b"\4") + address.packed if address else b"\3" + counted(to.host)
    await ask(b"\5\1\0" + host + to.port.to_bytes(2), b"\0", "it made no connection")
    _, kind, first = await stream.receive_exactly(3)  # The address that it connected from is of no use.
    await stream.receive_exactly({1: 3, 4: 15}.get(kind, first) + 2)
