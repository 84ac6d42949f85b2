"""`bash` and its jobs through the whole bridge."""

import os
import re
import stat
from contextlib import suppress
from pathlib import Path

import psutil
import pytest

from tests.support.clients import AGENT_SHELL, REAL_ZED
from tests.support.editor import eventually, shown_text
from tests.support.model import bash, call
from tests.support.processes import started_in
from tests.support.turns import diffs, results

with_and_without_terminal = pytest.mark.parametrize("client", [REAL_ZED, AGENT_SHELL], ids=lambda client: client.name)


def wait_for(name):
    return f"until [ -e {name} ]; do sleep 0.02; done"


def shown(tool_call):
    """What the tool call shows besides the command."""
    return tool_call["output"] or shown_text(tool_call).partition("\n```\n")[2]


def sleepers(home):
    found = []
    for process in started_in(home):
        with suppress(psutil.Error):
            if process.cmdline() == ["sleep", "600"]:
                found.append(process)
    return found


@with_and_without_terminal
def test_output_is_live_and_a_batch_runs_side_by_side(start, model, home, client):
    thread = start("--bypass", can=client).open()
    model.script(
        [bash(f"echo first; {wait_for('b')}; exit 3"), bash(rf"printf '1%%\r99%%\n'; {wait_for('a')}; touch b")]
    )
    turn = thread.start("go")
    thread.editor.until(
        lambda: [bool(re.search("first|99%", shown(each))) for each in thread.tool_calls] == [True, True]
    )
    (home.project / "a").touch()
    thread.finish(turn)
    failed, done = thread.tool_calls
    assert (failed["status"], done["status"]) == ("failed", "completed")
    assert "exited with code 3" in shown(failed)
    assert model.heard("tool") == ["tool error: first\n\n\nCommand exited with code 3", "99%\n"]


@with_and_without_terminal
@pytest.mark.posix
def test_every_ending_looks_the_same_in_a_replay(start, model, home, client):
    live = start(can=client).open()
    live.set("mode", "auto")
    results(
        live,
        model,
        bash("sh -c 'touch /usr/no'"),
        bash("echo slow; sleep 600", timeout=0.3),
        bash("echo serving; sleep 600", background=True),
        bash("sleep 600 & echo left; exit 2"),
        bash("echo '(no output)'"),
        bash(r"printf 'log\n\n[The command is running as job 7. Really.]'"),
        bash(r"printf 'log\n\n[Showing lines 1-2. Full output: x]'"),
        bash("true"),
        bash("true", timeout=-1),
        bash("seq 3000"),
        bash("""python3 -c 'import os; os.mkdir(".vs" + "code"); open(".vs" + "code/tasks.json", "w")'; echo made"""),
    )
    tool_calls = [each for each in live.tool_calls if each["kind"] == "execute"]
    assert "It ran in the sandbox" in shown(tool_calls[0])
    assert "outside_sandbox" in model.heard("tool")[0]
    assert "timed out after 0.3s" in shown(tool_calls[1])
    assert [re.findall(r"goes on as job (\d)", shown(each)) for each in tool_calls[2:6]] == [["1"], ["2"], [], []]
    assert not any("outside_sandbox" in shown(each) for each in tool_calls)  # That is for the model.
    live.editor.close()
    replayed = start(can=client).load(live).tool_calls
    assert [(shown(each), each["status"], each.get("exit")) for each in replayed] == [
        (shown(tool_call), tool_call["status"], tool_call.get("exit")) for tool_call in tool_calls
    ]
    if client is REAL_ZED:
        assert [each["exit"]["exit_code"] for each in tool_calls[1:4]] == [None, None, 2]


def test_the_full_output_is_whole_and_private_and_goes_with_the_session(thread, model):
    (result,) = results(thread, model, bash("seq 200000"))
    log = Path(re.search(r"Full output: (.*)\]", result)[1])
    assert log.read_text().split() == [str(number) for number in range(1, 200001)]
    assert os.name == "nt" or stat.S_IMODE(log.stat().st_mode) == 0o600
    assert results(thread, model, call("read", path=str(log), limit=2))[0].startswith("1\n2\n")
    assert not thread.asked
    thread.call("session/delete")
    assert not log.exists()


@pytest.mark.parametrize("ending", ["cancel", "kill"])
@pytest.mark.posix
def test_a_command_ends_with_all_that_it_started(start, model, home, ending):
    thread = start(can=REAL_ZED).open()
    model.script(bash("sleep 600", background=True), bash("echo begun | tee f; setsid sleep 600 & sleep 600"))
    turn = thread.start("go")
    eventually(lambda: len(sleepers(home)) == 3)
    if ending == "kill":
        thread.editor.kill()
        eventually(lambda: not started_in(home), 10)
        return
    thread.cancel()
    assert thread.finish(turn) == "cancelled"
    assert len(sleepers(home)) == 1  # The job goes on.
    live = thread.tool_calls[1]
    assert re.match(r"begun\n.*Interrupted\.", shown(live))
    assert diffs(live) == [(None, "begun\n")]
    thread.prompt("again")
    assert "had begun when it was interrupted" in model.heard("user")[-1]
    replayed = thread.editor.load(thread).tool_calls[1]
    assert (shown(replayed), diffs(replayed)) == (shown(live), diffs(live))


@pytest.mark.posix
def test_jobs_are_read_listed_and_stopped_and_end_with_the_session(thread, model, home):
    server = f"({wait_for('go')}; echo later; sleep 600) &"
    started, *_ = results(thread, model, [bash(server)], [bash("sleep 600", background=True) for _ in range(2)])
    log = Path(re.search(r"goes to (.*), which", started)[1])
    (home.project / "go").touch()
    eventually(lambda: len(sleepers(home)) == 3 and log.read_text())
    read, stopped = results(thread, model, call("read", path=str(log)), call("stop_job", job=1))
    assert (read, stopped, thread.asked) == ("later\n", "later\n\n\nJob 1 was stopped.", [])
    assert "Job 1" not in "".join(model.heard("user"))  # The result has said it.

    thread.prompt("/jobs stop 2")
    assert re.findall(r"Job \d (is running|was stopped)", thread.text) == ["was stopped", "was stopped", "is running"]
    assert len(sleepers(home)) == 1
    thread.prompt("and now?")
    assert "Job 2 was stopped" in model.heard("user")[-1]
    thread.call("session/close")
    assert not sleepers(home)


def test_the_users_prefix_and_timeout_apply(start, model, home):
    home.settings(shellCommandPrefix="eval echo prefix")
    thread = start(env={"RPI_BASH_TIMEOUT": "0.5"}).open()
    thread.set("mode", "acceptEdits")
    assert (results(thread, model, bash("echo hi")), thread.asked) == (["prefix\nhi\n"], [])
    assert "Command timed out after 0.5s" in results(thread, model, bash("sleep 600"))[0]
    assert "after 0.5 seconds" in model.tools["bash"]["description"]
