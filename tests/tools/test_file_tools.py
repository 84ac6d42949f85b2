"""`read`, `write` and `edit`, on the disk and through each model of an editor."""

import base64
import os
import shutil
from functools import partial

import anyio
import pytest

from bridge.tools import files
from bridge.tools.edit import replacements
from tests.support.buffers import EDITORS, Buffer, CodeCompanion, Refused, WellBehaved, Zed
from tests.support.file_tools import TOOLS, Project, Rejected
from tests.support.home import write

pytestmark = pytest.mark.usefixtures("no_waiting")

LINES = "".join(f"line {number}\n" for number in range(1, 10))


@pytest.fixture(params=[None, *EDITORS], ids=lambda editor: editor.name if editor else "disk")
def project(request, tmp_path):
    return Project(tmp_path / "project", request.param)


@pytest.fixture
def zed(tmp_path):
    return Project(tmp_path / "project", Zed)


def reject():
    raise Rejected


def refuse(*_):
    raise Refused("It is private")


# Lost text


@pytest.mark.posix
def test_a_link_and_its_target_are_one_file(project):
    target = write(project.root / "AGENTS.md", "one\ntwo\n")
    (project.root / "CLAUDE.md").symlink_to("AGENTS.md")
    project.text("read", path="CLAUDE.md")
    project.edit("AGENTS.md", "one", "1")
    project.edit("CLAUDE.md", "two", "2")
    assert (target.read_text(), (project.root / "CLAUDE.md").is_symlink()) == ("1\n2\n", True)


def test_unsaved_text_is_read_and_saved_with_the_edit(zed):
    file = write(zed.root / "f", LINES)
    zed.editor.type(file, lambda text: "typed\n" + text)
    assert zed.text("read", path="f") == "typed\n" + LINES
    assert anyio.run(zed.files.look_for_unsaved, str(file))
    zed.edit("f", "line 5", "five")
    assert zed.asked[-1].old_text == "typed\n" + LINES
    assert "unsaved" in zed.asked[-1].remark
    assert (file.read_text(), zed.editor.written) == ("typed\n" + LINES.replace("line 5", "five"), [file])
    assert not anyio.run(zed.files.look_for_unsaved, str(file))


def test_unsaved_text_and_a_commands_line_are_both_kept(zed):
    file = write(zed.root / "f", LINES)
    zed.text("read", path="f")
    zed.editor.type(file, lambda text: "typed\n" + text)
    zed.append(file, b"appended\n")
    zed.edit("f", "line 5", "five")
    assert file.read_text() == "typed\n" + LINES.replace("line 5", "five") + "appended\n"


def test_changes_to_the_same_lines_are_refused_until_the_user_saves(zed):
    file = write(zed.root / "f", LINES)
    zed.text("read", path="f")
    zed.editor.type(file, lambda text: text + "typed\n")
    zed.append(file, b"appended\n")
    assert "save or reload" in zed.failure("edit", path="f", oldText="line 5", newText="five")
    assert "save or reload" in zed.failure("write", path="f", content="")
    assert (file.read_text(), zed.editor.unsaved_text(file)) == (LINES + "appended\n", LINES + "typed\n")
    zed.editor.save(file)
    zed.editor.type(file, lambda text: text.replace("typed", "typed on"))
    zed.edit("f", "line 5", "five")
    assert file.read_text().endswith("typed on\n")


def test_a_file_first_met_after_a_command_changed_it_keeps_both_texts(zed):
    file = write(zed.root / "f", LINES)
    zed.editor.type(file, lambda text: "typed\n" + text)
    zed.append(file, b"appended\n")
    assert zed.text("read", path="f").startswith(LINES + "appended\n")
    assert "Tell the user" in zed.edit("f", "line 5", "five")
    zed.edit("f", "line 6", "six")
    assert file.read_text() == LINES.replace("line 5", "five").replace("line 6", "six") + "appended\n"
    assert zed.editor.unsaved_text(file) == "typed\n" + LINES


@pytest.mark.parametrize("tool", ["edit", "write"])
@pytest.mark.parametrize("on_disk", [LINES + "added\n", LINES.replace("line 8", "changed"), "line 9\n" + LINES[:-7]])
def test_what_another_program_wrote_before_the_file_was_met_is_kept_in_a_copy(zed, tool, on_disk):
    file = write(zed.root / "f", LINES)
    zed.editor.type(file, lambda text: "typed\n" + text)
    write(file, on_disk)
    zed.text("read", path="f")
    assert "is kept in a copy" in zed.text(tool, path="f", oldText="line 5", newText="five", content="line 5 five")
    zed.editor.type(file, lambda text: text.replace("five", "5"))
    zed.edit("f", "line 1" if tool == "edit" else "line", "one")
    assert zed.copies == [on_disk.encode()]


@pytest.mark.parametrize(("read_first", "typed"), [(True, LINES.replace("line 1", "one")), (False, "typed\n" + LINES)])
def test_no_copy_is_kept_if_the_editor_has_had_every_line(zed, read_first, typed):
    file = write(zed.root / "f", LINES)
    if read_first:
        zed.text("read", path="f")
    zed.editor.type(file, lambda _: typed)
    assert (zed.edit("f", "line 5", "five"), zed.copies) == ("Successfully replaced 1 block(s) in f.", [])


def test_typing_on_after_a_save_is_unsaved_work(zed):
    file = write(zed.root / "f", LINES)
    zed.text("read", path="f")
    zed.editor.type(file, lambda text: text + "saved\n")
    zed.editor.save(file)
    zed.editor.type(file, lambda text: text + "typed\n")
    assert zed.text("read", path="f") == LINES + "saved\ntyped\n"


def test_undoing_an_edit_in_the_editor_is_unsaved_work(zed):
    file = write(zed.root / "f", LINES)
    zed.edit("f", "line 5", "five")
    zed.editor.type(file, lambda _: LINES)
    assert zed.text("read", path="f") == LINES


@pytest.mark.parametrize("read_first", [True, False])
def test_a_change_waits_for_the_editor_to_catch_up(tmp_path, monkeypatch, read_first):
    monkeypatch.setattr(files, "CATCH_UP_S", 60)
    zed = Project(tmp_path, partial(Zed, lag=2))
    file = write(zed.root / "f", LINES)
    if read_first:
        zed.text("read", path="f")
    else:
        zed.editor.read(file)
    zed.append(file, b"appended\n")
    assert zed.edit("f", "appended", "edited") == "Successfully replaced 1 block(s) in f."
    assert (file.read_text(), zed.editor.written) == (LINES + "edited\n", [file])


def test_a_read_straight_after_a_command_is_fresh(project):
    file = write(project.root / "f", "0\n")
    for number in range(1, 4):
        project.text("read", path="f")
        project.command(partial(write, file, f"{number}\n"))
        assert project.text("read", path="f") == f"{number}\n"


def test_a_deleted_file_stays_deleted_until_it_is_written(project):
    file = write(project.root / "f", LINES)
    project.text("read", path="f")
    project.command(file.unlink)
    assert project.failure("read", path="f").startswith("not_found")
    assert project.failure("edit", path="f", oldText="line 1", newText="x").startswith("not_found")
    assert not file.exists()
    assert project.call("write", path="f", content="new\n").change.old_text is None
    assert file.read_text() == "new\n"


@pytest.mark.parametrize("existed", [True, False])
def test_the_empty_buffer_of_a_missing_file_is_not_unsaved_work(zed, existed):
    file = zed.root / "f"
    if existed:
        write(file, LINES)
        zed.text("read", path="f")
        file.unlink()
        zed.editor.buffers.clear()
    zed.failure("read", path="f")
    write(file, "made by the user\n")
    assert zed.text("read", path="f") == "made by the user\n"


def test_what_the_user_saves_during_an_approval_is_asked_about(project):
    file = write(project.root / "f", "old\n")

    def save():
        write(file, "old\nsaved\n")
        if project.editor:
            project.editor.catch_up()

    project.while_asked = [save, reject]
    with pytest.raises(Rejected):
        project.call("edit", path="f", oldText="old", newText="new")
    assert [change.old_text for change in project.asked] == ["old\n", "old\nsaved\n"]
    assert file.read_text() == "old\nsaved\n"


def test_a_write_does_not_replace_what_is_saved_during_its_approval(project):
    file = project.known_file("f", "old\n")
    project.while_asked = [partial(write, file, "old\nsaved\n")]
    assert "have not read" in project.failure("write", path="f", content="new\n")
    assert file.read_text() == "old\nsaved\n"


def test_a_file_of_many_pages_can_be_replaced_once_all_are_read(bare):
    write(bare.root / "f", "".join(f"{number}\n" for number in range(4500)))
    for offset in (1, 2001, 4001):
        assert f"offset={offset} and limit={4501 - offset}," in bare.failure("write", path="f", content="new\n")
        bare.text("read", path="f", offset=offset)
    bare.text("write", path="f", content="new\n")


def test_a_file_that_never_settles_is_left_alone(bare):
    file = write(bare.root / "f", "old\n")
    bare.while_asked = [partial(bare.append, file, b"more\n")] * 20
    assert "keeps changing" in bare.failure("edit", path="f", oldText="old", newText="new")
    assert file.read_text().startswith("old\n")


def test_a_write_needs_the_unsaved_text_to_have_been_read(zed):
    file = write(zed.root / "f", "old\n")
    zed.editor.type(file, lambda text: text + "typed\n")
    assert "have not read" in zed.failure("write", path="f", content="new\n")
    zed.text("read", path="f")
    zed.text("write", path="f", content="new\ntyped\n")
    assert file.read_text() == "new\ntyped\n"


def test_an_editor_that_hides_unsaved_text_is_not_written_through(tmp_path):
    project = Project(tmp_path, CodeCompanion)
    file = write(project.root / "f", "old\n")
    project.editor.type(file, lambda text: text + "typed\n")
    project.edit("f", "old", "new")
    assert (file.read_text(), project.editor.unsaved_text(file)) == ("new\n", "old\ntyped\n")


# Damage


@pytest.mark.parametrize(
    "before",
    [b"a\r\nold\r\nz\r\n", b"\xef\xbb\xbfa\r\nold\r\n", b"caf\xe9\nold\n", b"a\r\nold\nz\rend", b"\xef\xbb\xbfold"],
)
def test_no_byte_changes_outside_the_replaced_text(project, before):
    file = write(project.root / "f", before)
    assert project.edit("f", "old", "new") == "Successfully replaced 1 block(s) in f."
    assert file.read_bytes() == before.replace(b"old", b"new")


def test_a_crlf_file_reaches_zeds_review_panel(zed):
    file = zed.known_file("f", b"\xef\xbb\xbfa\r\nb\r\n")
    zed.edit("f", "a\nb", "a\nx\nb")
    assert (zed.asked[0].old_text, zed.asked[0].new_text) == ("a\nb\n", "a\nx\nb\n")
    assert "keeps its own line ends" in zed.text("write", path="f", content="c\nd\n")
    assert (file.read_bytes(), zed.editor.written) == (b"\xef\xbb\xbfc\r\nd\r\n", [file, file])


@pytest.mark.parametrize("content", ["c\r\nd\r\n", "\ufeffc\r\nd\r\n", "c\nd\n"])
def test_a_write_keeps_the_byte_order_mark(project, content):
    file = project.known_file("f", b"\xef\xbb\xbfa\r\nb\r\n")
    project.text("write", path="f", content=content)
    assert file.read_bytes() == b"\xef\xbb\xbfc\r\nd\r\n"


def test_the_lines_that_an_edit_only_quotes_keep_their_ends(project):
    file = write(project.root / "f", b'id,note\r\n1,"two\nlines"\r\n2,"old\rmac"\r\n')
    project.edit("f", '1,"two\nlines"\n2,"old\rmac"', '1,"two\nlines"\n2,"new\rmac"\n3,added')
    assert file.read_bytes() == b'id,note\r\n1,"two\nlines"\r\n2,"new\rmac"\r\n3,added\r\n'


@pytest.mark.parametrize("typed", ["", "typed "])
@pytest.mark.parametrize(("encoding", "line_end"), [("utf-8-sig", "\n"), ("utf-8", "\r\n")])
def test_what_an_editor_adds_as_it_saves_is_not_doubled(tmp_path, encoding, line_end, typed):
    """One editor hides only the byte-order mark, and the other only the line ends."""
    project = Project(tmp_path, WellBehaved)
    project.editor._load = lambda path: Buffer(
        path.read_bytes().decode(encoding).replace(line_end, "\n"), False, encoding, line_end
    )
    file = write(project.root / "f", b"\xef\xbb\xbfa\r\nold\r\n")
    if typed:
        project.editor.type(file, lambda text: text.replace("a", typed + "a"))
    project.edit("f", "old", "new")
    assert file.read_bytes() == f"\ufeff{typed}a\r\nnew\r\n".encode()


@pytest.mark.parametrize(
    ("encoding", "words"),
    [("shift_jis", "テスト用の関数"), ("gbk", "这是测试函数"), ("big5", "測試功能"), ("cp1252", "café’s")],
)
def test_what_read_gives_of_another_encoding_can_be_edited(zed, encoding, words):
    file = write(zed.root / "f", f"old # {words}\n".encode(encoding))
    zed.editor._load = lambda path: Buffer(path.read_bytes().decode(encoding), False, encoding)
    text = zed.text("read", path="f")
    assert zed.edit("f", text, text.replace("old", "new")) == "Successfully replaced 1 block(s) in f."
    assert file.read_bytes() == f"new # {words}\n".encode(encoding)
    zed.editor.catch_up()
    zed.editor.type(file, lambda text: text + "typed")
    assert "may be unsaved work" in zed.text("read", path="f")


def test_mixed_line_ends_survive_the_saving_of_unsaved_text(zed):
    file = write(zed.root / "f", b"a\r\nb\nc\r\nold\n")
    zed.editor.type(file, lambda text: "typed\n" + text)
    zed.edit("f", "old", "new")
    assert file.read_bytes() == b"typed\r\na\r\nb\nc\r\nnew\n"


@pytest.mark.parametrize(
    ("before", "old", "new", "after"),
    [
        ("5 m²，½ it’s old\n", "it's old", "it's new", "5 m²，½ it’s new\n"),
        ("a 5 m²，½ b\n", "a 5 m2,1⁄2 b", "A 5 m2,1⁄2 B", "A 5 m²，½ B\n"),
        ("one  \ntwo\t\nthree\n", "one\ntwo\nthree", "one\ntwo\n3", "one  \ntwo\t\n3\n"),
        ("cafe\u0301 old", "café old", "café new", "cafe\u0301 new"),
        ("caf\udce9 old", "caf\ufffd old", "caf\ufffd new", "caf\udce9 new"),
        ("\ufeffold", "\ufeffold", "new", "\ufeffnew"),
    ],
)
def test_a_loose_match_changes_only_what_the_model_changed(bare, before, old, new, after):
    file = write(bare.root / "f", before.encode(errors="surrogateescape"))
    bare.edit("f", old, new)
    assert file.read_bytes().decode(errors="surrogateescape") == after


def test_two_encodings_are_never_mixed(project):
    file = write(project.root / "f", b"caf\xe9 old")
    assert "not UTF-8" in project.failure("edit", path="f", oldText="old", newText="thé")
    assert "not UTF-8" in project.failure("write", path="f", content=project.text("read", path="f") + "!")
    assert (file.read_bytes(), project.asked[1:]) == (b"caf\xe9 old", [])


def test_the_model_is_told_of_formatting(tmp_path):
    zed = Project(tmp_path, partial(Zed, format_on_save=str.upper))
    output = zed.call("write", path="f", content="new\n")
    assert ("format" in output.parts[0], output.change.new_text) == (True, "NEW\n")


def test_the_model_is_told_if_the_editor_does_not_save(tmp_path):
    project = Project(tmp_path, WellBehaved)
    file = write(project.root / "f", "old\n")
    project.editor._write = lambda path, text: project.editor.type(path, lambda _: text)
    assert "has not saved" in project.edit("f", "old", "new")
    assert (file.read_text(), project.text("read", path="f")) == ("old\n", "new\n")


def test_a_cancel_during_the_approval_writes_nothing(project):
    async def cancelled():
        with anyio.CancelScope() as scope:
            project.while_asked = [scope.cancel]
            await TOOLS["write"]({"path": "a/f", "content": "x"}, project.files, project)

    anyio.run(cancelled)
    assert (len(project.asked), os.listdir(project.root)) == (1, [])


@pytest.mark.parametrize(("answers", "patience_s", "text"), [(True, 60, "new"), (False, 0, "old")])
def test_a_cancel_waits_for_the_editors_save_but_not_for_ever(zed, monkeypatch, answers, patience_s, text):
    monkeypatch.setattr(files, "SAVE_AFTER_CANCEL_S", patience_s)
    file = zed.known_file("f", "old")

    async def cancelled():
        async def save(path, text):
            scope.cancel()
            await (anyio.wait_all_tasks_blocked() if answers else anyio.sleep_forever())
            return zed.editor.write(path, text)

        zed.write = save
        with anyio.CancelScope() as scope:
            await TOOLS["write"]({"path": "f", "content": "new"}, zed.files, zed)

    anyio.run(cancelled)
    assert file.read_text() == text


# Paths and access


@pytest.mark.posix
@pytest.mark.parametrize("spelling", ["@a b", "file://{root}/a%20b", "~/../pro:ject/a b", "x/../a b", "a\u00a0b"])
def test_spellings_of_a_path(tmp_path, spelling):
    zed = Project(tmp_path / "pro:ject", Zed)
    write(zed.root / "a b", "found")
    assert zed.text("read", path=spelling.format(root=zed.root)) == "found"


@pytest.mark.parametrize("folder", ["@types", "資料\u3000一"])
def test_a_name_that_exists_is_taken_as_it_is(bare, folder):
    (bare.root / folder).mkdir()
    bare.text("write", path=f"{folder}/f", content="x")
    assert (bare.root / folder / "f").read_text() == "x"


@pytest.mark.posix
def test_the_approver_is_given_the_file_that_is_opened(bare, tmp_path):
    secret = write(tmp_path.resolve() / "keys" / "id", "secret")
    (bare.root / "notes.txt").symlink_to(secret)
    for path in ("notes.txt", f"file:///é:/..{secret}"):
        assert (bare.text("read", path=path), bare.asked[-1].real) == ("secret", str(secret))


@pytest.mark.posix
@pytest.mark.parametrize("swapped", ["sub", "sub/f"])
@pytest.mark.parametrize("tool", ["read", "write"])
def test_a_link_put_in_place_after_the_judgement_is_not_followed(project, tmp_path, tool, swapped):
    project.known_file("sub/f", "same")
    outside = write(tmp_path / "outside/sub/f", "same")

    def swap():
        (project.root / swapped).rename(project.root / "moved")
        (project.root / swapped).symlink_to(tmp_path / "outside" / swapped)

    project.while_asked = [swap]
    assert "link" in project.failure(tool, path="sub/f", content="new")
    assert outside.read_text() == "same"


def test_failures_tell_nothing_of_a_file_that_may_not_be_read(bare, tmp_path):
    file = tmp_path / "secret"
    attempt = partial(bare.failure, "edit", path=str(file))
    missing = attempt(oldText="a", newText="b")
    write(file, "aa pin")
    assert {attempt(oldText=old, newText="pin") for old in ("a", "zz", "pin")} == {missing}
    assert not bare.asked


def test_a_project_that_was_moved_is_not_recreated(project, tmp_path):
    shutil.move(project.root, tmp_path / "moved")
    assert "moved or deleted" in project.failure("write", path="a/f", content="x")
    assert not project.root.exists()


def test_what_the_editor_refuses_does_not_go_to_disk(zed):
    write(zed.root / ".env", "secret")
    zed.editor.read = zed.editor.write = refuse
    assert "It is private" in zed.failure("read", path=".env")
    assert "It is private" in zed.failure("write", path="new/f", content="x")
    assert os.listdir(zed.root) == [".env"]


def test_new_files_go_through_the_editor_and_unserved_ones_to_disk(zed, tmp_path):
    outside = write(tmp_path / "outside", "old")
    zed.text("write", path="a/b/f", content="x")
    zed.edit(str(outside), "old", "new")
    assert (zed.editor.written, outside.read_text()) == ([zed.root / "a/b/f"], "new")


# Unusual files and arguments


def test_folders_pictures_and_binary_files(project):
    picture = b"\x89PNG\r\n\x1a\n\0\0\0\rIHDR"
    write(project.root / "sub/shot.txt", picture)
    write(project.root / "program", b"\x7fELF\0\0")
    for tool in TOOLS:
        assert "is a folder" in project.failure(tool, path="sub", content="x", oldText="a", newText="b")
    assert base64.b64decode(project.call("read", path="sub/shot.txt").parts[1].data) == picture
    assert "NUL" in project.failure("read", path="program")
    assert "not UTF-8 text" in project.failure("write", path="program", content="x")


@pytest.mark.posix
def test_a_pipe_and_a_loop_of_links_fail_at_once(bare):
    os.mkfifo(bare.root / "pipe")
    (bare.root / "loop").symlink_to("loop")
    for tool in ("read", "write"):
        assert "pipe" in bare.failure(tool, path="pipe", content="x")
        assert "circle" in bare.failure(tool, path="loop", content="x")


def test_a_file_of_50_mb(zed):
    file = write(zed.root / "f", "".join(f"{number:099}\n" for number in range(500_000)))
    zed.editor.read = zed.editor.write = refuse
    assert zed.text("read", path="f", offset=400_001, limit=1).startswith(f"{400_000:099}\n\n[100000 more lines")
    output = zed.call("edit", path="f", oldText=f"{400_000:099}", newText="new")
    assert "\nnew\n" in output.change.new_text
    assert max(len(output.change.old_text), len(output.details["patch"])) < 2000
    assert (output.change.first_line, file.stat().st_size) == (400_001, 50_000_000 - 96)


@pytest.mark.parametrize("tool", TOOLS)
@pytest.mark.parametrize("path", [None, 7, "", "a\0b", "\ud800", "x" * 5000, "x/" * 50_000, "f/below"], ids=range(8))
def test_a_bad_path_fails_cleanly(bare, tool, path):
    write(bare.root / "f", "a")
    assert bare.failure(tool, path=path, content="x", oldText="a", newText="b")
    assert os.listdir(bare.root) == ["f"]


PAIR = {"oldText": "a", "newText": "b"}


@pytest.mark.parametrize(
    ("arguments", "count"),
    [
        ({"edits": [PAIR, PAIR]}, 2),
        ({"edits": PAIR}, 1),
        ({"edits": '[{"oldText": "a", "newText": "b"}]'}, 1),
        ({"edits": '{"oldText": "a", "newText": "b"}'}, 1),
        ({"edits": [PAIR], **PAIR}, 2),
        ({"edits": [PAIR], "oldText": None}, 1),
        ({"edits": [PAIR, {"oldText": "a"}]}, 0),
        ({"edits": "[{"}, 0),
        ({}, 0),
    ],
)
def test_the_shapes_of_an_edits_arguments(arguments, count):
    assert replacements(arguments) == [("a", "b")] * count
