"""Replacing a file on disk, when the disk is full or the bridge is killed."""

import errno
import os
import subprocess
import sys

import pytest

from bridge.workspace import replacing
from tests.support.file_tools import Project
from tests.support.home import write
from tests.support.tools import ROOT

OLD, NEW = "old text", "a new text"


@pytest.fixture(params=[pytest.param("nameless", marks=pytest.mark.linux), "named"])
def drafts(request, monkeypatch):
    """Linux can also make drafts in the way that other systems must."""
    if request.param == "named":
        monkeypatch.setattr(replacing, "_open_nameless", lambda *_: None)
    return request.param


def fail_with(number):
    def fail(*_, **__):
        raise OSError(number, os.strerror(number))

    return fail


def contents(folder):
    return {file.name: file.read_text() for file in folder.iterdir()}


def kill_a_write(root, drafts, *, after):
    """Another process gives the file `f` its new text, and dies when that function of `replacing` returns."""
    script = f"""
import os, pathlib
from bridge.workspace import replacing
from tests.support.file_tools import Project
step = replacing.{after}
replacing.{after} = lambda *given: (step(*given), os._exit(9))
if {drafts == "named"}:
    replacing._open_nameless = lambda *_: None
project = Project(pathlib.Path({str(root)!r}))
project.call("read", path="f")
project.text("write", path="f", content={NEW!r})
"""
    assert subprocess.run([sys.executable, "-c", script], cwd=ROOT).returncode == 9


@pytest.mark.posix
def test_a_write_keeps_the_mode_and_hard_links(bare, drafts):
    script, first = write(bare.root / "run", "old"), bare.known_file("first", "a longer old text")
    script.chmod(0o751)
    os.link(first, bare.root / "second")
    bare.edit("run", "old", "new")
    assert script.stat().st_mode & 0o777 == 0o751
    for content in ("short", "much longer than it ever was"):
        bare.text("write", path="first", content=content)
        assert (bare.root / "second").read_text() == content
    assert sorted(os.listdir(bare.root)) == ["first", "run", "second"]


@pytest.mark.parametrize("kind", ["plain", "new", pytest.param("with a hard link", marks=pytest.mark.posix)])
def test_what_the_user_saves_while_the_draft_is_written_stays(bare, drafts, tmp_path, monkeypatch, kind):
    file, write_at = bare.root / "f", replacing._write_at
    if kind != "new":
        bare.known_file("f", OLD)
    if kind == "with a hard link":
        os.link(file, tmp_path / "link")

    def save_first(*given):
        monkeypatch.setattr(replacing, "_write_at", write_at)
        write(file, "saved by the user")
        write_at(*given)

    monkeypatch.setattr(replacing, "_write_at", save_first)
    assert "have not read" in bare.failure("write", path="f", content=NEW)
    assert contents(bare.root) == {"f": "saved by the user"}


def test_a_new_file_has_the_usual_mode(bare, drafts):
    bare.text("write", path="f", content=NEW)
    assert (bare.root / "f").stat().st_mode == write(bare.root / "usual", "").stat().st_mode


@pytest.mark.linux
def test_a_file_system_without_attributes_still_has_its_files_replaced_in_one_step(bare, monkeypatch):
    file = bare.known_file("f", OLD)
    monkeypatch.setattr(os, "listxattr", fail_with(errno.ENOTSUP))
    with file.open() as earlier:
        bare.text("write", path="f", content=NEW)
        assert (earlier.read(), file.read_text()) == (OLD, NEW)


@pytest.mark.parametrize("failing", ["writing", "naming"])
def test_a_write_that_fails_leaves_the_file_and_no_draft(bare, drafts, monkeypatch, failing):
    bare.known_file("f", OLD)
    steps = [(replacing, "_write_at")] if failing == "writing" else [(os, "replace"), (os, "link")]
    for owner, name in steps:
        monkeypatch.setattr(owner, name, fail_with(errno.ENOSPC))
    for path in ("f", "new/folder/g"):
        assert "No space left" in bare.failure("write", path=path, content=NEW)
    assert contents(bare.root) == {"f": OLD}


@pytest.mark.parametrize("before", [{}, {"f": OLD}], ids=["new", "existing"])
def test_a_kill_leaves_no_draft_or_one_that_the_next_write_removes(bare, drafts, before):
    for name, text in before.items():
        write(bare.root / name, text)
    kill_a_write(bare.root, drafts, after="_write_at")
    assert len(contents(bare.root)) == len(before) + (drafts == "named")
    bare.text("write", path="g", content="g")
    assert contents(bare.root) == before | {"g": "g"}


@pytest.mark.posix
@pytest.mark.parametrize("mishap", ["kill", "full disk"])
def test_the_only_whole_text_of_an_overwritten_file_stays(bare, drafts, tmp_path, monkeypatch, mishap):
    os.link(bare.known_file("f", OLD), tmp_path / "link")
    if mishap == "kill":
        kill_a_write(bare.root, drafts, after="_make_room")
    else:
        monkeypatch.setattr(replacing, "_write_over", fail_with(errno.ENOSPC))
        assert "beside it, in .rpi-rescue-" in bare.failure("write", path="f", content=NEW)
    Project(bare.root).text("write", path="g", content="g")
    assert [file.read_text() for file in bare.root.glob(".rpi-rescue-*")] == [NEW]


def test_other_files_with_names_like_a_drafts_stay(bare):
    others = dict.fromkeys((".rpi-draft-0123456789ab", ".rpi-draft-notes", ".rpi-draft-0123456789abcdef.txt"), OLD)
    for name in others:
        write(bare.root / name, OLD)
    bare.text("write", path="f", content=NEW)
    assert contents(bare.root) == others | {"f": NEW}


@pytest.mark.posix
def test_a_write_whose_draft_another_bridge_removes_makes_a_new_one(bare, monkeypatch):
    file, rename = bare.known_file("f", OLD), os.replace

    def remove_drafts_first(*names, **folders):
        monkeypatch.setattr(os, "replace", rename)
        replacing.remove_drafts(str(file.parent))
        rename(*names, **folders)

    monkeypatch.setattr(os, "replace", remove_drafts_first)
    bare.text("write", path="f", content=NEW)
    assert (contents(bare.root), len(bare.asked)) == ({"f": NEW}, 1)
