"""A session's thread in the editor: showing the conversation, live or from the history, and what it has cost."""

import os
from collections.abc import Callable, Sequence
from contextlib import suppress

import anyio
from anyio.to_thread import run_sync
from msgspec import Struct

from bridge.conversation.conversation import Conversation
from bridge.conversation.items import Item, Plan
from bridge.conversation.memory import Memory
from bridge.conversation.replay import Replay
from bridge.conversation.tool_call import ToolCall
from bridge.editor.protocol import Editor
from bridge.rpi.client import RpiClient
from bridge.rpi.events import Event
from bridge.rpi.messages import Message, ToolResult
from bridge.rpi.tool_names import SHELLS
from bridge.store.call_outcomes import Outcome, is_worth_keeping, keep_outcome, read_outcomes, restore_outcomes
from bridge.store.folder import SessionFolder
from bridge.workspace.paths import Workspace

_NEARLY_FULL = 0.8


class Stored(Struct, frozen=True):
    """What a replay needs from our own files."""

    first_id: str  # Of the transcript's first message.
    outcomes: dict[str, list[Outcome]]


class Thread:
    """Owns the conversation as it has been shown, and the cost so far. rpi's own totals stay at zero."""

    def __init__(
        self,
        editor: Editor,
        folder: SessionFolder,
        workspace: Workspace,
        named_files: set[str],
        in_turn: Callable[[], bool],
    ) -> None:
        self._editor = editor
        self._folder = folder
        self._workspace = workspace
        self._named_files = named_files
        self._in_turn = in_turn
        self._has_warned = False
        self._shows_plan = False
        self._meter: tuple[int, int] | None = None  # The context's use and size, as last shown.
        self.memory = Memory()
        self.conversation = Conversation(workspace)
        self.showing = anyio.Lock(fast_acquire=True)  # Keeps a replay and a running turn apart.
        self.cost = folder.record.cost

    def show(self, *items: Item) -> None:
        self.send(self.conversation.changed(*items))

    def show_event(self, rpi: RpiClient, event: Event) -> None:
        self.send(self.conversation.live(event, gated=rpi.has_plugin))

    def send(self, items: Sequence[Item]) -> None:
        """For what the conversation has put in order already."""
        for item in items:
            if isinstance(item, Plan):
                self._shows_plan, self.memory.plan = True, item
        self._editor.show(items)

    def warn(self, text: str, detail: str) -> None:
        self._editor.notice(text, detail)

    async def keep(self, call: ToolCall, result: str = "") -> None:
        """For a replay, which otherwise shows what rpi has stored. `result` is the text that the model gets."""
        if is_worth_keeping(call, result):
            with suppress(OSError), anyio.CancelScope(shield=True):
                await run_sync(keep_outcome, self._folder, call, result)

    def count(self, rpi: RpiClient, reply: Message) -> None:
        if not reply.usage or not reply.usage.total_tokens:
            return
        self.cost += reply.usage.cost.total
        used, size = reply.usage.total_tokens, rpi.model.context_window
        self.show_usage(rpi, used)
        is_nearly_full = bool(size) and used >= _NEARLY_FULL * size
        # The editors that draw compactions also draw a meter.
        if is_nearly_full and not self._has_warned and not self._editor.client.compaction:
            self._editor.notice(
                f"The context is {used / size:.0%} full. /compact frees some, and so does a new thread."
            )
        self._has_warned = is_nearly_full

    def add_cost(self, dollars: float) -> None:
        self.cost += dollars

    def show_usage(self, rpi: RpiClient, used: int | None) -> None:
        if used is not None and (size := rpi.model.context_window):
            self._meter = used, size
            self.show_cost()

    def show_cost(self) -> None:
        if self._meter:
            self._editor.show_usage(*self._meter, self.cost)

    async def note_full_output(self, tool: str, result: ToolResult) -> None:
        """rpi's own shell tools keep a long output in a file, and tell the model to read it."""
        if tool in SHELLS and isinstance(path := result.detail("full_output_path"), str):
            self._named_files.add(await run_sync(os.path.realpath, path.replace("\0", "")))

    def read_stored(self, with_outcomes: bool) -> Stored:
        """It blocks."""
        first = self._folder.saved().opening.first_prompt
        return Stored(first.entry_id if first else "", read_outcomes(self._folder) if with_outcomes else {})

    async def restore(self, rpi: RpiClient, stored: Stored, *, show: bool) -> None:
        """A resume shows nothing, but goes through the history too: the ids of calls and the cost come from it."""
        folder, editor = self._folder, self._editor

        async def take(messages: list[Message]) -> None:
            items = [item for message in messages for item in replay.take(message)]
            # A history from rpi's terminal may have come with a clone, so the files that it names stay guarded.
            for message in () if folder.record.from_terminal else messages:
                await self.note_full_output(message.tool_name, message)
            if show:
                await self._show_stored(items, stored.outcomes)

        async with self.showing:
            conversation, busy = Conversation(self._workspace), self._in_turn()
            replay = Replay(conversation, self.conversation if busy else None)
            await rpi.read_history(stored.first_id, take)
            ending = list(replay.end())
            if show and not busy:  # A kill leaves a sub-agent's call with no result, but its steps are stored.
                await self._show_stored(ending, stored.outcomes)
                self._shows_plan |= replay.memory.plan is not None
            elif show:
                self.send(ending)
            if not busy and not self._in_turn():
                self.conversation, self.memory = conversation, replay.memory
            if show and (title := folder.record.title):
                editor.show_title(title)
            # Our record may be missing, and the history lacks abandoned attempts, so the larger cost is the truer.
            self.cost = max(self.cost, replay.cost)
            await self._show_context(rpi, replay)

    async def show_state(self, rpi: RpiClient, history: list[Message]) -> None:
        """After an undo or a redo. The editor keeps its messages, but its plan and its meter must follow."""
        replay = Replay(Conversation(self._workspace), None)
        for message in history:
            list(replay.take(message))
        self.memory = replay.memory
        plans = [item for item in replay.end() if isinstance(item, Plan)]
        if plans or self._shows_plan:
            self.send(plans or [Plan([])])
        await self._show_context(rpi, replay)

    async def _show_context(self, rpi: RpiClient, replay: Replay) -> None:
        self.show_usage(rpi, replay.context_used if replay.tells_context else (await rpi.read_state()).context_used)

    async def _show_stored(self, items: list[Item], outcomes: dict[str, list[Outcome]]) -> None:
        """A call's texts are loaded only as it is shown, so a long history of large files takes little memory."""
        for item in items:
            if isinstance(item, ToolCall) and item.ended and (stored := outcomes.pop(item.place or "", None)):
                await run_sync(restore_outcomes, self._folder, item, stored)
                self._editor.show([item, *item.steps])
                await self._editor.caught_up()
            else:
                self._editor.show([item])
        await self._editor.caught_up()
