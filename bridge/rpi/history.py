"""Reading the active branch of a conversation from a running rpi."""

from collections.abc import Awaitable, Callable
from contextlib import suppress

import anyio
from anyio.lowlevel import checkpoint

from bridge.rpi.errors import Refused
from bridge.rpi.messages import Message, Page
from bridge.rpi.process import Rpi

_WINDOW = 100  # The most that rpi allows.
_ALL = 2**31

Take = Callable[[list[Message]], Awaitable[None]]


async def latest_messages(rpi: Rpi, count: int = _ALL) -> list[Message]:
    return (await rpi.ask("get_messages", Page, limit=count)).messages()


async def read_history(rpi: Rpi, first_id: str, take: Take) -> None:
    """Oldest first, a window at a time: rpi makes those three times as fast, and the next while `take` works.

    `first_id` is the first message in the transcript. A conversation that was rewound past it is read in one piece.
    """
    page = None
    with suppress(Refused):
        page = await rpi.ask("get_message_window", Page, anchorId=first_id, limit=_WINDOW)
    if page is None or page.has_more_before:
        page = await rpi.ask("get_messages", Page, limit=_ALL)
    while page.has_more_after:
        async with anyio.create_task_group() as tasks:
            tasks.start_soon(_after_asking, take, page)
            page = await rpi.ask("get_message_window", Page, afterId=page.last_id, leafId=page.leaf_id, limit=_WINDOW)
    await take(page.messages())


async def _after_asking(take: Take, page: Page) -> None:
    await checkpoint()  # Lets the request for the next window go out first.
    await take(page.messages())
