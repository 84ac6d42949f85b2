"""The plugin in real rpi: which tools it brings, whose tools run, and that its loss allows nothing."""

import json

import pytest

from tests.support import fake_rpi, tools
from tests.support.approvals import outcome
from tests.support.channel_relay import ChannelRelay
from tests.support.editor import ASK, LATER, Failure, choose
from tests.support.home import write
from tests.support.model import bash, call, edit
from tests.support.processes import rpis
from tests.support.turns import diffs, results


@pytest.fixture
def relay(home):
    relay = ChannelRelay(home)
    yield relay
    relay.close()


def install_tool_named(home, name):
    """rpi-todo with its tool renamed, which takes no compiler if the name has four letters too."""
    library = tools.need(tools.extension("rpi-todo"))
    write(home.agent / "extensions" / library.name, library.read_bytes().replace(b"todo", name.encode()))


@pytest.mark.parametrize(
    ("flags", "default_tools", "expected"),
    [
        (["--no-builtin-tools"], None, set()),
        (["--no-tools"], None, set()),
        (["--tools", "read,bash"], ["edit"], {"read", "bash"}),
        (["--exclude-tools", "bash,write"], None, {"read", "edit"}),
        ([], ["read", "edit"], {"read", "edit"}),
    ],
)
def test_tools_that_the_user_switched_off_stay_off(start, model, home, flags, default_tools, expected):
    home.settings(defaultTools=default_tools)
    thread = start("--bypass", "--", *flags).open()
    results(thread, model, call("write", path="f", content="x"))
    assert model.tools.keys() & {"read", "write", "edit", "bash", "stop_job"} == expected
    assert not (home.project / "f").exists()


@pytest.mark.parametrize("meta", [{}, {"systemPrompt": "Be brief."}], ids=["rpi's prompt", "the editor's prompt"])
def test_an_extensions_tool_of_the_same_name_wins_and_is_asked_about(start, model, home, meta):
    install_tool_named(home, "bash")
    thread = start().open(_meta=meta)
    thread.set("mode", "auto")
    (result,) = results(thread, model, bash("touch ours", action="list"))
    assert (len(thread.asked), (home.project / "ours").exists()) == (1, False), result
    assert "stop_job" not in model.tools["bash"]["description"]

    for name in "ab":  # The other tools are still ours. Without rpi's list of tools, only a first call proves that.
        assert results(thread, model, call("write", path=name, content="x")) == [f"Successfully wrote to {name}"]
        assert len(thread.asked) == (1 if meta and name == "a" else 0)
        assert diffs(thread.tool_calls[0]) == [(None, "x")]


def test_a_command_is_asked_about_once_before_bash_is_known_to_be_ours(start, model, install_extension):
    """With another extension and the editor's own system prompt, only a tool's first call proves that it is ours."""
    install_extension("rpi-todo")
    thread = start().open(_meta={"systemPrompt": "Be brief."})
    assert results(thread, model, bash("echo hi | tee f")) == ["hi\n"]
    assert (len(thread.asked), diffs(thread.tool_calls[0])) == (1, [(None, "hi\n")])


@pytest.mark.parametrize("mode", ["ask", "auto", "plan"])
@pytest.mark.parametrize("meta", [{}, {"systemPrompt": "Be brief."}], ids=["rpi's prompt", "the editor's prompt"])
def test_an_untested_rpi_that_keeps_its_own_tools_runs_none_unasked(start, model, home, meta, mode):
    fake_rpi.install(home, "NoOverride")
    file = write(home.root / "outside", "private")
    thread = start("--start-mode", mode).open(_meta=meta)
    steps = ["touch made", call("write", path="made", content="x"), edit(str(file), "private", "x")]
    for step in [*steps, call("read", path=str(file))]:
        assert outcome(thread, model, step) == "asks"
    assert (list(home.project.iterdir()), file.read_text()) == ([], "private")
    assert "stop_job" not in model.tools["bash"]["description"]
    assert [outcome(thread, model, "touch made", "allow_once") for _ in range(2)] == ["asks", "asks"]


@pytest.mark.parametrize("mode", ["auto", "plan"])
def test_on_an_untested_rpi_only_the_first_call_of_each_tool_asks(start, model, home, mode):
    fake_rpi.install(home, "Untested")
    write(home.project / "f", "text\n")
    thread = start("--start-mode", mode).open()
    for tool, arguments in (("bash", {"command": "cat f"}), ("read", {"path": "f"})):
        for questions in (1, 0):
            assert (results(thread, model, call(tool, **arguments)), len(thread.asked)) == (["text\n"], questions)


@pytest.mark.parametrize("next_call", ["in the same reply", "in the next reply", "in the next turn"])
def test_a_call_that_is_not_handed_over_ends_the_proof(start, model, home, next_call):
    fake_rpi.install(home, "NoOverrideInDisguise")
    thread = start().open()
    thread.editor.handlers[ASK] = choose("reject_once")
    first, second = bash("echo first"), bash("touch second")
    turns = {"in the same reply": [[[first, second]]], "in the next reply": [[first, second]]}
    for replies in turns.get(next_call, [[first], [second]]):
        results(thread, model, *replies)
    assert (len(thread.asked), list(home.project.iterdir())) == (1, [])


def test_a_call_that_rpi_refuses_for_its_arguments_leaves_the_proof(thread, model):
    results(thread, model, call("bash", command=["not text"]), call("bash"), bash("ls"))
    assert ([each["status"] for each in thread.tool_calls], thread.asked) == (["failed", "failed", "completed"], [])


@pytest.mark.posix
def test_a_prompt_does_not_run_once_the_plugin_is_missing(start, model, home, relay):
    broken = home.root / "broken"
    home.wrap_rpi(f'[ -e "{broken}" ] && exec RPI --no-extensions\nexec RPI')
    thread = start().open()
    thread.prompt("one")
    broken.touch()
    relay.cut()
    assert thread.failed_prompt("two").kind == "extension_setup_error"
    assert len(model.requests) == 1
    broken.unlink()
    assert results(thread, model, bash("echo hi")) == ["hi\n"]


@pytest.mark.parametrize("fault", ["garbage to the plugin", "garbage to the bridge", "closing"])
@pytest.mark.posix
def test_a_spoilt_channel_allows_nothing(start, model, home, relay, fault):
    thread = start().open()
    thread.editor.handlers[ASK] = lambda params: LATER
    model.script([bash("touch a"), call("write", path="b", content="x")])
    model.fallback = lambda request: call("write", path="c", content="x")
    turn = thread.start("go")
    question = thread.wait_for_question()
    if fault == "garbage to the plugin":
        relay.send_to_plugin(b'\xff{"allow": true}\n')
    elif fault == "garbage to the bridge":
        relay.send_to_bridge(b'{"jsonrpc":"2.0","id":900,"method":"run","params":7}\n\xff\n')
    else:
        relay.cut()
    with pytest.raises(Failure, match="plugin"):
        thread.finish(turn)
    thread.editor.answer(question, choose("allow_once")(question["params"]))
    model.fallback = lambda request: "ok"
    assert results(thread, model, bash("ls")) == ["(no output)"]


@pytest.mark.parametrize("victim", ["bridge", "rpi"])
def test_crash_recovery_does_not_run_a_rejected_read(start, model, home, victim):
    files = [write(home.root / name, f"secret {name}") for name in "ab"]
    thread = start().open()
    answers = iter([choose("reject_once"), lambda params: LATER])
    thread.editor.handlers[ASK] = lambda params: next(answers)(params)
    model.script([call("read", path=str(file)) for file in files])
    turn = thread.start("go")
    thread.editor.until(lambda: len(thread.asked) == 2)
    if victim == "rpi":
        rpis(thread.editor)[0].kill()
        with pytest.raises(Failure):
            thread.finish(turn)
    else:
        for process in rpis(thread.editor):
            process.suspend()  # So that it cannot put its transcript in order.
        thread.editor.kill()
        thread = start().load(thread)
    thread.prompt("again")
    assert len(model.heard("tool")) == 2
    assert "secret" not in json.dumps([request["messages"][1:] for request in model.requests])
