"""Going on in rpi's terminal from wherever a thread stands, and undoing what was said there."""

import re

import pytest

from tests.support.undoing import next_request, say


@pytest.mark.parametrize("command", ["/undo", "/rewind 1", "/compact"])
@pytest.mark.posix
def test_the_printed_command_goes_on_from_where_the_thread_stands(start, model, home, command):
    home.settings(compaction={"keepRecentTokens": 1})
    thread = start().open()
    for text in ("one", "two", command):
        thread.prompt(text)
    line = re.search(r"^cd .*", say(thread, "/session"), re.MULTILINE)[0]
    home.in_terminal(f"{line} -p there")
    *history, prompt = model.heard("user")
    said = [text for text in history if text != "(The conversation goes on from here.)"]
    assert (prompt, said) == ("there", next_request(thread, model))


def test_a_turn_from_the_terminal_is_undone_only_in_the_copy(start, model, home):
    for flags in ("-p one", "-c -p two"):
        home.in_terminal(f'"{home.env["RPI_BIN"]}" {flags}')
    original = next(home.root.rglob("*.jsonl"))
    before = original.read_bytes()
    editor = start()
    (entry,) = editor.call("session/list", cwd=str(home.project))["sessions"]
    thread = editor.open("session/load", sessionId=entry["sessionId"])
    assert "no checkpoints of 1 turn that ran in a terminal" in say(thread, "/undo")
    assert (next_request(thread, model), original.read_bytes()) == (["one"], before)
