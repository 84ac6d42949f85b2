"""The HTTP side of a remote server: its address and credentials, and what its answers say about a call."""

import base64
import json
import re
from collections.abc import AsyncIterator, Callable
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import Any
from urllib.parse import unquote_to_bytes

import httpx2
import mcp_types as types
from mcp import SessionNotFoundError
from mcp.client.oauth import OAuthError

from bridge.jsonrpc.framing import MAX_LINE_BYTES
from bridge.markdown import one_line
from bridge.mcp.delivery import Delivery, current_delivery
from bridge.mcp.oauth import Login
from bridge.mcp.proxies import Network
from bridge.mcp.replies import UNREADABLE, Replies, as_json, error_reply
from bridge.mcp.secrets import Secrets, split_userinfo
from bridge.mcp.servers import McpServer

_TIMEOUT = httpx2.Timeout(30, read=None)  # A call may be silent for an hour.
_NEVER_LEFT = (httpx2.ConnectError, httpx2.ConnectTimeout, httpx2.PoolTimeout, httpx2.ProxyError)
# A server or its gateway gives these instead of running a call. After a 5xx, nobody knows.
_TURNED_AWAY = frozenset({307, 308, 401, 403, 405, 407, 413, 415, 429})
# MCP asks for a 404 when a session is unknown, but servers built from the SDKs' examples answer 400 with these words.
_NO_SESSION = re.compile(
    rb"no valid session id|invalid (or missing )?session id|server not initialized|no transport found", re.IGNORECASE
)


class Remote:
    """Owns what outlasts one connection to a remote server. Making one reads files, so use a thread."""

    def __init__(self, server: McpServer, token_folder: Path) -> None:
        self.server = server
        self.address, userinfo = split_userinfo(server.url)
        _check_address(self.address)
        self.headers = httpx2.Headers([(each.name.strip(), each.value.strip()) for each in server.headers], "utf-8")
        if userinfo:
            pair = unquote_to_bytes(userinfo if ":" in userinfo else f"{userinfo}:")
            self.headers.setdefault("Authorization", f"Basic {base64.b64encode(pair).decode()}")
        self.network = Network()
        # Credentials that the user has set are never replaced.
        self.login = None if "Authorization" in self.headers else Login(self.address, token_folder, self.network)


def _check_address(address: str) -> None:
    with suppress(httpx2.InvalidURL, ValueError):  # Its message would quote part of a password.
        url = httpx2.URL(address)
        if url.scheme in ("http", "https") and re.fullmatch(rb"[\w.:-]+", url.raw_host) and (url.port or 0) < 2**16:
            return
    raise ValueError("its url is not an http or https URL. In a password, write / as %2F, ? as %3F and # as %23.")


class McpHttpClient(httpx2.AsyncClient):
    """Owns one connection's requests. The SDK gets from it only messages that it can parse, and errors in plain words.

    With the older SSE transport, the SDK fails no call when a POST fails. So any failure there is passed to `lost`.
    """

    def __init__(self, remote: Remote, secrets: Secrets, lost: Callable[[str], None]) -> None:
        auth = remote.login.auth if remote.login else None
        super().__init__(headers=remote.headers, auth=auth, timeout=_TIMEOUT, transport=remote.network.transport())
        self._is_sse = remote.server.type == "sse"
        self._replies = Replies(remote.server.name)
        self._secrets = secrets
        self._lost = lost

    async def send(self, request: httpx2.Request, **options: Any) -> httpx2.Response:
        body = await request.aread()
        sent = types.jsonrpc_message_adapter.validate_python(json.loads(body)) if body else None
        asker = sent.id if isinstance(sent, types.JSONRPCRequest) else None
        if sent:
            self._replies.expect(sent)
        delivery = Delivery() if asker is None else current_delivery()
        response = await self._deliver(request, options, delivery)
        if response.is_error:
            return await self._read_error(response, asker, delivery)
        kind = response.headers.get("content-type", "").lower()
        if self._is_sse and sent:  # Its replies come on the stream.
            return response
        if kind.startswith("text/event-stream") and response.is_success:
            events = _Events(response, partial(self._replies.read, asker=asker), self._stream_ended)
            return _with_body(response, stream=events)
        if asker is not None and response.is_success:
            unreadable = error_reply(asker, f"{UNREADABLE} (HTTP {response.status_code}, {kind or 'no content type'})")
            return _with_reply(response, await self._read_reply(response, asker) or unreadable)
        return response

    def _stream_ended(self) -> None:
        if self._is_sse:
            self._lost("it closed the connection")

    async def _deliver(self, request: httpx2.Request, options: dict[str, Any], delivery: Delivery) -> httpx2.Response:
        delivery.sent += 1
        try:
            response = await super().send(request, **options)
        except OAuthError:  # It comes before the request is sent, or after a 401 or a 403.
            delivery.refused += 1
            raise
        except SessionNotFoundError:  # The SDK's OAuth raises this for a 404 on the SSE transport.
            delivery.refused += 1
            delivery.server_gone = True
            raise
        except httpx2.RequestError as error:
            if isinstance(error, _NEVER_LEFT):
                delivery.refused += 1
                delivery.server_gone = True
            if self._is_sse:
                self._lost(describe_network_error(error))
            raise
        finally:
            self._secrets.add(request.headers.get("Authorization", ""))
        if response.status_code in _TURNED_AWAY:
            delivery.refused += 1
        return response

    async def _read_error(
        self, response: httpx2.Response, asker: types.RequestId | None, delivery: Delivery
    ) -> httpx2.Response:
        reply = None if asker is None else await self._read_reply(response, asker)
        body, status = await response.aread(), response.status_code
        in_session = self._is_sse or "mcp-session-id" in response.request.headers
        if in_session and (status == 404 or (status == 400 and _NO_SESSION.search(body))):
            delivery.refused += 1
            delivery.server_gone = True
        problem = f"it answered HTTP {status} {httpx2.codes.get_reason_phrase(status)}".strip()
        if isinstance(reply, types.JSONRPCError) and status == 400 and not self._is_sse:
            return _with_reply(response, reply)  # The SDK acts on these, to agree on a revision.
        if isinstance(reply, types.JSONRPCError):
            problem += f" ({reply.error.message})"
        elif body.strip() and not body.lstrip().startswith(b"<"):
            problem += f" ({one_line(self._secrets.redact(body.decode(errors='replace')), 200)})"
        if status in (401, 403):
            problem += ". Check the credentials in its settings"
        if self._is_sse:
            self._lost(problem)
        code = reply.error.code if isinstance(reply, types.JSONRPCError) else types.INTERNAL_ERROR
        return response if asker is None else _with_reply(response, error_reply(asker, problem, code))

    async def _read_reply(self, response: httpx2.Response, asker: types.RequestId) -> types.JSONRPCMessage | None:
        messages = self._replies.read(await response.aread(), asker)
        return next((each for each in messages if isinstance(each, types.JSONRPCResponse | types.JSONRPCError)), None)


def describe_network_error(error: httpx2.RequestError) -> str:
    if isinstance(error, httpx2.LocalProtocolError):  # Its message quotes the header.
        return "one of its headers has a character that HTTP does not allow"
    what = "it cannot be reached" if isinstance(error, _NEVER_LEFT) else "the connection was lost"
    return f"{what} ({str(error) or type(error).__name__})"


def _with_body(response: httpx2.Response, **body: Any) -> httpx2.Response:
    headers = response.headers.copy()
    for name in ("content-encoding", "content-length", "transfer-encoding"):
        headers.pop(name, None)
    return httpx2.Response(response.status_code, headers=headers, request=response.request, **body)


def _with_reply(response: httpx2.Response, reply: types.JSONRPCMessage) -> httpx2.Response:
    answer = _with_body(response, content=as_json(reply))
    answer.headers["content-type"] = "application/json"
    return answer


class _Events(httpx2.AsyncByteStream):
    """A stream of server-sent events, with each message as `read` gives it."""

    def __init__(
        self, response: httpx2.Response, read: Callable[[bytes], list[types.JSONRPCMessage]], ended: Callable[[], None]
    ) -> None:
        self._response = response
        self._read = read
        self._ended = ended

    async def __aiter__(self) -> AsyncIterator[bytes]:
        try:
            async for event in httpx2.EventSource(self._response, max_event_size=MAX_LINE_BYTES):
                # The id and the delay are how the SDK resumes a stream, so they pass even with no message.
                head = f"event: {event.event}\nid: {event.id}\nretry: {event.retry or ''}\ndata: ".encode()
                if event.event == "message":
                    payloads = [as_json(message) for message in self._read(event.data.encode())] or [b""]
                else:
                    payloads = [event.data.replace("\n", "\ndata: ").encode()]
                for payload in payloads:
                    yield head + payload + b"\n\n"
        except httpx2.RequestError:
            self._ended()
            raise
        self._ended()

    async def aclose(self) -> None:
        await self._response.aclose()
