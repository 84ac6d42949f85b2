"""Making a picture small while its text stays legible. Importing this loads Pillow."""

import io
import warnings
from collections.abc import Iterator
from contextlib import suppress
from typing import Any

from PIL import Image, ImageOps

from bridge.rpi.messages import PromptLimits

_MAX_PIXELS = 120_000_000
_FORMATS = ("PNG", "JPEG", "WEBP", "GIF", "BMP")


def shrink(data: bytes, budget: int, limits: PromptLimits) -> tuple[bytes, str]:
    """The picture's bytes and type, within `budget` bytes and the limits. Raises `ValueError`, with the reason.

    Every picture is encoded afresh, because rpi fails a whole prompt for one flaw, even one that Pillow reads past.
    """
    try:
        # Pillow warns of flaws that it reads past, and of a large size, which we check ourselves.
        with warnings.catch_warnings(action="ignore"):
            picture, longest, kind = _read(data, limits)
    except Image.DecompressionBombError:
        raise ValueError(f"it has more than {_MAX_PIXELS // 10**6} megapixels") from None
    except Exception:  # Pillow's decoders raise many kinds of error on damaged data.
        raise ValueError("it is not a readable PNG, JPEG, WebP, GIF or BMP file") from None
    if kind == "PNG" and len(data) <= budget and longest == max(picture.size):
        lossless = _save(picture, "PNG")
        if len(lossless) <= budget:
            return lossless, "image/png"
    while True:
        picture.thumbnail((longest, longest), Image.Resampling.LANCZOS, reducing_gap=3)
        for encoded, mime_type in _encodings(picture, budget):
            if len(encoded) <= budget:
                return encoded, mime_type
        if longest < 16:
            raise ValueError("there is no room left for it")
        longest = int(max(picture.size) * min(0.9, (budget / len(encoded)) ** 0.5))


def _read(data: bytes, limits: PromptLimits) -> tuple[Image.Image, int, str | None]:
    """The picture, upright and opaque; the longest side that rpi's limits allow it; and its format."""
    Image.open(io.BytesIO(data), formats=_FORMATS).verify()  # A PNG's checksums, which decoding skips.
    opened = Image.open(io.BytesIO(data), formats=_FORMATS)
    if opened.width * opened.height > _MAX_PIXELS:
        raise Image.DecompressionBombError
    scale = min(1, limits.max_image_side / max(opened.size), (limits.max_image_pixels / _area(opened)) ** 0.5)
    longest = max(1, int(max(opened.size) * scale))
    opened.draft("RGB", (int(opened.width * scale) or 1, int(opened.height * scale) or 1))
    opened.load()
    with suppress(Exception):  # Damaged EXIF data is no reason to leave out a picture whose pixels are sound.
        ImageOps.exif_transpose(opened, in_place=True)
    picture = _on_white(opened)
    picture.info = {}  # Or its colour profile and comments would be saved again, flaws and all.
    return picture, longest, opened.format


def _area(picture: Image.Image) -> int:
    return max(1, picture.width * picture.height)


def _on_white(picture: Image.Image) -> Image.Image:
    if picture.mode.startswith("I"):  # 16-bit grey would be clipped to white.
        picture = picture.point(lambda value: value / 256)
    if not picture.has_transparency_data:
        return picture.convert("RGB")
    picture = picture.convert("RGBA")
    page = Image.new("RGB", picture.size, "white")
    page.paste(picture, mask=picture)
    return page


def _encodings(picture: Image.Image, budget: int) -> Iterator[tuple[bytes, str]]:
    """From the most faithful to the least. Quality is given up before size, which small text needs more."""
    yield _save(picture, "JPEG", quality=85, subsampling=0), "image/jpeg"
    # Screens are mostly flat colour, where a palette keeps letters sharper than JPEG does.
    # A picture counts as a screen if one colour fills more than an eighth of a sample.
    colours = picture.resize((128, 128), Image.Resampling.NEAREST).getcolors(128 * 128) or []
    if max(count for count, _ in colours) > 128 * 128 // 8:
        for count in (256, 32):
            palette = _save(picture.quantize(count, Image.Quantize.FASTOCTREE), "PNG")
            yield palette, "image/png"
            if len(palette) > 2 * budget:
                break
    for quality in (70, 50):
        yield _save(picture, "JPEG", quality=quality, optimize=True), "image/jpeg"


def _save(picture: Image.Image, kind: str, **options: Any) -> bytes:
    buffer = io.BytesIO()
    picture.save(buffer, kind, **options)
    return buffer.getvalue()
