"""Commands that change, move or copy what no snapshot holds: ignored folders, large files and the outside."""

import os

import pytest

from bridge.checkpoints import named_files, state
from tests.checkpoints.support import names
from tests.support.home import write
from tests.support.undoing import tree


@pytest.fixture(autouse=True)
def old_files(agent):
    write(agent.project / ".gitignore", "build/\n*.log\n")
    for name in ("build/x", "build/deep/y", "../outside/far", "../outside/build/deep/y", "src/kept", "src/big.log"):
        write(agent.project / name, f"{name}\n")
    os.truncate(agent.project / "src/big.log", 2_000_000)
    for file in [*agent.project.rglob("*"), agent.project / "../outside/far"]:
        os.utime(file, (1e9, 1e9))


def everything(agent):
    return tree(agent.project), tree(agent.project / "../outside")


@pytest.mark.parametrize(
    "script",
    [
        "echo new > build/x",
        "cd build && echo new > deep/y",
        "cp src/kept build/x",
        "mv src/kept build/x",
        "echo new > y; cp y build/deep",
        "for f in build/x build/d*/y; do echo new | tee $f; done",
        "echo short > src/big.log",
        "cp -r ../outside/build .",
        "cp -r ../outside/build/. build",
    ],
)
def test_a_file_that_a_command_plainly_overwrites_comes_back(agent, script):
    before = everything(agent)
    agent.do(script)
    after = everything(agent)
    agent.restart()
    assert (agent.undo().doubts, everything(agent)) == ([], before)
    assert (agent.redo().doubts, everything(agent)) == ([], after)


def test_commands_side_by_side_are_undone_to_the_first_version(agent):
    first = "echo 1 > build/x"
    with agent.turn(), agent.during("command", first, agent.paths_in(first)):
        agent.shell(first)
        agent.run("echo 2 > build/x")
    assert (agent.undo().doubts, (agent.project / "build/x").read_text()) == ([], "build/x\n")


def test_a_job_is_followed_to_its_first_change_of_the_file(agent):
    script = "echo 1 > build/x"
    job = agent.during("job", script, agent.paths_in(script))
    with agent.turn():
        with agent.during("command", script, agent.paths_in(script)):
            job.__enter__()
        for _ in range(3):
            agent.shell("echo more >> build/x")
            agent.run("true")
        job.__exit__(None, None, None)
    assert len(list(agent.store.glob("threads/*/objects/*/*"))) == 2
    assert (names(agent.undo().doubts), (agent.project / "build/x").read_text()) == (["x"], "build/x\n")


def test_a_jobs_file_is_kept_again_after_its_copy_was_pruned(agent, monkeypatch):
    monkeypatch.setattr(state, "is_settled", lambda status, now: True)
    script = "echo 1 > build/x"
    job = agent.during("job", script, agent.paths_in(script))
    with agent.turn(), agent.during("command", script, agent.paths_in(script)):
        job.__enter__()
    (copy,) = agent.store.glob("threads/*/objects/*/*")
    copy.unlink()
    agent.do(script)
    job.__exit__(None, None, None)
    agent.undo()
    assert (agent.project / "build/x").read_text() == "build/x\n"


def test_another_thread_at_work_is_a_doubt(agent, open_thread):
    other, script = open_thread("other"), "make > build/x"
    with agent.turn(), agent.during("command", script, agent.paths_in(script)), other.turn():
        other.write("build/x", b"theirs")
    assert "thread" in agent.ask("plan_undo").doubts[0].reason


def test_a_file_for_which_there_is_no_room_is_named(agent, monkeypatch):
    monkeypatch.setattr(named_files, "room_for_copies", lambda repository: 100)
    agent.do("echo 1 | tee src/big.log build/x")
    assert names(agent.undo().restores) == ["x"]
    assert [("big.log" in notice) for notice in agent.notices if "No copy" in notice] == [True]


@pytest.mark.parametrize(
    "script",
    [
        "echo 1 > ../outside/far",
        "echo 1 > .git/config; rm .git/index.lock",
        "echo 1 > build/server.key",
        "echo 1 >> build/x",
        "touch build/x",
        "sort -o build/x build/x",
        "rm build/x",
    ],
)
def test_no_copy_is_made_of_anything_else(agent, script):
    """Those are secrets, git's own, costly logs, or databases that one file alone would not restore."""
    for name in (".git/config", ".git/index.lock", "build/server.key"):
        write(agent.project / name, "old")
    assert agent.do(script).files == list(agent.store.glob("threads/*/objects/*/*")) == []


@pytest.mark.parametrize(
    ("commands", "doubted"),
    [
        (["mv src lib"], ["big.log"]),
        (["mv build out"], ["x", "y"]),
        (["mv build/x x"], ["x"]),
        (["mv ../outside/far src/kept"], ["kept"]),
        (["mv ../outside/far build/x"], ["x"]),
        (["mv ../outside/far near", "mv near nearer", "echo more >> nearer"], ["nearer"]),
        (["echo m'v' build/x x > tidy.sh", "sh tidy.sh"], ["x"]),
        (["f=$(echo src/big.log); wc -c < $f > summary; rm $f"], ["summary"]),
        (["mv ../outside/far near"], ["near"]),
        (["wc -c < src/big.log > summary; rm src/big.log"], ["summary"]),
        (["cat build/x > packed; rm -r build"], ["packed"]),
        (["cat build/x > packed; rm build/x"], ["packed"]),
        (["cp ../outside/far near && rm ../outside/far"], ["near"]),
        (["cat build/x; echo new > new", "rm -r build"], []),
        (["cp src/big.log copy.log", "rm src/big.log"], ["copy.log"]),
        (["cp -r build out", "echo new > new", "rm -r build"], ["x", "y"]),
        (["cp ../outside/far near", "rm -r ../outside"], ["near"]),
        (["mv src/kept moved", "echo more >> moved"], []),
        (["echo new > draft; mv draft src/kept"], []),
        (["cp -p ../outside/far near"], []),
        (["rm -r build", "echo new > new"], []),
        (["echo new > new", "rm -r build"], []),
    ],
)
def test_what_may_be_the_only_copy_of_something_is_a_doubt(agent, commands, doubted):
    with agent.turn():
        for command in commands:
            agent.run(command)
    agent.restart()
    assert names(agent.undo().doubts) == doubted
    assert agent.redo().doubts == []
    assert names(agent.ask("plan_undo").doubts) == doubted


def test_a_copy_is_a_doubt_once_the_user_has_removed_its_source(agent):
    agent.do("cp ../outside/far near")
    assert agent.ask("plan_undo").doubts == []
    agent.shell("rm ../outside/far")
    assert names(agent.ask("plan_undo").doubts) == ["near"]


def test_a_copy_is_a_doubt_after_a_later_turn_removed_its_source(agent):
    agent.do("head -c 9 build/x > start")
    agent.do("rm build/x")
    assert agent.undo().doubts == []
    assert names(agent.undo().doubts) == ["start"]
