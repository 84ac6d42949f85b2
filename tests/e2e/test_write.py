"""`write` replaces no text that the model has not seen, and changes no file's encoding."""

import re

import pytest

from tests.support.clients import PROFILES, REAL_ZED
from tests.support.editor import eventually
from tests.support.home import write
from tests.support.model import bash, call, edit
from tests.support.turns import diffs, results

TEXT = "one\ntwo\nthree\nfour\nfive\n"
SAVED = TEXT + "the user's line\n"
WRITTEN = "Successfully wrote to f"


def read(**more):
    return call("read", path="f", **more)


def rewrite(content="1\ntwo\nthree\nfour\nfive\n"):
    return call("write", path="f", content=content)


@pytest.fixture
def file(home):
    return write(home.project / "f", TEXT)


@pytest.fixture
def thread(start):
    return start("--start-mode", "auto").open()


@pytest.mark.parametrize("client", PROFILES, ids=lambda client: client.name)
def test_a_line_saved_after_the_read_stays_and_the_remedy_works(start, model, file, client):
    thread = start("--start-mode", "acceptEdits", can=client).open()
    results(thread, model, read())
    thread.editor.files.type(file, lambda _: SAVED)
    thread.editor.files.save(file)
    refusal, again = results(thread, model, rewrite(), rewrite())
    assert ("have not read" in refusal, again, file.read_text()) == (True, refusal, SAVED)
    offset, limit = re.search(r"offset=(\d+) and limit=(\d+)", refusal).groups()
    shown, written = results(thread, model, read(offset=int(offset), limit=int(limit)), rewrite())
    assert (shown.startswith("the user's line"), written) == (True, WRITTEN)


@pytest.mark.parametrize(
    ("before", "saved", "after"),
    [
        pytest.param([], SAVED, [], id="never read"),
        pytest.param([read()], TEXT.replace("four\n", ""), [], id="a line deleted"),
        pytest.param([read()], TEXT + "five\n", [], id="a line doubled"),
        pytest.param([rewrite(TEXT)], SAVED, [], id="after the model's write"),
        pytest.param([bash("cat f")], SAVED, [], id="after cat"),
        pytest.param([read()], SAVED, [read(limit=2)], id="another part read"),
        pytest.param([read()], SAVED, [edit("f", "two", "2")], id="then an edit"),
        pytest.param([read()], SAVED, [bash("echo six >> f")], id="then a command"),
    ],
)
def test_what_the_model_has_not_seen_is_not_overwritten(thread, model, file, before, saved, after):
    results(thread, model, *before)
    write(file, saved)
    results(thread, model, *after)
    kept = file.read_text()
    assert "have not read" in results(thread, model, rewrite())[0]
    assert file.read_text() == kept
    assert results(thread, model, read(), rewrite())[1] == WRITTEN


def test_a_secret_need_not_be_read_but_if_it_was_it_must_be_unchanged(thread, model, home):
    secret, replace = write(home.project / ".env", "KEY=1\n"), call("write", path=".env", content="KEY=2\n")
    results(thread, model, replace)
    assert [diffs(question["toolCall"]) for question in thread.asked] == [[("KEY=1\n", "KEY=2\n")]]
    write(secret, "KEY=3\n")
    assert ("Read it first" in results(thread, model, replace)[0], secret.read_text()) == (True, "KEY=3\n")


def test_a_read_does_not_count_for_a_write_in_the_same_reply(thread, model, file):
    _, refusal, written = results(thread, model, [read(), rewrite()], rewrite())
    assert ("have not read" in refusal, written) == (True, WRITTEN)


@pytest.mark.parametrize("background", [False, True])
def test_a_save_while_a_command_runs_is_not_the_commands_work(thread, model, home, file, background):
    waiting = bash("cat f > /dev/null; touch began; until [ -e go ]; do sleep 0.05; done", background=background)

    def save():
        eventually((home.project / "began").exists)
        write(file, SAVED)
        if not background:
            write(home.project / "go", "")

    model.script(read(), waiting, *([[save, rewrite()]] if background else [rewrite()]))
    turn = thread.start("go")
    if not background:
        save()
    thread.finish(turn)
    assert ("have not read" in model.heard("tool")[-1], file.read_text()) == (True, SAVED)


def test_what_was_read_in_a_turn_that_is_taken_back_is_forgotten(thread, model, file):
    results(thread, model, read())
    write(file, SAVED)
    results(thread, model, read(), call("write", path="other", content="x"))
    thread.prompt("/undo")
    assert ("have not read" in results(thread, model, rewrite())[0], file.read_text()) == (True, SAVED)


@pytest.mark.parametrize(
    "steps",
    [
        pytest.param([read(), rewrite("new\n"), edit("f", "new", "newer")], id="its own edits"),
        pytest.param([read(limit=2), read(offset=3)], id="read in parts"),
        pytest.param([bash("cat f")], id="cat"),
        pytest.param([read(), bash("echo six >> f")], id="echo"),
        pytest.param([read(), bash("sed s/two/second/ f > g && mv g f")], id="sed"),
        pytest.param([read(), bash("sort f | sed 's/^/  /' > g && mv g f")], id="a formatter"),
        pytest.param([bash(r"printf 'a\nb\n' > f")], id="made by its command"),
        pytest.param([bash("rm f")], id="removed"),
    ],
)
def test_the_models_own_work_needs_no_second_read(thread, model, file, steps):
    assert results(thread, model, *steps, rewrite("whole\n"))[-1] == WRITTEN
    assert file.read_text() == "whole\n"


def test_nor_does_what_the_editor_has_formatted(start, model, file):
    thread = start("--start-mode", "auto", can=REAL_ZED).open()
    thread.editor.files.format_on_save = str.upper
    assert results(thread, model, read(), rewrite(), rewrite("whole\n"))[-1].startswith(WRITTEN)


@pytest.mark.parametrize(("on_disk", "is_written"), [(TEXT, True), (SAVED, False)])
def test_a_mentioned_file_counts_as_read(thread, model, file, on_disk, is_written):
    write(file, on_disk)
    model.script(rewrite())
    thread.prompt({"type": "resource", "resource": {"uri": file.as_uri(), "text": TEXT}})
    assert (model.heard("tool") == [WRITTEN]) == is_written


@pytest.mark.parametrize("encoding", ["utf-16-le", "utf-16-be", "utf-32-le", "utf-32-be", "utf-8"])
def test_the_encoding_that_a_byte_order_mark_names_is_kept(start, model, file, encoding):
    write(file, "\ufeffcafé\r\n日本語\r\n".encode(encoding))
    thread = start("--start-mode", "acceptEdits", can=REAL_ZED).open()
    shown, *_ = results(thread, model, read(), rewrite("thé\n日本語\n"), edit("f", "日本語", "🙂"))
    assert ("café\r\n日本語" in shown, file.read_bytes()) == (True, "\ufeffthé\r\n🙂\r\n".encode(encoding))
    assert diffs(thread.tool_calls[1]) == [("café\n日本語\n", "thé\n日本語\n")]
    thread.prompt("/undo")
    assert file.read_bytes() == "\ufeffcafé\r\n日本語\r\n".encode(encoding)


@pytest.mark.parametrize(
    "data",
    ["café\n".encode("latin-1"), "日本語\n".encode("shift_jis"), "plain\n".encode("utf-16-le"), b"\xff\xfea\0b"],
    ids=["Latin-1", "Shift JIS", "UTF-16 with no mark", "broken UTF-16"],
)
def test_an_encoding_that_could_only_be_guessed_is_not_replaced(thread, model, file, data):
    write(file, data)
    _, *refusals = results(thread, model, read(), rewrite("thé\n"), rewrite("plain\n"))
    assert (["iconv" in refusal for refusal in refusals], file.read_bytes()) == ([True, True], data)
