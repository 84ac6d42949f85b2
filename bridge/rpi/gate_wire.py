"""What our gate plugin says. Its other half is `approvals/gate/src/lib.rs`."""

from typing import Any

from msgspec import DecodeError, Struct, ValidationError, convert

from bridge.jsonrpc.framing import read_as
from bridge.rpi.events import Dialog

MARKER = "rpi-acp-gate"
ALLOW = {"allow": True}


class HeldCall(Struct):
    """A tool call with its arguments as rpi has normalised them."""

    id: str
    name: str
    arguments: Any = None


class EarlyDialog(Dialog, tag="early_dialog"):
    """The gate's copy of its question, which may overtake the events that lead up to it."""


class _Copy(Struct, rename="camel"):
    request_id: str
    ui: dict[str, Any]


def held_call(dialog: Dialog) -> HeldCall | None:
    if not dialog.request_id.startswith(f"{MARKER}-"):
        return None
    try:
        return convert(dialog.ui.get("gate"), HeldCall)
    except ValidationError:
        return None


def early_question(stderr_line: bytes) -> EarlyDialog | None:
    try:
        copy = read_as(_Copy, stderr_line[len(MARKER) :])
    except DecodeError:
        return None
    return EarlyDialog(copy.request_id, copy.ui)
