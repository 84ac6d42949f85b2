"""A two-way JSON-RPC peer. Its own requests have ids of their own, so the two directions may use the same ones."""

import re
from collections.abc import Callable
from contextlib import suppress
from typing import TypeVar

import anyio
from anyio.abc import AnyByteReceiveStream, AnyByteSendStream
from msgspec import DecodeError, Raw, to_builtins
from msgspec.json import Encoder

from bridge.host.tasks import STREAM_GONE, Signal
from bridge.jsonrpc import messages
from bridge.jsonrpc.framing import MAX_LINE_BYTES, LineSplitter, Oversized, read_as
from bridge.jsonrpc.messages import Id, RpcError, RpcMessage
from bridge.jsonrpc.pending import Pending

T = TypeVar("T")

_HIGH_WATER_BYTES = 1024 * 1024
_LEADING_ID = rb'\s*\{(?:\s*"\w+"\s*:\s*"[^"\\]*"\s*,)*?\s*"id"\s*:\s*(-?\d{1,18}|"[^"\\]*")\s*[,}]'


class Peer:
    def __init__(self, incoming: AnyByteReceiveStream, outgoing: AnyByteSendStream) -> None:
        self._incoming = incoming
        self._outgoing = outgoing
        self._encoder = Encoder()
        self._pending: Pending[Raw] = Pending()
        self._outbox = bytearray()
        self._filled = anyio.Event()
        self._written = Signal()
        self._unwritten = 0

    def notify(self, method: str, params: object) -> None:
        self._post({"jsonrpc": "2.0", "method": method, "params": params})

    def respond(self, request_id: Id, result: object) -> None:
        self._post(messages.success(request_id, result))

    def fail(self, request_id: Id, error: RpcError) -> None:
        self._post(messages.failure(request_id, error))

    async def request(self, method: str, params: object, shape: type[T]) -> T:
        """Raises `RpcError`. Cancelling the caller withdraws the request."""
        with self._pending.open() as (request_id, promise):
            self._post({"jsonrpc": "2.0", "id": request_id, "method": method, "params": params})
            try:
                return read_as(shape, await promise.wait())
            except DecodeError as error:
                raise RpcError(messages.INTERNAL_ERROR, f"The answer to {method} is not valid: {error}") from None
            except anyio.get_cancelled_exc_class():
                self.notify("$/cancel_request", {"requestId": request_id})
                raise

    async def drained(self, down_to: int = _HIGH_WATER_BYTES) -> None:
        """Wait for a slow reader. Posting never waits, so whoever produces a stream calls this between batches."""
        await self._written.until(lambda: self._unwritten <= down_to)

    async def read(self, on_call: Callable[[RpcMessage], None]) -> None:
        """Hand over each request and notification, until the input ends."""
        splitter = LineSplitter()
        while True:
            try:
                data = await self._incoming.receive()
            except (anyio.EndOfStream, *STREAM_GONE):
                return
            for line in splitter.feed(data):
                self._take(line, on_call)
            line = data = b""  # An idle connection should not hold on to its last message.

    async def write(self) -> None:
        """Write all that is waiting in one go, until the output breaks."""
        with suppress(*STREAM_GONE):
            while True:
                await self._filled.wait()
                data, self._outbox, self._filled = bytes(self._outbox), bytearray(), anyio.Event()
                await self._outgoing.send(data)
                self._unwritten -= len(data)
                del data
                self._written.fire()

    def _post(self, message: dict[str, object]) -> None:
        try:
            line = self._encoder.encode(message)
        except UnicodeEncodeError:  # File names that are not UTF-8 reach Python as lone surrogates.
            line = self._encoder.encode(_well_formed(message))
        self._outbox += line
        self._outbox += b"\n"
        self._unwritten += len(line) + 1
        self._filled.set()

    def _take(self, line: bytes | Oversized, on_call: Callable[[RpcMessage], None]) -> None:
        if isinstance(line, Oversized):
            limit = f"A message may be {MAX_LINE_BYTES >> 20} MiB at most; send less at once"
            self._refuse(line.head, RpcError(messages.INVALID_REQUEST, limit))
            return
        try:
            message = messages.parse(line)
        except RpcError as error:
            self._refuse(line, error)
            return
        if message.method is not None:
            on_call(message)
        elif fault := message.error:
            self._pending.settle(message.id, RpcError(fault.code, fault.message, fault.data))
        else:
            self._pending.settle(message.id, message.result)

    def _refuse(self, line: bytes, error: RpcError) -> None:
        """Fail the one request that a bad line belongs to, in whichever direction it went."""
        head = line[:512]
        found = re.match(_LEADING_ID, head)
        request_id = None
        if found:
            request_id = found[1][1:-1].decode(errors="replace") if found[1].startswith(b'"') else int(found[1])
        first_key = re.search(rb'"(method|params|result|error)"\s*:', head)
        if first_key and first_key[1] in (b"result", b"error"):
            self._pending.settle(request_id, error)
        else:
            self.fail(request_id, error)


def _well_formed(value: object) -> object:
    import json  # Only for text that msgspec refuses, which is rare.

    return Raw(json.dumps(to_builtins(value), ensure_ascii=False).encode(errors="replace"))
