"""Pictures, long text and slash commands."""

import os
import re
from pathlib import Path

import pytest
from PIL import Image

from tests.support import fake_rpi
from tests.support.editor import ZED, selected
from tests.support.home import write
from tests.support.model import Reply, call
from tests.support.pictures import image_block, screenshot, seen_by


@pytest.mark.parametrize("kind", ["PNG", "JPEG", "WEBP", "GIF"])
def test_a_real_screenshot_keeps_all_the_width_that_rpi_allows(thread, model, kind):
    assert thread.prompt("What is this?", image_block(screenshot(), kind)) == "end_turn"
    assert [picture.size for picture in seen_by(model)] == [(2000, 1299)]
    assert thread.text == "ok"


def test_a_photo_is_turned_upright(thread, model):
    exif = Image.Exif()
    exif[0x0112] = 6
    thread.prompt(image_block(screenshot((400, 200)), "JPEG", exif=exif))
    assert seen_by(model)[0].size == (200, 400)


def test_a_picture_and_a_100_kb_file_arrive_whole_in_one_request(thread, model):
    text = "".join(f"línea {number}\n" for number in range(9000))
    mention = {"type": "resource", "resource": {"uri": "file:///big.txt", "text": text}}
    thread.prompt("Compare", image_block(screenshot(photo=0.3)), mention)
    assert len(model.requests) == len(seen_by(model)) == 1
    assert text in model.heard("user")[0]


def test_what_cannot_be_sent_becomes_a_note_for_both(thread, model):
    pictures = [image_block(screenshot((1500 + number, 1000), photo=0.5)) for number in range(5)]
    broken = {"type": "image", "data": "bm90IGEgcGljdHVyZQ==", "mimeType": "image/png"}
    thread.prompt(broken, *pictures, {"type": "audio", "data": "AAAA", "mimeType": "audio/wav"})
    assert len(seen_by(model)) == 3
    for words in (
        "Picture 1 was left out: it is not a readable",
        "Picture 5 was",
        "Picture 6 was",
        "Audio was left out",
    ):
        assert words in thread.text
        assert words in model.heard("user")[0]
    thread.set("model", "gateway/org/plain")
    thread.prompt(pictures[0])
    assert "takes only text" in thread.text
    assert "takes only text" in model.heard("user")[-1]


def test_text_past_the_line_limit_is_spilled_to_a_private_file(thread, model):
    text = "ünïcode\n" * 300_000

    def read_it(request):
        return call("read", path=re.search(r"Read all of it in (\S+)", model.heard("user")[-1])[1])

    model.script(read_it, "done")
    assert thread.prompt("Summarise", text, "briefly") == "end_turn"
    file = Path(thread.tool_calls[0]["rawInput"]["path"])
    assert file.read_text(encoding="utf-8") == text
    assert os.name == "nt" or file.stat().st_mode & 0o777 == 0o600
    assert model.heard("user")[0].endswith("briefly")
    assert (thread.asked, "too long" in thread.text) == ([], True)


def test_templates_and_skills(start, model, home):
    write(home.agent / "prompts" / "review.md", "the user's")
    template = (
        "\ufeff---\r\ndescription: Review: quickly\r\nargument-hint: [file] [focus]\r\n---\r\nRevisa $1 → ${@:2}\r\n"
    )
    write(home.project / ".rpi" / "prompts" / "review.md", template)
    write(home.agent / "prompts" / "broken.md", "---\ndescription: [oops\n---\nx")
    skill = write(home.agent / "skills" / "group" / "tidy" / "SKILL.md", "---\ndescription: Tidies\n---\nTidy up.")
    thread = start().open()
    built_in = "compact session name export permissions jobs mcp diff undo rewind redo init"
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
    for text in ("/usr/bin is a folder", "/rpi-acp-gate"):
        thread.prompt(text)
        assert model.heard("user")[-1] == text
    assert "/skill:tidy the docs" in thread.editor.load(thread).user_text


def test_session_name_and_export(thread, model, home):
    thread.prompt("Hello there")
    assert thread.prompt("/session") == "end_turn"
    assert all(words in thread.text for words in ("fake/m1", "1,100", "0.0045 USD", f"{thread.id}.jsonl"))
    thread.prompt("/name A *new* name")
    assert thread.updates("session_info_update")[0]["title"] == "A *new* name"
    thread.prompt("/export")
    exported = Path(thread.text.split("`")[1])
    assert "Hello there" in exported.read_text(encoding="utf-8")
    assert not list(home.project.iterdir())
    thread.prompt("/export out/my chat.html")
    assert (home.project / "out" / "my chat.html").exists()
    assert "exists already" in str(thread.failed_prompt("/export out/my chat.html"))
    assert len(model.requests) == 1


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


def test_an_extensions_command_with_a_selector_and_an_input(start, model, home):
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
    plain.editor.handlers["session/request_permission"] = lambda params: selected("skip")
    plain.prompt("/pick")
    assert '{"action":"cancel"}' in plain.text
    assert not model.requests
