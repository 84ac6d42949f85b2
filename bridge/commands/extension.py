"""Commands that rpi's extensions register. One may answer with a selector or an input, and then wants the reply."""

import uuid
from typing import Any

from msgspec import json

from bridge.commands.command import Runner
from bridge.editor.dialogs import NeedsTyping, answer_dialog
from bridge.editor.protocol import Editor
from bridge.errors import BridgeError
from bridge.markdown import fenced
from bridge.rpi import errors
from bridge.rpi.events import Dialog
from bridge.rpi.tool_names import as_object, text_argument

_CANCEL = {"action": "cancel"}


async def run_extension_command(
    editor: Editor, approval_wait_s: float, name: str, runner: Runner, arguments: str
) -> None:
    action = None
    while True:
        try:
            reply = await runner.execute_command(name, arguments)
        except errors.Refused as refusal:
            raise BridgeError("command_failed", f"/{name} failed: {refusal}") from None
        if text_argument(reply, "kind") not in ("selector", "input", "editor"):
            _show(editor, reply)
            return
        if action == _CANCEL:
            return
        action = await _ask(editor, approval_wait_s, name, reply)
        arguments = json.encode(action).decode()


def _show(editor: Editor, reply: Any) -> None:
    text = reply if isinstance(reply, str) else as_object(reply).get("text")
    if not isinstance(text, str):
        text = json.format(json.encode(reply)).decode() if reply else ""
    if text:
        editor.say(text if as_object(reply).get("markdown") is True else fenced(text))


async def _ask(editor: Editor, approval_wait_s: float, name: str, reply: dict[str, Any]) -> dict[str, str]:
    ui: dict[str, Any] = {"kind": "input", "question": text_argument(reply, "title") or f"/{name}"}
    values: dict[str, str] = {}
    if reply["kind"] == "selector":
        for item in reply["items"] if isinstance(reply.get("items"), list) else []:
            value = text_argument(item, "value")
            label = text_argument(item, "label") or value
            values[f"{label} ({value})" if label in values else label] = value
        ui |= {"kind": "selector", "options": [{"title": label} for label in values]}
    else:
        ui["suggest"] = text_argument(reply, "initialText") or text_argument(reply, "text")
    try:
        answer = await answer_dialog(editor, Dialog(f"command-{uuid.uuid4()}", ui), None, approval_wait_s)
    except NeedsTyping:
        editor.remark(f"This editor has no form for that question, so /{name} was cancelled.")
        return _CANCEL
    if not answer:
        return _CANCEL
    text = answer.values[0]
    if reply["kind"] == "selector":
        return {"action": "select", "value": values.get(text, text)}
    if reply["kind"] == "input":
        return {"action": "input", "value": text, "text": text}
    return {"action": "edit", "text": text}
