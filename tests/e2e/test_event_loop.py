"""A slow disk must not keep the bridge from reading rpi, which would then drop events."""

import sys

from tests.support import tools
from tests.support.clients import REAL_ZED
from tests.support.editor import ASK, choose
from tests.support.mcp import plain_server
from tests.support.model import bash, call, edit
from tests.support.pictures import encoded, screenshot
from tests.support.turns import results


def test_no_file_is_touched_on_the_loop(start, model, home):
    log = home.root / "audit.log"
    command = [sys.executable, "-P", str(tools.ROOT / "tests" / "support" / "audited.py")]
    editor = start(can=REAL_ZED, command=command, env={"AUDIT_LOG": str(log)})
    thread = editor.open(mcpServers=[plain_server(home, {"echo": {"type": "object"}})])
    (home.project / "p.png").write_bytes(encoded(screenshot((300, 200))))
    assert not any(str(folder) in log.read_text() for folder in (home.project, home.agent))  # A start reads our code.
    log.write_text("")
    thread.editor.handlers[ASK] = choose("allow_always")
    for mode in ("ask", "auto"):
        thread.set("mode", mode)
        results(
            thread,
            model,
            [call("write", path="new/f", content="one\n"), edit("new/f", "one", "two"), call("read", path="new/f")],
            [call("read", path="p.png"), call("update_plan", entries=[]), call("docs"), call("mcp__plain__echo")],
            [bash("seq 100000; touch g"), bash("sleep 600", background=True)],
            call("stop_job", job=1),
        )
    for text in ("/jobs", "/diff", "/undo", "/permissions", "/session", "/export out/chat"):
        thread.prompt(text)
    thread.call("session/close")
    editor.load(thread)
    editor.open("session/fork", sessionId=thread.id)
    assert log.read_text() == ""
