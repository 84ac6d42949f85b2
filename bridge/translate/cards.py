"""Matching rpi's events to cards. Events may come out of order or not at all, and providers reuse call ids."""

from collections import Counter
from collections.abc import Iterator
from typing import Any

from bridge.acp.updates import Update
from bridge.rpi.gate_wire import HeldCall
from bridge.rpi.messages import ToolResult
from bridge.rpi.tool_names import GATE_LIBRARY, SHELLS
from bridge.translate.card import Card, Surroundings
from bridge.translate.command_cards import TerminalCard, TextCommandCard
from bridge.translate.plans import plan_from

NOT_ALLOWED = "Not allowed, so it did not run."
INTERRUPTED = "Interrupted."


class Cards:
    def __init__(self, around: Surroundings) -> None:
        self.around = around
        self._uses: Counter[str] = Counter()
        self._open: dict[str, list[Card]] = {}
        self._this_turn: set[str] = set()
        self._interrupted: set[str] = set()  # The calls of the last turn, if it was cut short.
        self._placed: dict[tuple[str, int], Card] = {}
        self._unplaced: dict[str, Card] = {}  # Seen before their message, or without one.

    def __iter__(self) -> Iterator[Card]:
        return (card for cards in self._open.values() for card in cards)

    def is_placed(self, message_id: str, index: int) -> bool:
        return (message_id, index) in self._placed

    def place(self, message_id: str, index: int, call_id: str, name: str, arguments: Any) -> list[Update]:
        """A call in the model's message: with no arguments while they stream, and again when they are whole."""
        card = self._placed.pop((message_id, index), None) or self._unplaced.pop(call_id, None)
        card = card or self._new(call_id, name)
        if arguments is None:
            self._placed[message_id, index] = card
        return card.introduce(arguments)

    def start(self, call_id: str, name: str, arguments: Any) -> tuple[Card, list[Update]]:
        card = next((card for card in self._open.get(call_id, ()) if not card.started), None)
        card = card or self._stray(call_id, name)
        card.started = True
        return card, card.introduce(arguments)

    def awaits_gate(self, call_id: str) -> bool:
        return any(card.started and not card.held for card in self._open.get(call_id, ()))

    def is_from_ended_turn(self, call: HeldCall) -> bool:
        """The gate runs on a thread of its own, so its question can come after its call was cancelled."""
        late = call.id in self._interrupted and call.id not in self._open
        self._interrupted.discard(call.id)
        return late

    def hold(self, call: HeldCall) -> tuple[Card, list[Update]]:
        waiting = (card for card in self._open.get(call.id, ()) if not card.held and card.name == call.name)
        card = next(waiting, None) or self._stray(call.id, call.name)
        updates = card.introduce(call.arguments)
        card.held = True
        return card, updates

    def find(self, call_id: str | None) -> Card | None:
        return next((card for card in self._open.get(call_id or "", ()) if not card.ended), None)

    def end(self, call_id: str, result: ToolResult, failed: bool) -> list[Update]:
        """A result comes twice, as an event and as a message. The second finds no card."""
        if not (cards := self._open.get(call_id)):
            return []
        blocked = failed and result.text.startswith(f"extension `{GATE_LIBRARY}`")
        card = next((card for card in cards if card.ended == blocked), cards[0])
        cards.remove(card)
        if not cards:
            del self._open[call_id]
        if card.ended or blocked:
            return card.close("failed", NOT_ALLOWED)
        plan = None if failed else plan_from(card.name, card.arguments, result)
        return card.finish(result, failed) + ([plan] if plan else [])

    def close_all(self, *, interrupted: bool) -> list[Update]:
        updates = []
        if self._this_turn:
            self._interrupted, self._this_turn = self._this_turn if interrupted else set(), set()
        for card in self:
            # A sub-agent's calls pass the gate, but rpi reports nothing else about them.
            if card.status == "in_progress" and not card.started and not interrupted:
                updates += card.close("completed", "It was allowed. rpi does not report this call's result.")
            else:
                updates += card.close("failed", INTERRUPTED)
        for table in (self._open, self._placed, self._unplaced, self.around.latest_texts):
            table.clear()
        return updates

    def _stray(self, call_id: str, name: str) -> Card:
        card = self._unplaced[call_id] = self._new(call_id, name)
        return card

    def _new(self, call_id: str, name: str) -> Card:
        self._uses[call_id] += 1
        self._this_turn.add(call_id)
        card_id = call_id if call_id and self._uses[call_id] == 1 else f"{call_id}#{self._uses[call_id]}"
        kind = Card if name not in SHELLS else TerminalCard if self.around.terminals else TextCommandCard
        card = kind(card_id, name, self.around)
        self._open.setdefault(call_id, []).append(card)
        return card
