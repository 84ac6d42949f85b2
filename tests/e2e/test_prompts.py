"""Pictures and long text in a prompt."""

import os
import re
from pathlib import Path

import pytest
from PIL import Image

from tests.support.model import call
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
