"""Project trust, and the dialogs and tools of real extensions."""

import pytest

from tests.support.editor import LATER, ZED, choose, selected, shown_text
from tests.support.home import write
from tests.support.model import call

ASK = "session/request_permission"
COLOURS = {"question": "Which colour?", "options": [{"title": "Red"}, {"title": "Blue", "description": "calm"}]}


@pytest.mark.parametrize("how", ["folder", "extensions", "extensionDirs"])
def test_a_projects_code_loads_only_once_it_is_trusted(start, model, home, install_extension, how):
    install_extension("rpi-todo", home.project / (".rpi/extensions" if how == "folder" else "plugins"))
    if how != "folder":
        write(home.project / ".rpi" / "settings.json", f'// ours\r\n{{"{how}": ["plugins"]}}')
    thread = start().open()
    assert "todos" not in thread.commands
    assert not thread.asked
    thread.editor.handlers[ASK] = choose("allow_always")
    thread.prompt("go")
    assert len(thread.asked) == 1
    assert "todo" in model.tools

    later = start().open()
    assert "todos" in later.commands
    later.prompt("go")
    assert not later.asked
    later.prompt("/permissions clear")
    later.editor.handlers[ASK] = choose("reject_once")
    later.prompt("go")
    assert "todo" not in model.tools


def test_an_untrusted_project_keeps_everything_but_its_code(start, model, home, install_extension):
    install_extension("rpi-todo", home.project / ".rpi" / "extensions")
    install_extension("rpi-ask-user")
    install_extension("rpi-plan-mode", home.root / "mine")
    home.settings(extensions=[str(home.root / "mine")], skills=[str(home.root / "my skills")])
    write(home.project / "AGENTS.md", "project rules")
    for folder, name in (
        (home.project / ".rpi/skills", "aa"),
        (home.agent / "skills", "bb"),
        (home.root / "my skills", "cc"),
    ):
        write(folder / name / "SKILL.md", f"---\ndescription: skill {name}\n---\nbody")
    thread = start().open()
    thread.editor.handlers[ASK] = choose("reject_always")
    thread.prompt("go")
    assert {"ask_user", "plan_mode_start"} <= model.tools.keys()
    assert "todo" not in model.tools
    assert all(words in model.system_prompt for words in ("project rules", "skill aa", "skill bb", "skill cc"))
    later = thread.editor.open()
    later.prompt("go")
    assert not later.asked


def test_a_package_registry_counts_as_code_and_a_dismissed_question_is_not_trust(start, home):
    write(home.project / ".rpi" / "packages.json", {"packages": [{"name": "tool"}]})
    write(home.project / ".rpi" / "packages" / "tool" / "extensions" / "libtool.so", "")
    for _ in range(2):
        thread = start().open()
        thread.editor.handlers[ASK] = lambda params: {"outcome": {"outcome": "cancelled"}}
        thread.prompt("one")
        assert len(thread.asked) == 1
        thread.prompt("two")
        assert not thread.asked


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
