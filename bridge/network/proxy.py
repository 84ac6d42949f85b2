"""The HTTP proxy. A connection carries one tunnel or one plain request, so that every host is judged."""

import base64
import re
from contextlib import suppress

import anyio
import h11
from anyio.abc import ByteStream

from bridge.host.tasks import STREAM_GONE, background
from bridge.network.destinations import Destination, Unreached, parse_destination
from bridge.network.outbound import MAX_HEAD_BYTES, Way, authorization, connect, failing_as, with_tls
from bridge.network.streams import CHUNK_BYTES, splice

_HEAD_S = 30
_URL = re.compile(r"(https?)://(?:[^/?#]*@)?([^/?#]*)/?([^#]*)", re.IGNORECASE)
_FOR_ONE_HOP = frozenset(b"connection keep-alive proxy-connection proxy-authorization te upgrade host".split())
_CLOSE = (b"Connection", b"close")


class _HttpEnd:
    def __init__(self, stream: ByteStream, role: type[h11.CLIENT] | type[h11.SERVER]) -> None:
        self.stream = stream
        self.state = h11.Connection(role, max_incomplete_event_size=MAX_HEAD_BYTES)

    async def receive(self) -> object:
        while (event := self.state.next_event()) is h11.NEED_DATA:
            try:
                self.state.receive_data(await self.stream.receive(CHUNK_BYTES))
            except anyio.EndOfStream:
                self.state.receive_data(b"")
        return event

    async def send(self, event: h11.Event) -> None:
        await self.stream.send(self.state.send(event) or b"")

    async def pass_body_to(self, other: "_HttpEnd") -> None:
        while isinstance(event := await self.receive(), h11.Data):
            await other.send(event)
        await other.send(h11.EndOfMessage())


def _passed_on(message: h11.Request | h11.Response) -> list[tuple[bytes, bytes]]:
    return [(name, value) for name, value in message.headers.raw_items() if name.lower() not in _FOR_ONE_HOP] + [_CLOSE]


class ProxyRequest:
    """Owns the client's side of one connection. `read` comes first."""

    to: Destination
    scheme: str
    token = ""

    def __init__(self, client: ByteStream) -> None:
        self._client = _HttpEnd(client, h11.SERVER)

    async def read(self, meant_for: Destination | None = None) -> bool:
        """False if there is no usable request. A client that takes us for the server itself has `meant_for`."""
        try:
            with anyio.fail_after(_HEAD_S):
                head = await self._client.receive()
            if isinstance(head, h11.Request):
                self._understand(head, meant_for)
                return True
        except (h11.RemoteProtocolError, ValueError) as error:
            await self.decline(400, str(error) if isinstance(error, ValueError) else "this is not an HTTP request")
        return False

    def _understand(self, head: h11.Request, meant_for: Destination | None) -> None:
        self._head, target, headers = head, head.target.decode(), dict(head.headers)
        if b"transfer-encoding" in headers and b"content-length" in headers:  # The next hop might see two requests.
            raise ValueError("a request cannot have both Transfer-Encoding and Content-Length")
        if meant_for:
            target = f"http://{str(meant_for).removesuffix(':80')}{target}" if target.startswith("/") else ""
        if head.method == b"CONNECT":
            self.to = parse_destination(target)
            self.scheme = "http" if self.to.port == 80 else "https"
        elif url := _URL.match(target):
            self.scheme, self._authority, self._path = url[1].lower(), url[2], f"/{url[3]}"
            self.to = parse_destination(self._authority, 80 if self.scheme == "http" else 443)
        else:
            raise ValueError("this is a proxy, which takes CONNECT or a whole http or https URL")
        with suppress(ValueError):
            login = base64.b64decode(headers.get(b"proxy-authorization", b"").rpartition(b" ")[2])
            self.token = login.decode().partition(":")[2]

    async def decline(self, status: int, reason: str) -> None:
        """Some clients print the status line's reason, and some the body."""
        line, body = re.sub(r"[^ -~]", "?", reason[:300]), f"{reason}\n".encode(errors="replace")
        challenge = 'Proxy-Authenticate: Basic realm="rpi-acp-bridge"\r\n' if status == 407 else ""
        head = f"HTTP/1.1 {status} {line}\r\n{challenge}Connection: close\r\nContent-Length: {len(body)}\r\n\r\n"
        await self._client.stream.send(head.encode() + body)
        await self._client.stream.send_eof()
        with anyio.move_on_after(_HEAD_S):  # To close with a body unread would reset the connection, and lose this.
            await self._until_client_closes()

    async def follow(self, way: Way) -> None:
        """Raises `Unreached` only while the client has had no answer."""
        is_plain = self._head.method != b"CONNECT" and self.scheme == "http"
        proxy = way.proxy if is_plain and way.proxy and way.proxy.scheme != "socks5" else None
        async with connect(way, tunnel=not proxy) as server:
            await self.carry(server, authorization(proxy) if proxy else None)

    async def carry(self, server: ByteStream, for_proxy: list[tuple[bytes, bytes]] | None = None) -> None:
        """`for_proxy` says that `server` is the user's proxy, and has the headers for it."""
        if self._head.method == b"CONNECT":
            await self._client.stream.send(b"HTTP/1.1 200 Connection established\r\n\r\n")
            await server.send(self._client.state.trailing_data[0])
            await splice(self._client.stream, server)
            return
        if self.scheme == "https":  # axios and BusyBox leave TLS to the proxy.
            with failing_as(self.to):
                server = await with_tls(server, self.to.host)
        target = self._path if for_proxy is None else f"http://{self.to}{self._path}"
        headers = [(b"Host", self._authority.encode()), *_passed_on(self._head), *(for_proxy or ())]
        origin = _HttpEnd(server, h11.CLIENT)
        try:
            await origin.send(h11.Request(method=self._head.method, target=target, headers=headers))
            async with background() as tasks:
                tasks.start_soon(self._upload, origin, tasks.cancel_scope)
                await self._download(origin)
        except (h11.ProtocolError, *STREAM_GONE):
            if self._client.state.our_state is h11.SEND_RESPONSE:
                raise Unreached(self.to, "it gave no answer in HTTP") from None
            raise anyio.BrokenResourceError from None

    async def _upload(self, origin: _HttpEnd, exchange: anyio.CancelScope) -> None:
        # A server may answer without reading the whole body.
        with suppress(h11.ProtocolError, *STREAM_GONE):
            await self._client.pass_body_to(origin)
        await self._until_client_closes()
        exchange.cancel()

    async def _download(self, origin: _HttpEnd) -> None:
        while isinstance(head := await origin.receive(), h11.InformationalResponse):
            if self._head.http_version == b"1.1":
                await self._client.send(head)
        if not isinstance(head, h11.Response):
            raise anyio.BrokenResourceError
        if head.status_code == 407:
            raise Unreached(self.to, "the user's proxy answered HTTP 407")
        await self._client.send(
            h11.Response(status_code=head.status_code, reason=head.reason, headers=_passed_on(head))
        )
        await origin.pass_body_to(self._client)

    async def _until_client_closes(self) -> None:
        with suppress(*STREAM_GONE):
            async for _ in self._client.stream:
                pass
