"""Pictures of realistic kinds and sizes."""

import base64
import io
import random

from PIL import Image, ImageDraw, ImageFont


def screenshot(size=(3024, 1964), photo=0.0):
    """A dark editor full of small text. `photo` is the share of its width that is noise, which makes files large."""
    chance = random.Random(size[0])
    picture = Image.new("RGB", size, (30, 33, 40))
    draw, font = ImageDraw.Draw(picture), ImageFont.load_default(26)
    words = "def return await session prompt = ( ) : self.rpi 0x1f 'text' if not for in".split()
    for top in range(8, size[1], 36):
        line = " ".join(chance.choices(words, k=chance.randrange(4, 30)))
        draw.text((20, top), line, chance.choice(["#abb2bf", "#98c379", "#61afef"]), font)
    if width := int(size[0] * photo):
        noise = Image.frombytes("RGB", (width, size[1]), chance.randbytes(width * size[1] * 3))
        picture.paste(noise, (size[0] - width, 0))
    return picture


def encoded(picture, kind="PNG", **options):
    buffer = io.BytesIO()
    picture.save(buffer, kind, **options)
    return buffer.getvalue()


def image_block(picture, kind="PNG", **options):
    data = base64.b64encode(encoded(picture, kind, **options)).decode()
    return {"type": "image", "data": data, "mimeType": f"image/{kind.lower()}"}


def seen_by(model):
    contents = (message["content"] for message in model.requests[-1]["messages"])
    parts = (part for content in contents if isinstance(content, list) for part in content)
    urls = (part["image_url"]["url"] for part in parts if part["type"] == "image_url")
    return [Image.open(io.BytesIO(base64.b64decode(url.partition(",")[2]))) for url in urls]
