"""Edits, commands, history and quitting, in real Zed."""

import pytest

from tests.support.editor import eventually
from tests.support.home import write
from tests.support.model import Pause, bash, call, edit
from tests.support.processes import started_in

BEFORE = 'def greet():\n    return "Hello"\n'
AFTER = 'def greet():\n    return "Hello, world"\n'


@pytest.fixture
def file(home):
    return write(home.project / "greet.py", BEFORE)


def edit_greeting():
    return edit("greet.py", '"Hello"', '"Hello, world"')


def make_the_edit(zed, model):
    model.script(["I will change the greeting.", edit_greeting()], "It greets the world now.")
    zed.send("Greet the world")
    zed.answer("allow")
    assert zed.finish() == "end_turn"


def test_an_edit_waits_for_its_approval_and_reject_takes_back_what_was_not_kept(zed, model, home, file):
    other = write(home.project / "notes.txt", "old\n")
    model.script(["I will change the greeting.", edit_greeting()], "It greets the world now.")
    zed.start().new_thread()
    zed.send("Greet the world")
    zed.question()
    zed.screenshot("asking")
    assert (file.read_text(), model.heard("user")[-1]) == (BEFORE, "Greet the world")
    zed.answer("allow")
    assert (zed.finish(), file.read_text()) == ("end_turn", AFTER)
    assert [each["status"] for each in zed.wire.tool_calls()] == ["completed"]
    zed.screenshot("to review")
    zed.do("keep edits")  # Zed reports neither Keep nor Reject. The last assertion shows that this one worked.
    zed.screenshot("kept")

    model.script(call("read", path="notes.txt"), call("write", path="notes.txt", content="new\n"), "Done.")
    zed.send("Renew the notes")
    zed.answer("allow")
    assert (zed.finish(), other.read_text()) == ("end_turn", "new\n")
    zed.do("reject edits", until=lambda: other.read_text() == "old\n")
    zed.screenshot("rejected")
    assert file.read_text() == AFTER


def test_unsaved_text_is_read_and_survives_an_edit(zed, model, file):
    zed.start().new_thread()
    zed.edit("greet.py", "# not saved\n")
    model.script(call("read", path="greet.py"), "I see it.")
    assert zed.prompt("Read it") == "end_turn"
    assert ("# not saved" in model.heard("tool")[-1], file.read_text()) == (True, BEFORE)
    make_the_edit(zed, model)
    assert file.read_text() == f"# not saved\n{AFTER}"
    zed.screenshot("done")


def test_a_buffer_that_a_command_has_made_stale_undoes_nothing(zed, model, file):
    command = bash("echo '# from a command' >> greet.py")
    model.script(call("read", path="greet.py"), command, call("read", path="greet.py"), edit_greeting(), "Done.")
    zed.args = ["--start-mode", "auto"]
    zed.start().new_thread()
    zed.edit("greet.py", "")
    assert zed.prompt("Change it twice") == "end_turn"
    assert "# from a command" in model.heard("tool")[-2]
    assert file.read_text() == f"{AFTER}# from a command\n"
    zed.screenshot("done")


def test_a_rejected_command_does_not_run(zed, model, file):
    command = f"echo {'*long* ' * 25}{' ' * 120}{'x' * 120}; rm greet.py\nrm -f __init__.py"  # All of it must be drawn.
    model.script(bash(command), "I left it.")
    zed.start().new_thread()
    zed.send("Tidy up")
    assert zed.question().params["toolCall"]["title"] == command
    zed.screenshot("asking")
    zed.answer("reject")
    assert (zed.finish(), file.exists()) == ("end_turn", True)
    assert [each["status"] for each in zed.wire.tool_calls()] == ["failed"]
    zed.screenshot("rejected")


def test_a_template_is_cancelled_and_a_second_thread_has_its_own_bridge(zed, model, home):
    write(home.agent / "prompts" / "price.md", "Is ${1:-it} worth $200?")
    pause = Pause()
    model.script(["Well", pause])
    first = zed.start().new_thread()
    zed.send("/price tea")
    zed.until(pause.reached.is_set, "the answer")
    zed.cancel()
    assert (zed.finish(), model.heard("user")[-1]) == ("cancelled", "Is tea worth $200?")
    pause.set()

    assert zed.new_thread().bridge != first.bridge
    assert (zed.prompt("Two\nlines"), model.heard("user")) == ("end_turn", ["Two\nlines"])


def test_history_after_a_restart(zed, model, file):
    session = zed.start().new_thread().result["sessionId"]
    make_the_edit(zed, model)
    zed.quit()

    zed.start()
    mark = zed.wire.mark()
    assert zed.open_history().params["sessionId"] == session
    assert zed.wire.text("user_message_chunk", since=mark) == "Greet the world"
    assert "It greets the world now." in zed.wire.text(since=mark)
    assert zed.wire.tool_calls(since=mark)[0]["content"][0]["newText"] == AFTER
    zed.screenshot("loaded")  # Zed folds every call of a replay, so the diff takes a click.
    assert zed.prompt("And again") == "end_turn"
    assert model.heard("user")[-2:] == ["Greet the world", "And again"]


def test_history_opens_a_thread_whose_first_bridge_is_idle_or_busy(zed, model):
    first = zed.start().new_thread()
    zed.prompt("First")
    second = zed.open_history()
    assert (second.params["sessionId"], "modes" in second.result) == (first.result["sessionId"], True)
    zed.screenshot("idle")

    model.script(bash("touch late"))
    zed.send("Second")
    zed.question()
    assert "busy in another window" in zed.open_history().response["error"]["message"]
    zed.screenshot("busy")
    zed.new_thread()  # As the error advises. Zed then ends the bridge of the thread that it no longer shows.
    assert "modes" in zed.open_history().result
    assert (zed.prompt("Third"), model.heard("user")) == ("end_turn", ["First", "Second", "Third"])


def test_another_projects_thread_is_marked_and_opens(start, zed, home):
    (other := home.root / "other").mkdir()
    editor = start()
    editor.open(cwd=str(other)).prompt("Elsewhere")
    editor.close()
    zed.start().new_thread()
    assert "modes" in zed.open_history().result
    assert zed.wire.answered("session/list")[-1].result["sessions"][0]["title"] == "[other] Elsewhere"
    assert "belongs to another project" in zed.wire.text()
    zed.screenshot("opened")


def test_quitting_during_a_command_leaves_nothing_alive(zed, model, home):
    model.script(bash("sleep 601 & sleep 602"))
    zed.start().new_thread()
    zed.send("Wait")
    zed.until(lambda: zed.is_running("601") and zed.is_running("602"), "the command")
    zed.screenshot("running")
    zed.quit()
    eventually(lambda: not started_in(home))
