"""A conversation as the editor shows it. Live and replayed messages take the same way through."""

from msgspec import DecodeError

from bridge.conversation import file_change
from bridge.conversation.calls import OpenCalls
from bridge.conversation.items import Aside, Compaction, Item, Printed
from bridge.conversation.order import ReplyOrder
from bridge.conversation.output import FAILURE_PREFIX, Snapshots, read_ending, total_bytes
from bridge.conversation.plans import plan_from, proposal_from
from bridge.conversation.seen import Seen
from bridge.conversation.streams import SPEAKERS, Streams
from bridge.conversation.tool_call import ToolCall
from bridge.jsonrpc.framing import read_as
from bridge.rpi import events
from bridge.rpi.content import Picture
from bridge.rpi.messages import Message, ToolResult
from bridge.rpi.tool_names import EDITS, PLUGIN_LIBRARY, PROPOSE_PLAN
from bridge.workspace.paths import Workspace

NOT_ALLOWED = "Not allowed, so it did not run."
INTERRUPTED = "Interrupted."
_ABANDONED = "The text above was cut off, and is not part of the answer."
_UNREPORTED = "It was allowed. rpi does not report this call's result."
_PROGRESS_CHARS = 4000


class Conversation:
    """Owns what has been shown of a thread. Each method gives the items that the editor must show next."""

    def __init__(self, workspace: Workspace, *, id_prefix: str = "") -> None:
        self._workspace = workspace
        self._snapshots: dict[ToolCall, Snapshots] = {}
        self._abandoned: str | None = None
        self.calls = OpenCalls(id_prefix)
        self.order = ReplyOrder()
        self.seen = Seen()
        self.streams = Streams()

    def live(self, event: events.Event, *, gated: bool = True) -> list[Item]:
        return self.order.arrange(self._live(event, gated=gated))

    def finish(self, message_id: str, message: Message) -> list[Item]:
        """A whole message. The editor shows the user's own."""
        return self.order.arrange(self._finish(message_id, message))

    def changed(self, *items: Item) -> list[Item]:
        """For what the bridge itself does to a call: deciding it, running it, ending it."""
        return self.order.arrange(items)

    def hold(self, held: events.HeldCall) -> tuple[ToolCall, list[Item]]:
        call = self.calls.held(held.id, held.name)
        call.learn_arguments(held.arguments)
        call.advance("held")
        return call, self.changed(call)

    def end_turn(self, *, interrupted: bool) -> list[Item]:
        items = self.order.arrange(self._end_calls(interrupted=interrupted))
        self.order.forget()
        self.seen.forget_old()
        self._abandoned = None
        return items

    def _live(self, event: events.Event, *, gated: bool) -> list[Item]:
        match event:
            case events.Delta(event_type=kind, delta=str(text)) if kind in SPEAKERS:
                return self.streams.add(event.message_id, event.content_index, kind, text)
            case events.Delta(event_type="toolcall_delta"):
                return self._call_streams(event)
            case events.MessageEnd(message_id=message_id, message=message):
                return self._finish(message_id, message)
            case events.ToolStart():
                call = self.calls.starting(event.tool_call_id, event.tool_name)
                call.learn_arguments(event.args)
                if not gated:
                    call.advance("running")
                return [call]
            case events.ToolProgress() if running := self.calls.find(event.tool_call_id):
                return self._progress(running, event.partial_result)
            case events.ToolEnd():
                return self._end_call(event.tool_call_id, event.result, failed=event.is_error)
            case events.Retry() if self._abandoned:
                message_id, self._abandoned = self._abandoned, None
                return [Aside(f"{message_id}-abandoned", _ABANDONED)]
        return []

    def _finish(self, message_id: str, message: Message) -> list[Item]:
        if message_id in self.seen:
            return []
        self.seen.add(message_id)
        match message.role:
            case "assistant":
                return self._finish_reply(message_id, message)
            case "toolResult":
                return self._end_call(message.tool_call_id, message, failed=message.is_error)
            case "compaction":
                return [Compaction(message_id, "completed")]
        return []

    def _call_streams(self, event: events.Delta) -> list[Item]:
        place = f"{event.message_id}/{event.content_index}"
        if self.calls.is_streaming(place):
            return []
        try:
            head = read_as(events.CallHead, event.assistant_message_event)
        except DecodeError:
            return []
        # A proposed plan is shown ahead of its call, and so both wait until it is whole.
        if not head.id or not head.tool_name or head.tool_name == PROPOSE_PLAN:
            return []
        return [self.calls.in_message(place, head.id, head.tool_name, whole=False)]

    def _finish_reply(self, message_id: str, message: Message) -> list[Item]:
        items: list[Item] = []
        for index, block in enumerate(message.blocks):
            if block.type in SPEAKERS:
                items += self.streams.finish(message_id, index, block)
            elif block.type == "toolCall":
                call = self.calls.in_message(f"{message_id}/{index}", block.id, block.name, whole=True)
                call.learn_arguments(block.arguments or {})
                items += [*proposal_from(call), call]
        if message.stop_reason in ("error", "aborted"):
            items += self._end_calls(interrupted=True)
            self._abandoned = message_id if message.text else None
        return items

    def _progress(self, call: ToolCall, partial: ToolResult) -> list[Item]:
        if not call.is_command:
            call.progress = partial.text[-_PROGRESS_CHARS:]
            return [call]
        text = self._snapshots.setdefault(call, Snapshots()).advance(partial.text, total_bytes(partial))
        return [Printed(call, text)] if text else []

    def _end_call(self, provider_id: str, result: ToolResult, *, failed: bool) -> list[Item]:
        """With the result as rpi reports it. The bridge itself ends the calls that it runs or refuses."""
        call = self.calls.close(provider_id)
        if not call:
            return []
        plan = None if failed else plan_from(call.name, call.arguments, result)
        if not call.ended and not call.run_by_bridge:
            self._take_result(call, result, failed=failed)
        return [call, plan] if plan else [call]

    def _take_result(self, call: ToolCall, result: ToolResult, *, failed: bool) -> None:
        if failed and result.text.startswith(f"extension `{PLUGIN_LIBRARY}`"):
            call.end("rejected", NOT_ALLOWED)
        elif call.is_command:
            ending = read_ending(result, failed)
            call.result = [self._snapshots.pop(call, Snapshots()).finish(ending, total_bytes(result))]
            call.exit_code = ending.exit_code
            call.end("failed" if failed else "done", ending.remarks)
        else:
            if call.name in EDITS and not failed and not call.changes:
                call.changes = file_change.from_result(call.name, call.arguments, result, self._workspace)
            call.result = [
                Picture(block.data, block.mime_type)
                if block.type == "image"
                else block.text.removeprefix(FAILURE_PREFIX if failed else "")
                for block in result.blocks
            ]
            call.end("failed" if failed else "done")

    def _end_calls(self, *, interrupted: bool) -> list[Item]:
        self.streams.clear()
        self._snapshots.clear()
        calls = self.calls.close_all(interrupted=interrupted)
        for call in calls:
            # A sub-agent's calls pass the gate, but rpi reports nothing else about them.
            if call.state == "running" and not call.reported and not interrupted:
                call.end("done", _UNREPORTED)
            else:
                call.end("cancelled", INTERRUPTED)
        return list(calls)
