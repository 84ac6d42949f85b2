"""Ignored files, folders that tools make, what is too large, and databases."""

import os
import sqlite3
import subprocess
import sys
from contextlib import closing

import pytest

from bridge.checkpoints import coverage, scanner, scope
from tests.checkpoints.support import names
from tests.support.home import write
from tests.support.undoing import tree

GIT = "git -c user.name=n -c user.email=n@example.com -c init.defaultBranch=main"


@pytest.fixture(autouse=True)
def small_budget(agent, monkeypatch):
    for name, value in {"FILE_BYTES": 1000, "FOLDER_FILES": 10, "FOLDER_BYTES": 2000, "IGNORED_FILES": 20}.items():
        monkeypatch.setattr(scope, name, value)
    write(agent.project / ".gitignore", "build/\ndata*/\n*.log\nuploads/*\n")
    for name in ("build/x", "build/deep/y", "../outside/far", "src/kept", "src/a.log"):
        os.utime(write(agent.project / name, f"{name}\n"), (1e9, 1e9))


def fill(folder, files, size=1):
    for number in range(files):
        write(folder / f"f{number}", str(number % 10) * size)


@pytest.mark.parametrize(
    "script",
    [
        "echo new > build/x",
        "rm -r build src/a.log",
        pytest.param("grep -rl build . | xargs sed -i.old s/build/made/", marks=pytest.mark.not_on_wine("no sed")),
        "tr a-z A-Z < build/x > converted; rm build/x",
        "mv build out",
        "echo src >> .gitignore; rm src/kept",
    ],
)
def test_whatever_a_command_does_to_ignored_files_comes_back(agent, script):
    before = tree(agent.project)
    agent.do(script)
    after = tree(agent.project)
    agent.restart()
    assert (agent.undo().cannot, tree(agent.project)) == ([], before)
    assert (agent.redo().cannot, tree(agent.project)) == ([], after)


def test_an_ignored_file_that_was_rewritten_may_hold_the_work_of_the_users_programs(agent):
    agent.do("echo 1 | tee build/x src/a.log src/kept build/new; rm build/deep/y")
    assert names(agent.undo().doubts) == ["a.log", "x"]


def test_what_is_past_the_budget_is_unheld(agent):
    fill(agent.project / "data-many", 11)
    fill(agent.project / "data-heavy", 3, size=900)
    fill(agent.project / "uploads", 11)
    fill(agent.project / "sources", 30, size=900)
    for name in ("src/huge", "build/huge"):
        write(agent.project / name, "x" * 1001)
    assert agent.unheld() == sorted(map(os.path.normpath, "build/huge data-heavy data-many src/huge uploads".split()))


def test_the_largest_ignored_folders_give_way_when_all_together_are_too_much(agent):
    for name, files in (("data-a", 9), ("data-b", 7), ("data-c", 8)):
        fill(agent.project / name, files)
    assert agent.unheld() == ["data-a"]


def test_a_folder_that_outgrows_the_budget_is_unheld_from_the_next_turn(agent):
    agent.do("cd build; touch $(seq 20); rm x")
    with agent.turn():
        assert agent.unheld() == ["build"]
    assert "x" in names(agent.undo(1).restores)


def test_what_the_turn_has_made_needs_no_copy_until_it_ends(agent):
    with agent.turn():
        agent.run("seq 1000 > binary; mkdir data; cd data; touch $(seq 20)")
        assert agent.unheld() == []
    with agent.turn():
        assert agent.unheld() == ["binary", "data"]


def test_too_many_unheld_files_are_named_by_their_folders(agent, monkeypatch):
    monkeypatch.setattr(coverage, "_MAX_UNHELD", 2)
    fill(agent.project / "videos" / "a", 2, size=1001)
    fill(agent.project / "videos" / "b", 2, size=1001)
    assert agent.unheld() == [os.path.join("videos", "a"), os.path.join("videos", "b")]


@pytest.mark.parametrize(
    ("folder", "mark", "is_kept"),
    [
        ("node_modules", "", False),
        ("a/__pycache__", "", False),
        ("target", "CACHEDIR.TAG", False),
        ("env", "pyvenv.cfg", False),
        ("dist", "", True),
        ("out", "", True),
        ("src", "pyvenv.cfg", True),
    ],
)
def test_only_what_a_tool_makes_goes_without_a_copy(agent, folder, mark, is_kept):
    for name in filter(None, ("lib/file", mark)):
        write(agent.project / folder / name, "1")
    agent.do(f"rm {folder}/lib/file")
    assert (agent.unheld(), "file" in names(agent.undo().restores)) == ([], is_kept)


def test_a_command_cannot_shed_a_folders_copies_by_planting_a_mark(agent):
    agent.do("touch src/CACHEDIR.TAG")
    agent.do("rm src/kept")
    assert names(agent.undo().restores) == ["kept"]


@pytest.mark.not_on_wine("it needs real git")
def test_every_tracked_file_is_kept(agent):
    fill(agent.project / "src", 30)
    fill(agent.project / "data", 12)
    write(agent.project / "src/huge", "x" * 5000)
    write(agent.project / "node_modules/p/patched.js", "1")
    agent.shell(f"echo '/*' > .gitignore; {GIT} init -q; {GIT} add -f src data/f1 node_modules")
    before = tree(agent.project)
    assert agent.unheld() == ["data"]
    agent.do("rm -r src node_modules; echo changed > data/f1")
    agent.restart()
    agent.undo()
    assert tree(agent.project) == before


def test_a_disk_that_goes_low_between_turns_leaves_nothing_held(agent, monkeypatch):
    agent.do("true")
    for module in (coverage, scanner):
        monkeypatch.setattr(module, "room_for_copies", lambda repository: -1)
    assert agent.unheld() == ["."]


@pytest.mark.parametrize("restart", [False, True])
def test_a_copy_that_a_power_cut_has_emptied_is_made_again(agent, monkeypatch, restart):
    monkeypatch.setattr(scanner, "is_settled", lambda status, now: True)
    agent.do("true")
    for copy in agent.store.glob("projects/*/objects/*/*"):
        os.truncate(copy, 0)
    if restart:
        agent.restart()
    agent.do("rm src/kept")
    assert names(agent.undo().restores) == ["kept"]


@pytest.mark.parametrize(
    ("script", "doubted"),
    [
        ("wc -c < huge > summary; rm huge", ["summary"]),
        ("mv ../outside/far near", ["near"]),
        ("mv src/kept moved", []),
        ("rm -r node_modules; echo new > new", []),
    ],
)
def test_what_may_be_all_that_is_left_of_something_is_a_doubt(agent, script, doubted):
    write(agent.project / "huge", "x" * 1001)
    write(agent.project / "node_modules/a", "x")
    agent.do(script, "unconfined")
    assert names(agent.undo().doubts) == doubted


def sql(path, statements, *, then="os._exit(0)"):
    """A program that leaves the write-ahead log as it is."""
    code = f"import os, sqlite3, sys; c = sqlite3.connect(sys.argv[1]); c.executescript(sys.argv[2]); {then}"
    return [sys.executable, "-c", code, path, statements]


def rows(path):
    with closing(sqlite3.connect(path)) as database:
        return [value for (value,) in database.execute("SELECT n FROM t")]


@pytest.fixture
def database(agent, monkeypatch):
    monkeypatch.setattr(scope, "FILE_BYTES", 1 << 20)
    path = agent.project / "app.db"
    subprocess.run(sql(path, "PRAGMA journal_mode=WAL; CREATE TABLE t(n); INSERT INTO t VALUES (1)"), check=True)
    return path


@pytest.mark.parametrize("then", ["os._exit(0)", "c.close()"])
def test_a_database_comes_back_whole(agent, database, then):
    with agent.turn(), agent.during("command", "migrate"):
        subprocess.run(sql(database, "DELETE FROM t", then=then), check=True)
    agent.undo()
    assert rows(database) == [1]


@pytest.mark.parametrize("leave", [False, True])
def test_a_row_that_was_added_since_makes_the_whole_database_a_doubt(agent, database, leave):
    with agent.turn(), agent.during("command", "migrate"):
        subprocess.run(sql(database, "INSERT INTO t VALUES (2)"), check=True)
    subprocess.run(sql(database, "INSERT INTO t VALUES (3)", then="c.close()"), check=True)
    plan = agent.ask("plan_undo")
    assert names(plan.doubts) == ["app.db", "app.db-shm", "app.db-wal"]
    agent.apply(plan, leave=[doubt.path for doubt in plan.doubts if leave])
    assert rows(database) == ([1, 2, 3] if leave else [1])


@pytest.mark.linux
def test_a_file_that_another_process_has_open_is_a_doubt(agent):
    agent.do("echo 1 > build/new; echo 1 > build/other")
    with (agent.project / "build/new").open() as file, subprocess.Popen(["cat"], stdin=-1, stdout=file) as holder:
        assert names(agent.ask("plan_undo").doubts) == ["new"]
        holder.kill()
