"""JSON-RPC 2.0 envelopes."""

from typing import Any

from msgspec import UNSET, DecodeError, Raw, Struct, UnsetType, ValidationError
from msgspec.json import Decoder

from bridge.jsonrpc.framing import decode

PARSE_ERROR = -32700
INVALID_REQUEST = -32600
METHOD_NOT_FOUND = -32601
INVALID_PARAMS = -32602
INTERNAL_ERROR = -32603
REQUEST_CANCELLED = -32800

Id = int | str | None


class RpcError(Exception):
    def __init__(self, code: int, message: str, data: object = None) -> None:
        super().__init__(message)
        self.code = code
        self.data = data


class Fault(Struct):
    code: int = INTERNAL_ERROR
    message: str = ""
    data: Any = None


class RpcMessage(Struct):
    """Anything that arrives: a request, a notification or a response."""

    jsonrpc: str = ""
    id: Id | UnsetType = UNSET
    method: str | None = None
    params: Raw = Raw(b"{}")
    result: Raw = Raw()
    error: Fault | None = None


_decoder = Decoder(RpcMessage)


def parse(line: bytes) -> RpcMessage:
    try:
        message = decode(_decoder, line)
    except ValidationError as error:
        raise RpcError(INVALID_REQUEST, f"Not a JSON-RPC 2.0 message: {error}") from None
    except DecodeError as error:
        raise RpcError(PARSE_ERROR, f"Not JSON: {error}") from None
    if message.jsonrpc != "2.0" or (message.method is None and not message.result and not message.error):
        raise RpcError(INVALID_REQUEST, 'Not a JSON-RPC 2.0 message: it needs "jsonrpc":"2.0" and a method or a result')
    return message


def success(request_id: Id, result: object) -> dict[str, object]:
    return {"jsonrpc": "2.0", "id": request_id, "result": result}


def failure(request_id: Id, error: RpcError) -> dict[str, object]:
    body = {"code": error.code, "message": str(error)} | ({} if error.data is None else {"data": error.data})
    return {"jsonrpc": "2.0", "id": request_id, "error": body}
