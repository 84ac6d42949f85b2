"""The one loop from submitting work to rpi until it has settled: for prompts, compaction, commands and sampling."""

from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, suppress
from typing import Any, Literal, Protocol

import anyio
from anyio.abc import TaskGroup
from msgspec import UNSET

from bridge.host.tasks import Signal, background
from bridge.jsonrpc.pending import Promise
from bridge.rpi import errors, events
from bridge.rpi.backlog import Backlog
from bridge.rpi.client import RpiClient

_Command = Literal["prompt", "compact"]

ABORT_DEADLINE_S = 4.0
_RUN_CHECK_S = 0.05


class Listener(Protocol):
    def accepted(self) -> None:
        """rpi has taken the work on."""

    async def take(self, batch: list[events.Event]) -> None:
        """Every request among these must be answered in the end, if only by `decline_all`."""

    async def caught_up(self) -> None:
        """Waits until more events are welcome. They are merged meanwhile, so rpi never waits."""

    def decline_all(self) -> None:
        """Decline the open requests, and every later one."""


class Run:
    """Owns one piece of work in rpi. However it ends, rpi is idle afterwards and nothing is left in its queue."""

    def __init__(self, rpi: RpiClient, listener: Listener) -> None:
        self._rpi = rpi
        self._listener = listener
        self._settled: Promise[events.Settled] = Promise()
        self._submitted = anyio.Event()
        self._expects_settlement = False
        self._has_queued = False
        self._steering: dict[str, bool] = {}  # By entry id: whether the model has been given the message.
        self._steering_changed = Signal()
        self._closing = False
        self._ended = False
        # rpi keeps sending events after `abort`, and the editor must get them before the prompt's answer.
        # So submitting and relaying are shielded from the caller's cancellation, and end when rpi has settled.
        self._submitting = anyio.CancelScope(shield=True)
        self._relaying = anyio.CancelScope(shield=True)
        self._pacing = anyio.CancelScope()

    async def prompt(self, fields: dict[str, object], ahead: str | None = None) -> events.Settled:
        """`ahead` is text that the model gets just before the prompt, in the same request."""
        async with self._relayed() as tasks:
            if ahead:
                self._has_queued = True
                await self._rpi.queue_message(ahead, "nextTurn")
            return await self._settle(tasks, "prompt", fields)

    async def compact(self, instructions: str) -> events.Settled:
        async with self._relayed() as tasks:
            return await self._settle(tasks, "compact", {"customInstructions": instructions} if instructions else {})

    async def execute_command(self, name: str, arguments: str) -> Any:
        async with self._relayed():
            self._listener.accepted()
            reply = await self._rpi.execute_command(name, arguments)
            # It may have set the model to work. rpi 0.16 sends no settlement for such a run.
            await anyio.sleep(_RUN_CHECK_S)
            while (await self._rpi.read_state()).active_operation:
                await anyio.sleep(_RUN_CHECK_S)
            # Our own settlement goes behind the events that still wait for a slow editor.
            self._rpi.process.deliver(events.Settled())
            await self._settled.wait()
            return reply

    async def steer(self, text: str) -> str | None:
        """Queue a message for the model, which gets it once the current reply and its tools are done."""
        if self._closing or self._settled.settled:
            return None
        self._has_queued = True
        entry_id = await self._rpi.queue_message(text, "steer")
        self._steering.setdefault(entry_id, False)
        return entry_id

    async def take_back(self, entry_id: str) -> bool:
        """Whether that message was still waiting, and now never reaches the model."""
        if self._steering.get(entry_id, True) or not await self._rpi.cancel_queued(entry_id):
            return False
        del self._steering[entry_id]
        self._steering_changed.fire()
        return True

    async def has_taken(self, entry_id: str) -> bool:
        """Waits until the run has taken that message, or has ended without it, or the message is taken back."""
        await self._steering_changed.until(lambda: self._steering.get(entry_id, True) or self._ended)
        return self._steering.get(entry_id, False)

    @asynccontextmanager
    async def _relayed(self) -> AsyncIterator[TaskGroup]:
        with self._rpi.process.listen() as backlog:
            async with background() as tasks:
                tasks.start_soon(self._relay, backlog)
                finished = False
                try:
                    yield tasks
                    finished = True
                finally:
                    await self._wind_down(finished=finished)

    async def _settle(self, tasks: TaskGroup, command: _Command, fields: dict[str, object]) -> events.Settled:
        self._expects_settlement = True
        tasks.start_soon(self._submit, command, fields)
        return await self._settled.wait()

    async def _submit(self, command: _Command, fields: dict[str, object]) -> None:
        with self._submitting:
            try:
                await self._rpi.start_run(command, fields)
                self._listener.accepted()
            except errors.RpiError as error:  # No settlement follows a refusal.
                self._settled.settle(error)
            self._submitted.set()

    async def _relay(self, backlog: Backlog) -> None:
        with self._relaying:
            while True:
                batch = await backlog.take()
                await self._listener.take(batch)
                for event in batch:
                    self._follow(event)
                if not self._closing:
                    with anyio.CancelScope() as self._pacing:
                        await self._listener.caught_up()

    def _follow(self, event: events.Event) -> None:
        match event:
            case events.MessageEnd() if event.message.role == "user":
                self._steering[event.message_id] = True
                self._steering_changed.fire()
            # Later versions also settle the runs that an extension began, under another id.
            case events.Settled() if event.request_id in (UNSET, self._rpi.process.run_id):
                self._settled.settle(event)
            case events.Gone():
                self._settled.settle(event.error)

    async def _wind_down(self, *, finished: bool) -> None:
        self._closing = True
        self._pacing.cancel()
        with anyio.move_on_after(ABORT_DEADLINE_S, shield=True) as deadline, suppress(errors.RpiError):
            if not finished:
                await self._abort()
            self._listener.decline_all()
            left = await self._rpi.empty_queue() if self._has_queued else []
            if finished and (await self._outcome()) == "completed":  # rpi may have dropped a message's event.
                self._steering = {entry_id: entry_id not in left for entry_id in self._steering}
        if deadline.cancelled_caught:
            self._rpi.process.give_up(errors.Unavailable("rpi did not stop when it was asked to."))
        self._listener.decline_all()
        self._submitting.cancel()
        self._relaying.cancel()
        self._ended = True
        self._steering_changed.fire()

    async def _abort(self) -> None:
        if self._expects_settlement:
            await self._submitted.wait()
            if self._settled.settled:
                return
        # In this order: a call that is declined before rpi has heard the abort would send the model on.
        await self._rpi.abort()
        self._listener.decline_all()
        await self._outcome()

    async def _outcome(self) -> str | None:
        if self._expects_settlement:
            with suppress(errors.Refused):
                return (await self._settled.wait()).outcome
        return None
