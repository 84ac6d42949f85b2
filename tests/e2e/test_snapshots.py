"""What snapshots cost, and what happens where they cannot be taken: a notice, and the turn goes on."""

import os
import shutil

import pytest

from bridge.checkpoints.scanner import MAX_ENTRIES
from tests.support import tools
from tests.support.approvals import outcome
from tests.support.editor import ZED, eventually
from tests.support.home import write
from tests.support.model import bash, call, edit
from tests.support.undoing import say, turn


@pytest.mark.parametrize("mode", ["ask", "auto"])
@pytest.mark.posix
def test_neither_the_answer_nor_a_reading_command_waits_for_a_snapshot(start, model, home, mode):
    write(home.project / "a.txt", "0\n")
    (home.project / "src").mkdir()  # The snapshot asks git whether a folder is ignored.
    write(home.project / ".gitignore", "")
    began, go, ended = (home.root / name for name in ("began", "go", "ended"))
    # The sandbox asks git for its settings, and does wait for that answer.
    slow_git = f'#!/bin/sh\ncase "$*" in *check-ignore*) ;; *) exec {shutil.which("git")} "$@"; esac\n'
    slow_git += f"touch {began}; until [ -e {go} ]; do sleep 0.02; done; touch {ended}\n"
    write(home.root / "bin" / "git", slow_git).chmod(0o755)
    thread = start(env={"PATH": f"{home.root / 'bin'}{os.pathsep}{home.env['PATH']}"}).open()
    thread.set("mode", mode)
    try:
        turn(thread, model, "look", "cat a.txt", call("read", path="a.txt"))
        eventually(began.exists)
        assert (model.heard("tool")[0], ended.exists()) == ("0\n", False)
    finally:
        go.touch()


def test_a_home_folder_is_not_covered_so_auto_asks_but_writes_are_kept(start, model, home):
    folder = home.root / "home"
    file = write(folder / "a.txt", "0\n")
    thread = start().open(cwd=str(folder))
    (folder / "notes").mkdir()
    thread.set("mode", "auto")
    turn(
        thread, model, "p1", "touch notes/made", call("read", path="a.txt"), call("write", path="a.txt", content="1\n")
    )
    assert "it is your home folder" in thread.text
    assert (len(thread.asked), (folder / "notes/made").exists()) == (1, True)
    assert "No snapshot shows what commands changed" in say(thread, "/diff")
    assert "no snapshot covered it" in say(thread, "/undo")
    assert file.read_text() == "0\n"


def test_a_huge_file_is_named_and_the_rest_is_covered(thread, model, home):
    huge = write(home.project / "huge.bin", "")
    os.truncate(huge, 5 << 30)
    turn(thread, model, "p1", "touch made; echo more >> huge.bin")
    assert "`huge.bin`: it is too large" in say(thread, "/undo")
    assert ((home.project / "made").exists(), huge.stat().st_size) == (False, (5 << 30) + 5)
    huge.unlink()


@pytest.mark.linux  # The small disk is a tmpfs.
def test_a_full_disk_is_named_and_the_turn_goes_on(start, model, home):
    small = write(home.project / "small", "0\n")
    large = write(home.project / "large", "start" + os.urandom(200_000).hex())
    store = home.agent / "acp" / "checkpoints"
    store.mkdir(parents=True)
    bwrap = shutil.which("bwrap", path=home.env["PATH"])
    small_disk = [bwrap, "--dev-bind", "/", "/", "--size", "131072", "--tmpfs", str(store)]
    thread = start(command=[*small_disk, *tools.bridge_command()]).open()
    turn(thread, model, "p1", "touch made", edit("small", "0", "1"), edit("large", "start", "1"))
    assert thread.text.count("Make room on the disk") == 1
    assert "large` cannot be undone" in thread.text
    assert "`large`: there was no room" in say(thread, "/undo")
    assert (small.read_text(), large.read_text()[:5] == "start") == ("0\n", False)


@pytest.mark.posix
def test_a_long_wait_shows_progress_to_the_user_alone(start, model, home):
    (home.project / "src").mkdir()
    write(home.project / ".gitignore", "")
    write(home.root / "bin/git", f"#!/bin/sh\nuntil [ -e {home.root}/go ]; do sleep 0.02; done").chmod(0o755)
    thread = start("--bypass", can=ZED, env={"PATH": f"{home.root / 'bin'}:{home.env['PATH']}"}).open()
    model.script(bash("touch a; echo made"), "done")
    prompt = thread.start("go")
    eventually(lambda: "Saving a checkpoint" in str(thread.updates()))
    (home.root / "go").touch()
    thread.finish(prompt)
    assert model.heard("tool") == ["made\n"]


@pytest.mark.linux
def test_past_the_limit_of_files_an_allowed_command_stays_confined(start, model, home):
    home.in_terminal(f"seq {MAX_ENTRIES + 1} | xargs touch")
    thread = start("--start-mode", "auto").open()
    assert outcome(thread, model, "sh -c 'echo $RPI_ACP_CONFINED > a'", "allow_once") == "asks"
    assert (home.project / "a").read_text() == "1\n"
