"""Approvals and modes, on real rpi with our real plugin."""

import json
import re

import pytest

from tests.support.approvals import outcome
from tests.support.editor import ASK, LATER, Failure, choose, selected, shown_text
from tests.support.home import paths_below, write
from tests.support.model import Pause, bash, call, put


def asks_about(thread, model, *calls):
    """Runs the calls in one batch, and gives the places of those that were put to the user."""
    model.script(list(calls), "done")
    assert thread.prompt("go") == "end_turn"
    asked = {question["toolCall"]["toolCallId"] for question in thread.asked}
    return [place for place, each in enumerate(calls) if each.id in asked]


def fail(params):
    raise Failure({"code": -32603, "message": "no dialog"})


@pytest.mark.parametrize(
    "handler",
    [
        choose("reject_once"),
        lambda params: {"outcome": {"outcome": "cancelled"}},
        lambda params: {"outcome": {"outcome": "cancelled", "optionId": "allow_once"}},
        lambda params: selected("not offered"),
        lambda params: {"allow": True},
        lambda params: None,
        fail,
    ],
)
def test_anything_but_an_allow_blocks_and_the_model_is_told(thread, model, home, handler):
    thread.editor.handlers[ASK] = handler
    assert asks_about(thread, model, bash("touch a"), put("b")) == [0, 1]
    assert not list(home.project.iterdir())
    assert [each["status"] for each in thread.tool_calls] == ["failed", "failed"]
    assert all("the user did not allow" in result for result in model.heard("tool"))
    assert len(model.requests) == 2


def test_the_request_shows_the_whole_command_and_the_tool_call_is_left_alone(thread, model):
    thread.editor.handlers[ASK] = lambda params: LATER
    command = "touch a; echo " + "long " * 2000 + "\n# ```\r\x1b[2Kend"
    model.script(bash(command), "done")
    request = thread.start("go")
    question = thread.wait_for_question()
    assert command.replace("\r", "\\r").replace("\x1b", "\\x1b") in shown_text(question["params"]["toolCall"])
    before = thread.updates("tool_call", "tool_call_update")
    thread.set("thinkingLevel", "low")
    assert thread.updates("tool_call", "tool_call_update") == before
    thread.editor.answer(question, selected("reject_once"))
    assert thread.finish(request) == "end_turn"


def test_an_edit_shows_the_real_diff_from_normalised_arguments(thread, model, home):
    file = write(home.project / "a.txt", "one\ntwo\nthree\n")
    loose = write(home.project / "b.txt", "it’s here\n")
    edits = json.dumps([{"oldText": "two", "newText": "2"}])
    asks_about(
        thread, model, call("edit", path="@a.txt", edits=edits), call("edit", path="b.txt", oldText="it's", newText="x")
    )
    exact, fuzzy = (question["toolCall"] for question in thread.asked)
    assert exact["content"] == [
        {"type": "diff", "path": str(file), "oldText": "one\ntwo\nthree\n", "newText": "one\n2\nthree\n"}
    ]
    assert exact["locations"] == [{"path": str(file), "line": 2}]
    whole = {"type": "diff", "path": str(loose), "oldText": "it’s here\n", "newText": "x here\n"}
    assert fuzzy["content"] == thread.tool_calls[1]["content"] == [whole]


def test_a_read_asks_only_outside_the_workspace_and_the_skills(start, model, home):
    extra, secret = write(home.root / "extra" / "e.txt", "e"), write(home.root / "secret.txt", "s")
    skill = write(home.agent / "skills" / "s" / "SKILL.md", "---\ndescription: d\n---\nbody")
    write(home.project / "in.txt", "i")
    write(home.project / ".rpi" / "settings.json", {"skills": [str(home.root)]})
    (home.project / "link").symlink_to(secret)
    (home.project / "it’s").symlink_to(secret)
    thread = start().open(additionalDirectories=[str(extra.parent)])
    thread.editor.handlers[ASK] = choose("reject_once")
    free = ["in.txt", extra, skill, "missing.txt"]
    asking = [secret, "../secret.txt", "link", "it's", "~/.rpi/agent/models.json", f"file://{secret}"]
    reads = [call("read", path=str(path)) for path in free + asking]
    assert asks_about(thread, model, *reads, call("docs")) == list(range(len(free), len(reads)))


@pytest.mark.parametrize("ending", ["", "; exit 1"])
def test_a_commands_full_output_is_read_without_asking(thread, model, ending):
    def read_spill(request):
        return call("read", path=request["messages"][-1]["content"].rpartition("Full output: ")[2].partition("]")[0])

    model.script(bash(f"touch a; seq 100000{ending}"), read_spill, "done")
    thread.prompt("go")
    assert len(thread.asked) == 1
    assert model.heard("tool")[-1].startswith("1\n2\n3\n")


@pytest.mark.posix
def test_always_for_a_simple_command_is_a_rule_of_the_project(start, model, home):
    thread = start().open()
    thread.editor.handlers[ASK] = choose("allow_always")
    assert asks_about(thread, model, bash("git commit -m a"), bash("git commit"), bash("./x a"), bash("./x a")) == [
        0,
        2,
    ]
    labels = [question["options"][1]["name"] for question in thread.asked]
    assert labels == [
        "Always allow git commit … in this project, outside the sandbox",
        "Always allow exactly “./x a” in this project",
    ]
    assert not list(home.project.iterdir())

    later = start().open()
    calls = bash("git commit -am b"), bash("git commit; ./y"), bash("git push"), bash("./x a"), bash("./x b")
    assert asks_about(later, model, *calls) == [1, 2, 4]
    assert asks_about(later.editor.open(cwd=str(home.temp)), model, bash("git commit")) == [0]

    later.prompt("/permissions")
    assert re.search(r"1. Allow `git commit …` in this project.*\n2. Allow exactly `./x a` in this project", later.text)
    later.prompt("/permissions remove 1")
    assert asks_about(thread, model, bash("git commit"), bash("./x a")) == [0]
    assert (later.prompt("/permissions remove 9"), "Use /permissions" in later.text) == ("end_turn", True)
    later.prompt("/permissions clear")
    assert "No answers" in later.text


def test_reject_always_refuses_without_asking(thread, model, home):
    thread.editor.handlers[ASK] = choose("reject_always")
    assert asks_about(thread, model, bash("git push a"), bash("git push b"), put("a"), put("b")) == [0, 2]
    assert {each["status"] for each in thread.tool_calls} == {"failed"}


@pytest.mark.parametrize("how", ["acceptEdits", "always"])
def test_accepted_edits_stay_within_the_workspace(thread, model, home, how):
    (home.project / "out").symlink_to(home.temp)
    (home.project / "a b").symlink_to(home.temp)
    (home.project / ".git").mkdir()
    (home.project / "hooks").symlink_to(home.project / ".git")
    if how == "always":
        thread.editor.handlers[ASK] = choose("allow_always")
        assert asks_about(thread, model, put("first")) == [0]
    else:
        thread.set("mode", how)
    thread.editor.handlers[ASK] = choose("reject_once")
    inside = ["a.txt", "new/dir/b.txt", "@c.txt", f"file://{home.project}/d.txt", "out/../e.txt"]
    outside = [
        "../x",
        "@../x",
        "~/x",
        f"file://{home.temp}/x",
        "out/x",
        "a b/x",
        ".zed/x",
        "s/.vscode/x",
        ".husky/x",
        ".git/x",
        "hooks/x",
        "s/.rpi/x",
        ".GIT/x",
    ]
    calls = [*map(put, inside + outside), bash("./run")]
    assert asks_about(thread, model, *calls) == list(range(len(inside), len(calls)))
    assert all((home.project / name).exists() for name in ("a.txt", "new/dir/b.txt", "c.txt", "d.txt", "e.txt"))
    assert not paths_below(home.root, "x")
    assert asks_about(thread.editor.open(), model, put("another session")) == [0]


def test_plan_mode_refuses_writes_and_asks_again_in_spite_of_rules(thread, model, home):
    thread.editor.handlers[ASK] = choose("allow_always")
    asks_about(thread, model, bash("git fetch"), put("a"))
    assert thread.call("session/set_mode", modeId="plan") == {}
    assert thread.updates("current_mode_update")[-1]["currentModeId"] == "plan"
    assert thread.updates("config_option_update")[-1]["configOptions"][0]["currentValue"] == "plan"

    assert asks_about(thread, model, put("b"), bash("git fetch"), bash("git fetch"), bash("ls")) == [1]
    assert not (home.project / "b").exists()
    assert "Plan mode is on" in model.heard("user")[-1]
    thread.set("mode", "ask")
    thread.prompt("do it")
    assert "Plan mode is now off" in model.heard("user")[-1]
    assert thread.editor.load(thread).user_text == "gogodo it"


def test_a_change_of_mode_applies_in_mid_turn_at_no_extra_model_call(thread, model, home):
    pause = Pause()
    thread.set("mode", "bypass")
    model.script([pause, put("a")], "understood")
    request = thread.start("go")
    assert pause.reached.wait(20)
    thread.set("mode", "plan")
    pause.set()
    assert thread.finish(request) == "end_turn"
    assert not (home.project / "a").exists()
    assert len(model.requests) == 2
    assert "Plan mode is on" in model.heard("user")[-1]
    assert thread.editor.load(thread).user_text == "go"


@pytest.mark.parametrize(("mode", "runs"), [("acceptEdits", True), ("plan", False)])
def test_a_change_of_mode_settles_an_open_request(thread, model, home, mode, runs):
    thread.editor.handlers[ASK] = lambda params: LATER
    model.script(put("a"), "done")
    request = thread.start("go")
    question = thread.wait_for_question()
    thread.set("mode", mode)
    assert thread.finish(request) == "end_turn"
    assert (home.project / "a").exists() == runs
    assert thread.editor.received("$/cancel_request")[0]["params"] == {"requestId": question["id"]}


@pytest.mark.parametrize("how", [{"args": ["--bypass"]}, {"env": {"RPI_ACP_NO_PERMISSION_GATE": "1"}}])
def test_bypass_asks_nothing_but_the_plugin_is_still_there(start, model, home, how):
    thread = start(*how.get("args", ()), env=how.get("env")).open()
    assert thread.state["modes"]["currentModeId"] == "bypass"
    assert asks_about(thread, model, bash("touch a"), put("../b")) == []
    assert (home.project / "a").exists()
    thread.set("mode", "ask")
    assert asks_about(thread, model, bash("./run")) == [0]


def test_without_the_plugin_there_is_no_session_unless_bypass_is_on(start, model, home):
    failure = start("--no-extensions").failed_open()
    assert failure.kind == "extension_setup_error"
    assert "Remove --no-extensions" in str(failure)
    assert not list(home.sessions.glob("*-*"))

    thread = start("--no-extensions", "--bypass").open()
    assert [mode["id"] for mode in thread.state["modes"]["availableModes"]] == ["bypass"]
    assert thread.editor.failure("session/set_mode", sessionId=thread.id, modeId="ask").code == -32602
    assert asks_about(thread, model, bash("true"), call("update_plan", entries=[])) == []
    assert [each["status"] for each in thread.tool_calls] == ["completed"] * 2


def test_the_published_gate_does_not_ask_a_second_time(start, model, install_extension):
    install_extension("rpi-permission-gate")
    thread = start("--permission-gate", env={"RPI_PERMISSION_GATE": "1"}).open()
    asks_about(thread, model, bash("touch b"), put("a"))
    assert len(thread.asked) == 2
    assert [each["status"] for each in thread.tool_calls] == ["completed"] * 2


@pytest.mark.posix
def test_another_extensions_permission_dialog_keeps_its_own_options(start, model, home, install_extension):
    install_extension("rpi-permission-gate")
    home.wrap_rpi("exec RPI --permission-gate")
    thread = start("--bypass").open()
    for answer, made in (("reject_once", False), ("allow_once", True)):
        thread.editor.handlers[ASK] = choose(answer)
        assert asks_about(thread, model, bash("touch a")) == [0]
        assert [(each["name"], each["kind"]) for each in thread.asked[0]["options"]] == [
            ("Yes", "allow_once"),
            ("No", "reject_once"),
        ]
        assert (home.project / "a").exists() == made


def test_bypass_is_for_new_threads_only(start, thread, model):
    thread.set("mode", "plan")
    thread.prompt("hi")
    thread.editor.close()
    editor = start("--bypass")
    assert outcome(editor.load(thread), model, put("a")) == "refused"
    assert outcome(editor.open(), model, put("a")) == "runs"
