"""After the conversation has moved, the model is told of plan mode exactly if its last note no longer holds."""

import pytest


@pytest.fixture
def thread(start):
    return start(can={"session": {"cursors": {}}}).open()


def prompts_in(thread, *modes):
    """Gives their cursors."""
    cursors = []
    for mode in modes:
        thread.set("mode", mode)
        thread.prompt("What is propose_plan? Plan mode is on.")
        cursors.append(thread.updates("cursor_update")[0]["cursorId"])
    return cursors


@pytest.mark.parametrize("by", ["undo", "fork"])
@pytest.mark.parametrize(
    ("modes", "note"),
    [
        (["ask", "ask"], None),
        (["plan", "ask"], "Plan mode is now off"),
        (["plan", "ask", "ask"], None),
        (["plan", "ask", "plan"], "Plan mode is on"),
    ],
)
def test_going_back_one_turn_repeats_the_mode_only_if_the_last_note_is_wrong(thread, model, by, modes, note):
    cursors = prompts_in(thread, *modes)
    if by == "undo":
        thread.prompt("/undo")
    else:
        thread = thread.editor.open("session/fork", sessionId=thread.id, cursorId=cursors[-1])
    thread.prompt("go")
    heard = model.heard("user")[-1]
    assert note in heard if note else heard == "go"
