"""`read`, `write` and `edit` through the whole bridge, with the habits of each real client."""

import json
import os
import re
from pathlib import Path

import pytest

from tests.support.clients import CODECOMPANION, PROFILES, REAL_ZED
from tests.support.editor import ASK, ZED, Failure, choose, shown_text
from tests.support.home import write
from tests.support.model import bash, call, edit
from tests.support.pictures import encoded, screenshot, seen_by
from tests.support.turns import diffs, results

every_client = pytest.mark.parametrize("client", PROFILES, ids=lambda client: client.name)


@pytest.fixture
def zed(start):
    return start(can=ZED).open()


def refuse(params):
    raise Failure({"code": -32603, "message": "The user said no"})


@every_client
def test_no_text_is_lost(start, model, home, client):
    editor = start(can=client)
    thread = editor.open()

    target = write(home.project / "AGENTS.md", "one\ntwo\n")
    (home.project / "CLAUDE.md").symlink_to("AGENTS.md")
    results(thread, model, call("read", path="CLAUDE.md"), edit("AGENTS.md", "one", "1"), edit("CLAUDE.md", "two", "2"))
    assert (target.read_text(), (home.project / "CLAUDE.md").is_symlink()) == ("1\n2\n", True)

    notes = write(home.project / "notes.txt", "a\nb\nc\nd\ne\n")
    editor.files.type(notes, lambda text: "typed\n" + text)
    append = bash("echo appended >> notes.txt")
    results(thread, model, call("read", path="notes.txt"), append, edit("notes.txt", "c", "C"))
    assert notes.read_text().removeprefix("typed\n") == "a\nb\nC\nd\ne\nappended\n"
    assert (editor.files.unsaved_text(notes) or notes.read_text()).startswith("typed\n")

    gone = write(home.project / "f", "old\n")
    *_, last = results(thread, model, call("read", path="f"), bash("rm f"), edit("f", "old", "new"))
    assert ("not_found" in last, gone.exists(), len(thread.asked)) == (True, False, 1)


@every_client
def test_no_byte_changes_outside_the_replaced_text(start, model, home, client):
    thread = start(can=client).open()
    before = {
        "crlf": b"one\r\nword\r\n",
        "marked": b"\xef\xbb\xbfone\nword\n",
        "latin1": b"caf\xe9\nword\n",
        "loose": "5 m²，½ “word”\n".encode(),
    }
    for name, data in before.items():
        write(home.project / name, data)
    exact = [edit(name, "word", "term") for name in ("crlf", "marked", "latin1")]
    results(thread, model, [*exact, edit("loose", '"word"', '"term"')])
    assert {name: (home.project / name).read_bytes() for name in before} == {
        name: data.replace(b"word", b"term") for name, data in before.items()
    }
    if client is REAL_ZED:
        assert {path.name for path in thread.editor.files.written} >= {"crlf", "marked", "loose"}
    if client is CODECOMPANION:
        assert not thread.editor.files.written


@every_client
def test_a_read_gives_what_is_there(start, model, home, client):
    project = home.project / ("a:b" if os.name == "posix" else "a#b")
    write(project / "f", "old\n")
    thread = start(can=client).open(cwd=str(project))
    missing, folder, old, _, new = results(
        thread,
        model,
        [call("read", path="missing"), call("read", path="."), call("read", path="f")],
        bash("echo new > f"),
        call("read", path="f"),
    )
    assert missing.startswith("tool error: not_found")
    assert folder.startswith("tool error: is_directory")
    assert (old, new) == ("old\n", "new\n")


def test_nothing_outside_is_reached_unasked(start, model, home):
    editor = start(can=REAL_ZED)
    editor.handlers[ASK] = choose("reject_once")
    thread = editor.open()
    thread.set("mode", "acceptEdits")
    key = write(home.root / "home" / "keys" / "id", "the key\n")
    (home.project / "notes.txt").symlink_to(key)
    odd = f"file:///é:/..{key}"  # It looks like a path on a Windows drive, but leads to the key.
    heard = results(
        thread,
        model,
        [call("read", path="notes.txt"), call("write", path="notes.txt", content="x"), edit("notes.txt", "key", "x")],
        [call("read", path=odd), call("write", path=odd, content="x"), call("read", path="~/keys/id")],
    )
    assert all("did not allow" in result for result in heard), heard
    assert key.read_text() == "the key\n"
    assert ["keys/id" in question["toolCall"]["title"] for question in thread.asked] == [True] * 6


def test_a_file_that_changes_during_its_approval_is_asked_about_again(start, model, home):
    editor = start(can=REAL_ZED)
    file = write(home.project / "f", "one\n")

    def save_and_allow(params):
        editor.handlers[ASK] = choose("allow_once")
        editor.files.type(file, lambda text: text + "saved\n")
        editor.files.save(file)
        return choose("allow_once")(params)

    editor.handlers[ASK] = save_and_allow
    thread = editor.open()
    results(thread, model, edit("f", "one", "1"), edit("f", "absent", "x"))
    first, second = (question["toolCall"] for question in thread.asked)
    assert (diffs(first), diffs(second)) == ([("one\n", "1\n")], [("one\nsaved\n", "1\nsaved\n")])
    assert "changed while you were deciding" in shown_text(second)
    assert (diffs(thread.tool_calls[0]), file.read_text()) == (diffs(second), "1\nsaved\n")


def test_a_replay_shows_the_same_diffs_after_a_restart_and_a_fork(start, model, home):
    editor = start(can=REAL_ZED)
    editor.files.format_on_save = lambda text: text.replace("  ", " ")
    live = editor.open()
    text = "".join(f"line {number}\n" for number in range(40))
    write(home.project / "f", text)
    results(live, model, call("read", path="f"))
    formatted, *_ = results(
        live,
        model,
        edit("f", "line 20", "line  twenty"),
        [call("write", path="f", content="short\n"), call("write", path="new/g", content="g\n")],
        bash("echo more >> f"),
    )
    assert "changed the text as it saved it" in formatted
    changed = text.replace("line 20", "line twenty")
    expected = [[(text, changed)], [(changed, "short\n")], [(None, "g\n")], [("short\n", "short\nmore\n")]]
    assert [diffs(each) for each in live.tool_calls] == expected
    editor.kill()

    again = start(can=REAL_ZED)
    shown = [each["content"] for each in live.tool_calls]
    assert [each["content"] for each in again.load(live).tool_calls[1:]] == shown
    fork = again.open("session/fork", sessionId=live.id)
    again.call("session/delete", sessionId=live.id)
    assert [each["content"] for each in again.load(fork).tool_calls[1:]] == shown


def test_with_editor_files_off_only_the_disk_is_used(start, model, home):
    editor = start(can=REAL_ZED)
    file = write(home.project / "f", "saved\n")
    editor.files.type(file, lambda text: "typed\n")
    thread = editor.open()
    assert thread.set("editorFiles", "off")["editorFiles"]["currentValue"] == "off"
    assert results(thread, model, call("read", path="f"), edit("f", "saved", "edited"))[0] == "saved\n"
    assert (file.read_text(), editor.files.unsaved_text(file)) == ("edited\n", "typed\n")
    assert "fs/" not in json.dumps([frame.get("method") for frame in editor.frames])


def test_lines_on_disk_that_the_editor_never_had_are_kept_in_a_copy(start, model, home):
    editor = start(can=REAL_ZED)
    file = write(home.project / "f", "one\ntwo\n")
    editor.files.type(file, lambda text: "typed\n" + text)
    on_disk = b"one\ntwo\nfrom another program\n"
    write(file, on_disk)
    thread = editor.open()
    (result,) = results(thread, model, edit("f", "one", "1"))
    assert file.read_text() == "typed\n1\ntwo\n"
    assert "a copy" in shown_text(thread.asked[0]["toolCall"])
    assert "is kept in" in shown_text(thread.tool_calls[0])
    thread.prompt("/undo")
    copy = Path(re.search(r"is kept in (.*) until", result)[1])
    assert (file.read_text(), copy.read_bytes()) == ("typed\none\ntwo\n", on_disk)


def test_unsaved_text_is_read_and_edited_through_the_editor(zed, model, home):
    file = write(home.project / "a.txt", "saved\n")
    zed.editor.files.type(file, lambda text: "one\nunsaved\nthree\n")
    assert results(zed, model, call("read", path="a.txt", offset=2, limit=1))[0].startswith("unsaved\n")
    results(zed, model, call("edit", path="a.txt", oldText="unsaved", newText="edited"))
    assert zed.asked[0]["toolCall"]["content"][0]["oldText"] == "one\nunsaved\nthree\n"
    assert [each["params"]["content"] for each in zed.received("fs/write_text_file")] == ["one\nedited\nthree\n"]


def test_new_folders_are_created_and_unserved_paths_go_to_disk(zed, model, home):
    outside = write(home.root / "outside.txt", "old")
    results(
        zed,
        model,
        [call("write", path="a/b/c.txt", content="in"), call("edit", path=str(outside), oldText="old", newText="new")],
    )
    assert ((home.project / "a/b/c.txt").read_text(), outside.read_text()) == ("in", "new")
    assert len(zed.received("fs/write_text_file")) == 1


def test_what_the_editor_refuses_does_not_go_to_disk(zed, model, home):
    write(home.project / ".env", "secret")
    zed.editor.handlers |= {"fs/write_text_file": refuse, "fs/read_text_file": refuse}
    heard = results(zed, model, [call("write", path="new/a.txt", content="x"), call("read", path=".env")])
    assert all("The user said no" in result for result in heard)
    assert [each.name for each in home.project.iterdir()] == [".env"]


def test_an_edit_outside_the_project_keeps_bytes_that_are_not_utf8(zed, model, home):
    file = write(home.root / "latin.txt", b"caf\xe9 old")
    results(zed, model, call("edit", path=str(file), oldText="old", newText="new"))
    assert (zed.tool_calls[0]["status"], file.read_bytes()) == ("completed", b"caf\xe9 new")


def test_the_model_looks_at_images_with_read(zed, model, home):
    write(home.project / "shot.png", encoded(screenshot()))
    results(zed, model, call("read", path="shot.png"))
    assert ([picture.size for picture in seen_by(model)], zed.asked) == ([(2000, 1299)], [])


def test_a_large_file_goes_through_the_editor_too(zed, model, home):
    file = write(home.project / "big.txt", "".join(f"{number} {'x' * 200}\n" for number in range(3000)))
    _, read = results(
        zed, model, [call("edit", path="big.txt", oldText="2999 ", newText="last "), call("read", path="big.txt")]
    )
    assert "offset=" in read
    assert ("\nlast x" in file.read_text(), zed.editor.files.written) == (True, [file])


def test_lines_after_a_very_long_one_keep_their_numbers(zed, model, home):
    write(home.project / "min.js", "x" * 900_000 + "\nsecond\nthird\n")
    first, third = results(zed, model, [call("read", path="min.js"), call("read", path="min.js", offset=3)])
    assert "Use bash" in first
    assert third.strip() == "third"


def test_an_editor_that_cannot_write_files_is_not_asked_to_read_them(start, model, home):
    thread = start(can={"fs": {"readTextFile": True}}).open()
    results(thread, model, call("write", path="a.txt", content="x" * 1_000_000))
    assert (home.project / "a.txt").stat().st_size == 1_000_000
    write(home.project / "b.txt", "b")
    assert results(thread, model, call("read", path="b.txt")) == ["b"]
    assert not thread.editor.received("fs/read_text_file") + thread.editor.received("fs/write_text_file")


def test_a_path_with_backslashes_does_not_leave_the_workspace(zed, model, home):
    secret = write(home.root / "secret.txt", "hidden words")
    zed.set("mode", "acceptEdits")
    paths = ["\\" + str(secret).replace("/", "\\"), f"/{home.project}/..\\secret.txt"]
    heard = results(
        zed, model, [*(call("read", path=path) for path in paths), call("write", path=paths[0], content="x")]
    )
    assert not any("hidden words" in result for result in heard)
    assert secret.read_text() == "hidden words"
