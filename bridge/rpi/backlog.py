"""Events that wait for a turn to take them. A backlog is merged, never dropped."""

from collections import deque
from collections.abc import Iterator

import anyio
from msgspec.json import encode

from bridge.jsonrpc.framing import Oversized
from bridge.rpi.events import Delta, Event, MessageEnd, ToolProgress

# rpi loses events, with no sign, once it makes them faster than it prints them; it queues 64 lines before that
# can happen. Text with a hole in it cannot be taken back from the editor. So at the first sign of such a
# burst we stop passing on a message's deltas, and its `message_end` supplies the rest.
BURST_FRAMES = 48
BURST_WINDOW_S = 0.05
_DELTA = b'{"type":"message_update"'


class Backlog:
    def __init__(self) -> None:
        self._events: list[Event] = []
        self._texts: dict[int, list[str]] = {}  # By place in `_events`: the parts of a merged delta.
        self._snapshots: dict[str, ToolProgress] = {}
        self._filled = anyio.Event()
        self._delta_times: deque[float] = deque(maxlen=BURST_FRAMES + 1)
        self._bursting: str | None = None
        self._burst_ending: bytes | None = None

    def sift(self, lines: Iterator[bytes | Oversized]) -> Iterator[bytes | Oversized]:
        """Spares decoding the thousands of deltas that remain of a burst. rpi puts a delta's message id last."""
        for line in lines:
            ending = self._burst_ending
            if not (ending and isinstance(line, bytes) and line.endswith(ending) and line.startswith(_DELTA)):
                yield line

    def put(self, event: Event, now: float = 0.0) -> None:
        if isinstance(event, Delta):
            self._put_delta(event, now)
        elif isinstance(event, ToolProgress) and (waiting := self._snapshots.get(event.tool_call_id)):
            waiting.partial_result = event.partial_result  # Each one is a whole snapshot.
        else:
            if isinstance(event, ToolProgress):
                self._snapshots[event.tool_call_id] = event
            elif isinstance(event, MessageEnd):
                self._snapshots.clear()  # The next message may use a call's id again.
            self._append(event)

    async def take(self) -> list[Event]:
        await self._filled.wait()
        return self.take_now()

    def take_now(self) -> list[Event]:
        events, self._events, self._filled = self._events, [], anyio.Event()
        for place, parts in self._texts.items():
            delta = events[place]
            assert isinstance(delta, Delta)
            delta.delta = "".join(parts)
        self._texts.clear()
        self._snapshots.clear()
        return events

    def _append(self, event: Event) -> None:
        self._events.append(event)
        self._filled.set()

    def _put_delta(self, event: Delta, now: float) -> None:
        if event.message_id == self._bursting or event.delta is None:
            return
        self._delta_times.append(now)
        if len(self._delta_times) > BURST_FRAMES and now - self._delta_times[0] <= BURST_WINDOW_S:
            self._bursting = event.message_id
            self._burst_ending = b',"messageId":%b}' % encode(event.message_id)
            self._forget_waiting_deltas(event.message_id)
            return
        last = self._events[-1] if self._events else None
        if isinstance(last, Delta) and (last.content_index, last.message_id) == (event.content_index, event.message_id):
            self._texts[len(self._events) - 1].append(event.delta)
        else:
            self._texts[len(self._events)] = [event.delta]
            self._append(event)

    def _forget_waiting_deltas(self, message_id: str) -> None:
        """The hole may lie among these already."""
        while self._events and isinstance(last := self._events[-1], Delta) and last.message_id == message_id:
            self._events.pop()
            del self._texts[len(self._events)]
