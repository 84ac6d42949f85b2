import os
import re
import subprocess
import sys
from pathlib import Path

import anyio
import psutil
import pytest

from bridge.tools.tool import CallFailed
from bridge.worksite import command_output
from tests.support.editor import eventually
from tests.support.processes import alive
from tests.support.shell import open_shell, run, survivors, text, until
from tests.support.tools import ROOT

pytestmark = pytest.mark.anyio

# macOS has no `setsid` program.
SETSID = f"{sys.executable} -c 'import os, sys; os.setsid(); os.execvp(sys.argv[1], sys.argv[1:])'"
HARD_TO_FIND = f"""
sleep 600 &
{SETSID} sleep 600 &
({SETSID} sleep 600 >/dev/null 2>&1 &)
(env -i TEST_FOLDER="$TEST_FOLDER" sleep 600 &)
env -i TEST_FOLDER="$TEST_FOLDER" {SETSID} /bin/sleep 600 &
(trap '' TERM HUP; exec sleep 600) &
wait
"""


def sleepers(folder):
    return [process for process in survivors(folder) if process.name() == "sleep"]


@pytest.fixture
async def shell(tmp_path):
    async with open_shell(tmp_path) as shell:
        yield shell
    assert not survivors(tmp_path)


@pytest.fixture(
    params=[
        pytest.param(True, id="proc", marks=pytest.mark.linux),
        pytest.param(False, id="ps", marks=pytest.mark.posix),
    ]
)
def has_proc(request, monkeypatch):
    """Linux can also find processes in the way that macOS must."""
    from bridge.host import process_table

    monkeypatch.setattr(process_table, "HAS_PROC", request.param)
    return request.param


@pytest.mark.parametrize(
    ("command", "expected", "exit_code"),
    [
        ("echo a; echo b >&2; echo c", "a\nb\nc\n", 0),
        ("true", "(no output)", 0),
        ("cat; [ -p /dev/stdin ] || echo no pipe", "no pipe\n", 0),
        ("echo a; exit 3", "a\n\n\nCommand exited with code 3", 3),
        pytest.param("kill -9 $$", "Command exited with code 137", 137, marks=pytest.mark.posix),
        (r"printf '1%%\r50%%\r100%%\ndone\r\n'", "100%\ndone\n", 0),
        (r"printf '\303'; sleep 0.02; printf '\251 \377 \033['; sleep 0.02; printf '31mred\303'", "é � red�", 0),
        pytest.param("echo late > >(cat)", "late\n", 0, marks=pytest.mark.posix),
    ],
)
async def test_results(shell, command, expected, exit_code):
    result = await run(shell, command)
    assert (text(result), result.exit_code, result.failed) == (expected, exit_code, exit_code != 0)


@pytest.mark.not_on_wine("the shell that stands in for bash takes minutes to read it")
async def test_a_heredoc_of_megabytes(shell, tmp_path):
    body = "é $HOME `x` \\ 'line'\n" * 200_000
    result = await run(shell, f"cat > big <<'EOF'\n{body}EOF\ncat; echo written; exit 4")
    assert (text(result).split()[0], result.exit_code) == ("written", 4)
    assert (tmp_path / "project" / "big").read_text() == body


async def test_a_missing_folder_is_named(shell, tmp_path):
    (tmp_path / "project").rmdir()
    result = await run(shell, "true")
    assert result.failed
    assert text(result).startswith(f"Working directory does not exist: {tmp_path}")


async def test_text_is_shown_while_the_command_runs_and_commands_run_side_by_side(shell):
    shown = []
    async with anyio.create_task_group() as tasks:
        waiting = "echo first; until [ -e go ]; do sleep 0.01; done; echo second"
        tasks.start_soon(lambda: run(shell, waiting, show_output=shown.append))
        await until(lambda: shown == ["first\n"])
        await run(shell, "touch go")
    assert shown == ["first\n", "second\n"]


async def test_a_flood_is_bounded_for_a_stuck_editor_and_whole_in_the_log(shell):
    shown = []
    result = await run(shell, "seq 1000000", show_output=shown.append, caught_up=anyio.sleep_forever)
    whole = "".join(f"{number}\n" for number in range(1, 1_000_001))
    before, missing, after = re.split(r"\n\[… (\d+) characters are not shown …\]\n", "".join(shown))
    assert whole.startswith(before)
    assert whole[len(before) + int(missing) :] == after
    assert len(before + after) < 600_000
    log = Path(re.search(r"\[Showing lines 998001-1000000 of 1000000\. Full output: (.*)\]$", text(result))[1])
    assert log.read_text() == whole
    if os.name == "posix":
        assert (log.stat().st_mode & 0o777, log.parent.stat().st_mode & 0o777) == (0o600, 0o700)


async def test_a_short_output_leaves_no_log(shell, tmp_path):
    await run(shell, "seq 2000")
    assert not (shell.site.folder.path / "logs").exists()


async def test_a_log_has_a_cap_and_says_so(shell, tmp_path, monkeypatch):
    monkeypatch.setattr(command_output, "MAX_LOG_BYTES", 1 << 20)
    assert text(await run(shell, "seq 500000")).endswith("(it holds only the first 1 MiB)]")
    assert [log.stat().st_size for log in (shell.site.folder.path / "logs").iterdir()] == [1 << 20]


async def test_a_log_that_cannot_be_written_costs_only_the_log(shell, tmp_path):
    (shell.site.folder.path / "logs").touch()
    result = await run(shell, "seq 3000")
    assert not result.failed
    assert re.search(r"\n3000\n\n.*could not be written", text(result))


async def test_a_timeout_keeps_the_output_and_kills_the_tree(tmp_path):
    async with open_shell(tmp_path, {"RPI_BASH_TIMEOUT": "0.5"}) as shell:
        result = await run(shell, "echo begun; sleep 600 & sleep 600")
        assert (text(result), result.exit_code) == ("begun\n\n\nCommand timed out after 0.5s", None)
        assert result.failed
        assert not survivors(tmp_path)


async def test_a_cancel_kills_the_whole_tree_and_no_other(has_proc, shell, tmp_path):
    other = await run(shell, "tail -f /dev/null &")
    async with anyio.create_task_group() as tasks:
        tasks.start_soon(run, shell, HARD_TO_FIND)
        await until(lambda: len(sleepers(tmp_path)) == 6)
        tasks.cancel_scope.cancel()
    assert [process.name() for process in survivors(tmp_path)] == ["tail"]
    assert other.job.status == "is running"


@pytest.mark.posix
async def test_a_cancel_at_any_moment_leaves_nothing(shell, tmp_path):
    await run(shell, "true")
    descriptors = psutil.Process().num_fds()
    for step in range(25):
        with anyio.move_on_after(step / 5000):
            await run(shell, "sleep 600 & sleep 600")
        assert not survivors(tmp_path)
    assert psutil.Process().num_fds() == descriptors


async def test_being_killed_leaves_nothing(has_proc, tmp_path):
    script = f"""
import anyio, pathlib
from bridge.host import process_table
from tests.support.shell import open_shell, run
process_table.HAS_PROC = {has_proc}
async def main():
    async with open_shell(pathlib.Path({str(tmp_path)!r})) as shell:
        await run(shell, "sleep 600 &")
        await run(shell, {HARD_TO_FIND!r})
anyio.run(main)
"""
    with subprocess.Popen([sys.executable, "-c", script], cwd=ROOT, start_new_session=True) as bridge:
        try:
            await until(lambda: len(sleepers(tmp_path)) == 7)
            children = psutil.Process(bridge.pid).children()
        finally:
            os.killpg(bridge.pid, 9)
    eventually(lambda: not survivors(tmp_path) and not alive(children), 10)


@pytest.mark.parametrize("how", ["{} &", "{} > out 2>&1 &", "nohup {} > out 2>&1 & disown"])
async def test_what_is_left_running_becomes_a_job(has_proc, shell, tmp_path, how):
    result = await run(shell, how.format("sleep 600"))
    assert (result.exit_code, result.failed, shell.jobs) == (0, False, [result.job])
    assert "still running as job 1" in text(result)
    assert text(await shell.stop_job(1)) == "Job 1 was stopped."
    assert not survivors(tmp_path)


async def test_a_daemon_ends_with_the_session(has_proc, tmp_path):
    async with open_shell(tmp_path) as shell:
        await run(shell, f"({SETSID} sleep 600 >/dev/null 2>&1 &)")
        await until(lambda: sleepers(tmp_path))
        await shell.aclose()
        assert not survivors(tmp_path)
        with pytest.raises(CallFailed, match="session has ended"):
            await run(shell, "true")


async def test_a_job_goes_on_printing_to_its_log_and_its_end_is_told(tmp_path):
    shown = []
    async with open_shell(tmp_path, {"RPI_BASH_TIMEOUT": "0.1"}) as shell:
        command = "echo up; until [ -e go ]; do sleep 0.01; done; echo later; exit 5"
        result = await run(shell, command, background=True, show_output=shown.append)
        log = result.job.output.log.path
        assert (result.failed, result.exit_code) == (False, None)
        assert str(log) in text(result)
        await until(lambda: log.read_text() == "up\n")
        (tmp_path / "project" / "go").touch()
        await until(lambda: shell.notes)
        assert shell.notes == [f"Job 1 exited with code 5. Its output is in {log}."]
        assert log.read_text() == "up\nlater\n\n[Job 1 exited with code 5]\n"
        assert "later" not in "".join(shown)


@pytest.mark.posix
async def test_a_stopped_job_may_clean_up(shell):
    job = (await run(shell, "trap 'echo tidied; exit' TERM; echo up; sleep 600 & wait", background=True)).job
    await until(job.output.log.path.read_text)
    assert text(await shell.stop_job(job.number)) == "up\ntidied\n\n\nJob 1 was stopped."
    assert text(await shell.stop_job(2)) == "There is no job 2. Running jobs: none."


@pytest.mark.not_on_wine("the shell that stands in for bash has no process for a subshell")
async def test_a_full_job_log_keeps_the_latest_output(shell, tmp_path, monkeypatch):
    monkeypatch.setattr(command_output, "MAX_LOG_BYTES", 1 << 20)
    job = (await run(shell, "(until [ -e go ]; do sleep 0.01; done; seq 500000) &")).job
    (tmp_path / "project" / "go").touch()
    await job.ended.wait()
    assert job.output.log.path.read_text().endswith("\n500000\n\n[Job 1 has ended]\n")
    assert sum(log.stat().st_size for log in (shell.site.folder.path / "logs").iterdir()) <= 2 << 20


async def test_an_endless_flood_is_sampled_and_then_only_its_end_is_shown(shell, tmp_path, monkeypatch):
    monkeypatch.setattr(command_output, "_STAGES", ((1000, 1000, 10**9), (3000, 100, 10**9)))
    shown = []

    def show(text):
        shown.append(text)
        if "when it ends" in text:
            (tmp_path / "project" / "stop").touch()

    await run(shell, "until [ -e stop ]; do seq 100000; done; echo last", show_output=show)
    *live, notice, end = shown
    assert "when it ends" in notice
    assert len("".join(live)) < 3200
    assert len(live[-1]) < 200
    assert end.endswith("100000\nlast\n")
    assert len(end) < 300_000


@pytest.mark.posix
async def test_a_process_that_shows_its_mark_late_does_not_outlive_a_kill():
    from bridge.host.sweeper import Sweeper, new_variable

    sweeper = await Sweeper.start(variable := new_variable())
    os.close(sweeper._lifeline)
    await anyio.sleep(0.3)
    async with await anyio.open_process(["sleep", "20"], env=os.environ | {variable: "1."}) as late:
        assert await late.wait() == -9
