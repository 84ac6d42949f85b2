"""Matching rpi's events to tool calls. Events may come out of order or not at all, and providers reuse call ids."""

from collections import Counter
from collections.abc import Iterator

from bridge.conversation.tool_call import ToolCall


class OpenCalls:
    """Owns the calls of this turn whose result rpi has not reported yet, and the ids that the thread has used."""

    def __init__(self, id_prefix: str) -> None:
        self._id_prefix = id_prefix  # Keeps a sub-agent's ids apart from those of other agents.
        self._uses: Counter[str] = Counter()
        self._open: dict[str, list[ToolCall]] = {}  # By the provider's id.
        self._streaming: dict[str, ToolCall] = {}  # By place.
        self._this_turn: set[str] = set()
        self._interrupted: set[str] = set()  # The calls of the last turn, if it was cut short.

    def __iter__(self) -> Iterator[ToolCall]:
        return (call for calls in self._open.values() for call in calls)

    def is_streaming(self, place: str) -> bool:
        return place in self._streaming

    def in_message(self, place: str, provider_id: str, name: str, *, whole: bool) -> ToolCall:
        """A call in the model's message. One that was heard of before its message finds its place here."""
        strays = (call for call in self._open.get(provider_id, ()) if call.place is None)
        call = self._streaming.pop(place, None) or next(strays, None) or self._new(provider_id, name)
        call.place = place
        if not whole:
            self._streaming[place] = call
        return call

    def starting(self, provider_id: str, name: str) -> ToolCall:
        call = next((call for call in self._open.get(provider_id, ()) if not call.reported), None)
        call = call or self._new(provider_id, name)
        call.reported = True
        return call

    def waiting(self, provider_id: str, name: str) -> ToolCall | None:
        """The call that the gate holds, if rpi has told of it yet."""
        calls = self._open.get(provider_id, ())
        return next((call for call in calls if call.state == "waiting" and call.name == name), None)

    def held(self, provider_id: str, name: str) -> ToolCall:
        calls = self._open.get(provider_id, ())
        unheld = (call for call in calls if not call.has_reached("held") and call.name == name)
        return next(unheld, None) or self._new(provider_id, name)

    def is_from_ended_turn(self, provider_id: str) -> bool:
        """The gate runs on a thread of its own, so its question can come after its call was cancelled."""
        late = provider_id in self._interrupted and provider_id not in self._open
        self._interrupted.discard(provider_id)
        return late

    def find(self, provider_id: str | None) -> ToolCall | None:
        return next((call for call in self._open.get(provider_id or "", ()) if not call.ended), None)

    def close(self, provider_id: str) -> ToolCall | None:
        """A result comes twice, as an event and as a message. The second finds no call."""
        if not (calls := self._open.get(provider_id)):
            return None
        call = next((call for call in calls if call.ended), calls[0])
        calls.remove(call)
        if not calls:
            del self._open[provider_id]
        return call

    def close_all(self, *, interrupted: bool) -> list[ToolCall]:
        if self._this_turn:
            self._interrupted, self._this_turn = self._this_turn if interrupted else set(), set()
        calls = list(self)
        self._open.clear()
        self._streaming.clear()
        return calls

    def _new(self, provider_id: str, name: str) -> ToolCall:
        self._uses[provider_id] += 1
        self._this_turn.add(provider_id)
        is_first = provider_id and self._uses[provider_id] == 1
        call_id = provider_id if is_first else f"{provider_id}#{self._uses[provider_id]}"
        call = ToolCall(self._id_prefix + call_id, name)
        self._open.setdefault(provider_id, []).append(call)
        return call
