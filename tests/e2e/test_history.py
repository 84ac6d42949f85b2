"""Loading, listing, forking and deleting sessions."""

import json
import os
import shutil
import stat
import uuid
from contextlib import suppress

import psutil
import pytest

from tests.support import tools
from tests.support.editor import ZED, Editor, blocks, eventually, shown_text
from tests.support.home import write
from tests.support.model import Pause, Reply, Think, bash, call
from tests.support.pictures import image_block, screenshot
from tests.support.processes import rpis


def kill_rpi(editor):
    (wrapper,) = rpis(editor)
    for rpi in (*wrapper.children(), wrapper):
        with suppress(psutil.NoSuchProcess):
            rpi.kill()


def test_a_replay_looks_like_the_live_thread(start, model, home):
    write(home.project / "a.txt", "".join(f"line {number}\n" for number in range(40)))
    plans = [[{"content": "step", "status": status}] for status in ("pending", "completed")]
    model.script(
        [Think("hm"), "Working.", call("update_plan", entries=plans[0]), bash("echo hi; exit 3")],
        [call("edit", path="a.txt", oldText="line 20\n", newText="twenty\n"), call("write", path="b.txt", content="b")],
        call("update_plan", entries=plans[1]),
        " Done.",
    )
    live = start(can=ZED).open()
    mention = {"type": "resource", "resource": {"uri": "file:///m.py", "text": "x = 1\n"}}
    picture = image_block(screenshot((80, 60)))
    live.prompt("Look", mention, picture)
    live.editor.close()

    editor = start(can=ZED)
    loaded = editor.load(live)
    assert "result" in editor.frames[-1]
    assert [update["content"] for update in loaded.updates("user_message_chunk")] == blocks("Look", mention, picture)
    assert (loaded.thoughts, loaded.text) == (live.thoughts, live.text)
    keys = ("toolCallId", "title", "kind", "status", "output", "exit", "locations")
    assert [[each.get(key) for key in keys] for each in loaded.tool_calls] == [
        [tool_call.get(key) for key in keys] for tool_call in live.tool_calls
    ]
    assert [each.get("content") for each in loaded.tool_calls] == [each.get("content") for each in live.tool_calls]
    assert loaded.tool_calls[2]["content"][0]["newText"] == (home.project / "a.txt").read_text()
    assert loaded.tool_calls[3]["content"][0]["newText"] == "b"
    assert loaded.updates("plan") == live.updates("plan")[-1:]
    assert loaded.updates("usage_update") == live.updates("usage_update")[-1:]
    loaded.prompt("more")
    assert model.heard("assistant")[0] == "Working."


def test_a_long_history_comes_back_whole_and_in_order(thread, model):
    model.fallback = lambda request: f"<{len(model.requests)}>"
    for number in range(130):
        thread.prompt(f"[{number}]")
    loaded = thread.editor.load(thread)
    assert loaded.user_text == "".join(f"[{number}]" for number in range(130))
    assert loaded.text == "".join(f"<{number + 1}>" for number in range(130))


def test_the_meter_of_a_history_with_no_usage_shows_rpis_estimate(thread, start, model):
    model.script(Reply(["word " * 4000], prompt_tokens=None))
    thread.prompt("go")
    thread.editor.close()
    (usage,) = start().load(thread).updates("usage_update")
    assert 4000 < usage["used"] < 6000


def test_resume_restores_the_context_without_a_replay(thread, model):
    thread.prompt("first")
    thread.call("session/close")
    resumed = thread.editor.open("session/resume", sessionId=thread.id)
    assert (resumed.text, resumed.user_text) == ("", "")
    resumed.prompt("second")
    assert model.heard("user") == ["first", "second"]


@pytest.mark.parametrize("earlier", [0, 40])
def test_loading_a_busy_session_joins_its_turn(thread, model, earlier):
    for _ in range(earlier):
        thread.prompt(".")
    pause = Pause()
    model.script(bash("true"), ["so far " * 20, pause, "and the rest"])
    request = thread.start("go")
    thread.editor.until(lambda: thread.text)
    loaded = thread.editor.load(thread)
    assert thread.call("_session/loaded_turn/query") == {"status": "running"}
    pause.set()
    assert loaded.finish(request) == "end_turn"
    assert (loaded.user_text, loaded.text, len(loaded.tool_calls)) == (
        "." * earlier + "go",
        "ok" * earlier + "so far " * 20 + "and the rest",
        1,
    )
    assert [frame["params"] for frame in loaded.received("_session/loaded_turn/ended")] == [
        {"sessionId": thread.id, "stopReason": "end_turn"}
    ]
    assert thread.call("_session/loaded_turn/query") == {"status": "completed"}
    assert len(rpis(thread.editor)) == 1


def test_a_turn_that_was_killed_loads_as_interrupted(thread, start, model, home):
    model.script(bash("touch began; sleep 600"))
    thread.start("go")
    eventually((home.project / "began").exists)
    kill_rpi(thread.editor)
    thread.editor.kill()
    loaded = start().load(thread)
    assert loaded.tool_calls[0]["status"] == "failed"
    assert loaded.call("_session/loaded_turn/query") == {"status": "interrupted"}


@pytest.mark.parametrize("session_id", [str(uuid.UUID(int=1)), "..", "../../x", "", "a\0b", ".gate"])
def test_an_unknown_id_is_named_and_creates_nothing(thread, home, session_id):
    eventually((home.sessions / thread.id / ".holder").exists)
    before = set(home.agent.rglob("*"))
    for method in ("session/load", "session/resume", "session/fork", "session/set_title", "session/prompt"):
        failure = thread.editor.failure(
            method, sessionId=session_id, cwd=str(home.project), title="t", prompt=blocks("p")
        )
        assert (failure.code, failure.kind, failure.data["sessionId"]) == (-32002, "unknown_session", session_id)
    for method in ("session/close", "session/delete"):
        assert thread.editor.call(method, sessionId=session_id) == {}
    assert set(home.agent.rglob("*")) == before


def test_an_idle_bridge_gives_its_session_up_and_takes_it_back_with_the_newer_history(thread, start, model):
    thread.prompt("one")
    other = start().load(thread)
    assert (other.user_text, rpis(thread.editor)) == ("one", [])
    other.prompt("two")
    other.call("session/set_title", title="Renamed there")
    thread.set("thinkingLevel", "low")
    assert len(rpis(other.editor)) == 1
    assert thread.prompt("three") == "end_turn"
    assert "went on in another window" in thread.text
    assert (model.heard("user"), rpis(other.editor)) == (["one", "two", "three"], [])
    other.prompt("/undo")
    assert "three" in other.text
    other.prompt("/name")
    assert "Renamed there" in other.text


def test_a_thread_that_was_only_looked_at_elsewhere_did_not_go_on_there_though_its_rpi_had_died(thread, start):
    thread.prompt("one")
    kill_rpi(thread.editor)
    eventually(lambda: not rpis(thread.editor))
    assert start().load(thread).user_text == "one"
    assert thread.prompt("two") == "end_turn"
    assert "another window" not in thread.text


def test_a_busy_bridge_keeps_its_session_and_is_named_as_busy(thread, start, model, home):
    pause = Pause()
    model.script([pause, "still mine"])
    request, other = thread.start("mine"), start()
    assert pause.reached.wait(20)
    for method in ("session/load", "session/delete"):
        failure = other.failure(method, sessionId=thread.id, cwd=str(home.project))
        assert (failure.kind, "busy in another window" in str(failure)) == ("session_already_open", True)
    pause.set()
    assert (thread.finish(request), thread.text) == ("end_turn", "still mine")


@pytest.mark.parametrize("line", [0, 2])
def test_a_damaged_session_says_so_and_its_file_stays(thread, home, line):
    thread.prompt("hi")
    thread.call("session/close")
    file = home.transcript(thread)
    lines = file.read_bytes().split(b"\n")
    lines[line] = b"{damaged"
    file.write_bytes(b"\n".join(lines))
    assert thread.editor.failure("session/load", sessionId=thread.id, cwd=str(home.project)).kind == "session_corrupt"
    assert file.read_bytes() == b"\n".join(lines)


def test_a_session_is_not_opened_in_another_project_unless_its_own_has_moved(thread, model, home):
    thread.prompt("hi")
    thread.call("session/close")
    assert thread.editor.failure("session/load", sessionId=thread.id, cwd=str(home.temp)).kind == "invalid_cwd"
    moved = home.project.rename(home.root / "moved")
    model.script(bash("pwd"), "done")
    thread.editor.load(thread, cwd=str(moved)).prompt("where")
    assert model.heard("tool") == [f"{moved}\n"]


def test_the_list_has_titles_and_the_latest_activity_first(start, home):
    editor = start()
    first, second, _unused = editor.open(additionalDirectories=[str(home.temp)]), editor.open(), editor.open()
    elsewhere = editor.open(cwd=str(home.temp))
    for thread, text in ((first, "Fix the\n  parser " + "x" * 200), (second, "Second"), (elsewhere, "Third")):
        thread.prompt(text)
    assert first.updates("session_info_update")[0]["title"] == "Fix the parser " + "x" * 64 + "…"
    first.prompt("again")
    assert not first.updates("session_info_update")
    assert editor.listed() == [first.id, elsewhere.id, second.id]

    assert first.call("session/set_title", title=" Renamed ") == {"title": "Renamed"}
    second.call("session/close")
    assert second.call("session/set_title", title="Closed") == {"title": "Closed"}
    sessions = start(env={"RPI_BIN": "/no/rpi"}).call("session/list", cwd=f"{home.project}/")["sessions"]
    assert [(each["title"], each["additionalDirectories"]) for each in sessions] == [
        ("Renamed", [str(home.temp)]),
        ("Closed", []),
    ]


def test_the_list_is_paged(thread, home):
    thread.prompt("hi")
    source, ids = home.transcript(thread), [thread.id]
    for age in range(1, 110):
        ids.append(str(uuid.uuid4()))
        copy = write(home.sessions / ids[-1] / source.parent.name / f"t_{ids[-1]}.jsonl", source.read_bytes())
        os.utime(copy, (10**9 - age, 10**9 - age))
    pages, cursor = [], {}
    while cursor is not None:
        page = thread.editor.call("session/list", **cursor)
        pages.append([each["sessionId"] for each in page["sessions"]])
        cursor = {"cursor": page["nextCursor"]} if "nextCursor" in page else None
    assert pages == [ids[:50], ids[50:100], ids[100:]]
    assert thread.editor.failure("session/list", cursor="nonsense").kind == "invalid_cursor"


def test_delete_removes_an_open_session(thread, home):
    thread.prompt("hi")
    assert thread.call("session/delete") == {}
    assert (thread.editor.listed(), rpis(thread.editor)) == ([], [])
    assert [each.name for each in home.sessions.iterdir()] == [".gate"]


def test_a_fork_has_the_history_and_the_options_and_then_goes_its_own_way(thread, model, home):
    thread.set("model", "gateway/org/plain")
    thread.prompt("shared")
    fork = thread.editor.open("session/fork", sessionId=thread.id)
    assert fork.options["model"]["currentValue"] == "gateway/org/plain"
    fork.prompt("in the fork")
    assert model.heard("user") == ["shared", "in the fork"]
    thread.prompt("in the source")
    assert model.heard("user") == ["shared", "in the source"]
    fork.call("session/close")
    assert thread.editor.load(fork).user_text == "sharedin the fork"
    assert {each.name for each in home.sessions.iterdir()} == {".gate", thread.id, fork.id}


@pytest.mark.not_on_wine("the Rust bridge is not cross-built")
def test_the_rust_bridges_sessions_list_and_load(start, model, home):
    rust = Editor([tools.need(tools.RUST_BRIDGE)], home, {"RPI_BIN": str(tools.RPI)}).initialize()
    model.script(["Running.", bash("echo old")], " Done.")
    old = rust.open()
    old.prompt("From before")
    rust.close()

    editor = start()
    assert [(each["sessionId"], each["title"]) for each in editor.call("session/list")["sessions"]] == [
        (old.id, "From before")
    ]
    loaded = editor.load(old)
    assert (loaded.user_text, loaded.text) == ("From before", "Running. Done.")
    assert "old" in shown_text(loaded.tool_calls[0])
    assert loaded.updates("usage_update")[0]["cost"]["amount"] == 0.009


def test_the_record_is_private_and_its_first_format_still_opens(thread, home):
    thread.prompt("hi")
    thread.call("session/close")
    record = home.sessions / thread.id / "record.json"
    assert os.name == "nt" or [stat.S_IMODE(path.stat().st_mode) for path in (record, record.parent)] == [0o600, 0o700]
    assert json.loads(record.read_text())["version"] == 1
    shutil.copyfile(tools.ROOT / "spec" / "formats" / "record-1.json", record)
    loaded = thread.editor.load(thread)
    assert [option["currentValue"] for option in loaded.options.values()] == ["acceptEdits", "fake/m1", "high"]
    assert loaded.updates("session_info_update")[0]["title"] == "Fix the parser"
    assert loaded.updates("usage_update")[0]["cost"]["amount"] == 0.42


@pytest.mark.parametrize("record", [None, "", "{oops", '{"cost": "much"}', '{"version": 99, "new": 1}'])
def test_a_missing_or_damaged_record_never_blocks_the_history(thread, home, record):
    thread.prompt("hi")
    thread.call("session/close")
    file = home.sessions / thread.id / "record.json"
    if record is None:
        file.unlink()
    else:
        file.write_text(record)
    loaded = thread.editor.load(thread)
    assert (loaded.user_text, loaded.prompt("more")) == ("hi", "end_turn")
    assert (file.read_text() == record) == (record is not None and "99" in record)
