"""What release 1.0.0 (commit b278b1e) stored, and the commands that its manual gave.

`tests/stored/1.0.0` was written by that release on real rpi. Only its project's path was changed, to /app.
"""

import json
from types import SimpleNamespace

import pytest

from bridge.rpi.transcripts import folder_name
from tests.support import tools
from tests.support.editor import ASK, ZED, choose, shown_text
from tests.support.home import write
from tests.support.model import bash

STORED = tools.ROOT / "tests" / "stored" / "1.0.0"


@pytest.fixture
def old(home):
    def stored(name):
        return (STORED / name).read_text(encoding="utf-8").replace('"/app', json.dumps(str(home.project))[:-1])

    transcript = stored("transcript.jsonl")
    session_id = json.loads(transcript.partition("\n")[0])["id"]
    folder = home.sessions / session_id
    write(folder / folder_name(str(home.project)) / f"2027-01-02T11-39-19-862Z_{session_id}.jsonl", transcript)
    write(folder / "record.json", stored("record.json"))
    write(home.agent / "acp" / "permissions.json", stored("permissions.json"))
    return SimpleNamespace(id=session_id)


@pytest.mark.parametrize("forked", [False, True])
def test_its_session_opens_whole(start, model, old, forked):
    editor = start(can=ZED)
    assert [each["title"] for each in editor.call("session/list")["sessions"]] == ["The greeting"]
    thread = editor.load(editor.open("session/fork", sessionId=old.id) if forked else old)

    chosen = {name: option["currentValue"] for name, option in thread.options.items()}
    assert chosen == {"mode": "plan", "model": "gateway/org/plain", "thinkingLevel": "off", "editorFiles": "off"}
    assert thread.set("model", "fake/m1")["thinkingLevel"]["currentValue"] == "high"
    assert (thread.user_text, thread.thoughts) == ("Fix the typoWhat next?", "I should read it.")
    assert thread.text == "It is misspelt.Fixed.Nothing more."
    read, edit, wrote, tested, failed, rejected, _ = thread.tool_calls
    assert "Helo, world" in shown_text(read)
    assert [(diff["oldText"], diff["newText"]) for each in (edit, wrote) for diff in each["content"]] == [
        ('echo "Helo, world"\n', 'echo "Hello, world"\n'),
        (None, "你好\n"),
    ]
    assert (tested["output"], failed["exit"]["exit_code"], rejected["status"]) == ("tested\n", 3, "failed")
    assert thread.updates("plan")[-1]["entries"][0]["content"] == "Fix it"
    assert thread.updates("usage_update")[-1]["cost"]["amount"] == 0.0405

    assert thread.prompt("Go on") == "end_turn"
    assert (model.heard("user")[0], len(model.heard("tool"))) == ("Fix the typo", 7)


def test_its_rules_still_hold(start, model, home, old):
    thread = start().open()
    thread.editor.handlers[ASK] = choose("reject_once")
    write(home.project / "greet.sh", "echo greeted\n")
    commands = ("sh greet.sh; exit 3", "make test", "git push origin main", "make test 'X=$(shell touch m)'")
    model.script([bash(command) for command in commands], "done")
    thread.prompt("go")
    assert [question["toolCall"]["rawInput"]["command"] for question in thread.asked] == [commands[3]]
    assert "greeted" in model.heard("tool")[0]
    assert "standing rule" in model.heard("tool")[2]


def test_its_slash_commands_still_work(start, model, old):
    thread = start().load(old)
    for command, said in (
        ("/session", "0.0405 USD"),
        ("/name Another", "Another"),
        ("/export", "session.html"),
        ("/permissions", "git push"),
        ("/permissions remove 3", "make test"),
        ("/compact shortly", "was compacted"),
    ):
        assert thread.prompt(command) == "end_turn"
        assert said in thread.text
    thread.prompt("/permissions clear")
    thread.prompt("/permissions")
    assert "make test" not in thread.text


def test_its_command_lines_still_work(run, home):
    settings = write(home.root / "settings.json", "{}")
    for line in (
        "version",
        "-V",
        "help",
        "print-zed --command bridge",
        "--install-zed --settings FILE --dry-run",
        "install-zed --settings FILE --command bridge --bypass --model fake/m1 -- --offline",
        "doctor --settings FILE",
        "uninstall-zed --settings FILE",
        "--setup --provider fake",
        "--permission-gate --ask hello --trace --thinking low --no-skills",
    ):
        done = run(*(settings if word == "FILE" else word for word in line.split()))
        assert done.returncode == 0, (line, done.stderr)
    assert settings.read_text() == "{}"
