"""Fitting pictures into rpi's limits."""

import base64

import anyio.to_thread

from bridge.frozen import bundle
from bridge.prompt.blocks import Draft
from bridge.rpi.content import Picture
from bridge.rpi.messages import PromptLimits


async def fit(draft: Draft, limits: PromptLimits, no_pictures: str | None) -> None:
    """Off the event loop, and with Pillow loaded only when there is a picture."""
    if any(isinstance(part, Picture) for part in draft.parts):
        await anyio.to_thread.run_sync(fit_pictures, draft, limits, no_pictures)


def fit_pictures(draft: Draft, limits: PromptLimits, no_pictures: str | None = None) -> None:
    """Replace each picture with one that rpi takes, or with a note. `no_pictures` is a reason to take none."""
    pictures = {place: part for place, part in enumerate(draft.parts) if isinstance(part, Picture)}
    names = {place: f"Picture {number}" for number, place in enumerate(pictures, 1)}
    taken = [] if no_pictures else list(pictures)[: limits.max_images]
    for place in list(pictures)[len(taken) :]:
        why = no_pictures or f"rpi takes {limits.max_images} pictures at once"
        draft.parts[place] = draft.leave_out(names[place], why)
    room = limits.max_total_image_bytes
    taken.sort(key=lambda place: len(pictures[place].data))  # What the small ones do not need is left for the large.
    for done, place in enumerate(taken):
        budget = min(limits.max_image_bytes, room // (len(taken) - done))
        try:
            data, mime_type = _shrink(_decode(pictures[place].data), budget, limits)
        except ValueError as error:
            draft.parts[place] = draft.leave_out(names[place], str(error))
        else:
            draft.parts[place] = Picture(base64.b64encode(data).decode(), mime_type)
            room -= len(data)


def _decode(text: str) -> bytes:
    try:
        return base64.b64decode(text.rpartition(",")[2] + "==", altchars=b"-_")  # Also a data URL, or no padding.
    except ValueError:
        raise ValueError("its data is not base64") from None


def _shrink(data: bytes, budget: int, limits: PromptLimits) -> tuple[bytes, str]:
    try:
        with bundle.late_imports():
            from bridge.prompt.shrinking import shrink
    except bundle.RestartNeeded as error:
        raise ValueError(str(error)) from None
    return shrink(data, budget, limits)
