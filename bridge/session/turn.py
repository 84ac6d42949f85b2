"""One turn: rpi's events go to the editor, and however it ends, rpi is idle and every card is closed."""

from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, suppress

import anyio
from anyio.abc import TaskGroup
from msgspec import UNSET

from bridge.acp.updates import StopReason
from bridge.host.tasks import background
from bridge.jsonrpc.pending import Promise
from bridge.rpi import errors, events, failures
from bridge.rpi.backlog import Backlog
from bridge.rpi.history import latest_messages
from bridge.rpi.messages import Message
from bridge.rpi.process import COMMAND_DEADLINE_S
from bridge.session.agent import Agent
from bridge.session.callbacks import Callbacks
from bridge.session.context import Context
from bridge.session.lending import Lending
from bridge.session.queue import Queue
from bridge.session.usage import usage_after
from bridge.translate import notices

ABORT_DEADLINE_S = 4
_NOT_THE_MODELS = ("user", "compaction")


class Turn:
    def __init__(self, context: Context, agent: Agent, lending: Lending, tasks: TaskGroup) -> None:
        self._context = context
        self._tasks = tasks
        self.agent = agent
        self.queue = Queue(agent.rpi, context.thread.seen)
        self.steerable = False
        self._callbacks = Callbacks(context, agent, lending, self.queue, tasks, self._expire)
        self._submitted = anyio.Event()
        self._settled: Promise[events.Settled] | None = None
        self._compacting = False
        self._expired = False
        self._last_stop = ""
        self._messages_made = 0
        self._messages_seen = 0
        # These two go on through a cancel, until rpi has settled.
        self._submitting = anyio.CancelScope(shield=True)
        self._relaying = anyio.CancelScope(shield=True)
        self._pacing = anyio.CancelScope()

    async def prompt(self, fields: dict[str, object], ahead: str | None) -> StopReason:
        if ahead:
            await self.queue.add(ahead, "nextTurn")
        settled = await self._run("prompt", fields)
        await self._recover()
        if self._expired:
            return "end_turn"
        if settled.outcome == "aborted":
            return "cancelled"
        if settled.outcome != "completed":
            raise failures.from_turn(settled.error or f"rpi ended the turn as {settled.outcome}.")
        return "max_tokens" if self._last_stop == "length" else "end_turn"

    async def compact(self, instructions: str) -> events.Settled:
        self._compacting = True
        return await self._run("compact", {"customInstructions": instructions} if instructions else {})

    async def _run(self, command: str, fields: dict[str, object]) -> events.Settled:
        self._settled = Promise()
        self._tasks.start_soon(self._submit, command, fields, self._settled)
        self.steerable = command == "prompt"
        try:
            return await self._settled.wait()
        finally:
            self.steerable = False

    async def _submit(self, command: str, fields: dict[str, object], settled: Promise[events.Settled]) -> None:
        with self._submitting:
            try:
                await self.agent.rpi.do(command, deadline=COMMAND_DEADLINE_S, **fields)
            except errors.RpiError as error:
                settled.settle(error)
            self._submitted.set()

    async def _relay(self, backlog: Backlog) -> None:
        context = self._context
        with self._relaying:
            while True:
                batch = await backlog.take()
                async with context.showing:
                    for event in batch:
                        self._take(event)
                if not self._pacing.cancel_called:
                    with anyio.CancelScope() as self._pacing:
                        await context.editor.caught_up()

    def _take(self, event: events.Event) -> None:
        context = self._context
        if not (self._compacting and isinstance(event, events.Committed)):  # `/compact` reports on itself.
            context.editor.show(context.thread.live(event, gated=self.agent.gated))
        match event:
            case events.Delta():
                pass
            case events.MessageEnd(message=message):
                self._count(message)
                self.queue.changed.fire()
            case events.AttemptEnd():
                self._messages_made += sum(message.role not in _NOT_THE_MODELS for message in event.messages)
            case events.ToolProgress():
                context.note_spill(event.tool_name, event.partial_result)
            case events.Retry():
                context.voice.notice(notices.retrying(event), event.error or "")
            case events.Settled() if self._settled and event.request_id in (UNSET, self.agent.rpi.run_id):
                self._settled.settle(event)
            case events.Gone() if self._settled:
                self._settled.settle(event.error)
            case _:
                self._callbacks.take(event)

    def _count(self, message: Message) -> None:
        self._messages_seen += message.role not in _NOT_THE_MODELS
        if message.role == "assistant":
            self._last_stop = message.stop_reason
            self._context.editor.show(usage_after(self._context, self.agent, message))

    async def _recover(self) -> None:
        """Show the whole messages whose events rpi dropped."""
        if self._messages_seen >= self._messages_made:
            return
        thread = self._context.thread
        history = await latest_messages(self.agent.rpi, self._messages_made + 16)
        is_missing = thread.seen.missing()
        for message in [message for message in history if is_missing(message.entry_id)]:
            self._context.editor.show(thread.finish(message.entry_id, message))
            self._count(message)
        self._last_stop = history[-1].stop_reason if history else ""

    def _expire(self) -> None:
        self._expired = True
        self._context.voice.remark("Nobody answered the approval in time, so the turn was stopped. Nothing more ran.")
        self._abort()

    def _abort(self) -> None:
        # In this order: a call that is declined first would send the model on.
        self.agent.rpi.tell("abort")
        self._callbacks.decline_all()

    async def _wind_down(self, *, interrupted: bool) -> None:
        rpi = self.agent.rpi
        self._pacing.cancel()
        with anyio.move_on_after(ABORT_DEADLINE_S, shield=True) as deadline, suppress(errors.RpiError):
            if self._settled and not self._settled.settled:
                await self._submitted.wait()
                self._abort()
                with suppress(errors.Refused):
                    await self._settled.wait()
            elif interrupted and not self._settled:  # An extension's command may have begun a run.
                self._abort()
            self._callbacks.decline_all()
            await self.queue.close()
        if deadline.cancelled_caught:
            rpi.give_up(errors.Unavailable("rpi did not stop when it was asked to."))
        self._submitting.cancel()
        self._relaying.cancel()
        self.queue.end()


@asynccontextmanager
async def open_turn(context: Context, agent: Agent, lending: Lending) -> AsyncIterator[Turn]:
    interrupted = True
    try:
        with agent.rpi.listen() as backlog:
            async with background() as tasks:
                turn = Turn(context, agent, lending, tasks)
                tasks.start_soon(turn._relay, backlog)
                try:
                    yield turn
                    interrupted = False
                finally:
                    await turn._wind_down(interrupted=interrupted)
    finally:
        context.editor.show(context.thread.end_turn(interrupted=interrupted))
