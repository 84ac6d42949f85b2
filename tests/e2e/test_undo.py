"""Seeing what the agent changed, and taking it back: the files and the conversation."""

import os

import pytest

from bridge.checkpoints.recording import BRIEF_S
from bridge.checkpoints.scope import FILE_BYTES
from tests.support.clients import REAL_ZED
from tests.support.editor import ASK, ZED, Failure, eventually, selected
from tests.support.home import write
from tests.support.model import Pause, Reply, bash, call, edit
from tests.support.undoing import diffs_by_file, next_request, say, tree, turn, undo_everything


@pytest.fixture
def file(home):
    return write(home.project / "a.txt", "0\n")


def count_to(thread, model, last):
    for number in range(1, last + 1):
        turn(thread, model, f"p{number}", f"echo {number} > a.txt")


def test_a_commands_changes_are_shown_as_diffs_live_and_in_a_replay(thread, model, file):
    turn(thread, model, "p1", "cp a.txt a.txt.bak; echo 1 > a.txt")
    made = {"a.txt": ("0\n", "1\n"), "a.txt.bak": (None, "0\n")}
    assert diffs_by_file(thread) == made
    assert diffs_by_file(thread.editor.load(thread)) == made
    turn(thread, model, "p2", call("write", path="a.txt", content="2\n"))
    assert say(thread, "/diff").startswith("This thread has changed 2 files: 2 lines added and 1 removed.")
    assert diffs_by_file(thread) == made | {"a.txt": ("0\n", "2\n")}
    assert say(thread, "/diff last").startswith("The last turn has changed 1 file:")
    assert diffs_by_file(thread) == {"a.txt": ("1\n", "2\n")}


@pytest.mark.parametrize("mode", ["ask", "auto", "bypass"])
@pytest.mark.posix
def test_bytes_modes_and_links_come_back_and_go_again(start, model, home, file, mode):
    write(home.project / ".gitignore", ".env\nbuild/\n")
    write(home.project / ".env", "KEY=1\n")
    write(home.project / "build" / "out", "old\n")
    write(home.project / "dir" / "odd.bin", b"\xef\xbb\xbf\0\xff\r\n").chmod(0o751)
    (home.project / "link").symlink_to("a.txt")
    outside = write(home.root / "outside" / "note", "mine\n")
    thread = start(*(["--bypass"] if mode == "bypass" else [])).open()
    thread.set("mode", mode)
    thread.editor.handlers[ASK] = lambda params: selected(params["options"][0]["optionId"])
    before = tree(home.project)
    writes = [call("write", path=path, content="new\n") for path in ("build/out", str(outside), ".env", "x/y/z")]
    reads = [call("read", path=path) for path in ("build/out", str(outside), ".env")]
    turn(thread, model, "wreck it", "rm -r dir; ln -sf nowhere link; chmod 600 a.txt", reads, *writes)
    after = tree(home.project)
    assert {path for path in before if before[path] == after.get(path)} == {".gitignore", "build"}
    assert "wreck it" in say(thread, "/undo")
    assert (tree(home.project), outside.read_text()) == (before, "mine\n")
    say(thread, "/redo")
    assert (tree(home.project), outside.read_text()) == (after, "new\n")
    assert next_request(thread, model) == ["wreck it"]
    assert model.heard("user")[-1] == "next"


@pytest.mark.parametrize("kept", [0, 1])
@pytest.mark.parametrize("then", ["same", "restart", "hand over", "fork"])
def test_an_undone_turn_is_gone_for_the_model_and_from_a_replay(thread, start, model, file, kept, then):
    count_to(thread, model, kept + 1)
    say(thread, "/undo")
    if then == "restart":
        thread.editor.kill()
    if then == "fork":
        thread = thread.editor.open("session/fork", sessionId=thread.id)
    thread = (thread.editor if then in ("same", "fork") else start()).load(thread)
    assert (thread.user_text, len(thread.tool_calls), file.read_text()) == ("p1" * kept, kept, f"{kept}\n")
    assert next_request(thread, model) == ["p1"] * kept
    assert len(model.heard("tool")) == kept
    assert thread.editor.load(thread).user_text == "p1" * kept + "next"
    assert "nothing to redo" in say(thread, "/redo")


def test_rewind_and_redo_work_across_restarts_and_hand_overs(thread, start, model, file):
    count_to(thread, model, 3)
    thread.prompt("only *talk*")
    thread.editor.kill()
    one = start().load(thread)
    assert say(one, "/rewind").splitlines()[2:4] == [
        "3. “p3” (1 file changed)",
        "4. “`only *talk*`” (no files changed)",
    ]
    assert "No file was changed." in say(one, "/undo")
    other = start().load(thread)
    assert "“p2”, and 1 turn after it" in say(other, "/rewind 2")
    assert file.read_text() == "1\n"
    say(one, "/redo")
    assert file.read_text() == "3\n"
    say(other, "/redo")
    assert next_request(other, model) == ["p1", "p2", "p3", "only *talk*"]


def test_an_extensions_command_is_a_turn_only_if_it_sets_the_model_to_work(start, model, file, install_extension):
    install_extension("rpi-plan-mode")
    thread = start().open()
    count_to(thread, model, 1)
    for command in ("/undo", "/plan", "/redo", "/plan the rest"):
        thread.prompt(command)
    assert "“/plan the rest”" in say(thread, "/undo")
    assert (file.read_text(), next_request(thread, model)) == ("1\n", ["p1"])


def test_bad_input_changes_nothing(thread, model, file):
    assert "no turn" in say(thread, "/undo")
    assert "no turn" in say(thread, "/rewind")
    count_to(thread, model, 1)
    for command in ("/rewind 0", "/rewind 2", "/rewind -1", "/rewind x", "/undo 2", "/redo"):
        assert say(thread, command).startswith(("Use /", "There is no")), command
    assert (file.read_text(), next_request(thread, model)) == ("1\n", ["p1"])


def test_a_fork_can_undo_when_its_source_is_deleted_and_leaves_nothing_when_it_is(thread, model, home, file):
    count_to(thread, model, 2)
    fork = thread.editor.open("session/fork", sessionId=thread.id)
    thread.call("session/delete")
    say(fork, "/undo")
    assert (file.read_text(), next_request(fork, model)) == ("1\n", ["p1"])
    store = home.agent / "acp" / "checkpoints"
    assert list(store.glob("*/*/objects/??/*"))
    fork.call("session/delete")
    assert not list(store.glob("*/*/objects/??/*"))


def test_an_undo_goes_back_past_a_compaction(start, model, home, file):
    home.settings(compaction={"keepRecentTokens": 1})
    thread = start().open()
    count_to(thread, model, 2)
    thread.prompt("/compact")
    turn(thread, model, "p3", "echo 3 > a.txt")
    say(thread, "/undo")
    assert "p1" not in next_request(thread, model)
    say(thread, "/rewind 2")
    assert (file.read_text(), next_request(thread, model)) == ("1\n", ["p1"])


def test_a_cancelled_turn_is_undone(thread, model, file):
    count_to(thread, model, 1)
    model.script(bash("echo 2 > a.txt; sleep 600"))
    request = thread.start("p2")
    eventually(lambda: file.read_text() == "2\n")
    thread.cancel()
    assert thread.finish(request) == "cancelled"
    assert diffs_by_file(thread) == {"a.txt": ("1\n", "2\n")}
    say(thread, "/undo")
    assert (file.read_text(), next_request(thread, model)) == ("1\n", ["p1"])


def test_the_plan_and_the_meter_follow_an_undo(thread, model):
    for step, tokens in (("one", 5000), ("two", 9000)):
        entries = [{"content": step, "status": "pending"}]
        model.script(call("update_plan", entries=entries), Reply(["done"], prompt_tokens=tokens))
        thread.prompt(step)
    say(thread, "/undo")
    assert [entry["content"] for entry in thread.updates("plan")[-1]["entries"]] == ["one"]
    assert thread.updates("usage_update")[-1]["used"] == 5100
    say(thread, "/undo")
    assert thread.updates("plan")[-1]["entries"] == []


def test_turns_with_no_checkpoints_leave_the_conversation_and_say_that_their_files_stay(thread, model, home, file):
    count_to(thread, model, 2)
    thread.call("session/close")
    (home.sessions / thread.id / "checkpoints.jsonl").unlink()  # As version 1.0 stored a thread.
    thread = thread.editor.load(thread)
    turn(thread, model, "p3", "echo 3 > a.txt")
    assert "There are no checkpoints of 2 turns" in say(thread, "/diff")
    assert "2. “p2” (no checkpoints)\n3. “p3” (1 file changed)" in say(thread, "/rewind")
    assert "those changes to files stay" in say(thread, "/rewind 2")
    thread.call("session/close")
    thread = thread.editor.load(thread)
    assert (file.read_text(), thread.user_text) == ("2\n", "p1")
    say(thread, "/redo")
    assert (file.read_text(), next_request(thread, model)) == ("3\n", ["p1", "p2", "p3"])


@pytest.mark.parametrize(
    ("answer", "text", "b_stays"), [("stop", "mine", True), ("leave", "mine", False), ("all", "0\n", False)]
)
def test_it_asks_if_a_file_has_changed_since_and_loses_nothing(thread, model, home, file, answer, text, b_stays):
    turn(thread, model, "p1", "echo 1 > a.txt; touch b.txt")
    write(file, "mine")
    assert "`a.txt`: you or another program changed it since" in say(thread, "/undo", answer)
    assert (file.read_text(), (home.project / "b.txt").exists()) == (text, b_stays)
    if answer != "stop":
        say(thread, "/redo")
    assert (file.read_text(), next_request(thread, model)) == ("mine", ["p1"])


def test_what_a_redo_replaces_comes_back_with_an_undo(thread, model, file):
    count_to(thread, model, 1)
    say(thread, "/undo")
    write(file, "mine")
    assert "taking these turns back again brings it back" in say(thread, "/redo", "all")
    assert file.read_text() == "1\n"
    say(thread, "/undo")
    assert file.read_text() == "mine"


def test_it_asks_about_unsaved_text(start, model, file):
    thread = start(can=REAL_ZED).open()
    turn(thread, model, "p1", edit("a.txt", "0", "1"))
    thread.editor.files.type(file, lambda text: text + "typed\n")
    assert "`a.txt`: it has unsaved text" in say(thread, "/undo", "all")
    assert (file.read_text(), thread.editor.files.unsaved_text(file)) == ("0\n", "1\ntyped\n")


@pytest.mark.parametrize("written", ["1\n", "0\n"])
def test_unsaved_text_that_the_agent_replaced_comes_back(start, model, file, written):
    thread = start(can=REAL_ZED).open()
    thread.editor.files.type(file, lambda text: text + "typed\n")
    turn(thread, model, "p1", call("read", path="a.txt"), call("write", path="a.txt", content=written))
    say(thread, "/undo")
    assert file.read_text() == "0\ntyped\n"


@pytest.mark.parametrize("typed", ["", "typed\n"])
def test_the_buffer_of_a_file_that_a_command_removed_is_unsaved_text_only_if_the_user_typed(start, model, file, typed):
    thread = start(can=REAL_ZED).open()
    write(file, b"\xef\xbb\xbf0\r\n")
    thread.editor.files.type(file, lambda text: text + typed)
    turn(thread, model, "p1", "mv a.txt b.txt")
    say(thread, "/undo", "all" if typed else None)
    assert file.read_bytes() == b"\xef\xbb\xbf0\r\n"


def test_it_asks_before_it_removes_a_moved_file_that_cannot_go_back(thread, model, home):
    os.truncate(write(home.project / "assets" / "film", "mine"), FILE_BYTES + 1)
    write(home.project / "assets" / "note", "mine")
    turn(thread, model, "p1", "mv assets static")
    assert "film`: it may be all that is left" in say(thread, "/undo", "leave")
    assert [(home.project / name).exists() for name in ("assets/note", "static/film")] == [True, True]


@pytest.mark.parametrize("mode", ["ask", "auto", "bypass"])
def test_an_ignored_file_that_a_command_overwrites_comes_back(start, model, home, file, mode):
    write(home.project / ".gitignore", "data/\n")
    database = write(home.project / "data" / "a.txt", "mine\n")
    thread = start(*(["--bypass"] if mode == "bypass" else [])).open()
    thread.set("mode", mode)
    turn(thread, model, "p1", "cp a.txt data")
    assert diffs_by_file(thread) == {"a.txt": ("mine\n", "0\n")}
    assert "your own programs may write it" in say(thread, "/undo", "all")
    assert database.read_text() == "mine\n"


def test_a_stale_buffer_does_not_bring_the_undone_text_back(start, model, home, file):
    thread = start(can=REAL_ZED).open()
    turn(thread, model, "p1", edit("a.txt", "0", "1"), call("write", path="new.txt", content="1\n"))
    say(thread, "/undo")
    assert thread.editor.files.buffers[file].text == "1\n"
    turn(thread, model, "p2", call("read", path="a.txt"), call("read", path="new.txt"), edit("a.txt", "0", "2"))
    assert model.heard("tool")[0].strip() == "0"
    assert [each["status"] for each in thread.tool_calls] == ["completed", "failed", "completed"]
    assert (file.read_text(), (home.project / "new.txt").exists()) == ("2\n", False)
    say(thread, "/undo")
    assert file.read_text() == "0\n"


def start_waiting_command(thread, model, home):
    """It runs until a.txt holds `go`, and for too long to be sure of any change."""
    model.script(bash(f"sleep {BRIEF_S + 0.1}; touch began; until [[ $(cat a.txt) = go ]]; do sleep 0.02; done"))
    request = thread.start("p1")
    eventually((home.project / "began").exists)
    return request


def test_it_asks_if_a_change_may_have_been_the_users(thread, model, home, file):
    request = start_waiting_command(thread, model, home)
    write(file, "go")
    thread.finish(request)
    assert "`a.txt`: it changed while a command or job ran" in say(thread, "/undo", "leave")
    assert file.read_text() == "go"


def test_another_threads_write_is_neither_shown_nor_taken_back(thread, start, model, home, file):
    other = start().open()
    request = start_waiting_command(thread, model, home)
    model.script(call("read", path="a.txt"), call("write", path="a.txt", content="go"))
    other.prompt("elsewhere")
    thread.finish(request)
    assert "has changed 1 file" in say(thread, "/diff")
    say(thread, "/undo", "all")
    assert file.read_text() == "go"


def test_the_model_hears_once_which_of_its_files_others_have_changed(thread, model, home, file):
    turn(thread, model, "p1", "echo 1 > a.txt; touch gone same")
    write(file, "0\n")
    (home.project / "gone").unlink()
    write(home.project / "unrelated", "")
    thread.prompt("p2")
    named = [line for line in model.heard("user")[-1].splitlines() if line.startswith("- ")]
    assert named == [f"- {str(file)!r}", f"- {str(home.project / 'gone')!r} (deleted)"]
    thread.prompt("p3")
    assert model.heard("user")[-1] == "p3"
    assert thread.editor.load(thread).user_text == "p1p2p3"


def test_a_turn_that_was_killed_in_a_command_is_announced_and_undone(thread, start, model, file):
    count_to(thread, model, 1)
    model.script(bash("echo 2 > a.txt; sleep 600"))
    thread.start("p2")
    eventually(lambda: file.read_text() == "2\n")
    thread.editor.kill()
    thread = start().load(thread)
    assert "Turn 2 was cut short" in say(thread, "p3")
    assert "`a.txt`: the bridge was stopped" in say(thread, "/rewind 2", "all")
    assert (file.read_text(), next_request(thread, model)) == ("1\n", ["p1"])


def test_a_turn_that_was_killed_before_any_change_is_undone_alone(thread, start, model, home, file):
    count_to(thread, model, 1)
    model.script(["thinking", pause := Pause()])
    thread.start("p2")
    eventually(lambda: (home.sessions / thread.id / "checkpoints.jsonl").read_text().count('"placed"') == 2)
    thread.editor.kill()
    pause.set()
    thread = start().load(thread)
    say(thread, "/undo")
    assert (file.read_text(), next_request(thread, model)) == ("1\n", ["p1"])


@pytest.mark.parametrize(("answer", "prompts"), [("undo", ["p1"]), ("redo", ["p1", "p2"])])
def test_an_undo_that_was_killed_is_settled_before_the_next_prompt(thread, start, model, home, file, answer, prompts):
    count_to(thread, model, 1)
    first = tree(home.project)
    turn(thread, model, "p2", "echo 2 > a.txt; seq -f 'new%g' 2 | xargs touch")
    second = tree(home.project)
    say(thread, "/undo")
    thread.editor.kill()
    # As a kill leaves it: the journal lacks the undo's end, and one file has not been reached.
    journal = home.sessions / thread.id / "checkpoints.jsonl"
    write(journal, journal.read_bytes().rpartition(b"\n")[0])
    write(file, "2\n")
    thread = start().load(thread)
    assert "cut short" in say(thread, "/diff")
    with pytest.raises(Failure, match="not sent"):
        say(thread, "p3", "stop")
    say(thread, "p3", answer)
    assert tree(home.project) == (first if answer == "undo" else second)
    assert model.heard("user") == [*prompts, "p3"]
    say(thread, "/undo")
    assert next_request(thread, model) == prompts


def test_the_diff_begins_with_a_summary_and_takes_a_path(thread, model, home, file):
    write(home.project / "src/old name.py", "1\n2\n")
    write(home.project / "src/gone.py", "3\n4\n5\n")
    turn(thread, model, "p1", "seq 2 > a.txt; mv 'src/old name.py' src/new.py; rm src/gone.py")
    assert say(thread, "/diff").splitlines() == [
        "This thread has changed 3 files, with 1 rename: 2 lines added and 4 removed.",
        "",
        "- `a.txt`: +2 -1",
        f"- `src{os.sep}gone.py`: deleted +0 -3",
        f"- `src{os.sep}new.py`: renamed from `src{os.sep}old name.py`",
    ]
    assert "2 files at `src`" in say(thread, "/diff last src")
    assert diffs_by_file(thread) == {"gone.py": ("3\n4\n5\n", "")}
    assert say(thread, "/diff elsewhere") == "This thread has changed no files at `elsewhere`."


def test_undo_files_keeps_the_conversation_and_tells_the_model(thread, model, file):
    count_to(thread, model, 2)
    thread.prompt("only talk")
    for text in ("1\n", "0\n"):
        assert "the files of" in say(thread, "/undo files")
        assert file.read_text() == text
    say(thread, "/redo")
    assert (file.read_text(), next_request(thread, model)) == ("1\n", ["p1", "p2", "only talk"])
    assert "has taken back the changes" in str(model.requests[-1])


def test_undo_chat_keeps_the_files_which_a_later_undo_still_takes_back(thread, model, file):
    count_to(thread, model, 2)
    assert "The files stay" in say(thread, "/undo chat")
    assert (file.read_text(), next_request(thread, model)) == ("2\n", ["p1"])
    assert "Its changes to files and to git stay" in str(model.requests[-1])
    say(thread, "/undo files")
    assert (file.read_text(), len(next_request(thread, model))) == ("1\n", 2)


def test_an_undo_of_many_files_loads_few_in_the_editor(start, model, home):
    thread = start("--bypass", can=ZED).open()
    turn(thread, model, "p1", "touch $(seq 400)")
    reads, usual = [], thread.editor.handlers["fs/read_text_file"]
    thread.editor.handlers["fs/read_text_file"] = lambda params: reads.append(params) or usual(params)
    undo_everything(thread)
    assert (os.listdir(home.project), 0 < len(reads) <= 50) == ([], True)
