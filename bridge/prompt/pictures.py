"""Fitting pictures into rpi's limits."""

import base64
from collections.abc import Callable
from functools import partial

import anyio.to_thread

from bridge.frozen import bundle
from bridge.prompt.blocks import Draft
from bridge.rpi.content import Picture
from bridge.rpi.messages import PromptLimits

# Gives a picture's bytes and type within a byte budget and the limits. Raises `ValueError`, with the reason.
Shrink = Callable[[bytes, int, PromptLimits], tuple[bytes, str]]


def fit_pictures(draft: Draft, limits: PromptLimits, shrink: Shrink, *, no_pictures: str | None = None) -> None:
    """Replace each picture with one that rpi takes, or with a note. `no_pictures` is a reason to take none."""
    places = [place for place, part in enumerate(draft.parts) if isinstance(part, Picture)]
    taken = [] if no_pictures else places[: limits.max_images]
    for number, place in enumerate(places[len(taken) :], len(taken) + 1):
        why = no_pictures or f"rpi takes {limits.max_images} pictures at once"
        draft.parts[place] = draft.leave_out(f"Picture {number}", why)
    pictures = [(number, place, draft.parts[place]) for number, place in enumerate(taken, 1)]
    room = limits.max_total_image_bytes
    # Smallest first, so that what they do not need is left for the large ones.
    by_size = sorted(
        (len(part.data), number, place, part) for number, place, part in pictures if isinstance(part, Picture)
    )
    for done, (_, number, place, picture) in enumerate(by_size):
        budget = min(limits.max_image_bytes, room // (len(by_size) - done))
        try:
            data, mime_type = shrink(_decode(picture.data), budget, limits)
        except ValueError as error:
            draft.parts[place] = draft.leave_out(f"Picture {number}", str(error))
        else:
            draft.parts[place] = Picture(base64.b64encode(data).decode(), mime_type)
            room -= len(data)


def _decode(text: str) -> bytes:
    try:
        return base64.b64decode(text.rpartition(",")[2] + "==", altchars=b"-_")  # Also a data URL, or no padding.
    except ValueError:
        raise ValueError("its data is not base64") from None


async def fit(draft: Draft, limits: PromptLimits, no_pictures: str | None) -> None:
    """Off the event loop, and with Pillow loaded only when there is a picture."""
    if any(isinstance(part, Picture) for part in draft.parts):
        await anyio.to_thread.run_sync(partial(fit_pictures, draft, limits, _shrink, no_pictures=no_pictures))


def _shrink(data: bytes, budget: int, limits: PromptLimits) -> tuple[bytes, str]:
    try:
        with bundle.late_imports():
            from bridge.prompt.shrinking import shrink
    except bundle.RestartNeeded as error:
        raise ValueError(str(error)) from None
    return shrink(data, budget, limits)
