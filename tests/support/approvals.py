"""Running one call at a time through the whole bridge, and saying what became of it."""

from tests.support.editor import ASK, choose, shown_text
from tests.support.model import bash


def outcome(thread, model, step, answer="reject_once"):
    """`asks`, `refused`, `confined` or `runs`. A string is a command."""
    thread.editor.handlers[ASK] = choose(answer)
    model.script(bash(step) if isinstance(step, str) else step, "done")
    assert thread.prompt("go") == "end_turn"
    heard = model.heard("tool")[-1]
    if thread.asked:
        return "asks"
    if heard.startswith("tool error") and "exited with code" not in heard:
        return "refused"
    return "confined" if "Confined to the sandbox." in str(thread.tool_calls[-1]) else "runs"


def printed(thread, model, step):
    """What the model hears of a call that must not ask."""
    assert outcome(thread, model, step) != "asks", thread.asked
    return model.heard("tool")[-1]


def answer_about_secrets(thread, model, answer):
    """Runs a program, and answers the question that comes before it. Gives the question's text."""
    assert outcome(thread, model, "sh -c true", answer) == "asks"
    (question,) = thread.asked
    assert question["toolCall"]["title"] == "May programs in the sandbox read these files?"
    return shown_text(question["toolCall"])
