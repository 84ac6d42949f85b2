"""Stored messages, shown again."""

from collections.abc import Iterator
from copy import copy

from bridge.conversation.conversation import Conversation
from bridge.conversation.items import Aside, Chunk, Cursor, Item, Plan
from bridge.conversation.memory import Memory
from bridge.prompt.blocks import as_typed, without_notes
from bridge.rpi.content import Picture, framed_paths
from bridge.rpi.messages import Message

_UNANSWERED = "This prompt got no answer."


class Replay:
    """`running` is the conversation of a turn that is still going on. The replay stops where that has got to."""

    def __init__(self, conversation: Conversation, running: Conversation | None) -> None:
        self._conversation = conversation
        self._running = running
        self._is_still_to_come = running.seen.missing() if running else lambda message_id: False
        self.memory = Memory()
        self._unanswered: str | None = None
        self.cost = 0.0
        self.context_used: int | None = None
        self.tells_context = False  # Some providers report no usage.

    def take(self, message: Message) -> Iterator[Item]:
        if self._is_still_to_come(message.entry_id) and message.role != "user":
            return
        self._count(message)
        self._remember(message)
        if message.role != "toolResult":
            yield from self._conversation.end_turn(interrupted=True)
        if message.role == "user":
            yield from self._prompt(message)
        elif message.role == "assistant" and message.blocks:
            self._unanswered = None
        for item in self._conversation.finish(message.entry_id, message):
            if isinstance(item, Plan):
                self.memory.plan = item
            else:
                yield item

    def end(self) -> Iterator[Item]:
        running = self._running
        yield from self._catch_up_with(running) if running else self._conversation.end_turn(interrupted=True)
        if self.memory.plan:
            yield self.memory.plan

    def _prompt(self, message: Message) -> Iterator[Item]:
        contents = [
            content
            for block in message.blocks
            for content in ([Picture(block.data, block.mime_type)] if block.type == "image" else as_typed(block.text))
        ]
        # Pictures with no text belong to the long text that was sent ahead of them.
        if contents and (message.text or not self._unanswered):
            if self._unanswered:  # Zed would join the two prompts into one.
                yield Aside(f"{self._unanswered}-unanswered", _UNANSWERED)
            self._unanswered = message.entry_id
        yield from (Chunk("user", message.entry_id, content) for content in contents)
        if self._unanswered == message.entry_id:
            yield Cursor(message.entry_id)

    def _remember(self, message: Message) -> None:
        if message.role == "compaction":
            self.memory.compacted()
        elif message.role == "user":
            self.memory.is_compacted = False
            self.memory.instructions.update(framed_paths(message.text.removesuffix(without_notes(message.text))))

    def _count(self, message: Message) -> None:
        if message.role == "compaction":  # Nobody knows the new size until the model has answered again.
            self.context_used, self.tells_context = None, True
        elif message.role == "assistant" and message.usage and message.usage.total_tokens:
            self.cost += message.usage.cost.total
            self.context_used, self.tells_context = message.usage.total_tokens, True

    def _catch_up_with(self, running: Conversation) -> Iterator[Item]:
        """The live calls take the place of the stored ones. They are copied, so that the editor is told all anew."""
        live = {call.id: call for call in running.calls}
        for stored in self._conversation.calls:
            if call := live.pop(stored.id, None):
                vars(stored).update(vars(call))
            else:
                stored.end("cancelled", "Its result is not saved yet.")
            if not call or running.order.has_shown(call):
                yield from (stored, *map(copy, stored.steps))
        yield from running.streams.so_far()
        yield from (copy(call) for call in live.values() if running.order.has_shown(call))
