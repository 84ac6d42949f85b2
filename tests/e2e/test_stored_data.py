"""Nothing that a session has stored is lost, and nothing that holds nothing stays."""

import json
import os
import re
import shutil
import uuid
from pathlib import Path

import pytest

from tests.support.editor import eventually
from tests.support.home import paths_below, write
from tests.support.model import bash, call
from tests.support.processes import rpis


def age(folder):
    for path in (folder, *folder.rglob("*")):
        os.utime(path, (10**9, 10**9))


def kill_rpi(thread):
    rpis(thread.editor)[0].kill()
    eventually(lambda: not rpis(thread.editor))


@pytest.mark.parametrize("method", ["session/load", "session/fork"])
@pytest.mark.parametrize("tail", ["你".encode()[:1], "你".encode()[:2], "😀".encode()[:3]])
def test_a_transcript_cut_inside_a_character_opens_and_is_kept(thread, model, home, method, tail):
    thread.prompt("你好")
    thread.call("session/close")
    file = home.transcript(thread)
    damaged = write(file, file.read_bytes() + '{"kind":"entry","text":"再'.encode() + tail).read_bytes()
    thread.editor.open(method, sessionId=thread.id).prompt("more")
    assert model.heard("user") == ["你好", "more"]
    assert damaged in [each.read_bytes() for each in (home.sessions / thread.id).rglob("*") if each.is_file()]


def test_a_fork_of_a_fork_keeps_a_long_prompt_when_its_sources_are_deleted(thread, model):
    text = "long line\n" * 150_000
    thread.prompt(text)
    first = thread.editor.open("session/fork", sessionId=thread.id)
    second = thread.editor.open("session/fork", sessionId=first.id)
    thread.call("session/delete")
    first.call("session/delete")
    second.prompt("again")
    path = re.search(r"Read all of it in (\S+)", model.heard("user")[0])[1]
    assert Path(path).read_text() == text
    model.script(call("read", path=path, limit=1), "done")
    second.prompt("read it")
    assert not second.asked
    assert model.heard("tool")[0].startswith("long line")


def test_a_thread_can_be_forked_just_after_a_compaction(start, model, home):
    home.settings(compaction={"keepRecentTokens": 1})
    thread = start().open()
    for text in ("one", "two", "/compact"):
        thread.prompt(text)
    assert b'"type":"compaction"' in home.transcript(thread).read_bytes()
    fork = thread.editor.open("session/fork", sessionId=thread.id)
    assert thread.editor.load(fork).user_text == "onetwo"
    thread.prompt("three")
    fork.prompt("three")
    assert model.heard("user") == model.heard("user", -2)
    assert "one" not in model.heard("user")


def test_a_title_from_a_second_window_stands(thread, start):
    thread.prompt("hi")
    other = start()
    other.call("session/set_title", sessionId=thread.id, title="From there")
    thread.prompt("this costs money, so the record is saved")
    assert [each["title"] for each in other.call("session/list")["sessions"]] == ["From there"]


def test_the_sweep_removes_only_what_holds_nothing_and_is_not_held(start, home):
    editor = start()
    used, empty, recent, held = (editor.open() for _ in range(4))
    used.prompt("hi")
    for thread in (used, empty, recent):
        thread.call("session/close")
    kill_rpi(held)
    for name in (".fork-old", ".deleted-old", str(uuid.uuid4())):
        write(home.sessions / name / "record.json", "{}")
    foreign = write(home.sessions / str(uuid.uuid4()) / "notes.txt", "not ours").parent
    for folder in home.sessions.iterdir():
        if folder.name != recent.id:
            age(folder)
    write(home.sessions / ".fork-now" / "record.json", "{}")
    newest = start().open()
    kept = {".gate", ".fork-now", used.id, recent.id, held.id, newest.id, foreign.name}
    eventually(lambda: {each.name for each in home.sessions.iterdir()} == kept)
    assert held.prompt("still here") == "end_turn"


def test_a_renamed_project_lists_the_sessions_that_were_continued_there(thread, home):
    thread.prompt("hi")
    editor, old = thread.editor, home.project
    for new in (home.root / "moved", home.root / "moved again", home.project):
        thread.call("session/close")
        old.rename(new)
        editor.load(thread, cwd=str(new)).prompt("more")
        assert (editor.listed(cwd=str(new)), editor.listed(cwd=str(old))) == ([thread.id], [])
        assert editor.call("session/list")["sessions"][0]["cwd"] == str(new)
        old = new


@pytest.mark.parametrize("reloaded", [False, True])
@pytest.mark.posix
def test_rpi_is_not_restarted_in_what_now_lies_at_the_old_path(thread, model, home, reloaded):
    thread.prompt("hi")
    moved = home.project.rename(home.root / "moved")
    if reloaded:
        thread.call("session/close")
        thread = thread.editor.load(thread, cwd=str(moved))
    home.project.mkdir()
    kill_rpi(thread)
    # A prompt that comes before the bridge has seen the exit fails for that reason instead.
    eventually(lambda: thread.failed_prompt("go").kind == "invalid_cwd")
    assert (len(model.requests), rpis(thread.editor)) == (1, [])
    model.script(bash("pwd"), "done")
    thread.editor.open("session/fork", sessionId=thread.id, cwd=str(moved)).prompt("where")
    assert model.heard("tool") == [f"{moved}\n"]


@pytest.mark.parametrize("setting", [None, "kept", "absolute"])
def test_a_session_of_the_terminal_is_listed_and_opens_as_a_copy(start, model, home, setting):
    home.settings(sessionDir=str(home.root / "all") if setting == "absolute" else setting)
    home.in_terminal(f'"{home.env["RPI_BIN"]}" -p "From the terminal"')
    original = next(home.root.rglob("*.jsonl"))
    write(original, original.read_bytes() + b'{"torn')  # rpi would repair the file that it opens or forks.
    before = {file: file.read_bytes() for file in original.parent.iterdir()}
    editor = start()
    (entry,) = editor.call("session/list", cwd=str(home.project))["sessions"]
    assert entry["title"] == "From the terminal"
    for text in ("second", "third"):
        loaded = editor.open("session/load", sessionId=entry["sessionId"])
        assert loaded.user_text.startswith("From the terminal")
        loaded.prompt(text)
        loaded.call("session/close")
    assert model.heard("user") == ["From the terminal", "second", "third"]
    assert editor.listed(cwd=str(home.project)) == [loaded.id]
    loaded.call("session/delete")
    assert editor.listed(cwd=str(home.project)) == []
    assert {file: file.read_bytes() for file in original.parent.iterdir()} == before


def test_a_session_that_came_with_a_clone_runs_nothing(start, model, home):
    donor = start().open()
    model.script(bash("touch ran; sleep 600"))
    donor.start("go")
    eventually((home.project / "ran").exists)
    file = home.transcript(donor)
    header, rest = file.read_bytes().split(b"\n", 1)  # With a tool call and a run that have not ended.
    donor.editor.close()
    (home.project / "ran").unlink()
    shutil.rmtree(home.sessions / donor.id)
    header = json.dumps(json.loads(header) | {"cwd": str(home.temp)}).encode()
    write(home.project / ".rpi" / "sessions" / file.parent.name / file.name, header + b"\n" + rest)

    loaded = start().load(donor)
    assert (loaded.user_text, len(model.requests)) == ("go", 1)
    model.script(bash("pwd"), "done")
    loaded.prompt("where")
    assert model.heard("tool")[-1] == f"{home.project}\n"
    assert not paths_below(home.root, "ran")


@pytest.mark.posix
def test_the_printed_command_continues_an_open_thread_in_a_terminal(start, model, home):
    project = home.root / "it's $HOME `x` 项目"
    project.mkdir()
    thread = start().open(cwd=str(project))
    thread.set("model", "gateway/org/plain")
    thread.prompt("in the editor")
    thread.prompt("/session")
    line = re.search(r"^cd .*", thread.text, re.MULTILINE)[0]
    home.in_terminal(f"{line} -p 'in the terminal'", cwd=home.temp)
    assert (model.heard("user"), model.requests[-1]["model"]) == (["in the editor", "in the terminal"], "org/plain")
    assert str(project) in model.system_prompt
    assert len(thread.editor.listed(cwd=str(project))) == 2
