"""The JSON-RPC messages in what a server has sent. A reply that cannot be read becomes an error reply."""

import re
from contextlib import suppress
from typing import Any

import mcp_types as types
from msgspec.json import encode

from bridge.jsonrpc.framing import decode, decoder_for

UNREADABLE = "it sent a reply that cannot be read"

_REPLY_KEYS = {"jsonrpc", "id", "result", "error"}

# These are for text that is not JSON. They look only at its two ends, because a result may hold the same keys.
_END_BYTES = 200
_ID = rb'"id"\s*:\s*"?(\d{1,18})"?'
_VERSION = rb'"jsonrpc"\s*:\s*"2\.0"'
_LIKE_A_REPLY = re.compile(rb'\s*(\{\s*)?(%b|(%b\s*,\s*)?"(result|error)"\s*:)' % (_VERSION, _ID))
_LIKE_A_REQUEST = re.compile(rb'\s*\{\s*((%b|"id"\s*:[^,]*)\s*,\s*)*"(method|params)"' % _VERSION)
_FIRST_ID = re.compile(rb"\s*\{\s*(?:%b\s*,\s*)?%b\s*," % (_VERSION, _ID))
_LAST_ID = re.compile(rb"%b\s*,\s*%b\s*\}\s*$" % (_VERSION, _ID))


def error_reply(
    request_id: types.RequestId | None, message: str, code: int = types.INTERNAL_ERROR
) -> types.JSONRPCError:
    return types.JSONRPCError(jsonrpc="2.0", id=request_id, error=types.ErrorData(code=code, message=message))


def as_json(message: types.JSONRPCMessage) -> bytes:
    return message.model_dump_json(by_alias=True, exclude_unset=True).encode()


def read_messages(data: bytes) -> list[types.JSONRPCMessage]:
    """`data` is a line, an event or a body. What is no message at all, such as a line of a log, gives none."""
    with suppress(ValueError):
        # What the SDK takes for a request may be a reply that repeats its request's method.
        if not isinstance(message := _parse(data), types.JSONRPCRequest):
            return [message]
    try:
        value = decode(decoder_for(Any), data)  # This mends half an emoji, and bytes that are not UTF-8.
    except ValueError:
        return _from_broken_json(data)
    batch = value if isinstance(value, list) else [value]
    return [message for each in batch if isinstance(each, dict) for message in _from_object(each)]


def _parse(data: bytes) -> types.JSONRPCMessage:
    return types.jsonrpc_message_adapter.validate_json(data, by_name=False)


def _from_object(value: dict[str, Any]) -> list[types.JSONRPCMessage]:
    if "jsonrpc" not in value and not ("id" in value and value.keys() <= _REPLY_KEYS):
        return []  # A line of a JSON log.
    # Some servers write every member, with null for those that do not apply.
    members = {key: member for key, member in value.items() if member is not None}
    members |= {"jsonrpc": "2.0", "id": _as_id(value.get("id"))}
    if "result" in members or "error" in members:
        members.pop("method", None)
    if not isinstance(members.get("params"), dict):  # The SDK can then answer the request, if only with an error.
        members.pop("params", None)
    with suppress(ValueError, RecursionError):
        return [_parse(encode(members))]
    if "method" in members:
        return []
    return [error_reply(members["id"], f"{UNREADABLE} ({members['error']})" if "error" in members else UNREADABLE)]


def _as_id(value: object) -> types.RequestId | None:
    if isinstance(value, float) and value.is_integer():  # Some languages read every JSON number as a float.
        return int(value)
    return value if isinstance(value, int | str) and not isinstance(value, bool) else None


def _from_broken_json(data: bytes) -> list[types.JSONRPCMessage]:
    head, tail = data[:_END_BYTES], data[-_END_BYTES:]
    if _LIKE_A_REQUEST.match(head):
        return []
    if _LIKE_A_REPLY.match(head):
        found = _FIRST_ID.match(head) or _LAST_ID.search(tail)
        return [error_reply(int(found[1]) if found else None, UNREADABLE)]
    # Servers print banners, and one with no line end stands in front of the next reply.
    if (start := data.find(b'{"')) > 0 and _LIKE_A_REPLY.match(data, start):
        with suppress(ValueError):
            value = decode(decoder_for(Any), data[start:])
            return [] if "method" in value else _from_object(value)
    return []
