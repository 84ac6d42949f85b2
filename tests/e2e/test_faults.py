"""Kills, garbage, stalls and full disks."""

import json
import os
import re
import shutil
import signal
import subprocess
import time

import psutil
import pytest

from bridge.host.locks import is_locked
from tests.support import fake_rpi, tools
from tests.support.editor import ASK, ZED, Failure, blocks, eventually
from tests.support.home import write
from tests.support.mcp import plain_server
from tests.support.model import Pause, bash, call
from tests.support.pictures import image_block, screenshot, seen_by
from tests.support.processes import alive, descendants, python_of, rpis, started_in


def close_stdout(editor):
    with open(os.devnull, "rb") as nothing:
        os.dup2(nothing.fileno(), editor.process.stdout.fileno())
    editor.send("session/list")  # A read that has begun holds the pipe open, until this answer ends it.


ENDINGS = {
    "group": lambda editor: editor.kill(),
    "launcher": lambda editor: editor.process.kill(),
    "python": lambda editor: python_of(editor).kill(),
    "TERM": lambda editor: os.killpg(editor.process.pid, signal.SIGTERM),
    "INT": lambda editor: editor.process.send_signal(signal.SIGINT),
    "HUP": lambda editor: editor.process.send_signal(signal.SIGHUP),
    "stdin": lambda editor: editor.process.stdin.close(),
    "stdout": close_stdout,
}
POSIX_ENDINGS = ("TERM", "INT", "HUP", "stdout")  # Windows tells of a closed stdout only at the next write.


@pytest.mark.parametrize(
    "ending", [pytest.param(name, marks=pytest.mark.posix if name in POSIX_ENDINGS else ()) for name in ENDINGS]
)
def test_however_we_end_nothing_outlives_us(start, model, home, ending):
    thread = start().open(mcpServers=[plain_server(home, {"t": {"type": "object"}}, LINGER="600")])
    model.script(bash("sleep 600 >/dev/null 2>&1 &"), bash("touch began; sleep 600"))
    thread.start("go")
    eventually((home.project / "began").exists)
    everything = descendants(thread.editor) + started_in(home)
    ENDINGS[ending](thread.editor)
    eventually(lambda: not alive(everything), 5)
    assert len(model.requests) == 2
    assert start().load(thread).user_text == "go"


def test_a_kill_while_an_approval_is_open_runs_nothing(thread, model, home):
    thread.editor.handlers[ASK] = lambda params: thread.editor.kill()
    model.script(bash("touch ran"))
    thread.start("go")
    thread.wait_for_question()
    eventually(lambda: not started_in(home), 5)
    assert (len(model.requests), list(home.project.iterdir())) == (1, [])


@pytest.mark.frozen
def test_twenty_kills_leave_at_most_two_unpack_folders(start, home):
    foreign = write(home.temp / "_MEI123456" / "base_library.zip", "another program's")
    os.utime(foreign.parent, (0, 0))
    living = start().open()
    before = set(home.temp.glob("_MEI*"))
    for _ in range(20):
        start().open().editor.kill()
    assert before <= set(home.temp.glob("_MEI*"))
    assert len(set(home.temp.glob("_MEI*")) - before) <= 2
    assert living.prompt("go") == "end_turn"


@pytest.mark.frozen
def test_a_folder_that_its_launcher_is_about_to_remove_is_left_to_it(start, home):
    ending = start().open().editor
    (folder,), launcher = home.temp.glob("_MEI*"), psutil.Process(ending.process.pid)
    launcher.suspend()
    try:
        ending.process.stdin.close()
        eventually(lambda: not is_locked(folder / "in-use.lock"))
        start().open().editor.close()
        assert (folder / "bridge" / "rpi" / "plugin.bin").exists()
    finally:
        launcher.resume()
    ending.close()
    assert not folder.exists()


@pytest.mark.frozen
@pytest.mark.parametrize("loss", ["folder", "executable", "both"])
@pytest.mark.linux
def test_serving_goes_on_when_our_files_are_gone(start, model, home, loss):
    copy = shutil.copy(tools.bridge_command()[0], home.root / "bridge")
    editor = start(command=[copy])
    editor.call("session/list")
    if loss != "folder":
        os.replace(write(home.root / "new", "another version"), copy)
    if loss != "executable":
        shutil.rmtree(next(home.temp.glob("_MEI*")))
    write(home.agent / "prompts" / "t.md", "---\ndescription: d\n---\nbody")
    thread = editor.open(mcpServers=[plain_server(home, {"t": {"type": "object"}})])
    model.script([call("write", path="é", content="x"), call("mcp__plain__t")], "done")
    assert thread.prompt("/t \ud800", image_block(screenshot())) == "end_turn"
    assert (len(thread.asked), len(seen_by(model)), model.heard("tool")[1]) == (2, 1, "t")


@pytest.mark.frozen
@pytest.mark.posix
def test_children_get_the_editors_environment(start, model, home):
    for library_path in (None, "/opt/mine"):
        thread = start("--bypass", env={"LD_LIBRARY_PATH": library_path, "MINE": "é"}).open()
        expected = home.env | {"MINE": "é"} | ({"LD_LIBRARY_PATH": library_path} if library_path else {})
        given = rpis(thread.editor)[0].environ()
        assert given.pop("RPI_ACP_PLUGIN_CHANNEL")
        assert {name: value for name, value in given.items() if not name.startswith("RPI_ACP_TREE_")} == expected
        model.script(bash("env"), "done")
        thread.prompt("go")
        assert not re.search("_PYI_|_MEI|RPI_ACP_PLUGIN", model.heard("tool")[-1])


def test_an_editor_that_stops_reading_loses_nothing(start, model, home):
    thread = start("--bypass", can=ZED).open()
    words = [f"word{number} " * 100 for number in range(4000)]
    model.script(*([*words[at::8], bash(f"seq {at} 9000")] for at in range(8)), "end")
    thread.editor.reading.clear()
    request = thread.start("go")
    python = python_of(thread.editor)
    before = python.memory_info().rss
    time.sleep(10)  # The stall itself.
    assert python.memory_info().rss - before < 60e6
    thread.editor.reading.set()
    assert thread.finish(request) == "end_turn"
    assert thread.text == "".join("".join(words[at::8]) for at in range(8)) + "end"
    assert [each["exit"]["exit_code"] for each in thread.tool_calls] == [0] * 8


def test_a_child_that_ignores_abort_is_replaced(start, model, home):
    fake_rpi.install(home, "Deaf")
    thread, pause = start().open(), Pause()
    model.script([pause])
    request, first = thread.start("go"), rpis(thread.editor)
    assert pause.reached.wait(20)
    thread.cancel()
    assert thread.finish(request) == "cancelled"
    assert (thread.prompt("again"), thread.text, alive(first)) == ("end_turn", "ok", [])


def test_a_stopped_child_is_replaced(thread, model):
    rpi = rpis(thread.editor)[0]
    pause = Pause()
    model.script([pause])
    request = thread.start("go")
    assert pause.reached.wait(20)
    rpi.suspend()
    thread.cancel()
    assert thread.finish(request) == "cancelled"
    assert (thread.prompt("again"), alive([rpi])) == ("end_turn", [])


def test_garbage_from_rpi_costs_nothing(start, model, home):
    fake_rpi.install(home, "Garbage")
    model.script(["one ", bash("true")], "two")
    thread = start().open()
    assert (thread.prompt("go"), thread.text, thread.tool_calls[0]["status"]) == ("end_turn", "one two", "completed")


def test_what_rpi_drops_is_repaired(start, model, home):
    fake_rpi.install(home, "Lossy")
    thread, line = start().open(), "a sentence that is long enough for rpi to send it as a delta of its own\n"
    model.script([line, f"LOST {line}"])
    thread.prompt("the end of a stream")
    assert thread.text == f"{line}LOST {line}"

    burst = [f"{number} {'LOST' if 70 < number < 300 else 'BURST'} {line}" for number in range(600)]
    model.script(burst)
    thread.prompt("the middle of a burst")
    assert thread.text == "".join(burst)

    model.script([line, f"LOST {line}", f"last {line}"])
    thread.prompt("the middle, with no warning")
    assert thread.text.partition("last place that was right.\n\n")[2] == f"LOST {line}last {line}"

    model.script(["WHOLE LOST. ", bash("echo WHOLE LOST")], "Seen. ")
    thread.prompt("whole messages")
    assert (thread.text, [each["status"] for each in thread.tool_calls]) == ("Seen. WHOLE LOST. ", ["completed"])


def test_a_later_rpis_host_error_is_named(start, home):
    fake_rpi.install(home, "HostError")
    assert "the host broke" in str(start().open().failed_prompt("go"))


def test_a_later_rpi_still_loads_a_session_with_an_old_journal(start, home):
    fake_rpi.install(home, "OldJournal")
    thread = start().open()
    thread.call("session/close")
    assert thread.editor.load(thread).prompt("go") == "end_turn"


@pytest.mark.parametrize(
    ("line", "code"),
    [
        (b"not json", -32700),
        (b"\xff\xfe\x00", -32700),
        (b"[]", -32600),
        (b"{}", -32600),
        (b'{"jsonrpc":"2.0","id":{},"method":"session/list"}', -32600),
        (b'{"jsonrpc":"1.0","id":"x","method":"session/list"}', -32600),
        (b'{"jsonrpc":"2.0","id":"x","method":5}', -32600),
        (b'{"jsonrpc":"2.0","id":"x","method":"_nothing"}', -32601),
        (b'{"jsonrpc":"2.0","id":"x","method":"session/new","params":[1]}', -32602),
        (b'{"jsonrpc":"2.0","id":"x","method":"session/list","params":{"cwd":"\\ud800\xff"}}', -32602),
        (b'{"jsonrpc":"2.0","id":"x","method":"session/new","params":' + b"[" * 10**5, -32700),
    ],
    ids=lambda value: repr(value)[-30:],
)
def test_a_bad_line_costs_that_line(thread, line, code):
    editor = thread.editor
    editor.write(line + b"\r\n\n")
    editor.notify("unknown/notification")
    editor.notify("session/cancel", sessionId=5)
    editor.write({"jsonrpc": "2.0", "id": 999, "result": {}})
    assert thread.prompt("go") == "end_turn"
    errors = [(frame["id"], frame["error"]["code"]) for frame in editor.frames if "error" in frame]
    assert errors == [("x" if b'"id":"x"' in line else None, code)]


@pytest.mark.linux
def test_a_64_mb_line_works_and_one_past_the_limit_is_refused_under_a_memory_cap(thread, model):
    editor = thread.editor
    assert thread.prompt("x" * 64_000_000) == "end_turn"
    python = python_of(editor)
    python.rlimit(psutil.RLIMIT_DATA, (python.memory_info().data + 300 * 2**20,) * 2)
    request = editor.expect("session/prompt")
    editor.write(b'{"jsonrpc":"2.0","id":%d,"method":"session/prompt","params":{"x":"' % request)
    for _ in range(130):
        editor.write(b"x" * 2**20)
    with pytest.raises(Failure, match="128 MiB"):
        editor.result(request)  # Before the line has even ended.
    for _ in range(600):
        editor.write(b"x" * 2**20)
    editor.write(b'"}}\n')
    assert thread.prompt("go") == "end_turn"


def test_an_unwritable_session_folder_is_a_clear_error(start, home):
    blocked = write(home.root / "a file", "") / "sessions"
    failure = start(env={"RPI_ACP_SESSION_DIR": str(blocked)}).failure("session/new", cwd=str(home.project))
    assert failure.kind == "storage_error"
    assert "a file" in str(failure)


@pytest.mark.linux
def test_a_full_disk_is_a_clear_error_and_harms_nothing(start, model, home):
    """A limit on file size stands in for the full disk, since it needs no root."""
    home.wrap_rpi('trap "" XFSZ; exec RPI')
    thread = start().open()
    thread.prompt("kept")
    size = home.transcript(thread).stat().st_size
    rpis(thread.editor)[0].rlimit(psutil.RLIMIT_FSIZE, (size + 50,) * 2)
    python_of(thread.editor).rlimit(psutil.RLIMIT_FSIZE, (0, 0))
    assert thread.failed_prompt("no room").kind == "storage_error"
    assert thread.editor.failure("session/set_title", sessionId=thread.id, title="new").kind == "storage_error"
    thread.editor.close()
    loaded = start().load(thread)
    assert (loaded.user_text, loaded.updates("session_info_update")[0]["title"]) == ("kept", "kept")


def test_requests_before_a_closed_stdin_are_all_answered(home):
    lines = [{"jsonrpc": "2.0", "id": 0, "method": "session/list"}]
    lines += [{"jsonrpc": "2.0", "id": 1, "method": "initialize", "params": {"protocolVersion": 99}}]
    lines += [
        {"jsonrpc": "2.0", "id": 2, "method": "session/prompt", "params": {"sessionId": "x", "prompt": blocks("y")}}
    ]
    text = "".join(json.dumps(line) + "\n" for line in lines)
    done = subprocess.run(tools.bridge_command(), input=text, capture_output=True, text=True, env=home.env, timeout=20)
    early, greeting, unknown = map(json.loads, done.stdout.splitlines())
    assert (early["error"]["code"], greeting["result"]["protocolVersion"], unknown["error"]["code"]) == (
        -32600,
        1,
        -32002,
    )
    assert (done.returncode, done.stderr) == (0, "[rpi-acp] server stopping (stream closed, exit 0)\n")


@pytest.mark.posix
def test_a_child_is_ended_with_stop(start, home):
    home.wrap_rpi(f"tee '{home.temp}/heard' | RPI")
    start().open().call("session/close")
    assert (home.temp / "heard").read_text().splitlines()[-1] == '{"type":"stop"}'


@pytest.mark.posix
def test_an_exit_is_noticed_while_a_grandchild_holds_the_pipes(start, model, home):
    home.wrap_rpi("sleep 600 & echo 'last words' >&2; exec RPI")
    thread = start().open()
    model.script([lambda: rpis(thread.editor)[0].kill(), Pause()])
    assert "signal 9: last words" in str(thread.failed_prompt("go"))


@pytest.mark.posix
def test_a_file_name_that_is_not_utf8_still_gives_well_formed_frames(start, home):
    write(home.agent / "prompts" / os.fsdecode(b"caf\xe9.md"), "body")
    assert "caf?" in start().open().commands
