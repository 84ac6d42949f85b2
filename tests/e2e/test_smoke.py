"""One whole turn. Releases run this on the unpacked archive, on every platform."""

import os

from tests.support.editor import shown_text
from tests.support.model import Think, bash, call


def test_a_turn_with_a_thought_an_edit_and_a_command(start, model, home):
    model.script(
        [Think("A file is wanted."), "Writing it.", call("write", path="hello.txt", content="héllo\n")],
        bash("cp hello.txt b; cat b"),
        " Done.",
    )
    thread = start(env={"RPI_BIN": None} if os.environ.get("RPI_ACP_TEST_PACKED") else None).open()

    assert thread.prompt("Make hello.txt") == "end_turn"

    assert (thread.thoughts, thread.text) == ("A file is wanted.", "Writing it. Done.")
    assert (home.project / "hello.txt").read_text(encoding="utf-8") == "héllo\n"
    assert [question["toolCall"]["title"] for question in thread.asked] == ["Write hello.txt", "cp hello.txt b; cat b"]
    assert [(each["kind"], each["status"]) for each in thread.tool_calls] == [
        ("edit", "completed"),
        ("execute", "completed"),
    ]
    assert "héllo" in shown_text(thread.tool_calls[1])
