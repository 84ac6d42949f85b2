"""Stored messages, shown again."""

from collections.abc import Iterator

from bridge.acp.updates import Image, Plan, Update, UserChunk
from bridge.prompt.blocks import as_typed
from bridge.rpi.messages import Message
from bridge.translate.thread import Thread


class Replay:
    """`running` is the thread of a turn that is still going on. The replay stops where that has got to."""

    def __init__(self, thread: Thread, running: Thread | None, estimated_context: int | None) -> None:
        self._thread = thread
        self._running = running
        self._is_still_to_come = running.seen.missing() if running else lambda message_id: False
        self._plan: Plan | None = None
        self.cost = 0.0
        self.context_used = estimated_context

    def take(self, message: Message) -> Iterator[Update]:
        if self._is_still_to_come(message.entry_id) and message.role != "user":
            return
        self._count(message)
        if message.role != "toolResult":
            yield from self._thread.end_turn(interrupted=True)
        if message.role == "user":
            yield from _prompt(message)
        for update in self._thread.finish(message.entry_id, message):
            if isinstance(update, Plan):
                self._plan = update
            else:
                yield update

    def end(self) -> Iterator[Update]:
        yield from self._catch_up_with(self._running) if self._running else self._thread.end_turn(interrupted=True)
        if self._plan:
            yield self._plan

    def _count(self, message: Message) -> None:
        if message.role == "compaction":  # Nobody knows the new size until the model has answered again.
            self.context_used = None
        elif message.role == "assistant" and message.usage and message.usage.total_tokens:
            self.cost += message.usage.cost.total
            self.context_used = message.usage.total_tokens

    def _catch_up_with(self, running: Thread) -> Iterator[Update]:
        live = {card.id: card for card in running.cards if not card.ended}
        for card in self._thread.cards:
            if card.id not in live:
                yield from card.close("failed", "Its result is not saved yet.")
            elif live.pop(card.id).status == "in_progress":
                yield from card.run()
        yield from running.streams.so_far()
        yield from (card.as_new() for card in live.values())


def _prompt(message: Message) -> Iterator[Update]:
    for block in message.blocks:
        if block.type == "image":
            yield UserChunk(Image(block.data, block.mime_type), message.entry_id)
        else:
            yield from (UserChunk(content, message.entry_id) for content in as_typed(block.text))
