"""Other extensions' dialogs. The bridge never answers one for the user, in any mode."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import anyio

from bridge.acp.requests import Answer
from bridge.markdown import fenced, literal, one_line, visible
from bridge.rpi.events import Dialog
from bridge.session.context import Context
from bridge.translate import questions
from bridge.translate.card import words


@contextmanager
def closing_notice(context: Context, dialog_id: str) -> Iterator[None]:
    try:
        yield
    finally:
        if context.editor.client.rpi_questions:
            context.editor.notify("_rpi/dialog_closed", {"requestId": dialog_id})


async def answer_dialog(context: Context, dialog: Dialog) -> dict[str, object] | None:
    is_permission = dialog.ui.get("purpose") == "permission"
    usual_wait = context.config.approval_wait_s if is_permission else questions.DEFAULT_TIMEOUT_S
    with closing_notice(context, dialog.request_id), anyio.move_on_after(questions.timeout_of(dialog.ui, usual_wait)):
        answer = await (_ask_permission if is_permission else _ask_question)(context, dialog)
        return {"answer": answer} if answer else None
    context.voice.notice("A question got no answer in time, so it was declined.")
    return None


async def _ask_permission(context: Context, dialog: Dialog) -> Answer | None:
    options = questions.permission_options(dialog.ui)
    message = questions.read_question(dialog.ui).message
    if not options:
        return None
    if card := context.thread.cards.find(dialog.tool_call_id):
        request = card.question()
        request.content = [*(request.content or ()), words(fenced(visible(message)))]
        chosen = await context.editor.ask_permission(request, options, dialog.request_id)
    else:
        title = literal(one_line(message))
        chosen = await context.voice.ask(title, fenced(visible(message)), options, dialog.request_id)
    return Answer(values=[chosen.name]) if chosen else None


async def _ask_question(context: Context, dialog: Dialog) -> Answer | None:
    editor, question = context.editor, questions.read_question(dialog.ui)
    card = context.thread.cards.find(dialog.tool_call_id)
    about: dict[str, Any] = {"toolCallId": card.id} if card else {}
    if editor.client.forms:
        form = {"mode": "form", "message": question.message, "requestedSchema": questions.form(question)}
        reply = await editor.elicit(about | form | {"_meta": {"rpi": {"requestId": dialog.request_id}}})
        return questions.answer_from_form(question, reply.content or {}) if reply.action == "accept" else None
    if editor.client.rpi_questions:
        answer = await editor.ask_rpi_question(
            {"requestId": dialog.request_id, "toolCallId": None, "ui": dialog.ui} | about
        )
        return questions.checked(question, answer) if answer else None
    if buttons := questions.buttons(question):
        text = fenced(visible(f"{question.message}\n\n{questions.legend(question)}"))
        chosen = await context.voice.ask(literal(one_line(question.message)), text, buttons, dialog.request_id)
        return Answer(values=[chosen.name]) if chosen and chosen.allows else None
    context.voice.remark(f"This editor cannot show the question, so it was declined: {one_line(question.message, 500)}")
    return None
