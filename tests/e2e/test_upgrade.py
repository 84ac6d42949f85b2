"""What releases 1.0.0 (commit b278b1e) and 1.1.0 (2e181d1) stored, and the commands that their manuals gave.

Each folder of `tests/stored` was written by that release on real rpi. Only its project's path was changed, to /app.
"""

import json
from pathlib import Path
from types import SimpleNamespace

import pytest

from bridge.rpi.transcripts import folder_name
from tests.support import tools
from tests.support.editor import ASK, ZED, choose, shown_text
from tests.support.home import write
from tests.support.model import bash
from tests.support.undoing import say


def restore(home, release, places):
    """`places` says where each of its files and folders goes, in `acp` or below SESSION."""
    stored, project = tools.ROOT / "tests" / "stored" / release, json.dumps(str(home.project))[:-1].encode()
    session_id = json.loads((stored / "transcript.jsonl").read_bytes().partition(b"\n")[0])["id"]
    transcript = f"SESSION/{folder_name(str(home.project))}/2027-01-02T11-39-19-862Z_{session_id}.jsonl"
    for name, place in (places | {"transcript.jsonl": transcript, "permissions.json": "permissions.json"}).items():
        target = home.agent / "acp" / place.replace("SESSION", f"sessions/{session_id}")
        for file in filter(Path.is_file, (stored / name, *(stored / name).rglob("*"))):
            write(target / file.relative_to(stored / name), file.read_bytes().replace(b'"/app', project))
    return SimpleNamespace(id=session_id)


@pytest.fixture
def old(home):
    return restore(home, "1.0.0", {"record.json": "SESSION/record.json"})


@pytest.fixture
def old_with_checkpoints(home):
    for name, text in {"greet.sh": "echo Hello\n", "out": "Hello\n"}.items():
        write(home.project / name, text).chmod(0o644)
    return restore(home, "1.1.0", {"session": "SESSION", "checkpoints": "checkpoints"})


@pytest.mark.posix
def test_a_thread_with_checkpoints_opens_whole_and_is_redone_and_rewound(start, home, old_with_checkpoints):
    thread = start().load(old_with_checkpoints)
    assert (thread.options["mode"]["currentValue"], thread.user_text) == ("auto", "Fix the typo")
    diffs = [each for call in thread.tool_calls for each in call["content"] if each["type"] == "diff"]
    assert [(each["oldText"], each["newText"]) for each in diffs] == [
        ("echo Helo\n", "echo Hello\n"),
        ("keep me\n", ""),
        (None, "Hello\n"),
    ]
    assert "greet.sh" in say(thread, "/diff")
    say(thread, "/redo")
    assert (home.project / "new").read_text() == "你好\n"
    say(thread, "/rewind 1")
    assert {file.name: file.read_text() for file in home.project.iterdir()} == {
        "greet.sh": "echo Helo\n",
        "notes": "keep me\n",
    }


@pytest.mark.posix
def test_the_later_kinds_of_rule_mean_what_they_did(start, home, old_with_checkpoints):
    home.in_terminal("git init -q")
    thread = start().load(old_with_checkpoints)
    for command, verdict in (
        ("git fetch", "Runs without asking, unconfined"),
        ("make test", "Runs without asking, in the sandbox"),
        ("git push", "Is refused"),
    ):
        assert verdict in say(thread, f"/permissions check {command}")
    thread.set("mode", "ask")
    assert "Runs without asking" in say(thread, "/permissions check make test")
    assert "Asks" in say(thread, "/permissions check psql -l")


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
        "--install-zed --settings FILE --dry-run --start-mode auto",
        "--setup --provider fake",
        "--permission-gate --ask hello --trace --thinking low --no-skills",
    ):
        done = run(*(settings if word == "FILE" else word for word in line.split()))
        assert done.returncode == 0, (line, done.stderr)
    assert settings.read_text() == "{}"
