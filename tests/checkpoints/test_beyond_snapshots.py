"""Commands that change, move or copy what no snapshot holds: ignored folders, large files and the outside."""

import os

import pytest

from bridge.checkpoints import calls, recorder
from bridge.workspace.named_paths import FILE_BYTES
from tests.checkpoints.support import names
from tests.support.home import write
from tests.support.undoing import tree


@pytest.fixture(autouse=True)
def old_files(agent):
    write(agent.project / ".gitignore", "build/\n*.log\n")
    for name in ("build/x", "build/deep/y", "../outside/far", "src/kept", "src/big.log"):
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
        "cd build && echo more >> deep/y",
        "cp src/kept build/x",
        "echo new > y; cp y build/deep",
        "for f in build/x ../outside/far; do echo new | tee $f; done",
        "rm build/x build/*/y src/big.log",
        "echo short > src/big.log",
        "sort -o build/x src/kept",
        "sh -c 'echo new > $0' build/deep/y",
        "mv build/x x",
        "mv ../outside/far src/kept",
        "mv ../outside/far build/x",
        "cp ../outside/far near && rm ../outside/far",
    ],
)
def test_a_file_that_the_command_names_comes_back(agent, script):
    before = everything(agent)
    agent.do(script)
    after = everything(agent)
    agent.restart()
    assert (agent.undo().doubts, everything(agent)) == ([], before)
    assert (agent.redo().doubts, everything(agent)) == ([], after)


def test_a_named_file_comes_back_where_there_are_no_snapshots(agent, open_thread):
    thread = open_thread("without-git", PATH="")
    with thread.turn(), thread.during("command", "rm src/kept", agent.paths_in("rm src/kept")):
        agent.shell("rm src/kept")
    assert names(thread.undo().restores) == ["kept"]


def test_a_long_command_is_sure_only_of_what_it_plainly_writes(agent, monkeypatch):
    monkeypatch.setattr(calls, "BRIEF_S", 0)
    agent.do("sort -o build/x src/kept; echo new > build/deep/y")
    assert names(agent.undo().doubts) == ["x"]


def test_no_copy_is_made_of_a_large_or_outside_input(agent):
    os.truncate(agent.project / "build/x", 9_000_000)
    agent.do("sort -o /dev/null build/x ../outside/far || true")
    assert list(agent.store.glob("threads/*/objects/*/*")) == []


def test_named_files_do_not_fill_the_disk(agent, monkeypatch):
    monkeypatch.setattr(recorder, "room_for_copies", lambda repository: 100)
    agent.do("rm src/big.log build/x")
    plan = agent.undo()
    assert (names(plan.restores), "big.log" in names(plan.cannot)) == (["x"], True)


def test_a_named_file_that_stays_as_it_was_is_no_change(agent):
    assert agent.do("test -f nothing && rm build/x; true").files == []
    agent.shell("echo mine > build/x")
    assert agent.undo().paths == []


@pytest.mark.parametrize(
    ("commands", "doubted"),
    [
        (["mv src lib"], ["big.log"]),
        (["mv build out"], ["x", "y"]),
        (["mv $(echo build/x) x"], ["x"]),
        (["mv $(echo ../outside/far) src/kept"], ["kept"]),
        (["mv $(echo ../outside/far) build/x"], ["x"]),
        (["mv $(echo ../outside/far) near", "mv near nearer", "echo more >> nearer"], ["nearer"]),
        (["echo m'v' build/x x > tidy.sh", "sh tidy.sh"], ["x"]),
        (["f=$(echo src/big.log); wc -c < $f > summary; rm $f"], ["summary"]),
        (["cat $(echo build/x) > packed; rm -r build"], ["packed"]),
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


def test_a_copy_is_a_doubt_after_a_later_turn_removed_its_large_source(agent):
    os.truncate(agent.project / "build/x", FILE_BYTES + 1)
    agent.do("head -c 9 build/x > start")
    agent.do("rm build/x")
    assert agent.undo().doubts == []
    assert names(agent.undo().doubts) == ["start"]
