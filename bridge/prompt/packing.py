"""Fitting a prompt into rpi's limits."""

from collections.abc import Callable
from dataclasses import dataclass

from msgspec.json import encode

from bridge.prompt.blocks import Draft, joined
from bridge.rpi.content import Part, Picture, as_blocks, cut_to_bytes, text_of
from bridge.rpi.messages import Ready

ENVELOPE_BYTES = 4096  # Room for the rest of a line.
_BLOCK_BYTES = 32  # Room for the JSON around one part.
_EXCERPT_BYTES = 8192
_WORTH_SPILLING_BYTES = 8 * _EXCERPT_BYTES  # More than any excerpt takes, though JSON can make a byte into six.

Spill = Callable[[str], str]  # Saves a text, and gives the file's path.


@dataclass(frozen=True)
class Packed:
    ahead: str | None  # A message to queue before the prompt. The model gets both in one request.
    fields: dict[str, object]  # Those of rpi's `prompt` command.


def shorten(parts: list[Part], room: int, spill: Spill) -> tuple[list[Part], list[str]]:
    """Move the longest texts to files until the parts take at most `room` bytes of JSON. Also gives those files."""
    parts, files = list(parts), []
    sizes = [len(encode(part)) + _BLOCK_BYTES for part in parts]
    total = sum(sizes)
    for place in sorted(range(len(parts)), key=sizes.__getitem__, reverse=True):
        text = parts[place]
        if total > room and isinstance(text, str) and sizes[place] > _WORTH_SPILLING_BYTES:
            files.append(spill(text))
            parts[place] = _excerpt(text, files[-1])
            total -= sizes[place] - len(encode(parts[place]))
    if total > room:  # A great many short texts.
        whole = text_of(parts)
        files.append(spill(whole))
        parts = [_excerpt(whole, files[-1]), *(part for part in parts if isinstance(part, Picture))]
    return parts, files


def _excerpt(text: str, file: str) -> str:
    head, tail = cut_to_bytes(text[:_EXCERPT_BYTES], _EXCERPT_BYTES), text[-512:]
    return f"{head}\n[… This text is too long to send here. Read all of it in {file} …]\n{tail}"


def pack(draft: Draft, ready: Ready, spill: Spill) -> Packed:
    """The pictures must fit rpi's limits already."""
    pictures = [part for part in draft.parts if isinstance(part, Picture)]
    parts = joined(draft.parts)
    text_bytes = sum(len(part.encode(errors="replace")) for part in parts if isinstance(part, str))
    limits = ready.prompt_content
    if pictures and text_bytes <= limits.max_text_bytes:
        blocks = as_blocks(parts)
        if len(encode(blocks)) <= limits.max_prompt_bytes - ENVELOPE_BYTES:
            return Packed(None, {"contentBlocks": blocks})
    numbers = iter(range(1, len(pictures) + 1))
    texts: list[Part] = [
        part if isinstance(part, str) else f"[Picture {next(numbers)} of the next message]" for part in draft.parts
    ]
    texts, files = shorten(texts, ready.limits.frame_bytes - ENVELOPE_BYTES, spill)
    draft.remarks += (f"Part of the prompt is too long for rpi, so the model is told to read it in {f}." for f in files)
    text = text_of(texts)
    # rpi takes little text beside a picture, but much in a message of its own, so the text goes ahead.
    return Packed(text, {"contentBlocks": pictures}) if pictures else Packed(None, {"message": text})
