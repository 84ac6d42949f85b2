"""Zed's Keep and Reject, beside `/undo`."""

import pytest

from tests.support.home import write
from tests.support.model import bash, call, edit


@pytest.fixture
def zed(zed):
    zed.args = ["--start-mode", "acceptEdits"]
    return zed


def test_reject_takes_back_edits_of_files_that_are_not_utf_8(zed, model, home):
    texts = {
        "latin.txt": "Le café était déjà très apprécié.\r\nprice = 1\r\n".encode("latin-1"),
        "japanese.txt": "これは日本語で書かれた価格の一覧表です。\nprice = 1\n".encode("shift-jis"),
    }
    files = {write(home.project / name, data): data for name, data in texts.items()}
    write(home.project / "mixed.txt", "a\r\nprice = 1\n")
    model.script([edit(name, "price = 1", "price = 2") for name in (*texts, "mixed.txt")], "Done.")
    zed.start().new_thread()
    assert zed.prompt("Raise the prices") == "end_turn"
    assert all(file.read_bytes() == data.replace(b"= 1", b"= 2") for file, data in files.items())
    assert "Reject does not cover it" in str(zed.wire.tool_calls()[-1]["content"])
    zed.screenshot("edited")
    zed.do("reject edits", until=lambda: all(file.read_bytes() == data for file, data in files.items()))


def test_reject_never_brings_back_an_undone_file_and_undo_removes_what_it_leaves(zed, model, home):
    file = home.project / "new.txt"
    zed.start().new_thread()
    model.script(call("write", path="new.txt", content="first\n"), "Done.")
    zed.prompt("Write it")
    zed.prompt("/undo ")
    zed.rest()
    model.script(call("write", path="new.txt", content="second\n"), "Done.")
    zed.prompt("Write it again")
    assert file.read_text() == "second\n"
    zed.do("reject edits", until=lambda: file.read_text() != "second\n")
    zed.rest()
    assert file.read_text() == ""
    assert (zed.prompt("/undo "), file.exists()) == ("end_turn", False)
    zed.prompt("/undo ")
    assert "There is no turn to undo." in zed.wire.text(since=zed.turn)
    zed.screenshot("undone")


def test_the_user_hears_what_saving_and_a_command_have_changed(zed, model, home):
    write(home.project / "a.txt", "trailing  \nold\n")
    write(home.project / "check.sh", "true\n")
    steps = [{"content": "Tidy up", "status": "in_progress"}]
    model.script([call("update_plan", entries=steps), edit("a.txt", "old", "new"), bash("rm check.sh")], "Done.")
    zed.start().new_thread()
    zed.send("Tidy up")
    zed.question()
    zed.screenshot("asking")
    zed.answer("allow")
    zed.finish()
    assert "changed more as it saved" in str(zed.wire.tool_calls()[1]["content"])
    assert "Deleted check.sh." in str(zed.wire.updates("tool_call_update"))
    zed.screenshot("done")
    write(home.project / "a.txt", "mine\n")
    zed.send("/undo ")
    zed.question()
    zed.screenshot("undo")
    zed.answer("allow")  # Its key is that of the careful answer.
    zed.finish()
    assert ((home.project / "a.txt").read_text(), zed.wire.updates("plan")[-1]["entries"]) == ("mine\n", [])
    zed.screenshot("undone")
