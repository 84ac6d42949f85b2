"""Failures as ACP errors. rpi has no error codes, so its words decide."""

import logging
import re

from bridge.errors import BridgeError, ErrorKind
from bridge.host.tasks import first_cause
from bridge.rpi import errors

log = logging.getLogger(__name__)

BAD_PROXY_OR_URL = "Invalid provider HTTP/proxy configuration"  # All that rpi says of it.
_MAX_CHARS = 4000
_LOG_IN = "Log in from the editor, or run `rpi-acp-bridge --setup` in a terminal."

_AT_START: list[tuple[str, ErrorKind, str]] = [
    (r"No API key", "auth_error", _LOG_IN),
    (r"No model matches|Unknown provider", "invalid_model", "Correct --model or --provider, or rpi's default model."),
    (BAD_PROXY_OR_URL, "agent_unavailable", "`rpi-acp-bridge --doctor` names the setting at fault."),
    (r"already open in another rpi", "session_already_open", "Close the session there, then try again."),
    (r"os error (?:13|28|30|122)\b", "storage_error", "Free some space, or make the session folder writable."),
    (r"Could not open the saved session|[Cc]orrupt", "session_corrupt", "Its files were left as they are."),
]
_IN_A_TURN: list[tuple[str, ErrorKind]] = [
    (r"os error (?:13|27|28|30|122)\b", "storage_error"),
    (r"error 402\b|insufficient_quota|credit balance", "billing_error"),
    (r"error 401\b|No API key|authentication_error|invalid.api.key|API key not valid", "auth_error"),
    (r"error 429\b|rate.limit", "rate_limit"),  # Its advice often mentions billing.
    (r"billing", "billing_error"),
    (
        r"model_not_found|error 40[04]\b.{0,300}model.{0,200}(?:not exist|not.found)|not_found_error.*model:",
        "invalid_model",
    ),
]
_TOO_LONG = (
    r"(?i)context.(?:length|window|size|limit).{0,60}(?:exceed|is \d)"
    r"|exceeds? .{0,60}(?:context|maximum number of tokens)"
    r"|(?:context|prompt|input) (?:is )?too long|maximum (?:context|prompt) length|too many (?:input )?tokens"
    r"|request_too_large|reduce the length of the messages"
)
_FILTERED = "The provider's content filter stopped the answer. Word the request another way, or choose another model."


def as_bridge_error(error: BaseException) -> BridgeError:
    error = first_cause(error)
    if isinstance(error, BridgeError):
        return error
    if isinstance(error, errors.RpiError):
        return _from_rpi(error)
    if isinstance(error, OSError):
        return BridgeError("storage_error", f"{error}. Check that the disk has room, and that the folder is writable.")
    log.error("internal error", exc_info=error)
    return BridgeError("internal_error", f"The bridge failed ({type(error).__name__}). Its log has the details.")


def _from_rpi(error: errors.RpiError) -> BridgeError:
    if not isinstance(error, errors.Exited):
        return BridgeError(
            "agent_unavailable" if isinstance(error, errors.Unavailable) else "internal_error", str(error)
        )
    if error.was_ready:
        return BridgeError("agent_exited", f"{error}. The next prompt restarts it, with the history.")
    for pattern, kind, remedy in _AT_START:
        if re.search(pattern, error.stderr):
            said = next((line for line in error.stderr.splitlines() if line.startswith("error: ")), str(error))
            said = "No API key" if kind == "auth_error" else said  # Its own advice names a flag that we refuse.
            return BridgeError(kind, f"{said.removeprefix('error: ').rstrip('.')}. {remedy}")
    return BridgeError("agent_unavailable", f"{error}. It never became ready; `rpi-acp-bridge --doctor` may say why.")


def from_turn(words: str | None) -> BridgeError:
    words = (words or "The turn failed, and rpi gave no reason.")[:_MAX_CHARS]
    if words.endswith("finish_reason: content_filter"):
        return BridgeError("provider_error", _FILTERED)
    kind, said = _kind_of(words), unwrapped(words)
    return BridgeError(kind or "provider_error", f"{said} {_LOG_IN}" if kind == "auth_error" else said)


def is_context_full(words: str | None) -> bool:
    if not words:  # As after most turns, which so need not wait for the pattern to be compiled.
        return False
    return bool(re.search(_TOO_LONG, words[:_MAX_CHARS])) and not _kind_of(words[:_MAX_CHARS])


def too_long(model: str) -> BridgeError:
    return BridgeError(
        "provider_error",
        f"The conversation is too long for {model}, and compacting it did not help. Switch to a model with a larger "
        "context and run /compact there, take back the last turn with /undo, or start a new thread.",
    )


def unwrapped(words: str) -> str:
    """rpi quotes the body of the provider's answer, which is JSON around one sentence."""
    import json  # msgspec cannot read a value that has more text after it.

    lead, brace, rest = words.partition("{")
    try:
        said = json.JSONDecoder().raw_decode(brace + rest)[0]
    except (ValueError, RecursionError):
        return words
    while isinstance(said, dict):
        said = said.get("message") or said.get("error") or said.get("detail")
    if not isinstance(said, str):
        return words
    status = re.search(r"\b[45]\d\d\b", lead)
    said = said.strip() if said.rstrip().endswith((".", "!", "?")) else f"{said.strip()}."
    return f"The provider answered {status[0]}: {said}" if status else f"The provider answered: {said}"


def _kind_of(words: str) -> ErrorKind | None:
    return next((kind for pattern, kind in _IN_A_TURN if re.search(pattern, words, re.IGNORECASE | re.DOTALL)), None)
