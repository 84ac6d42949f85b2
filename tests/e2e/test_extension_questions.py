"""The dialogs and tools of real extensions."""

import pytest

from tests.support.editor import ASK, LATER, ZED, choose, selected, shown_text
from tests.support.model import call

COLOURS = {"question": "Which colour?", "options": [{"title": "Red"}, {"title": "Blue", "description": "calm"}]}


@pytest.fixture
def ask_user(start, model, install_extension):
    install_extension("rpi-ask-user")

    def ask(can, method, handler, *args, **question):
        thread = start(*args, can=can).open()
        thread.editor.handlers[method] = handler
        model.script(call("ask_user", **question), "done")
        assert thread.prompt("go") == "end_turn"
        return thread, model.heard("tool")[-1]

    return ask


@pytest.mark.parametrize(
    ("question", "content", "heard"),
    [
        (COLOURS | {"allowFreeform": False}, {"answer": "Blue"}, ": Blue"),
        (COLOURS | {"allowMultiple": True, "allowFreeform": False}, {"answers": ["Red", "Blue"]}, ": Red, Blue"),
        (COLOURS | {"allowMultiple": True, "allowFreeform": True}, {"answers": ["Red"], "other": "Red"}, ": Red"),
        (COLOURS | {"allowFreeform": True}, {"answer": "Green"}, ": Green"),
        (COLOURS | {"allowComment": True}, {"answer": "Red", "comment": "but dark"}, "but dark"),
        ({"question": "Your name?"}, {"answer": "Zoë"}, ": Zoë"),
        (COLOURS | {"allowFreeform": False}, {"answer": "Green"}, "cancel"),
    ],
)
def test_questions_use_forms(ask_user, question, content, heard):
    thread, result = ask_user(
        ZED, "elicitation/create", lambda params: {"action": "accept", "content": content}, **question
    )
    assert heard in result
    assert (len(thread.received("elicitation/create")), thread.asked) == (1, [])


def test_questions_use_the_rpi_extension_for_a_client_that_has_it(ask_user):
    can = {"_meta": {"pi-rust/questions": 1}}
    thread, result = ask_user(can, "_rpi/request_question", lambda params: {"answer": {"values": ["Red"]}}, **COLOURS)
    assert result.endswith(": Red")
    (asked,), (closed,) = thread.received("_rpi/request_question"), thread.received("_rpi/dialog_closed")
    assert asked["params"]["ui"]["question"] == "Which colour?"
    assert closed["params"]["requestId"] == asked["params"]["requestId"]


def test_a_plain_client_gets_buttons_even_in_bypass(ask_user):
    thread, result = ask_user(None, ASK, lambda params: selected("1"), "--bypass", **COLOURS)
    assert [option["name"] for option in thread.asked[0]["options"]] == ["Red", "Blue", "Do not answer"]
    assert result.endswith(": Blue")
    (tool_call,) = thread.tool_calls
    assert shown_text(tool_call) == "Which colour?\n\n- Red  \n- Blue: calm\n**Your answer:** Blue"
    assert not thread.received("_rpi/dialog_closed")


@pytest.mark.parametrize("question", [{"question": "Your name?"}, COLOURS | {"allowMultiple": True}])
def test_what_a_plain_client_has_no_form_for_is_shown_for_the_user_to_type(ask_user, model, question):
    thread, _ = ask_user(None, ASK, choose("allow_once"), **question)
    assert question["question"] in thread.text
    assert "End your turn now" in model.heard("user")[-1]
    assert (len(model.requests), len(thread.tool_calls)) == (2, 1)


def test_a_question_times_out(ask_user):
    thread, _ = ask_user(ZED, "elicitation/create", lambda params: LATER, question="There?", timeout=1)
    assert thread.editor.received("$/cancel_request")


def test_the_todo_extension_fills_the_plan_and_displaces_our_tool(start, model, install_extension):
    install_extension("rpi-todo")
    thread = start().open()
    model.script(call("todo", action="add", text="first"), "done")
    thread.prompt("go")
    assert (thread.asked, "update_plan" in model.tools) == ([], False)
    assert thread.updates("plan")[-1]["entries"] == [{"content": "first", "status": "pending", "priority": "medium"}]
    assert thread.prompt("/todos") == "end_turn"
    assert "first" in thread.text
    assert len(model.requests) == 2


def test_the_plan_mode_extension_fills_the_plan(start, model, install_extension):
    install_extension("rpi-plan-mode")
    thread = start().open()
    model.script(call("plan_mode_start"), call("plan_mode_complete", plan="1. look\n2. change\n[DONE:1]"), "done")
    thread.prompt("go")
    assert not thread.asked
    entries = [(entry["content"], entry["status"]) for entry in thread.updates("plan")[-1]["entries"]]
    assert entries == [("1. look", "completed"), ("2. change", "pending")]
