"""A turn's runs of rpi: their events go to the editor, and their requests to whoever serves them."""

import uuid
from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import asynccontextmanager
from functools import partial
from typing import Any

from anyio.to_thread import run_sync

from bridge.conversation.items import Compaction, CompactionStatus, Cursor
from bridge.editor.dialogs import NeedsTyping, answer_dialog
from bridge.editor.protocol import Editor
from bridge.host.tasks import background
from bridge.prompt.blocks import as_note
from bridge.prompt.packing import Packed
from bridge.rpi import errors, events, failures
from bridge.rpi.client import RpiClient
from bridge.rpi.messages import Message
from bridge.rpi.run import Run
from bridge.rpi.transcripts import compaction_cost
from bridge.session.call_path import ToolCalls
from bridge.session.notes import Notes
from bridge.session.queue import Turn
from bridge.session.reminders import Reminders
from bridge.session.rpi_requests import Requests
from bridge.session.thread import Thread

_NOT_THE_MODELS = ("user", "compaction")
_GO_ON = "The conversation was too long, and has been compacted. Go on with the user's last request."
_TYPE_THE_ANSWER = (
    "The question was not declined: this editor has no form for it, so it was shown to the user as text. "
    "End your turn now, without repeating it. The user's next message is the answer."
)


class Relay:
    """Owns what one turn has seen of rpi. It is the `Listener` of each of the turn's runs."""

    _requests: Requests

    def __init__(
        self,
        rpi: RpiClient,
        turn: Turn,
        editor: Editor,
        thread: Thread,
        calls: ToolCalls,
        notes: Notes,
        reminders: Reminders,
        transcript: Callable[[], str],
        approval_wait_s: float,
    ) -> None:
        self.rpi = rpi
        self.prompt_id: str | None = None  # Known once rpi has stored the prompt.
        self.when_prompt_stored: list[Callable[[str], Awaitable[object]]] = []  # Each is given `prompt_id`.
        self.last_reply: Message | None = None
        self.has_answered = False  # Whether the model has said or done anything.
        self._turn = turn
        self._editor = editor
        self._thread = thread
        self._calls = calls
        self._notes = notes
        self.reminders = reminders
        self._transcript = transcript
        self._approval_wait_s = approval_wait_s
        self._compaction_id: str | None = None  # Of the compaction that is shown as running.
        self._is_foreseen = False  # Then the prompt has told the model what follows from that compaction.
        self._retried_for = ""
        self._postponed: list[events.Event] = []
        # rpi drops events when its reader is slow. Then it reports more messages made than we have seen.
        self._messages_made = 0
        self._messages_seen = 0

    def foresee_compaction(self) -> None:
        """rpi compacts before a prompt if the context is past its threshold, and says nothing until that is done."""
        context = self.rpi.state.context
        if not (context and context.compaction_enabled):
            return
        if context.tokens and context.threshold and context.tokens > context.threshold:
            self._is_foreseen = True
            self.reminders.compacted()

    async def prompt(self, packed: Packed) -> events.Settled:
        if self._is_foreseen:
            self._begin_compaction()
        try:
            async with self._running() as self._turn.prompt_run:
                settled = await self._turn.prompt_run.prompt(packed.fields, packed.ahead)
                if settled.outcome == "failed":
                    self._end_compaction("failed", failures.unwrapped(settled.error or ""))
                await self._show_dropped_messages()
        finally:
            self._turn.prompt_run = None
            self._notes.withdraw(_TYPE_THE_ANSWER)  # With the next prompt, it would end that turn.
            self._end_compaction("cancelled")
        return settled

    async def compact(self, instructions: str) -> bool:
        """False if there is too little to compact."""
        self._begin_compaction()
        try:
            async with self._running() as run:
                settled = await run.compact(instructions)
            if settled.outcome not in ("compacted", "declined"):
                words = settled.error or settled.summary
                if failures.is_context_full(words):
                    raise failures.too_long(self.rpi.model.key)
                raise failures.from_turn(words)
            self._end_compaction("completed" if settled.outcome == "compacted" else "cancelled")
        except Exception as error:
            self._end_compaction("failed", str(error))
            raise
        finally:
            self._end_compaction("cancelled")
        return settled.outcome == "compacted"

    async def compact_and_go_on(self) -> events.Settled:
        """The prompt is in the history already, and the turn may have run tools. So it goes on, and is not repeated."""
        if await self.compact(""):
            settled = await self.prompt(
                Packed(None, {"message": as_note("\n".join([*self.reminders.take_state(), _GO_ON]))})
            )
            if not failures.is_context_full(settled.error):
                return settled
        raise failures.too_long(self.rpi.model.key)

    async def execute_command(self, name: str, arguments: str) -> Any:
        async with self._running() as run:
            return await run.execute_command(name, arguments)

    @asynccontextmanager
    async def _running(self) -> AsyncIterator[Run]:
        """However the run ends, every tool call has ended when this does."""
        interrupted = True
        self._turn.signal("send")
        try:
            async with background() as tasks:
                self._requests = Requests(self.rpi, tasks, self._calls.spill)
                self._requests.run = Run(self.rpi, self)
                yield self._requests.run
                interrupted = False
        finally:
            self._turn.signal("settle")
            postponed, self._postponed = self._postponed, []
            for event in postponed:
                self._thread.show_event(self.rpi, event)
            self._thread.send(self._thread.conversation.end_turn(interrupted=interrupted))

    def accepted(self) -> None:
        self._turn.signal("accept")

    async def take(self, batch: list[events.Event]) -> None:
        async with self._thread.showing:
            for event in batch:
                if isinstance(event, events.Delta):  # The model is answering, so rpi found nothing to compact.
                    self._end_compaction("cancelled")
                if self._postponed or self._ends_our_command(event):
                    self._postponed.append(event)
                else:
                    self._thread.show_event(self.rpi, event)
                if not isinstance(event, events.Delta):
                    await self._follow(event)
        self._calls.reported.fire()

    async def caught_up(self) -> None:
        await self._editor.caught_up()

    def decline_all(self) -> None:
        self._requests.decline_all()

    def _ends_our_command(self, event: events.Event) -> bool:
        """After an abort, rpi ends a command before we have stopped it and seen which files it changed.

        An ended call takes no more updates, so the rest of that run is shown only when all its calls have ended.
        """
        if not isinstance(event, events.ToolEnd) or not self._turn.scope.cancel_called:
            return False
        call = self._thread.conversation.calls.find(event.tool_call_id)
        return call is not None and call.is_command and call.state == "running"

    async def _follow(self, event: events.Event) -> None:
        requests = self._requests
        match event:
            case events.MessageEnd():
                self._count(event.message)
            case events.AttemptEnd():
                self._messages_made += sum(message.role not in _NOT_THE_MODELS for message in event.messages)
            case events.ToolProgress():
                await self._thread.note_full_output(event.tool_name, event.partial_result)
            case events.Retry():
                cause = failures.unwrapped(event.error or "")
                if event.attempt == 1 or cause != self._retried_for:
                    self._thread.warn(f"Trying again, up to {event.max_retries} times in all.", cause)
                self._retried_for = cause
            case events.Committed(entry_type="message") if not self.prompt_id:
                self.prompt_id = event.entry_id
                for follow in self.when_prompt_stored:
                    await follow(event.entry_id)
                if self._turn.prompt_run:  # Else an extension's command has sent it.
                    self._thread.send([Cursor(event.entry_id)])
            case events.Committed(entry_type="compaction"):
                await self._compacted(event.entry_id)
            case events.Withdrawn():
                requests.withdraw(event.request_id)
            case events.HeldCall() if self._thread.conversation.calls.is_from_ended_turn(event.id):
                self.rpi.process.decline(event)
            case events.HeldCall():
                requests.begin(event, partial(self._calls.serve, event, requests))
            case events.PluginCall() | events.ExternalCall():
                requests.begin(event, partial(self._calls.serve_unheld, event, requests))
            case events.Dialog():
                requests.begin(event, partial(self._serve_dialog, event, requests))

    async def _serve_dialog(self, dialog: events.Dialog, requests: Requests) -> None:
        call = self._thread.conversation.calls.find(dialog.tool_call_id)
        try:
            if answer := await answer_dialog(self._editor, dialog, call, self._approval_wait_s):
                requests.answer(dialog, answer)
        except NeedsTyping:
            if self._turn.prompt_run:
                self._notes.add(_TYPE_THE_ANSWER)
                await requests.steer_notes(self._notes)
        except errors.TooLong as error:
            self._editor.notice("An answer was too long for rpi, so it was declined.", str(error))
        requests.decline(dialog)

    def _count(self, message: Message) -> None:
        if message.role not in _NOT_THE_MODELS:
            self._messages_seen += 1
        if message.role == "assistant":
            self.last_reply = message
            self.has_answered |= any(block.text.strip() or block.type == "toolCall" for block in message.blocks)
            self._thread.count(self.rpi, message)

    async def _show_dropped_messages(self) -> None:
        if self._messages_seen >= self._messages_made:
            return
        conversation = self._thread.conversation
        history = await self.rpi.latest_messages(self._messages_made + 16)
        is_missing = conversation.seen.missing()
        for message in [message for message in history if is_missing(message.entry_id)]:
            self._thread.send(conversation.finish(message.entry_id, message))
            self._count(message)
        self._messages_seen = self._messages_made
        self.last_reply = history[-1] if history else None

    def _begin_compaction(self) -> None:
        self._compaction_id = f"compaction-{uuid.uuid4()}"
        self._thread.send([Compaction(self._compaction_id, "in_progress")])

    def _end_compaction(self, status: CompactionStatus, error: str | None = None) -> None:
        if self._compaction_id:
            self._thread.send([Compaction(self._compaction_id, status, error)])
            self._compaction_id, self._is_foreseen = None, False

    async def _compacted(self, entry_id: str) -> None:
        self._thread.conversation.seen.add(entry_id)
        if not self._is_foreseen:
            self.reminders.compacted()
        self._compaction_id = self._compaction_id or entry_id
        self._end_compaction("completed")
        self._thread.add_cost(await run_sync(lambda: compaction_cost(self._transcript(), entry_id)))
