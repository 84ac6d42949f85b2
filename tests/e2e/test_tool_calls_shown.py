"""What the editor is shown of tool calls."""

import json

import pytest

from tests.support.editor import ZED, shown_text
from tests.support.home import write
from tests.support.model import Pause, bash, call, edit
from tests.support.pictures import encoded, screenshot
from tests.support.turns import results


@pytest.fixture
def zed(start):
    return start(can=ZED).open()


def test_a_write_is_pending_while_its_arguments_stream(thread, model, home):
    pause = Pause()
    first = {"index": 0, "id": "w", "function": {"name": "write", "arguments": '{"path": "half'}}
    rest = {"index": 0, "function": {"arguments": '.txt", "content": "new"}'}}
    model.script(call("write", path="half.txt", content="old"))
    thread.prompt("first")
    model.script([{"tool_calls": [first]}, pause, {"tool_calls": [rest]}], "done")
    request = thread.start("go")
    (tool_call,) = thread.editor.until(lambda: thread.tool_calls)
    assert (tool_call["status"], tool_call["kind"], "locations" in tool_call) == ("pending", "edit", False)
    pause.set()
    thread.finish(request)
    (tool_call,) = thread.tool_calls
    assert tool_call["content"] == [
        {"type": "diff", "path": str(home.project / "half.txt"), "oldText": "old", "newText": "new"}
    ]
    assert (tool_call["title"], tool_call["locations"]) == (
        "Write half.txt",
        [{"path": str(home.project / "half.txt"), "line": 1}],
    )


@pytest.mark.parametrize("can", [None, ZED], ids=["disk", "editor"])
def test_each_edit_of_a_batch_keeps_a_diff_of_the_whole_file(start, model, home, can):
    lines = [f"line {number}\r\n" for number in range(60)]
    file = write(home.project / "a.txt", "\ufeff" + "".join(lines))
    thread = start("--bypass", can=can).open()
    edits = [("line 5\n", "five\nmore\n"), ("line 50\n", "fifty\n")]
    results(thread, model, [edit("a.txt", old, new) for old, new in edits])
    for tool_call, (old, new) in zip(thread.tool_calls, edits, strict=True):
        (diff,) = tool_call["content"]
        assert (diff["oldText"][:7], diff["oldText"][-8:]) == ("line 0\n", "line 59\n")
        assert diff["oldText"].replace(old, new) == diff["newText"]
    assert thread.tool_calls[0]["locations"][0]["line"] == 6
    assert file.read_bytes().startswith("\ufeffline 0\r\n".encode())


def test_a_terminal_gets_only_new_output_and_the_exit_code(zed, model, home):
    command = "seq 3000; seq 3001 3010; printf end; exit 7"
    results(zed, model, bash(command))
    (tool_call,) = zed.tool_calls
    assert (tool_call["title"], tool_call["status"], tool_call["exit"]["exit_code"]) == (command, "failed", 7)
    assert tool_call["content"] == [{"type": "terminal", "terminalId": tool_call["toolCallId"]}]
    assert zed.updates("tool_call")[0]["title"] == command
    lines = tool_call["output"].split("\n")
    assert lines[:3011] == [*map(str, range(1, 3011)), "end"]
    assert "Command exited with code 7" in lines


def test_a_command_that_prints_a_lot_costs_little_traffic(zed, model):
    results(zed, model, bash("yes 'a line of output' | head -c 20000000"))
    assert zed.tool_calls[0]["exit"]["exit_code"] == 0
    assert len(json.dumps(zed.editor.frames)) < 4_000_000


def test_output_cannot_break_out_of_its_fence(thread, model):
    results(thread, model, bash("printf '```\\n# heading'; exit 2"))
    assert shown_text(thread.tool_calls[0]).count("````\n```\n# heading\n````\nCommand exited with code 2") == 1


def test_a_read_has_a_location_an_image_is_shown_and_an_unknown_tool_fails(thread, model, home):
    write(home.project / "a.txt", "1\n2\n3\n")
    write(home.project / "a.png", encoded(screenshot((90, 60))))
    results(thread, model, [call("read", path="a.txt", offset=2), call("read", path="a.png"), call("nonsense", x=1)])
    text, image, unknown = thread.tool_calls
    assert (text["kind"], text["locations"]) == ("read", [{"path": str(home.project / "a.txt"), "line": 2}])
    assert "image" in [item["content"]["type"] for item in image["content"]]
    assert unknown["status"] == "failed"


def test_paths_keep_the_editors_spelling_of_a_linked_project(start, model, home):
    link = home.root / "link"
    link.symlink_to(home.project)
    editor = start(can=ZED)
    editor.handlers["fs/write_text_file"] = lambda params: {}
    thread = editor.open(cwd=str(link))
    thread.set("mode", "acceptEdits")
    results(thread, model, call("write", path="a.txt", content="x"))
    assert thread.received("fs/write_text_file")[0]["params"]["path"] == str(link / "a.txt")
    assert (thread.tool_calls[0]["locations"][0]["path"], thread.asked) == (str(link / "a.txt"), [])
    assert [each["cwd"] for each in editor.call("session/list", cwd=str(link))["sessions"]] == [str(link)]


def test_the_plan_tool_fills_the_panel_without_asking(thread, model):
    results(thread, model, call("update_plan", entries=[{"content": "a", "status": "in_progress"}]))
    assert thread.updates("plan")[0]["entries"] == [{"content": "a", "status": "in_progress", "priority": "medium"}]
    assert not thread.asked
