"""Messages that one turn queues in rpi. None may be left for a later prompt."""

from collections.abc import Container
from contextlib import suppress
from typing import Literal

from bridge.host.tasks import Signal
from bridge.rpi import errors, messages
from bridge.rpi.process import Rpi


async def empty_queue(rpi: Rpi) -> None:
    """One by one, because `clear_queue` leaves messages that wait for the next prompt."""
    for item in (await rpi.ask("get_queue", messages.Queue)).items:
        with suppress(errors.Refused):
            await rpi.do("cancel_queued", entryId=item.entry_id)


class Queue:
    def __init__(self, rpi: Rpi, delivered: Container[str]) -> None:
        self._rpi = rpi
        self._delivered = delivered
        self._closed = False
        self._ended = False
        self._used = False
        self.changed = Signal()

    async def add(self, text: str, deliver_as: Literal["steer", "nextTurn"]) -> str | None:
        if self._closed:
            return None
        self._used = True
        return (await self._rpi.ask("queue_message", messages.Queued, message=text, deliverAs=deliver_as)).entry_id

    async def is_taken(self, entry_id: str) -> bool:
        """Waits until the run has taken the message, or has ended without it."""
        await self.changed.until(lambda: entry_id in self._delivered or self._ended)
        return entry_id in self._delivered

    async def close(self) -> None:
        self._closed = True
        if self._used:
            await empty_queue(self._rpi)

    def end(self) -> None:
        self._closed = self._ended = True
        self.changed.fire()
