"""A conversation as the editor shows it. Live and replayed messages take the same way through."""

from msgspec import DecodeError

from bridge.acp.updates import Update
from bridge.editor.client import Client
from bridge.jsonrpc.framing import read_as
from bridge.rpi import events
from bridge.rpi.messages import Message
from bridge.rpi.tool_names import SHELLS
from bridge.translate import notices
from bridge.translate.card import Surroundings
from bridge.translate.cards import Cards
from bridge.translate.seen import Seen
from bridge.translate.streams import CHUNKS, Streams


class Thread:
    def __init__(self, client: Client, around: Surroundings) -> None:
        self.cards = Cards(around)
        self.seen = Seen()
        self._client = client
        self.streams = Streams()
        self._abandoned: str | None = None

    def live(self, event: events.Event, *, gated: bool = True) -> list[Update]:
        match event:
            case events.Delta(event_type=kind, delta=str(text)) if kind in CHUNKS:
                return self.streams.add(event.message_id, event.content_index, kind, text)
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
        self.streams.clear()
        self.seen.forget_old()
        self._abandoned = None
        return self.cards.close_all(interrupted=interrupted)

    def _call_streams(self, event: events.Delta) -> list[Update]:
        if self.cards.is_placed(event.message_id, event.content_index):
            return []
        try:
            head = read_as(events.CallHead, event.assistant_message_event)
        except DecodeError:
            return []
        # A command's card waits for the command: an editor may label the terminal once, from the first title.
        if not head.id or not head.tool_name or head.tool_name in SHELLS:
            return []
        return self.cards.place(event.message_id, event.content_index, head.id, head.tool_name, None)

    def _finish_answer(self, message_id: str, message: Message) -> list[Update]:
        updates: list[Update] = []
        for index, block in enumerate(message.blocks):
            if block.type in CHUNKS:
                updates += self.streams.finish(message_id, index, block)
            elif block.type == "toolCall":
                updates += self.cards.place(message_id, index, block.id, block.name, block.arguments or {})
        if message.stop_reason in ("error", "aborted"):
            updates += self.end_turn(interrupted=True)
            self._abandoned = message_id if message.text else None
        return updates
