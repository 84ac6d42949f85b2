import base64
import io
import struct
import zlib

import pytest
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image

from bridge.prompt.blocks import Draft
from bridge.prompt.pictures import fit_pictures
from bridge.rpi.content import Picture
from bridge.rpi.messages import PromptLimits
from tests.support.pictures import encoded, screenshot, seen_by

LIMITS = PromptLimits(
    max_text_bytes=2**16,
    max_prompt_bytes=2**20,
    max_images=4,
    max_image_bytes=2**18,
    max_total_image_bytes=2**19,
    max_image_side=2000,
    max_image_pixels=4_000_000,
)
SAMPLE = screenshot((120, 60))
PNG = encoded(SAMPLE)
UNREADABLE = "Picture 1 was left out: it is not a readable"


def fitted(data):
    draft = Draft([Picture(base64.b64encode(data).decode(), "image/png")])
    fit_pictures(draft, LIMITS)
    (part,) = draft.parts
    return Image.open(io.BytesIO(base64.b64decode(part.data))) if isinstance(part, Picture) else part


def chunk(name, data):
    return struct.pack(">I", len(data)) + name + data + struct.pack(">I", zlib.crc32(name + data))


def png(pixels, size=(8, 8)):
    """Its checksums are right, whatever `pixels` holds."""
    header = chunk(b"IHDR", struct.pack(">IIBBBBB", *size, 8, 0, 0, 0, 0))
    return PNG[:8] + header + chunk(b"IDAT", pixels) + chunk(b"IEND", b"")


DAMAGED = {
    "a hole": PNG[:100] + PNG[200:],
    "a changed byte": PNG[:100] + bytes([PNG[100] ^ 1]) + PNG[101:],
    "cut short": PNG[:-40],
    "not deflated": png(b"nonsense"),
    "an unknown filter": png(zlib.compress(b"\x09" * 72)),
    "no size": png(zlib.compress(b""), (0, 0)),
}


@pytest.mark.parametrize("flaw", DAMAGED)
def test_a_damaged_png_becomes_a_note(flaw):
    assert UNREADABLE in fitted(DAMAGED[flaw])


@pytest.mark.parametrize("kind", ["PNG", "JPEG", "WEBP"])
def test_damaged_exif_data_does_not_cost_the_picture(kind):
    assert fitted(encoded(SAMPLE, kind, exif=b"Exif\0\0not a TIFF header")).size == SAMPLE.size


def test_a_small_png_keeps_every_pixel():
    picture = fitted(PNG)
    assert (picture.format, picture.tobytes()) == ("PNG", SAMPLE.tobytes())


@given(st.sampled_from(["PNG", "JPEG", "GIF", "WEBP", "BMP"]), st.integers(0, 700), st.binary(max_size=3))
def test_any_damage_gives_a_note_or_a_sound_picture(kind, place, damage):
    data = encoded(SAMPLE, kind)
    result = fitted(data[:place] + damage + data[place + 2 :])
    assert "was left out" in result if isinstance(result, str) else result.tobytes()


def test_rpi_takes_the_prompt_whatever_is_wrong_with_its_picture(thread, model):
    def send(data):
        block = {"type": "image", "data": base64.b64encode(data).decode(), "mimeType": "image/png"}
        assert thread.prompt("What is this?", block) == "end_turn"

    for data in DAMAGED.values():
        send(data)
        assert (UNREADABLE in model.heard("user")[-1], UNREADABLE in thread.text, seen_by(model)) == (True, True, [])
    send(png(zlib.compress(b"\0" * 200)))  # More rows than its header says, which Pillow reads past.
    assert [picture.size for picture in seen_by(model)] == [(8, 8)]
