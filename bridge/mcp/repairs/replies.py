"""A server's JSON-RPC messages, read so that a reply which makes no sense still ends its request."""

import logging
import re
from contextlib import suppress
from typing import Any

import mcp_types as types
from msgspec.json import encode

from bridge.jsonrpc.framing import decode, decoder_for

log = logging.getLogger(__name__)

UNREADABLE = "it sent a reply that cannot be read"

_ID = rb'"id"\s*:\s*"?(\d{1,18})"?'
_VERSION = rb'"jsonrpc"\s*:\s*"2\.0"'
# For text that is not JSON. Only its two ends count, because a result may hold any of these keys too.
_END_BYTES = 200
_LIKE_A_REPLY = re.compile(rb'\s*(\{\s*)?(%b|(%b\s*,\s*)?"(result|error)"\s*:)' % (_VERSION, _ID))
_LIKE_A_REQUEST = re.compile(rb'\s*\{\s*((%b|"id"\s*:[^,]*)\s*,\s*)*"(method|params)"' % _VERSION)
_FIRST_ID = re.compile(rb"\s*\{\s*(?:%b\s*,\s*)?%b\s*," % (_VERSION, _ID))
_LAST_ID = re.compile(rb"%b\s*,\s*%b\s*\}\s*$" % (_VERSION, _ID))
_REPLY_KEYS = {"jsonrpc", "id", "result", "error"}


def error_reply(request_id: types.RequestId, message: str, code: int = types.INTERNAL_ERROR) -> types.JSONRPCError:
    return types.JSONRPCError(jsonrpc="2.0", id=request_id, error=types.ErrorData(code=code, message=message))


def as_json(message: types.JSONRPCMessage) -> bytes:
    return message.model_dump_json(by_alias=True, exclude_unset=True).encode()


def _parse(data: bytes) -> types.JSONRPCMessage:
    return types.jsonrpc_message_adapter.validate_json(data, by_name=False)


class Replies:
    """Owns the ids of one connection's open requests. The SDK drops what it cannot parse, and waits for ever."""

    def __init__(self, server: str) -> None:
        self._server = server
        self._open: dict[str, tuple[types.RequestId, int]] = {}  # With how many notifications went before each.
        self._notifications = 0
        self._notifications_passed = 0  # Those that the server has answered by mistake, or has got beyond.

    def expect(self, sent: types.JSONRPCMessage) -> None:
        # A subscription is a request that is never answered, so no stray reply can be meant for it.
        if isinstance(sent, types.JSONRPCRequest) and sent.method != "subscriptions/listen":
            self._open[str(sent.id)] = sent.id, self._notifications
        elif isinstance(sent, types.JSONRPCNotification):
            self._notifications += 1

    def read(self, data: bytes, asker: types.RequestId | None = None) -> list[types.JSONRPCMessage]:
        """The messages in a line, an event or a body. `asker` is the request that it must answer, if it answers any."""
        try:
            return self._route(_parse(data), asker)
        except ValueError:
            pass
        try:
            value = decode(decoder_for(Any), data)  # This mends half an emoji, and bytes that are not UTF-8.
        except ValueError:
            return self._read_broken(data, asker)
        batch = value if isinstance(value, list) else [value]
        return [message for each in batch if isinstance(each, dict) for message in self._read_odd(each, asker)]

    def _route(self, message: types.JSONRPCMessage, asker: types.RequestId | None) -> list[types.JSONRPCMessage]:
        if not isinstance(message, types.JSONRPCResponse | types.JSONRPCError):
            return [message]
        return [message.model_copy(update={"id": each}) for each in self._close(message.id if asker is None else asker)]

    def _close(self, request_id: Any) -> list[types.RequestId]:
        """A reply that names no request could be for any, so it ends them all."""
        if isinstance(request_id, int | str):
            known, passed = self._open.pop(str(request_id), (request_id, 0))
            self._notifications_passed = max(self._notifications_passed, passed)
            return [known]
        if self._notifications_passed < self._notifications:  # Servers written by hand answer these too, with no id.
            self._notifications_passed += 1
            return []
        ended, self._open = [known for known, _ in self._open.values()], {}
        return ended

    def _read_odd(self, value: dict[str, Any], asker: types.RequestId | None) -> list[types.JSONRPCMessage]:
        if "jsonrpc" not in value and not ("id" in value and value.keys() <= _REPLY_KEYS):
            return []  # A line of a JSON log.
        # Some servers write every member, with null for those that do not apply.
        value = {key: member for key, member in value.items() if member is not None} | {"jsonrpc": "2.0"}
        if "error" in value:
            value.setdefault("id", None)
        with suppress(ValueError, RecursionError):
            return self._route(_parse(encode(value)), asker)
        if "method" in value:
            return []
        said = f"{UNREADABLE} ({str(value['error'])[:500]})" if "error" in value else UNREADABLE
        return self._fail(value.get("id") if asker is None else asker, said)

    def _read_broken(self, data: bytes, asker: types.RequestId | None) -> list[types.JSONRPCMessage]:
        head, tail = data[:_END_BYTES], data[-_END_BYTES:]
        if _LIKE_A_REQUEST.match(head):
            return []
        if _LIKE_A_REPLY.match(head):
            found = _FIRST_ID.match(head) or _LAST_ID.search(tail)
            return self._fail(int(found[1]) if found and asker is None else asker, UNREADABLE)
        # Servers print banners, and one with no line end stands in front of the next reply.
        if (start := data.find(b'{"')) > 0 and _LIKE_A_REPLY.match(data, start):
            with suppress(ValueError):
                value = decode(decoder_for(Any), data[start:])
                return [] if "method" in value else self._read_odd(value, asker)
        return []

    def _fail(self, request_id: object, why: str) -> list[types.JSONRPCMessage]:
        log.warning("mcp %s: %s", self._server, UNREADABLE)
        return [error_reply(each, why) for each in self._close(request_id)]
