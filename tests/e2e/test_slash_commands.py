"""Slash commands: templates, skills, the built-in ones about the session, and those of extensions."""

import re
from pathlib import Path

import pytest

from bridge.rpi.plugin_channel import MARKER
from tests.support import fake_rpi
from tests.support.editor import ASK, ZED, selected
from tests.support.home import write
from tests.support.model import Reply


def test_templates_and_skills_are_listed_and_expanded(start, model, home):
    write(home.agent / "prompts" / "review.md", "the user's")
    template = (
        "\ufeff---\r\ndescription: Review: quickly\r\nargument-hint: [file] [focus]\r\n---\r\nRevisa $1 → ${@:2}\r\n"
    )
    write(home.project / ".rpi" / "prompts" / "review.md", template)
    write(home.agent / "prompts" / "broken.md", "---\ndescription: [oops\n---\nx")
    skill = write(home.agent / "skills" / "group" / "tidy" / "SKILL.md", "---\ndescription: Tidies\n---\nTidy up.")
    thread = start().open()
    built_in = "compact session name export permissions add-dir jobs mcp diff undo rewind redo init"
    assert set(thread.commands) == {*built_in.split(), "review", "broken", "skill:tidy"}
    assert thread.commands["review"] == {
        "name": "review",
        "description": "Review: quickly",
        "input": {"hint": "[file] [focus]"},
    }
    thread.editor.until(lambda: len(thread.updates("available_commands_update")) == 2)

    thread.prompt('/review "a b.py" it\'s $1', {"type": "resource_link", "name": "c", "uri": "file:///c"})
    assert model.heard("user")[-1] == "Revisa a b.py → it's $1 /c\n@c (file:///c)"
    thread.prompt("/skill:tidy the docs")
    assert model.heard("user")[-1].startswith(f'<skill name="tidy" location="{skill}">')
    assert model.heard("user")[-1].endswith("Tidy up.\n</skill>\n\nthe docs")
    assert "broken.md" in str(thread.failed_prompt("/broken"))
    for text in ("/usr/bin is a folder", f"/{MARKER}"):  # The plugin's own command is not for users.
        thread.prompt(text)
        assert model.heard("user")[-1] == text
    assert "/skill:tidy the docs" in thread.editor.load(thread).user_text


@pytest.mark.parametrize(("name", "ours"), [("review", "the uncommitted changes"), ("init", "Write an AGENTS.md")])
def test_review_and_init_are_prompts_until_a_template_replaces_them(thread, model, home, name, ours):
    thread.prompt(f"/{name}")
    prompt, wishes = model.heard("user")[-1], 'mind the "retry" loop:\n    if x == "": $1'
    assert ours in prompt
    thread.prompt(f"/{name} {wishes}")
    assert model.heard("user")[-1] == f"{prompt}\n\n{wishes}"
    write(home.agent / "prompts" / f"{name}.md", f"My own {name} of $1")
    thread.prompt(f"/{name} x")
    assert model.heard("user")[-1] == f"My own {name} of x"


def test_session_and_name_answer_without_the_model(thread, model):
    thread.prompt("Hello there")
    assert thread.prompt("/session") == "end_turn"
    assert all(words in thread.text for words in ("fake/m1", "1,100", "0.0045 USD", f"{thread.id}.jsonl"))
    thread.prompt("/name A *new* name")
    assert thread.updates("session_info_update")[0]["title"] == "A *new* name"
    assert len(model.requests) == 1


def exported(thread, typed=""):
    thread.prompt(f"/export {typed}")
    return Path(thread.text.split("`")[1])


def test_an_export_goes_where_it_is_told_in_the_format_of_its_ending(thread, model, home):
    thread.prompt("Hello there")
    assert "Hello there" in exported(thread).read_text(encoding="utf-8")
    assert not list(home.project.iterdir())
    for typed, path, opening in (
        ("out/my chat.html", "out/my chat.html", "<!DOCTYPE html>"),
        ('"in quotes.md"', "in quotes.md", "# Session"),
        ("v1.2", "v1.2.html", "<!DOCTYPE html>"),
        ("out", "out/session.html", "<!DOCTYPE html>"),
        ("new/", "new/session.html", "<!DOCTYPE html>"),
    ):
        assert exported(thread, typed) == home.project / path
        assert (home.project / path).read_text(encoding="utf-8").startswith(opening)
    assert len(model.requests) == 1


def test_an_export_to_a_bad_place_says_why_and_writes_nothing(thread, home):
    mine = write(home.project / "mine.html", "mine")
    for typed, words in (
        ("mine.html", "exists already"),
        ("mine", "exists already"),
        ("mine.html/chat.html", "cannot be made"),
    ):
        assert words in str(thread.failed_prompt(f"/export {typed}"))
    for typed in ("a.html\nand more", "a\0b"):
        assert (thread.prompt(f"/export {typed}"), "on one line" in thread.text) == ("end_turn", True)
    assert (list(home.project.iterdir()), mine.read_text()) == ([mine], "mine")


def test_an_export_leaves_out_the_turns_that_were_taken_back(start, home):
    home.settings(compaction={"keepRecentTokens": 1})
    thread = start().open()
    for prompts, kept in (
        (["turn-1", "/undo"], []),
        (["turn-2", "turn-3", "/compact", "turn-4", "/undo"], ["2", "3"]),
        (["/redo"], ["2", "3", "4"]),
        (["/rewind 2", "turn-5"], ["2", "5"]),
    ):
        for text in prompts:
            thread.prompt(text)
        assert re.findall(r"turn-(\d)", exported(thread).read_text(encoding="utf-8")) == kept


def test_only_an_export_for_programs_holds_the_notes_to_the_model(thread, model):
    thread.set("mode", "plan")
    thread.prompt("Look around")
    assert "Plan mode is on" in model.heard("user")[-1]
    assert "## User\n\nLook around\n" in exported(thread, "a.md").read_text(encoding="utf-8")
    assert "Plan mode" not in exported(thread, "a.html").read_text(encoding="utf-8")
    assert "Plan mode is on" in exported(thread, "a.jsonl").read_text(encoding="utf-8")


@pytest.mark.parametrize("can", [None, ZED], ids=["text", "updates"])
def test_compaction_is_visible(start, model, can):
    thread = start(can=can).open()
    thread.prompt("/compact")
    assert "Nothing to compact yet." in thread.text
    model.fallback = lambda request: "word " * 12_000
    for _ in range(4):
        thread.prompt("go")
    model.fallback = lambda request: "summary"
    assert thread.prompt("/compact keep the names") == "end_turn"
    assert any("keep the names" in str(request) for request in model.requests)
    if can:
        assert [each["status"] for each in thread.updates("compaction_update")] == ["in_progress", "completed"]
    else:
        assert thread.text.count("was compacted") == 1

    model.script("word " * 30_000, Reply(["word " * 30_000], prompt_tokens=195_000))
    for text in ("grow", "fill", "compact by yourself"):
        thread.prompt(text)
    assert thread.updates("compaction_update") if can else "was compacted" in thread.text


def test_an_extensions_command_gets_the_answers_to_its_selector_and_its_input(start, model, home):
    fake_rpi.install(home, "OddExtension")
    thread, answers = start(can=ZED).open(), iter(["Apple", "3"])
    thread.editor.handlers["elicitation/create"] = lambda params: {
        "action": "accept",
        "content": {"answer": next(answers)},
    }
    assert thread.prompt("/pick") == "end_turn"
    assert [each["params"]["message"] for each in thread.received("elicitation/create")] == ["Pick", "How many of a?"]
    assert '{"action":"input","value":"3","text":"3"}' in thread.text

    plain = start().open()
    plain.editor.handlers[ASK] = lambda params: selected("skip")
    plain.prompt("/pick")
    assert '{"action":"cancel"}' in plain.text
    assert not model.requests
