"""The Streamable HTTP and SSE transports. They are the SDK's, on an HTTP client that checks each answer first."""

import json
import re
from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager
from functools import partial
from typing import Any

import httpx2
import mcp_types as types
from mcp import SessionNotFoundError
from mcp.client.oauth import OAuthError
from mcp.client.sse import sse_client
from mcp.client.streamable_http import streamable_http_client

from bridge.jsonrpc.framing import MAX_LINE_BYTES
from bridge.markdown import one_line
from bridge.mcp.remote.delivery import Delivery, current_delivery
from bridge.mcp.remote.endpoint import Endpoint
from bridge.mcp.repairs.messages import UNREADABLE, as_json, error_reply
from bridge.mcp.repairs.replies import Replies, Reply
from bridge.mcp.secrets import Secrets

_TIMEOUT = httpx2.Timeout(30, read=None)  # A call may be silent for an hour.
_NEVER_LEFT = (httpx2.ConnectError, httpx2.ConnectTimeout, httpx2.PoolTimeout, httpx2.ProxyError)
# A server or its gateway gives these instead of running a call. A 5xx is not here: it may come after the call has run.
_TURNED_AWAY = frozenset({307, 308, 401, 403, 405, 407, 413, 415, 429})
# MCP asks for a 404 when a session is unknown, but servers built from the SDKs' examples answer 400 with these words.
_NO_SESSION = re.compile(
    rb"no valid session id|invalid (or missing )?session id|server not initialized|no transport found", re.IGNORECASE
)


@asynccontextmanager
async def over_http(
    endpoint: Endpoint, replies: Replies, secrets: Secrets, lost: Callable[[str], None]
) -> AsyncIterator[Any]:
    """Gives the SDK's pair of streams."""
    http = _HttpClient(endpoint, replies, secrets, lost)
    if endpoint.is_sse:
        transport = sse_client(endpoint.address, httpx_client_factory=lambda *_, **__: http, max_sse_event_size=None)
        async with transport as streams:
            yield streams
    else:
        transport = streamable_http_client(
            endpoint.address, http_client=http, max_sse_event_size=None, keep_open_on_network_error=True
        )
        async with http, transport as streams:
            yield streams


class _HttpClient(httpx2.AsyncClient):
    """Owns one connection's requests. The SDK gets from it only messages that it can parse, and errors in plain words.

    With the older SSE transport, the SDK fails no call when a POST fails. So any failure there is passed to `lost`.
    """

    def __init__(self, endpoint: Endpoint, replies: Replies, secrets: Secrets, lost: Callable[[str], None]) -> None:
        auth = endpoint.login.auth if endpoint.login else None
        super().__init__(headers=endpoint.headers, auth=auth, timeout=_TIMEOUT, transport=endpoint.transports.new())
        self._is_sse = endpoint.is_sse
        self._replies = replies
        self._secrets = secrets
        self._lost = lost

    async def send(self, request: httpx2.Request, **options: Any) -> httpx2.Response:
        body = await request.aread()
        sent = types.jsonrpc_message_adapter.validate_python(json.loads(body)) if body else None
        request_id = sent.id if isinstance(sent, types.JSONRPCRequest) else None
        if sent:
            self._replies.note_sent(sent)
        delivery = Delivery() if request_id is None else current_delivery()
        try:
            response = await self._deliver(request, options, delivery)
        except BaseException:
            self._replies.give_up(request_id)
            raise
        if response.is_error:
            self._replies.give_up(request_id)
            return await self._read_error(response, request_id, delivery)
        kind = response.headers.get("content-type", "").lower()
        if self._is_sse and sent:  # Its replies come on the stream.
            return response
        if kind.startswith("text/event-stream") and response.is_success:
            events = _Events(response, partial(self._replies.read, request_id=request_id), self._stream_ended)
            return _with_body(response, stream=events)
        if request_id is not None and response.is_success:
            unreadable = error_reply(
                request_id, f"{UNREADABLE} (HTTP {response.status_code}, {kind or 'no content type'})"
            )
            return _with_reply(response, await self._read_reply(response, request_id) or unreadable)
        return response

    def _stream_ended(self) -> None:
        if self._is_sse:
            self._lost("it closed the connection")

    async def _deliver(self, request: httpx2.Request, options: dict[str, Any], delivery: Delivery) -> httpx2.Response:
        """Sends the request, and notes in `delivery` whether the server has taken it."""
        delivery.sent += 1
        try:
            response = await super().send(request, **options)
        except OAuthError:  # It comes before the request is sent, or after a 401 or a 403.
            delivery.refused += 1
            raise
        except SessionNotFoundError:  # The SDK's OAuth raises this for a 404 on the SSE transport.
            delivery.note_server_gone()
            raise
        except httpx2.RequestError as error:
            if isinstance(error, _NEVER_LEFT):
                delivery.note_server_gone()
            if self._is_sse:
                self._lost(describe_network_error(error))
            raise
        finally:
            self._secrets.add(request.headers.get("Authorization", ""))
        if response.status_code in _TURNED_AWAY:
            delivery.refused += 1
        return response

    async def _read_error(
        self, response: httpx2.Response, request_id: types.RequestId | None, delivery: Delivery
    ) -> httpx2.Response:
        reply = None if request_id is None else await self._read_reply(response, request_id)
        body, status = await response.aread(), response.status_code
        in_session = self._is_sse or "mcp-session-id" in response.request.headers
        if in_session and (status == 404 or (status == 400 and _NO_SESSION.search(body))):
            delivery.note_server_gone()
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
        return response if request_id is None else _with_reply(response, error_reply(request_id, problem, code))

    async def _read_reply(self, response: httpx2.Response, request_id: types.RequestId) -> types.JSONRPCMessage | None:
        messages = self._replies.read(await response.aread(), request_id)
        return next((each for each in messages if isinstance(each, Reply)), None)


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
