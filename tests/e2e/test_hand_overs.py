"""What a thread takes along when it moves between two windows, and what it leaves behind."""

import psutil
import pytest

from tests.support.editor import ASK, LATER, choose, eventually
from tests.support.mcp import sdk_server
from tests.support.model import Pause, bash
from tests.support.processes import python_of
from tests.support.undoing import turn


def start_job(thread, model, home):
    """Gives its process."""
    turn(thread, model, "serve", bash("echo $$ > pid; exec sleep 300", background=True))
    return psutil.Process(int(eventually(lambda: (home.project / "pid").read_text().strip())))


@pytest.mark.parametrize(
    ("here", "there", "afterwards"),
    [("acceptEdits", "plan", "plan"), ("acceptEdits", "ask", "ask"), ("ask", "acceptEdits", "ask")],
)
@pytest.mark.parametrize("by", ["prompt", "load"])
def test_a_thread_comes_back_in_the_more_careful_of_its_two_modes(thread, start, model, here, there, afterwards, by):
    thread.set("mode", here)
    thread.prompt("one")
    start().load(thread).set("mode", there)
    if by == "load":
        assert thread.editor.load(thread).options["mode"]["currentValue"] == afterwards
    else:
        thread.prompt("two")
        assert f"The mode is `{afterwards}`" in model.system_prompt
        announced = [each["currentModeId"] for each in thread.updates("current_mode_update")]
        assert (announced[-1] if announced else here) == afterwards


def test_bypass_that_is_chosen_in_the_old_window_holds_when_the_thread_comes_back(thread, start, model):
    thread.set("mode", "auto")
    thread.prompt("one")
    start().load(thread)
    thread.set("mode", "bypass")
    thread.prompt("two")
    assert "The mode is `bypass`" in model.system_prompt


def test_asking_for_the_last_turns_status_does_not_hide_what_happened_elsewhere(thread, start, model):
    thread.prompt("one")
    other = start().load(thread)
    other.set("model", "gateway/org/plain")
    other.prompt("two")
    assert thread.call("_session/loaded_turn/query") == {"status": "completed"}
    thread.prompt("three")
    assert "went on in another window" in thread.text
    assert model.requests[-1]["model"] == "org/plain"


@pytest.mark.posix  # It takes a process id from the shell.
def test_a_job_does_not_stay_behind_where_nobody_can_stop_it(thread, start, model, home):
    job = start_job(thread, model, home)
    other = start().load(thread)
    assert not job.is_running()
    other.prompt("/jobs")
    assert "no background jobs" in other.text
    thread.prompt("is it up?")
    assert "moved to another window" in thread.text
    assert "sleep 300" in model.heard("user")[-1]


@pytest.mark.posix  # It takes a process id from the shell.
def test_the_end_of_jobs_after_a_load_with_other_folders_is_told(thread, model, home):
    job = start_job(thread, model, home)
    thread.editor.load(thread, additionalDirectories=[str(home.temp)])
    thread.prompt("is it up?")
    assert not job.is_running()
    assert "folders changed" in thread.text
    assert "sleep 300" in model.heard("user")[-1]


@pytest.mark.posix
def test_a_set_aside_file_that_was_decided_elsewhere_is_not_asked_about_again(thread, start, model, home):
    thread.set("mode", "auto")
    thread.editor.handlers[ASK] = lambda params: {"outcome": {"outcome": "cancelled"}}
    turn(thread, model, "one", "sh -c 'echo > .envrc'")
    assert len(thread.asked) == 1
    other = start().load(thread)
    other.editor.handlers[ASK] = choose("reject_once")
    turn(other, model, "two", "perl -e1")
    assert len(other.asked) == 1
    turn(thread, model, "three", "perl -e1")
    assert (thread.asked, (home.project / ".envrc").exists()) == ([], False)


@pytest.fixture
def rewinding(start, model, home):
    """A thread whose rewind waits for the user, and that request."""
    thread = start(can={"session": {"cursors": {}}}).open()
    turn(thread, model, "one", "echo 1 > a.txt")
    (home.project / "a.txt").write_text("mine")
    thread.editor.handlers[ASK] = lambda params: LATER
    asked = len(thread.asked)
    cursor = thread.updates("cursor_update")[0]["cursorId"]
    request = thread.editor.send("_session/rewind", sessionId=thread.id, cursorId=cursor)
    thread.editor.until(lambda: len(thread.asked) > asked)
    return thread, request


def test_a_thread_whose_rewind_waits_for_the_user_is_named_as_busy(rewinding, start, home):
    failure = start().failure("session/load", sessionId=rewinding[0].id, cwd=str(home.project))
    assert "busy in another window" in str(failure)


def test_a_close_ends_a_rewind_that_waits_for_the_user(rewinding, home):
    thread, request = rewinding
    thread.call("session/close")
    assert thread.editor.answered(request)
    assert (home.project / "a.txt").read_text() == "mine"


@pytest.mark.posix
def test_a_load_during_a_turn_gives_its_folders_and_servers_to_the_next(thread, model, home):
    thread.set("mode", "auto")
    model.script([pause := Pause(), bash("sh -c 'touch first'")], "done")
    request = thread.start("one")
    assert pause.reached.wait(20)
    other = home.root / "other"
    other.mkdir()
    thread.editor.load(thread, additionalDirectories=[str(other)], mcpServers=[sdk_server()])
    thread.editor.load(thread, additionalDirectories=[str(other)], mcpServers=None)
    pause.set()
    assert thread.finish(request) == "end_turn"
    turn(thread, model, "two", f"sh -c 'touch {other}/second'")
    assert (thread.asked, (other / "second").exists(), "mcp__sdk__haiku" in model.tools) == ([], True, True)
    thread.prompt("/rewind 1")
    assert [*other.iterdir(), *home.project.iterdir()] == []


@pytest.mark.posix
def test_moving_back_and_forth_leaks_no_descriptor(thread, start, model):
    other, bridge, counts = start().load(thread), python_of(thread.editor), []
    for _ in range(4):
        for window in (thread, other):
            turn(window, model, "go", "ls")
        counts.append(bridge.num_fds())
    eventually(lambda: bridge.num_fds() <= counts[0], 5)
