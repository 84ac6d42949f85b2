"""What snapshots cover and show, and how the store copes with limits, damage and pruning."""

import errno
import os
import shutil
import subprocess
import threading
import time
from pathlib import Path

import anyio
import pytest

from bridge.checkpoints import journal, objects, scanner, state, store
from bridge.checkpoints.lifecycle import delete_checkpoints, fork_checkpoints
from bridge.checkpoints.scope import Scope
from bridge.errors import BridgeError
from bridge.worksite import diffs
from bridge.workspace.git import Git
from tests.checkpoints.support import names
from tests.support.home import write
from tests.support.undoing import tree


def kept(agent, content):
    blob = objects.blob_id(content)
    return list(agent.store.glob(f"*/*/objects/{blob[:2]}/{blob[2:]}"))


@pytest.mark.posix
def test_a_commands_diff(agent):
    agent.shell(r"printf '\357\273\277a\r\n' > text; echo 1 > gone; echo 1 > mode; chmod 644 mode; seq 50000 > long")
    diff = agent.do(
        r"printf 'b\r\n' > text; rm gone; chmod 755 mode; echo n > new; printf '\0' > binary; ln -s new link; "
        "echo KEY=1 > .env; sed 's/^30000$/x/' long > t; mv t long; mkdir folder"
    )
    assert {os.path.basename(f.path): (f.old_text, f.new_text, f.first_line, f.remark) for f in diff.files} == {
        "text": ("a\n", "b\n", 1, ""),
        "new": (None, "n\n", 1, ""),
        "gone": ("1\n", "", 1, "The file was deleted."),
        "mode": ("1\n", "1\n", 1, "Its mode went from 644 to 755."),
        "link": (None, "", 1, "It is now a link to new."),
        "binary": (None, "", 1, "Its text is not shown: it is not UTF-8 text."),
        ".env": (None, "", 1, "Its text is not shown: it may hold secrets."),
        "long": (
            "[From line 29996]\n29996\n29997\n29998\n29999\n30000\n30001\n30002\n30003\n30004\n",
            "[From line 29996]\n29996\n29997\n29998\n29999\nx\n30001\n30002\n30003\n30004\n",
            30000,
            "The file is too large to show whole. These are the parts that change.",
        ),
    }


@pytest.mark.parametrize("name", ["a/.env.local", ".aws/config", "a/.kube/cache/token"])
def test_no_diff_shows_a_secret(agent, name):
    made = agent.do(f"mkdir -p {os.path.dirname(name)}; echo hush > {name}")
    for diff in (made, agent.diff()):
        assert [(file.new_text, "may hold secrets" in file.remark) for file in diff.files] == [("", True)]


def test_diffs_are_bounded_and_add_up_over_the_thread(agent):
    diff = agent.do("for n in $(seq 30); do echo 1 > $n; done")
    assert (len(diff.files), len(diff.more)) == (diffs.ON_CARD.files, 10)
    agent.do("rm ??; echo 2 > 1")
    whole, last = agent.diff(), agent.diff(last_turn=True)
    assert (len(whole.files), whole.files[0].old_text, whole.files[0].new_text) == (9, None, "2\n")
    assert (len(last.files), last.files[0].old_text) == (22, "1\n")


def test_a_rewrite_within_one_tick_of_the_clock_is_seen(agent, monkeypatch):
    monkeypatch.setattr(scanner, "stamp", lambda status: 1)
    agent.shell("echo 1 > a")
    written = (agent.project / "a").stat().st_mtime_ns
    monkeypatch.setattr(state.time, "time_ns", lambda: written)
    assert names(agent.do("echo 2 > a").files) == ["a"]


def test_several_roots_keep_the_editors_spelling(open_thread, tmp_path):
    (tmp_path / "project/inner").mkdir(parents=True)
    (tmp_path / "second").mkdir()
    (tmp_path / "alias").symlink_to("second")
    agent = open_thread(roots=[tmp_path / "project", tmp_path / "alias", tmp_path / "project/inner"])
    diff = agent.do("echo 1 > inner/a; echo 1 > ../second/b")
    assert [file.path for file in diff.files] == [str(tmp_path / "project/inner/a"), str(tmp_path / "alias/b")]
    assert agent.undo().doubts == []
    assert (list(tree(agent.project)), tree(tmp_path / "second")) == (["inner"], {})


@pytest.mark.posix
def test_the_users_git_settings_and_the_projects_git_play_no_part(open_thread, tmp_path, monkeypatch):
    (tmp_path / "home/.config/git").mkdir(parents=True)
    (tmp_path / "home/.config/git/ignore").write_text("src\n")
    monkeypatch.setenv("HOME", str(tmp_path / "home"))
    agent = open_thread(PATH=f"{tmp_path}/project/bin:bin:{os.environ['PATH']}")
    agent.shell("mkdir src bin; printf '#!/bin/sh\\n: > ran' > bin/git; chmod +x bin/git")
    assert names(agent.do("echo 1 > src/a").files) == ["a"]
    assert not (agent.project / "ran").exists()


@pytest.mark.posix
def test_git_reads_the_store_which_is_private(agent):
    agent.do("echo hello > a")
    (repository,) = agent.store.glob("threads/*")
    assert subprocess.check_output(["git", "--git-dir", repository, "cat-file", "-p", "ce01362503"]) == b"hello\n"
    assert not any(mode & 0o077 for _, mode, _ in (tree(agent.store) | tree(agent.folder)).values())


def test_known_files_start_no_git_and_a_new_thread_reads_none_again(agent, open_thread, monkeypatch):
    monkeypatch.setattr(scanner, "is_settled", lambda status, now: True)
    agent.shell("mkdir src; echo 1 > src/a")
    agent.do("true")
    with monkeypatch.context() as patch:
        patch.setattr(Git, "ask", None)
        assert names(agent.do("echo 22 > src/a; echo 1 > src/b").files) == ["a", "b"]
    monkeypatch.setattr(scanner, "capture", None)
    assert open_thread("other").unheld() == []


def test_only_commands_wait_for_the_first_snapshot_and_can_be_cancelled(agent, monkeypatch):
    release = threading.Event()
    monkeypatch.setattr(Scope, "judge", lambda *args: release.wait() and {})
    agent.shell("mkdir src")

    async def cancelled():
        with anyio.CancelScope() as scope:
            scope.cancel()
            await agent.checkpoints.ready()
        return scope.cancelled_caught

    try:
        with agent.turn():
            agent.write("a", b"1")
            assert agent.call(cancelled)
        assert agent.ask("changed_by_others") == []
    finally:
        release.set()
    assert agent.unheld() == []


def test_a_home_folder_gets_one_notice(open_thread, tmp_path):
    agent = open_thread(HOME=str(tmp_path / "project"))
    assert agent.do("echo 1 > a").files == agent.do("echo 2 > $(echo a)").files == []
    assert agent.unheld()
    assert ["home folder" in notice for notice in agent.notices] == [True]
    plan = agent.undo()
    assert names(plan.cannot) == ["project"]


def test_a_huge_file_is_named_and_the_rest_is_covered(agent):
    with open(agent.project / "huge", "wb") as file:
        file.truncate(5 * 1024**3)
    assert agent.unheld() == ["huge"]
    agent.do("rm huge; echo 1 > a")
    plan = agent.undo()
    assert (names(plan.cannot), names(plan.paths)) == (["huge"], ["a"])


def test_too_many_new_files_do_not_hide_the_rest(agent, open_thread, monkeypatch):
    monkeypatch.setattr(scanner, "MAX_ENTRIES", 10)
    agent.shell("echo 1 > a")
    agent.do("echo 2 > a; mkdir many; cd many; touch $(seq 20)")
    assert agent.unheld()
    plan = agent.undo()
    assert (names(plan.cannot), names(plan.paths)) == (["many"], ["a"])


def test_a_full_disk_gets_a_notice_and_the_turn_goes_on(agent, monkeypatch):
    def full(*args, **named):
        raise OSError(errno.ENOSPC, "No space left on device")

    agent.shell("echo 1 > a")
    with agent.turn(), monkeypatch.context() as patch:
        agent.run("true")
        patch.setattr(objects, "write_atomically", full)
        patch.setattr(journal.Journal, "_write", full)
        agent.run("echo 2 > a")
        assert agent.unheld()
        with pytest.raises(BridgeError, match="Nothing was changed"):
            agent.undo()
    assert "No space left" in agent.notices[0]
    agent.restart()
    assert agent.undo().doubts == []
    assert (agent.project / "a").read_text() == "1\n"


def test_a_store_that_cannot_be_made_stops_nothing(agent):
    agent.store.write_text("in the way")
    with agent.turn():
        agent.run("echo 1 > a")
        agent.write("a", b"2")
    assert agent.unheld()
    assert "do not cover" in agent.notices[0]
    assert names(agent.undo().cannot) == ["a", "project"]


def test_a_damaged_copy_never_replaces_a_file(agent):
    agent.shell("echo 1 > a")
    agent.do("echo 2 > a")
    for copy in kept(agent, b"1\n"):  # All, because pruning may take the project's away at this moment.
        copy.write_bytes(b"damaged")
    assert names(agent.undo().cannot) == ["a"]
    assert [value[2] for value in tree(agent.project).values()] == [b"2\n"]


def test_a_torn_line_costs_only_itself_and_a_later_version_is_not_written(agent):
    agent.do("echo 1 > a")
    file = agent.folder / journal.FILE
    file.write_bytes(file.read_bytes() + b'\n{"type":"chan')
    agent.restart()
    agent.do("echo 2 > a")
    agent.restart()
    assert [turn.files for turn in agent.ask("turns")] == [1, 1]
    file.write_bytes(later := file.read_bytes().replace(b'"version":1', b'"version":2'))
    agent.restart()
    agent.do("echo 3 > a")
    assert (file.read_bytes(), "later version" in agent.notices[0]) == (later, True)


def test_a_fork_outlives_its_source_whose_snapshots_go_with_it(agent, open_thread):
    agent.shell("echo first > a; echo secret > b")
    agent.do("echo second > a")
    agent.do("rm b")
    agent.ask("aclose")
    fork_checkpoints(agent.folder, agent.folder.with_name("fork"), agent.store, "prompt-2")
    delete_checkpoints(agent.folder, agent.store)
    assert (kept(agent, b"secret\n"), list(agent.store.glob("projects/*"))) == ([], [])
    assert open_thread("fork").undo().titles == ["Prompt 1"]
    assert (agent.project / "a").read_text() == "first\n"


def test_pruning_spares_what_is_in_use_and_an_idle_thread_recovers(agent, monkeypatch):
    monkeypatch.setattr(store, "CAP_BYTES", 0)
    monkeypatch.setattr(scanner, "is_settled", lambda status, now: True)
    monkeypatch.setattr(store.Store, "is_prune_due", lambda self: False)
    agent.shell("echo 1 > a; echo 1b > b")
    with agent.turn(), agent.during("command", "rm a"):
        store.Store(agent.store).prune()
        agent.shell("rm a")
    assert names(agent.ask("plan_undo").restores) == ["a"]
    store.Store(agent.store).prune()
    assert list(agent.store.glob("*/*/objects/*/*")) == []
    assert "no longer" in agent.ask("plan_undo").cannot[0].reason
    agent.do("rm b")
    assert names(agent.undo().restores) == ["b"]


def test_what_has_long_been_unused_is_removed(agent, monkeypatch):
    monkeypatch.setattr(store.Store, "is_prune_due", lambda self: False)
    agent.do("echo 1 > a")
    (repository,) = agent.store.glob("threads/*")
    os.utime(repository, (0, 0))
    store.Store(agent.store).prune()
    assert [path.parent.name for path in agent.store.glob("*/*") if (path / "HEAD").exists()] == ["projects"]


def test_the_store_may_be_deleted_between_turns(agent):
    agent.shell("echo 1 > a")
    agent.do("true")
    agent.restart()
    assert agent.unheld() == []
    shutil.rmtree(agent.store)
    agent.do("rm a")
    assert names(agent.undo().restores) == ["a"]


def test_deleting_a_session_leaves_the_projects_other_threads_whole(agent, open_thread):
    other = open_thread("other")
    agent.shell("echo 1 > a; echo secret > b")
    other.do("echo 2 > a")
    agent.do("rm b")
    agent.ask("aclose")
    delete_checkpoints(agent.folder, agent.store)
    assert (kept(agent, b"secret\n"), len(kept(agent, b"2\n"))) == ([], 2)
    other.undo()
    assert (agent.project / "a").read_text() == "1\n"
    assert list(agent.store.glob("leases/*")) == []


def test_a_journal_of_version_1_opens(agent):
    agent.folder.mkdir()
    shutil.copy(Path(__file__).with_name("journal-1.jsonl"), agent.folder / journal.FILE)
    assert [(turn.title, turn.entry_id, turn.files) for turn in agent.ask("turns")] == [("Add a greeting", "e2", 1)]
    plan = agent.ask("plan_redo")
    assert (plan.titles, plan.navigate_to, agent.notices) == (["Remove it"], "e7", [])


@pytest.mark.posix
def test_a_journal_that_1_1_0_wrote_is_undone_and_redone(agent):
    stored = Path(__file__).with_name("journal-of-1.1.0.jsonl").read_text()
    write(agent.folder / journal.FILE, stored.replace('"/project', f'"{os.path.realpath(agent.project)}'))
    copies = objects.Objects(agent.store / "threads" / journal.Journal(agent.folder).thread)
    for content in (b"0\n", b"1\n", b"gone\n", b"rows\n", b"more\n", b"x\n", b"y\n"):
        copies.add(content)
    agent.shell("umask 22; mkdir data new; echo 1 > a; echo gone > moved; echo y > e; echo rows > copy")
    agent.shell("umask 22; echo more > data/rows")
    before = tree(agent.project)
    assert agent.undo(1).doubts == []
    texts = {name: content for name, (_, _, content) in tree(agent.project).items()}
    assert texts == {"a": b"0\n", "gone": b"gone\n", "e": b"x\n", "data": None, "data/rows": b"rows\n"}
    agent.redo()
    assert tree(agent.project) == before


def test_a_turn_that_ends_while_the_session_closes_is_waited_for(agent, monkeypatch):
    """When the editor goes away, the two happen at once."""
    checkpoints, ended = agent.checkpoints, []

    def end_slowly():
        time.sleep(0.1)  # Long enough for a close that did not wait to overtake it.
        ended.append(True)

    async def close_and_end():
        async with anyio.create_task_group() as tasks:
            tasks.start_soon(checkpoints.aclose)
            await anyio.lowlevel.checkpoint()
            checkpoints.end_turn()

    monkeypatch.setattr(checkpoints, "_end_turn", end_slowly)
    agent.call(close_and_end)
    assert ended == [True]
