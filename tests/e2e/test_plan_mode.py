"""Plan mode: the plan that ends it, and what the model is told of it."""

import pytest

from tests.support.editor import ASK, LATER, selected, shown_text
from tests.support.model import bash, call
from tests.support.turns import results

PLAN = "# Plan\n\n1. Write `a.txt`."


def planning(editor, answer):
    """A thread in plan mode whose user gives this answer to a plan, and allows all else."""

    def choose(params):
        ids = [option["optionId"] for option in params["options"]]
        if "plan" not in ids:
            return selected(ids[0])
        return LATER if answer is LATER else selected(answer)

    editor.handlers[ASK] = choose
    thread = editor.open()
    thread.set("mode", "plan")
    return thread


@pytest.mark.parametrize(
    ("mode", "questions"), [("ask", 3), ("acceptEdits", 2), pytest.param("auto", 1, marks=pytest.mark.posix)]
)
def test_the_same_turn_goes_on_in_the_chosen_mode(start, model, home, mode, questions):
    thread = planning(start(), mode)
    work = [call("write", path="a.txt", content="a"), bash("echo b | perl -pe1 > b.txt")]
    model.script(call("propose_plan", plan=PLAN), *work, "done")
    assert thread.prompt("plan it") == "end_turn"
    assert sorted(path.name for path in home.project.iterdir()) == ["a.txt", "b.txt"]
    assert (len(thread.asked), thread.updates("current_mode_update")[-1]["currentModeId"]) == (questions, mode)
    assert thread.text.count(PLAN) == 1
    assert "Plan mode is now off" in model.heard("user", 1)[-1]
    thread.prompt("thanks")
    assert (model.heard("user")[-1], "propose_plan" in model.tools) == ("thanks", False)
    thread.call("session/close")
    loaded = thread.editor.load(thread)
    assert (loaded.options["mode"]["currentValue"], loaded.user_text) == (mode, "plan itthanks")
    thread.prompt("/rewind 1")
    assert not list(home.project.iterdir())


def test_keeping_on_planning_changes_nothing(start, model, home):
    thread = planning(start(), "plan")
    model.script(call("propose_plan", plan=PLAN), call("write", path="a.txt", content="a"), "what then?")
    thread.prompt("plan it")
    assert "keep planning" in model.heard("tool")[0]
    assert (len(thread.asked), list(home.project.iterdir())) == (1, [])
    live = shown_text(thread.tool_calls[0])
    assert live == "You chose to keep planning."
    assert shown_text(thread.editor.load(thread).tool_calls[0]) == live


@pytest.mark.parametrize("can", [{}, {"plan": {}}])
def test_the_plan_is_read_before_the_question_and_again_in_a_replay(start, model, can):
    thread = planning(start(can=can), LATER)
    model.script(call("propose_plan", plan=PLAN))
    request = thread.start("plan it")
    question = thread.wait_for_question()
    assert PLAN in thread.text
    thread.editor.answer(question, selected("ask"))
    thread.finish(request)
    loaded = thread.editor.load(thread)
    for each in (thread, loaded):
        assert {update["plan"]["content"] for update in each.updates("plan_update")} == ({PLAN} if can else set())
    assert loaded.text.count(PLAN) == 1
    assert loaded.tool_calls[0]["status"] == "completed"


def test_picking_another_mode_at_the_question_does_not_approve_the_plan(start, model):
    thread = planning(start(), LATER)
    model.script(call("propose_plan", plan=PLAN))
    request = thread.start("plan it")
    thread.wait_for_question()
    thread.set("mode", "auto")
    assert thread.finish(request) == "end_turn"
    assert "has not answered" in model.heard("tool")[0]


def test_a_cancel_at_the_question_leaves_plan_mode_on(start, model):
    thread = planning(start(), LATER)
    model.script(call("propose_plan", plan=PLAN))
    request = thread.start("plan it")
    thread.wait_for_question()
    thread.cancel()
    assert thread.finish(request) == "cancelled"
    thread.prompt("go ahead")
    assert "propose_plan" in model.tools


def test_an_empty_plan_is_not_put_to_the_user(start, model):
    thread = planning(start(), "ask")
    assert "The plan is empty" in results(thread, model, call("propose_plan", plan=" "))[0]
    assert not thread.asked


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
def test_going_back_one_turn_repeats_the_mode_only_if_the_last_note_is_wrong(start, model, by, modes, note):
    thread = start(can={"session": {"cursors": {}}} if by == "fork" else None).open()
    for mode in modes:
        thread.set("mode", mode)
        thread.prompt("What is propose_plan? Plan mode is on.")  # The user's words must not be taken for our note.
    if by == "undo":
        thread.prompt("/undo")
    else:
        cursor = thread.updates("cursor_update")[0]["cursorId"]
        thread = thread.editor.open("session/fork", sessionId=thread.id, cursorId=cursor)
    thread.prompt("go")
    heard = model.heard("user")[-1]
    assert note in heard if note else heard == "go"
