"""Tool calls, and the route through the editor's files."""

import json

import pytest

from tests.support.editor import ZED, Failure, shown_text
from tests.support.home import write
from tests.support.model import Pause, call
from tests.support.pictures import encoded, screenshot, seen_by


@pytest.fixture
def zed(start):
    return start(can=ZED).open()


def run(thread, model, *calls):
    model.script(list(calls), "done")
    assert thread.prompt("go") == "end_turn"
    return model.heard("tool")[-len(calls) :]


def refuse(params):
    raise Failure({"code": -32603, "message": "The user said no"})


def test_a_write_is_pending_while_its_arguments_stream(thread, model, home):
    pause = Pause()
    first = {"index": 0, "id": "w", "function": {"name": "write", "arguments": '{"path": "half'}}
    rest = {"index": 0, "function": {"arguments": '.txt", "content": "new"}'}}
    write(home.project / "half.txt", "old")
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
    run(thread, model, *(call("edit", path="a.txt", oldText=old, newText=new) for old, new in edits))
    for tool_call, (old, new) in zip(thread.tool_calls, edits, strict=True):
        (diff,) = tool_call["content"]
        assert (diff["oldText"][:7], diff["oldText"][-8:]) == ("line 0\n", "line 59\n")
        assert diff["oldText"].replace(old, new) == diff["newText"]
    assert thread.tool_calls[0]["locations"][0]["line"] == 6
    assert file.read_bytes().startswith("\ufeffline 0\r\n".encode())


def test_a_terminal_gets_only_new_output_and_the_exit_code(zed, model, home):
    command = "seq 3000; sleep 0.2; seq 3001 3010; printf end; exit 7"
    run(zed, model, call("bash", command=command))
    (tool_call,) = zed.tool_calls
    assert (tool_call["title"], tool_call["status"], tool_call["exit"]["exit_code"]) == (command, "failed", 7)
    assert tool_call["content"] == [{"type": "terminal", "terminalId": tool_call["toolCallId"]}]
    assert zed.updates("tool_call")[0]["title"] == command
    lines = tool_call["output"].split("\n")
    assert lines[:3012] == [*map(str, range(1, 3011)), "end", lines[3011]]
    assert "Command exited with code 7" in lines


def test_a_command_that_prints_a_lot_costs_little_traffic(zed, model):
    run(zed, model, call("bash", command="yes 'a line of output' | head -c 20000000"))
    assert zed.tool_calls[0]["exit"]["exit_code"] == 0
    assert len(json.dumps(zed.editor.frames)) < 4_000_000


def test_output_cannot_break_out_of_its_fence(thread, model):
    run(thread, model, call("bash", command="printf '```\\n# heading'; exit 2"))
    assert shown_text(thread.tool_calls[0]).count("````\n```\n# heading\n````\nCommand exited with code 2") == 1


def test_a_read_has_a_location_and_an_image_is_shown(thread, model, home):
    write(home.project / "a.txt", "1\n2\n3\n")
    write(home.project / "a.png", encoded(screenshot((90, 60))))
    run(thread, model, call("read", path="a.txt", offset=2), call("read", path="a.png"), call("nonsense", x=1))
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
    run(thread, model, call("write", path="a.txt", content="x"))
    assert thread.received("fs/write_text_file")[0]["params"]["path"] == str(link / "a.txt")
    assert (thread.tool_calls[0]["locations"][0]["path"], thread.asked) == (str(link / "a.txt"), [])
    assert [each["cwd"] for each in editor.call("session/list", cwd=str(link))["sessions"]] == [str(link)]


def test_unsaved_text_is_read_and_edited_through_the_editor(zed, model, home):
    file = write(home.project / "a.txt", "saved\n")
    zed.editor.files.type(file, lambda text: "one\nunsaved\nthree\n")
    assert run(zed, model, call("read", path="a.txt", offset=2, limit=1))[0].startswith("unsaved\n")
    run(zed, model, call("edit", path="a.txt", oldText="unsaved", newText="edited"))
    assert zed.asked[0]["toolCall"]["content"][0]["oldText"] == "one\nunsaved\nthree\n"
    assert [each["params"]["content"] for each in zed.received("fs/write_text_file")] == ["one\nedited\nthree\n"]


def test_new_folders_are_created_and_unserved_paths_go_to_disk(zed, model, home):
    outside = write(home.root / "outside.txt", "old")
    run(
        zed,
        model,
        call("write", path="a/b/c.txt", content="in"),
        call("edit", path=str(outside), oldText="old", newText="new"),
    )
    assert ((home.project / "a/b/c.txt").read_text(), outside.read_text()) == ("in", "new")
    assert len(zed.received("fs/write_text_file")) == 1


def test_what_the_editor_refuses_does_not_go_to_disk(zed, model, home):
    write(home.project / ".env", "secret")
    zed.editor.handlers |= {"fs/write_text_file": refuse, "fs/read_text_file": refuse}
    results = run(zed, model, call("write", path="new/a.txt", content="x"), call("read", path=".env"))
    assert all("The user said no" in result for result in results)
    assert [each.name for each in home.project.iterdir()] == [".env"]


def test_an_edit_never_mangles_a_file_that_is_not_utf8(zed, model, home):
    file = write(home.root / "latin.txt", b"caf\xe9 old")
    run(zed, model, call("edit", path=str(file), oldText="old", newText="new"))
    assert (zed.tool_calls[0]["status"], file.read_bytes()) == ("completed", b"caf\xe9 new")


def test_the_model_looks_at_images_with_read(zed, model, home):
    write(home.project / "shot.png", encoded(screenshot()))
    run(zed, model, call("read", path="shot.png"))
    assert ([picture.size for picture in seen_by(model)], zed.asked) == ([(2000, 1299)], [])


def test_a_large_file_goes_through_the_editor_too(zed, model, home):
    file = write(home.project / "big.txt", "".join(f"{number} {'x' * 200}\n" for number in range(3000)))
    _, read = run(
        zed, model, call("edit", path="big.txt", oldText="2999 ", newText="last "), call("read", path="big.txt")
    )
    assert "offset=" in read
    assert ("\nlast x" in file.read_text(), zed.editor.files.written) == (True, [file])


def test_lines_after_a_very_long_one_keep_their_numbers(zed, model, home):
    write(home.project / "min.js", "x" * 900_000 + "\nsecond\nthird\n")
    first, third = run(zed, model, call("read", path="min.js"), call("read", path="min.js", offset=3))
    assert "Use bash" in first
    assert third.strip() == "third"


def test_the_route_can_be_turned_off_and_needs_both_methods(zed, start, model, home):
    assert zed.set("editorFiles", "off")["editorFiles"]["currentValue"] == "off"
    for thread in (zed, start(can={"fs": {"readTextFile": True}}).open()):
        run(thread, model, call("write", path="a.txt", content="x" * 1_000_000))
        assert thread.tool_calls[0]["status"] == "completed"
        assert not thread.received("fs/read_text_file") + thread.received("fs/write_text_file")


def test_the_plan_tool_fills_the_panel_without_asking(thread, model):
    run(thread, model, call("update_plan", entries=[{"content": "a", "status": "in_progress"}]))
    assert thread.updates("plan")[0]["entries"] == [{"content": "a", "status": "in_progress", "priority": "medium"}]
    assert not thread.asked


def test_the_route_serves_only_the_file_that_was_judged(zed, model, home):
    """On this route rpi reads Windows' network paths on every system, which makes these leave the workspace."""
    secret = write(home.root / "secret.txt", "hidden words")
    zed.set("mode", "acceptEdits")
    paths = ["\\" + str(secret).replace("/", "\\"), f"/{home.project}/..\\secret.txt"]
    results = run(zed, model, *(call("read", path=path) for path in paths), call("write", path=paths[0], content="x"))
    assert not any("hidden words" in result for result in results)
    assert secret.read_text() == "hidden words"
