"""Hints and bundles make a snapshot quick, and must never cost a change."""

import os
import random
import subprocess
import sys
import time
from contextlib import ExitStack, contextmanager

import pytest

from bridge.checkpoints import bundles, scanner
from tests.checkpoints.support import names
from tests.support.undoing import tree

pytestmark = [pytest.mark.linux, pytest.mark.parametrize("project_size", ["large"], indirect=True)]

MAPPER = """import mmap, sys
file = open('data/a', 'r+b'); mapping = mmap.mmap(file.fileno(), 0); file.close(); print(flush=True)
for line in sys.stdin: mapping[:1] = line[:1].encode(); print(flush=True)"""
SETTLED_S = 0.06  # Until then a file is read at every pass, which would hide a missed change.


@pytest.fixture
def agent(agent, monkeypatch):
    monkeypatch.setattr(scanner.Scanner, "is_full_pass_due", False)
    agent.shell("mkdir data other node_modules; echo 0 > data/a; echo 0 > other/b")
    time.sleep(SETTLED_S)
    return agent


@contextmanager
def mapped(agent):
    """Gives the function by which the user's program writes through its mapping."""
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True, "bufsize": 1}
    with subprocess.Popen([sys.executable, "-c", MAPPER], cwd=agent.project, **pipes) as program:
        program.stdout.readline()
        yield lambda text: (print(text, file=program.stdin), program.stdout.readline())


def test_only_the_folders_that_have_changed_are_listed(agent, monkeypatch):
    with agent.turn():
        agent.run("true")
        listed, real = [], scanner._list
        monkeypatch.setattr(scanner, "_list", lambda path: listed.append(path) or real(path))
        assert names(agent.run("cat other/b; echo 1 > data/a").files) == names(["a"])
        assert names(listed) == ["data"]


@pytest.mark.parametrize(
    "script",
    [
        f'echo 1 | {sys.executable} -c "{MAPPER}"',
        "ln data/a other/link; echo 1 > other/link; rm other/link",
        "ln data/a node_modules/link; echo 1 > node_modules/link",
        "ln data/a ../link; chmod 600 ../link",
        "mv data x; mv other data; echo 1 > data/b",
    ],
)
def test_a_commands_silent_change_is_undone(agent, script):
    before = tree(agent.project / "data")
    with agent.turn():
        agent.run("true")
        agent.run(script)
        agent.run("true")
    assert tree(agent.project / "data") != before
    agent.undo()
    assert tree(agent.project / "data") == before


def test_a_silent_change_outlives_a_kill(agent, open_thread):
    with agent.turn():
        agent.run("true")
        agent.run("ln data/a ../link; echo 1 > ../link")
        journal = (agent.folder / "checkpoints.jsonl").read_bytes()
        (agent.folder.with_name("killed")).mkdir()
        (agent.folder.with_name("killed") / "checkpoints.jsonl").write_bytes(journal)
        assert names(open_thread("killed").ask("changes")) == ["a"]


@pytest.mark.parametrize("is_mapped_first", [True, False])
def test_what_the_user_writes_through_a_mapping_is_what_comes_back(agent, is_mapped_first):
    with ExitStack() as stack:
        write = is_mapped_first and stack.enter_context(mapped(agent))
        with agent.turn():
            agent.run("true")
            write = write or stack.enter_context(mapped(agent))
            agent.run("true")
            write("7")
            agent.run("rm data/a")
    agent.undo()
    assert (agent.project / "data/a").read_text() == "7\n"


@pytest.mark.parametrize("linked", ["before", "between turns"])
def test_what_the_user_writes_through_a_link_is_what_comes_back(agent, linked):
    agent.shell("ln data/a ../link" if linked == "before" else "")
    agent.do("true")
    agent.shell("" if linked == "before" else "ln data/a ../link; echo 7 > ../link")
    with agent.turn():
        agent.run("true")
        agent.shell("echo 7 > ../link" if linked == "before" else "")
        agent.run("rm data/a")
    agent.undo()
    assert (agent.project / "data/a").read_text() == "7\n"


def test_the_users_silent_change_between_commands_stays_theirs(agent):
    with agent.turn():
        agent.run("true")
        time.sleep(SETTLED_S)
        agent.shell("ln data/a ../link; echo 7 > ../link")
        time.sleep(SETTLED_S)
        agent.run("touch data/new")
    assert names(agent.ask("changes")) == ["new"]


def test_more_events_than_the_queue_holds_lose_nothing(agent):
    with agent.turn():
        agent.run("true")
        with agent.during("command", ""):
            for _ in range(5000):
                for name in ("x", "y"):
                    (agent.project / "other" / name).write_text("1")
            (agent.project / "data/a").write_text("1")
    assert names(agent.ask("changes")) == ["a", "x", "y"]


@pytest.mark.parametrize("seed", range(12))
def test_a_hinted_snapshot_equals_a_full_one(agent, seed):
    chance = random.Random(seed)
    steps = ["mkdir -p A/B", "echo N > A", "mv -T A B", "rm -r A", "chmod 7N5 A", "ln -s A B", "cp -r A B"]
    steps += ["mkdir -p A/node_modules; touch A/node_modules/N", "mv -T A ../away; mv -T B A; mv -T ../away B"]

    def path():
        return "/".join(chance.choices(["data", "other", "c"], k=chance.randint(1, 3)))

    def step():
        return chance.choice(steps).replace("A", path()).replace("B", path()).replace("N", str(chance.randint(4, 7)))

    with agent.turn():
        for _ in range(25):
            agent.run(f"set +e; exec 2> /dev/null; {step()}; {step()}; {step()}; rm -rf ../away; true")
            (taker,) = agent.checkpoints._recorder.coverage.scanners.values()
            assert taker.scan(in_full=True) == []


@pytest.mark.parametrize("damage", [lambda path: os.truncate(path, 20), os.unlink])
def test_a_lost_bundle_is_made_again(agent, damage):
    agent.do("true")
    agent.ask("aclose")
    for path in agent.store.glob("projects/*/bundles/*"):
        damage(path)
    agent.restart()
    agent.do("rm data/a")
    agent.undo()
    assert (agent.project / "data/a").read_text() == "0\n"


def test_what_does_not_fit_in_a_bundle_is_not_taken_for_kept(agent, monkeypatch):
    def full(*_):
        raise OSError(28, "No space left on device")

    with monkeypatch.context() as patch:
        patch.setattr(bundles, "write_atomically", full)
        agent.ask("begin_turn", "")
        agent.ask("ready")
        (taker,) = agent.checkpoints._recorder.coverage.scanners.values()
        assert taker.state_of(str(agent.project / "data/a")).unkept == "unstored"
    assert agent.unheld() == []


def test_git_reads_a_threads_copies(agent):
    agent.do("rm data/a")
    (repository,), (change,) = agent.store.glob("threads/*"), agent.ask("changes")
    assert subprocess.check_output(["git", "--git-dir", repository, "cat-file", "blob", change.before.data]) == b"0\n"
