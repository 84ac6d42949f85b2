"""The calls of one reply. rpi starts them all at once, but a read must find what earlier calls wrote."""

import pytest

from tests.support.clients import REAL_ZED
from tests.support.editor import ASK, LATER, choose, selected
from tests.support.home import write
from tests.support.model import bash, call, edit
from tests.support.turns import diffs, results


def slowly(command):
    """Long enough for a later call to overtake it, if that call did not wait."""
    return bash(f"sleep 0.3; {command}")


def statuses(thread):
    return [each["status"] for each in thread.tool_calls]


@pytest.mark.parametrize("mode", ["ask", pytest.param("auto", marks=pytest.mark.posix), "bypass"])
@pytest.mark.parametrize("can", [None, REAL_ZED], ids=["disk", "editor"])
def test_each_call_sees_what_the_calls_before_it_wrote(start, model, home, mode, can):
    file = write(home.project / "f", "old\n")
    thread = start("--start-mode", mode, can=can).open()
    batch = [
        slowly("echo one > f"),
        call("read", path="f"),
        slowly("echo two >> f"),
        edit("f", "two", "2"),
        slowly("echo three >> f"),
        bash("cat f"),
        slowly("echo late > g"),
        call("write", path="g", content="last\n"),
    ]
    heard = results(thread, model, batch)
    assert (heard[1], heard[5]) == ("one\n", "one\n2\nthree\n")
    assert (file.read_text(), (home.project / "g").read_text()) == ("one\n2\nthree\n", "last\n")
    assert diffs(thread.tool_calls[3]) == [("one\ntwo\n", "one\n2\n")]


def test_an_edit_waits_for_a_command_that_is_still_reading(thread, model, home):
    file = write(home.project / "f", "old\n")
    assert (results(thread, model, [slowly("cat f"), edit("f", "old", "new")])[0], file.read_text()) == (
        "old\n",
        "new\n",
    )


def test_edits_of_one_file_build_on_each_other(thread, model, home):
    edits = [edit("f", str(number), str(number + 1)) for number in range(9)]
    results(thread, model, [call("write", path="f", content="0"), *edits])
    assert ((home.project / "f").read_text(), len(thread.asked)) == ("9", 10)


@pytest.mark.linux
def test_a_temporary_file_is_there_for_the_next_call(thread, model):
    thread.set("mode", "plan")
    batch = [slowly("echo one > /tmp/draft"), call("read", path="/tmp/draft")]
    batch += [slowly('echo two > "$TMPDIR/draft"'), bash("cat /tmp/draft")]
    assert results(thread, model, batch)[1::2] == ["one\n", "two\n"]


def test_calls_that_only_read_do_not_wait_for_each_other(thread, model, home):
    write(home.project / "f", "text\n")
    model.script([bash("sleep 600"), bash("cat f"), call("read", path="f")])
    turn = thread.start("go")
    thread.editor.until(lambda: statuses(thread) == ["in_progress", "completed", "completed"])
    thread.cancel()
    assert thread.finish(turn) == "cancelled"


@pytest.mark.parametrize("mode", ["ask", pytest.param("auto", marks=pytest.mark.posix), "bypass"])
def test_commands_that_may_write_run_side_by_side(start, model, mode):
    def meet(own, other):
        return bash(f"touch {own}; until [ -e {other} ]; do sleep 0.01; done; echo met")

    assert results(start("--start-mode", mode).open(), model, [meet("a", "b"), meet("b", "a")]) == ["met\n"] * 2


def test_nothing_waits_for_a_job(thread, model):
    batch = [bash("echo up > f; sleep 600", background=True), call("write", path="g", content="g"), bash("cat g")]
    assert results(thread, model, batch)[-1] == "g"


@pytest.mark.posix
def test_a_command_is_judged_by_the_files_that_it_will_find(thread, model, home):
    key = write(home.root / "home" / "keys" / "id", "the key\n")
    write(home.project / "notes", "harmless\n")
    thread.editor.handlers[ASK] = lambda params: choose("reject_once" if thread.asked[1:] else "allow_once")(params)
    assert "did not allow" in results(thread, model, [slowly(f"ln -sf {key} notes"), bash("cat notes")])[1]


def test_the_next_question_comes_while_a_command_runs_and_a_cancel_drops_what_waits(thread, model, home):
    thread.editor.handlers[ASK] = lambda params: LATER
    model.script([bash("touch a; sleep 600"), bash("touch b; sleep 600"), call("write", path="c", content="c")])
    turn = thread.start("go")
    thread.editor.answer(thread.wait_for_question(), selected("allow_once"))
    thread.editor.until(lambda: len(thread.asked) == 2)
    thread.editor.answer(thread.received(ASK)[1], selected("allow_once"))
    thread.editor.until(lambda: statuses(thread)[:2] == ["in_progress"] * 2)
    thread.cancel()
    assert thread.finish(turn) == "cancelled"
    assert {path.name for path in home.project.iterdir()} <= {"a", "b"}
    assert results(thread, model, bash("echo on")) == ["on\n"]


def test_the_order_holds_before_the_tools_are_known_to_be_ours(start, model, install_extension):
    """With another extension and the editor's own system prompt, only a tool's first call proves that it is ours."""
    install_extension("rpi-todo")
    thread = start("--bypass").open(_meta={"systemPrompt": "Be brief."})
    batch = [slowly("echo one > f"), call("read", path="f"), edit("f", "one", "1"), bash("cat f")]
    assert results(thread, model, batch)[1::2] == ["one\n", "1\n"]
