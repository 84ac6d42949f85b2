"""Running one call at a time through the whole bridge, and saying what became of it."""

from tests.support.editor import ASK, choose, shown_text
from tests.support.home import paths_below
from tests.support.model import bash


def outcome(thread, model, step, answer="reject_once"):
    """`asks`, `refused`, `confined` or `runs`. A string is a command."""
    thread.editor.handlers[ASK], confined = choose(answer), confined_calls(thread)
    model.script(bash(step) if isinstance(step, str) else step, "done")
    assert thread.prompt("go") == "end_turn"
    heard = model.heard("tool")[-1]
    if thread.asked:
        return "asks"
    if heard.startswith("tool error") and "exited with code" not in heard:
        return "refused"
    return "confined" if confined_calls(thread) > confined else "runs"


def confined_calls(thread):
    """How many so far. The thread says it only of those that fail, but the store does of all."""
    stored = paths_below(thread.editor.home.sessions / thread.id, "tool-calls-1.jsonl")
    return sum(file.read_bytes().count(b'"confined":true') for file in stored)


def printed(thread, model, step):
    """What the model hears of a call that must not ask."""
    assert outcome(thread, model, step) != "asks", thread.asked
    return model.heard("tool")[-1]


def answer_about_secrets(thread, model, answer):
    """Runs a program, and answers the question that comes before it. Gives the question's text."""
    assert outcome(thread, model, "sh -c true", answer) == "asks"
    (question,) = thread.asked
    assert question["toolCall"]["title"].startswith("May programs in the sandbox read the secrets in `")
    return shown_text(question["toolCall"])
