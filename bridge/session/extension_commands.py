"""Commands that rpi's extensions register. One may answer with a selector or an input, and then wants the reply."""

import uuid
from typing import Any

import anyio
from msgspec import json

from bridge.acp.requests import Answer
from bridge.errors import BridgeError
from bridge.markdown import fenced
from bridge.rpi import errors
from bridge.rpi.events import Dialog
from bridge.rpi.messages import State
from bridge.rpi.tool_names import as_object, text_argument
from bridge.session.context import Context
from bridge.session.dialogs import answer_dialog
from bridge.session.turn import Turn

_RUN_CHECK_S = 0.05


async def run_extension_command(context: Context, name: str, turn: Turn, arguments: str) -> None:
    rpi, cancelled = turn.agent.rpi, False
    while True:
        try:  # No deadline, since it may be waiting for the user.
            reply = json.decode(await rpi.do("execute_command", deadline=None, command=name, args=arguments))
        except errors.Refused as refusal:
            raise BridgeError("command_failed", f"/{name} failed: {refusal}") from None
        if text_argument(reply, "kind") not in ("selector", "input", "editor"):
            _show(context, reply)
            break
        if cancelled:
            break
        action = await _ask(context, name, reply)
        arguments, cancelled = json.encode(action).decode(), action["action"] == "cancel"
    # It may have set the model to work. rpi 0.16 sends no settlement for such a run.
    while True:
        await anyio.sleep(_RUN_CHECK_S)
        if not (await rpi.ask("get_state", State)).active_operation:
            return


def _show(context: Context, reply: Any) -> None:
    text = reply if isinstance(reply, str) else as_object(reply).get("text")
    if not isinstance(text, str):
        text = json.format(json.encode(reply)).decode() if reply else ""
    if text:
        context.voice.say(text if as_object(reply).get("markdown") is True else fenced(text))


async def _ask(context: Context, name: str, reply: dict[str, Any]) -> dict[str, str]:
    ui: dict[str, Any] = {"kind": "input", "question": text_argument(reply, "title") or f"/{name}"}
    values: dict[str, str] = {}
    if reply["kind"] == "selector":
        items = reply["items"] if isinstance(reply.get("items"), list) else []
        for item in items:
            value = text_argument(item, "value")
            label = text_argument(item, "label") or value
            values[f"{label} ({value})" if label in values else label] = value
        ui |= {"kind": "selector", "options": [{"title": label} for label in values]}
    else:
        ui["suggest"] = text_argument(reply, "initialText") or text_argument(reply, "text")
    answer = (await answer_dialog(context, Dialog(f"command-{uuid.uuid4()}", ui)) or {}).get("answer")
    if not isinstance(answer, Answer):
        return {"action": "cancel"}
    text = answer.values[0]
    if reply["kind"] == "selector":
        return {"action": "select", "value": values.get(text, text)}
    return (
        {"action": "input", "value": text, "text": text}
        if reply["kind"] == "input"
        else {"action": "edit", "text": text}
    )
