"""Errors that know their wire form."""

from typing import Literal, get_args

from bridge.jsonrpc import messages

AUTH_REQUIRED = -32000  # Editors offer a login on this code, so nothing else uses it.
NOT_FOUND = -32002

BadParams = Literal[
    "invalid_params",
    "invalid_model",
    "empty_prompt",
    "invalid_config_value",
    "invalid_config_type",
    "unknown_config_option",
    "invalid_cwd",
    "session_already_open",
    "invalid_cursor",
    "unknown_auth_method",
    "invalid_system_prompt",
]
Failure = Literal[
    "rate_limit",
    "billing_error",
    "provider_error",
    "session_corrupt",
    "extension_setup_error",
    "agent_unavailable",
    "agent_exited",
    "storage_error",
    "command_failed",
    "internal_error",
]
ErrorKind = (
    BadParams | Failure | Literal["auth_error", "unknown_session", "invalid_request", "unknown_method", "cancelled"]
)

_CODES = {
    **dict.fromkeys(get_args(BadParams), messages.INVALID_PARAMS),
    "auth_error": AUTH_REQUIRED,
    "unknown_session": NOT_FOUND,
    "invalid_request": messages.INVALID_REQUEST,
    "unknown_method": messages.METHOD_NOT_FOUND,
    "cancelled": messages.REQUEST_CANCELLED,
}


class BridgeError(messages.RpcError):
    def __init__(self, kind: ErrorKind, message: str, **data: object) -> None:
        line = " ".join(message.split())
        super().__init__(_CODES.get(kind, messages.INTERNAL_ERROR), line, {"errorKind": kind, "message": line, **data})
        self.kind = kind


def unknown_session(session_id: str, state: str = "saved") -> BridgeError:
    message = f"No {state} session has the id {session_id[:80]!r}. List, load or start a session."
    return BridgeError("unknown_session", message, sessionId=session_id)
