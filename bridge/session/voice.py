"""The bridge's own words in a thread. Outside a turn there is no chat, so they wait for the next."""

import uuid
from collections.abc import AsyncIterator, Awaitable, Sequence
from contextlib import asynccontextmanager
from typing import TypeVar

import anyio

from bridge.acp.editor import Editor
from bridge.acp.updates import CardFields, MessageChunk, PermissionOption, Text, ToolCall, ToolCallUpdate
from bridge.host.tasks import Signal
from bridge.translate import notices
from bridge.translate.card import words

T = TypeVar("T")


def _new_id() -> str:
    return f"bridge-{uuid.uuid4()}"


class Voice:
    def __init__(self, editor: Editor) -> None:
        self._editor = editor
        self._held: dict[tuple[str, str], None] = {}
        self._told: set[str] = set()
        self._guests: set[anyio.CancelScope] = set()
        self._guest_left = Signal()
        self.in_turn = False

    @asynccontextmanager
    async def turn(self) -> AsyncIterator[None]:
        self.in_turn = True
        held, self._held = self._held, {}
        for text, detail in held:
            self.notice(text, detail)
        try:
            yield
        finally:
            self.in_turn = False
            for guest in self._guests:
                guest.cancel()
            with anyio.CancelScope(shield=True):  # Their cards close before the turn's answer.
                await self._guest_left.until(lambda: not self._guests)

    async def within_turn(self, work: Awaitable[T]) -> T | None:
        """Run a question from a task that the turn does not own. If a turn is running, it ends with that turn."""
        with anyio.CancelScope() as guest:
            if self.in_turn:
                self._guests.add(guest)
            try:
                return await work
            finally:
                self._guests.discard(guest)
                self._guest_left.fire()
        return None

    def notice(self, text: str, detail: str = "") -> None:
        if self.in_turn:
            self._editor.show([notices.notice(self._editor.client, text, _new_id(), detail)])
        else:
            self._held[text, detail] = None

    def notice_once(self, text: str) -> None:
        """For a state of affairs that each turn finds again."""
        if text not in self._told:
            self._told.add(text)
            self.notice(text)

    def remark(self, text: str) -> None:
        """Like a notice, but it stays in the thread."""
        self._editor.show([notices.aside(text, _new_id())])

    def say(self, markdown: str) -> None:
        """The answer to a slash command."""
        self._editor.show([MessageChunk(Text(markdown), _new_id())])

    async def ask(
        self, title: str, markdown: str, options: Sequence[PermissionOption], dialog_id: str | None = None
    ) -> PermissionOption | None:
        """A question that belongs to no tool call gets a card of its own."""
        card_id, content, chosen = _new_id(), [words(markdown)], None
        self._editor.show([ToolCall(card_id, title, kind="other", status="pending", content=[*content])])
        try:
            card = CardFields(card_id, title, kind="other", content=[*content])
            chosen = await self._editor.ask_permission(card, options, dialog_id)
        finally:
            allowed = chosen is not None and chosen.allows
            self._editor.show([ToolCallUpdate(card_id, status="completed" if allowed else "failed")])
        return chosen
