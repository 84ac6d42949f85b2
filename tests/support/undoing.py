"""Steps that the tests of undo share."""

import os
import stat

from tests.support.editor import selected, shown_text
from tests.support.model import call


def turn(thread, model, prompt, *steps):
    """A turn in which the model makes these calls, one after another. A string is a command."""
    model.script(*(call("bash", command=step) if isinstance(step, str) else step for step in steps), "done")
    assert thread.prompt(prompt) == "end_turn"


def say(thread, command, answer=None):
    """Run a slash command, and give all that the user reads. It must ask if, and only if, there is an `answer`."""
    handlers = thread.editor.handlers
    usual = handlers["session/request_permission"]
    handlers["session/request_permission"] = lambda params: selected(answer or "stop")
    thread.prompt(command)
    handlers["session/request_permission"] = usual
    questions = [shown_text(question["toolCall"]) for question in thread.asked]
    assert bool(questions) == bool(answer), questions
    return "\n".join([*questions, thread.text])


def tree(folder):
    """Each path's mode, and its bytes or its link's target."""

    def entry(path):
        content = os.readlink(path) if path.is_symlink() else path.read_bytes() if path.is_file() else None
        return stat.filemode(path.lstat().st_mode), content

    return {str(path.relative_to(folder)): entry(path) for path in folder.rglob("*")}


def diffs(thread):
    items = (item for each in thread.tool_calls for item in each.get("content", []) if item["type"] == "diff")
    return {os.path.basename(item["path"]): (item.get("oldText"), item["newText"]) for item in items}


def next_request(thread, model):
    """The prompts that the model gets ahead of a new one."""
    thread.prompt("next")
    return model.heard("user")[:-1]
