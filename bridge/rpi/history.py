"""Reading the active branch of a conversation from a running rpi."""

from bridge.rpi.messages import Message, Page
from bridge.rpi.process import Rpi

_WINDOW = 100  # The most that rpi allows.


async def latest_messages(rpi: Rpi, count: int) -> list[Message]:
    return (await rpi.ask("get_messages", Page, limit=count)).messages


async def all_messages(rpi: Rpi) -> list[Message]:
    # `get_messages` copies the whole history for every page, so it only finds the end. Windows do the rest.
    pages = [await rpi.ask("get_messages", Page, limit=1)]
    while pages[-1].messages and (pages[-1].has_more or pages[-1].has_more_before):
        oldest = pages[-1].messages[0].entry_id
        pages.append(await rpi.ask("get_message_window", Page, beforeId=oldest, leafId=oldest, limit=_WINDOW))
    return [message for page in reversed(pages) for message in page.messages]
