"""Other extensions' dialogs. The bridge never answers one for the user, in any mode."""

from typing import Any

import anyio

from bridge.conversation.tool_call import ToolCall
from bridge.editor import questions
from bridge.editor.protocol import Answer, Choice, Editor, Topic
from bridge.markdown import literal, one_line, prose, unmistakable
from bridge.rpi.events import Dialog


class NeedsTyping(Exception):
    """The editor has no form for this question. It is in the thread now, and the user's next prompt can answer it."""


async def answer_dialog(editor: Editor, dialog: Dialog, call: ToolCall | None, approval_wait_s: float) -> Answer | None:
    """`call` is the tool call that the dialog belongs to. Raises `NeedsTyping`."""
    is_permission = dialog.ui.get("purpose") == "permission"
    usual_wait = approval_wait_s if is_permission else questions.DEFAULT_TIMEOUT_S
    try:
        with anyio.move_on_after(questions.timeout_of(dialog.ui, usual_wait)):
            return await (_ask_permission if is_permission else _ask_question)(editor, dialog, call)
    finally:
        editor.dialog_closed(dialog.request_id)
    editor.notice("A question got no answer in time, so it was declined.")
    return None


async def _ask_permission(editor: Editor, dialog: Dialog, call: ToolCall | None) -> Answer | None:
    choices = questions.permission_choices(dialog.ui)
    message = unmistakable(questions.read_question(dialog.ui).message)
    chosen = await _choose(editor, dialog, call, message, choices) if choices else None
    return Answer([chosen.name]) if chosen else None


async def _ask_question(editor: Editor, dialog: Dialog, call: ToolCall | None) -> Answer | None:
    question = questions.read_question(dialog.ui)
    if editor.client.forms:
        form: dict[str, Any] = {
            "mode": "form",
            "message": question.message,
            "requestedSchema": questions.form(question),
        }
        about = {"toolCallId": call.id} if call else {}
        reply = await editor.elicit(form | about | {"_meta": {"rpi": {"requestId": dialog.request_id}}})
        return questions.answer_from_form(question, reply.content or {}) if reply.action == "accept" else None
    if editor.client.rpi_questions:
        answer = await editor.ask_rpi_question(dialog.request_id, dialog.ui, call)
        return questions.checked(question, answer) if answer else None
    text = f"{question.message}\n\n{questions.legend(question)}"
    if buttons := questions.buttons(question):
        chosen = await _choose(editor, dialog, call, text if any(question.descriptions) else question.message, buttons)
        return Answer([question.titles[int(chosen.id)]]) if chosen and chosen.allows else None
    editor.say(f"\n\n{prose(text)}\n\n")
    raise NeedsTyping


async def _choose(
    editor: Editor, dialog: Dialog, call: ToolCall | None, text: str, choices: list[Choice]
) -> Choice | None:
    subject = call or Topic(literal(one_line(text.partition("\n")[0])), prose(text))
    return await editor.ask(subject, choices, why=prose(text), dialog_id=dialog.request_id)
