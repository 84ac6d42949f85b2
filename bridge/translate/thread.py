"""A conversation as the editor shows it. Live and replayed messages take the same way through."""

from collections.abc import Iterable, Iterator

from msgspec import DecodeError

from bridge.acp.handshake import Client
from bridge.acp.updates import Image, Plan, Update, UserChunk
from bridge.jsonrpc.framing import read_as
from bridge.rpi import events
from bridge.rpi.messages import Message
from bridge.translate import notices
from bridge.translate.card import Surroundings
from bridge.translate.cards import Cards
from bridge.translate.prompt import as_typed
from bridge.translate.streams import CHUNKS, Streams


class Thread:
    def __init__(self, client: Client, around: Surroundings) -> None:
        self.cards = Cards(around)
        self.seen: set[str] = set()
        self._client = client
        self._streams = Streams()
        self._abandoned: str | None = None

    def live(self, event: events.Event, *, gated: bool = True) -> list[Update]:
        match event:
            case events.Delta(event_type=kind, delta=str(text)) if kind in CHUNKS:
                return self._streams.add(event.message_id, event.content_index, kind, text)
            case events.Delta(event_type="toolcall_delta"):
                return self._call_streams(event)
            case events.MessageEnd(message_id=message_id, message=message):
                return self.finish(message_id, message)
            case events.ToolStart():
                card, updates = self.cards.start(event.tool_call_id, event.tool_name, event.args)
                return updates if gated else updates + card.run()
            case events.ToolProgress():
                running = self.cards.find(event.tool_call_id)
                return running.progress(event.partial_result) if running else []
            case events.ToolEnd():
                return self.cards.end(event.tool_call_id, event.result, event.is_error)
            case events.Retry() if self._abandoned:
                # Chat text even where there are notices, because it must stay beside the text that it is about.
                message_id, self._abandoned = self._abandoned, None
                return [notices.aside(notices.ABANDONED, f"{message_id}-abandoned")]
            case events.Committed(entry_type="compaction"):
                return self.finish(event.entry_id, Message(role="compaction"))
        return []

    def finish(self, message_id: str, message: Message) -> list[Update]:
        """A whole message. The editor shows the user's own."""
        if message_id in self.seen:
            return []
        self.seen.add(message_id)
        match message.role:
            case "assistant":
                return self._finish_answer(message_id, message)
            case "toolResult":
                return self.cards.end(message.tool_call_id, message, message.is_error)
            case "compaction":
                return notices.compaction(self._client, message_id, "completed")
        return []

    def end_turn(self, *, interrupted: bool) -> list[Update]:
        self._streams.clear()
        self._abandoned = None
        return self.cards.close_all(interrupted=interrupted)

    def replay(self, history: Iterable[Message], running: "Thread | None" = None) -> Iterator[Update]:
        """`running` is the thread of a turn that is still going on. The replay stops where it has got to."""
        plan = None
        for message in history:
            if running and message.role != "user" and message.entry_id not in running.seen:
                continue
            if message.role != "toolResult":
                yield from self.end_turn(interrupted=True)
            if message.role == "user":
                yield from _replay_prompt(message)
            for update in self.finish(message.entry_id, message):
                if isinstance(update, Plan):
                    plan = update
                else:
                    yield update
        yield from self._catch_up_with(running) if running else self.end_turn(interrupted=True)
        if plan:
            yield plan

    def _catch_up_with(self, running: "Thread") -> Iterator[Update]:
        live = {card.id: card for card in running.cards if not card.ended}
        for card in self.cards:
            if card.id not in live:
                yield from card.close("failed", "Its result is not saved yet.")
            elif live.pop(card.id).status == "in_progress":
                yield from card.run()
        yield from running._streams.so_far()
        yield from (card.as_new() for card in live.values())

    def _call_streams(self, event: events.Delta) -> list[Update]:
        if self.cards.is_placed(event.message_id, event.content_index):
            return []
        try:
            head = read_as(events.CallHead, event.assistant_message_event)
        except DecodeError:
            return []
        if not head.id or not head.tool_name:
            return []
        return self.cards.place(event.message_id, event.content_index, head.id, head.tool_name, None)

    def _finish_answer(self, message_id: str, message: Message) -> list[Update]:
        updates: list[Update] = []
        for index, block in enumerate(message.blocks):
            if block.type in CHUNKS:
                updates += self._streams.finish(message_id, index, block)
            elif block.type == "toolCall":
                updates += self.cards.place(message_id, index, block.id, block.name, block.arguments or {})
        if message.stop_reason in ("error", "aborted"):
            updates += self.end_turn(interrupted=True)
            self._abandoned = message_id if message.text else None
        return updates


def _replay_prompt(message: Message) -> Iterator[Update]:
    for block in message.blocks:
        if block.type == "image":
            yield UserChunk(Image(block.data, block.mime_type), message.entry_id)
        else:
            yield from (UserChunk(content, message.entry_id) for content in as_typed(block.text))
