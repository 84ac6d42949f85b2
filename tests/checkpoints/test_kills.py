"""A process kills itself at its Nth change to the disk, for each N until it gets through."""

import itertools
import os
import signal
import subprocess
import sys
from pathlib import Path

import pytest

from bridge.checkpoints.store import Store
from tests.checkpoints.support import Thread
from tests.support.undoing import tree

pytestmark = pytest.mark.posix

START = "mkdir d .venv; echo 1 > a; echo 2 > d/b; echo 3 > c; ln -s a link; echo 5 > .venv/x"
WORK = "echo new | tee a > /dev/null; rm -r d c link; echo file > d; mkdir c; echo 4 > c/e"


def work_until_killed(base, action, countdown):
    thread = Thread(Path(base))
    steps = itertools.count(1)

    def count(event, args):
        is_change = event in ("os.rename", "os.remove", "os.mkdir", "os.rmdir", "os.link", "os.symlink", "os.chmod")
        if (is_change or (event == "open" and args[1] == "a")) and next(steps) == int(countdown):
            os.kill(os.getpid(), signal.SIGKILL)

    sys.addaudithook(count)
    if action == "turn":
        with thread.turn():
            thread.run(WORK)
            thread.write("a", b"written")
    else:
        getattr(thread, action)()
    thread.close()


def was_killed(base, action, countdown):
    program = f"import sys, {__name__} as test; test.work_until_killed(*sys.argv[1:])"
    argv = [sys.executable, "-c", program, base, action, str(countdown)]
    status = subprocess.run(argv, cwd=Path(__file__).parents[2]).returncode
    assert status in (0, -signal.SIGKILL)
    return status != 0


def attempts(tmp_path, stride):
    for countdown in itertools.count(1, stride):
        base = tmp_path / str(countdown)
        base.mkdir()
        thread = Thread(base)
        try:
            thread.shell(START)
            yield thread, base, countdown
        finally:
            thread.close()


def test_a_turn_that_was_killed_can_be_undone(tmp_path):
    for thread, base, countdown in attempts(tmp_path, 5):
        before = tree(thread.project)
        killed = was_killed(base, "turn", countdown)
        if thread.ask("turns"):
            assert thread.undo().cannot == []
        assert tree(thread.project) == before
        assert thread.unheld() == []
        if not killed:
            break
    assert countdown > 20


@pytest.mark.parametrize(("action", "then"), [("undo", "undo"), ("undo", "redo"), ("redo", "undo"), ("redo", "redo")])
def test_an_undo_that_was_killed_can_be_finished_or_reversed(tmp_path, action, then):
    for thread, base, countdown in attempts(tmp_path, 2):
        trees = {"undo": tree(thread.project)}
        thread.do(WORK)
        thread.shell("echo user >> a")
        trees["redo"] = tree(thread.project)
        if action == "redo":
            thread.undo()
        thread.restart()
        killed = was_killed(base, action, countdown)
        is_redone = bool(thread.ask("turns"))
        if thread.ask("is_cut_short"):
            plan = getattr(thread, then)()
            assert (plan.resumes, plan.doubts, plan.cannot) == (True, [], [])
        elif is_redone != (then == "redo"):
            getattr(thread, then)()
        assert tree(thread.project) == trees[then]
        if then == "undo":
            thread.redo()
            assert tree(thread.project) == trees["redo"]
        if not killed:
            break
    assert countdown > 10


def test_a_command_that_the_kill_interrupted_is_doubted_and_outlasts_pruning(agent, open_thread, tmp_path):
    agent.shell("echo 1 > a")
    program = (
        "import os, sys, pathlib; from tests.checkpoints.support import Thread; t = Thread(pathlib.Path(sys.argv[1])); "
        "t.ask('begin_turn', 'p'); t.run(f'rm a; kill -9 {os.getpid()}')"
    )
    assert subprocess.run([sys.executable, "-c", program, tmp_path], cwd=Path(__file__).parents[2]).returncode == -9
    other = open_thread("other")
    other.do("true")
    Store(agent.store).prune()
    assert "stopped" in agent.undo().doubts[0].reason
    assert (agent.project / "a").read_text() == "1\n"
