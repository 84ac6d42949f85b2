"""Steps that the tests of undo share."""

import os
import stat

from tests.support.editor import ASK, selected, shown_text
from tests.support.model import bash


def turn(thread, model, prompt, *steps):
    """A turn in which the model makes these calls, one after another. A string is a command."""
    model.script(*(bash(step) if isinstance(step, str) else step for step in steps), "done")
    assert thread.prompt(prompt) == "end_turn"


def say(thread, command, answer=None):
    """Run a slash command, and give all that the user reads. It must ask if, and only if, there is an `answer`."""
    handlers = thread.editor.handlers
    usual = handlers[ASK]
    handlers[ASK] = lambda params: selected(answer or "stop")
    thread.prompt(command)
    handlers[ASK] = usual
    questions = [shown_text(question["toolCall"]) for question in thread.asked]
    assert bool(questions) == bool(answer), questions
    return "\n".join([*questions, thread.text])


def undo_everything(thread):
    """On a busy machine a command is no longer brief, and then the undo asks."""
    thread.editor.handlers[ASK] = lambda params: selected("all")
    thread.prompt("/undo")


def tree(folder):
    """Every path below `folder`, with its mode and its bytes or target."""
    found = {}
    for parent, folders, files in os.walk(folder):
        for name in folders + files:
            path = os.path.join(parent, name)
            mode = os.lstat(path).st_mode
            if stat.S_ISLNK(mode):
                value = ("link", 0, os.readlink(path))
            elif stat.S_ISREG(mode):
                with open(path, "rb") as file:
                    value = ("file", stat.S_IMODE(mode), file.read())
            else:
                value = ("folder" if stat.S_ISDIR(mode) else "special", stat.S_IMODE(mode), None)
            found[os.path.relpath(path, folder)] = value
    return found


def diffs_by_file(thread):
    """The old and the new text in the last diff of each file, by the file's name."""
    items = (item for each in thread.tool_calls for item in each.get("content", []) if item["type"] == "diff")
    return {os.path.basename(item["path"]): (item.get("oldText"), item["newText"]) for item in items}


def next_request(thread, model):
    """Send a new prompt, and give the earlier ones that the model gets with it."""
    thread.prompt("next")
    return model.heard("user")[:-1]
