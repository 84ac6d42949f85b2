"""rpi's requests during one run. Each is served by a task of its own, so that none holds up the stream."""

from collections.abc import Awaitable, Callable
from typing import NamedTuple

import anyio
from anyio.abc import TaskGroup, TaskStatus
from anyio.lowlevel import checkpoint_if_cancelled
from anyio.to_thread import run_sync

from bridge.jsonrpc.pending import Promise
from bridge.prompt.packing import ENVELOPE_BYTES, Spill, shorten
from bridge.rpi import events
from bridge.rpi.client import RpiClient
from bridge.rpi.run import Run
from bridge.session.notes import Notes
from bridge.tools.tool import ToolOutput

Handed = events.PluginCall | events.ExternalCall  # rpi's request that we run a call which the gate has let through.

_HAND_OVER_WAIT_S = 10  # rpi starts a call as soon as our gate, which is the last, has let it go.


class _Open(NamedTuple):
    request: events.Request
    scope: anyio.CancelScope  # Of the task that serves it.


class _Expected(NamedTuple):
    """A call that has been released, and whose task waits for rpi to hand it to us."""

    held: events.HeldCall
    scope: anyio.CancelScope
    handed: Promise[Handed]


class Requests:
    """Owns the requests that are still open. Each gets exactly one answer, if only a refusal when the run ends."""

    run: Run

    def __init__(self, rpi: RpiClient, tasks: TaskGroup, spill: Spill) -> None:
        self.rpi = rpi
        self._spill = spill
        self._tasks = tasks
        self._open: dict[int | str, _Open] = {}
        self._scopes: set[anyio.CancelScope] = set()  # Of all the tasks, some of which go on after their answer.
        self._expected: list[_Expected] = []
        self._unclaimed: list[tuple[events.HeldCall, ToolOutput]] = []
        self._declining = False
        self._steering = anyio.Lock(fast_acquire=True)
        self._steered: tuple[str, anyio.Event] | None = None  # The last message of notes, and when its fate is known.

    def begin(self, request: events.Request, serve: Callable[[], Awaitable[None]]) -> None:
        if self._declining:
            self.rpi.process.decline(request)
        elif not self._pass_to_waiting_task(request):
            scope = anyio.CancelScope()
            self._open[request.request_id] = _Open(request, scope)
            self._scopes.add(scope)
            self._tasks.start_soon(self._serve, scope, serve)

    def withdraw(self, request_id: int | str) -> None:
        if request_id in self._open:
            self._open.pop(request_id).scope.cancel()

    def decline_all(self) -> None:
        """From now on nothing is allowed, however late the user's answer comes."""
        self._declining = True
        for scope in self._scopes:
            scope.cancel()
        while self._open:
            _, opened = self._open.popitem()
            self.rpi.process.decline(opened.request)

    def decline(self, request: events.Request) -> None:
        if self._open.pop(request.request_id, None):
            self.rpi.process.decline(request)

    def answer(self, dialog: events.Dialog, answer: object) -> None:
        """Raises `TooLong`, and then the dialog is still open."""
        if dialog.request_id in self._open:
            self.rpi.answer_dialog(dialog, answer)
            del self._open[dialog.request_id]

    def release(self, held: events.HeldCall) -> None:
        if self._open.pop(held.request_id, None):
            self.rpi.release(held)

    async def release_to_us(self, held: events.HeldCall) -> Handed | None:
        """Let the call through the gate, and wait until rpi hands it to us. The same task then serves that request."""
        await checkpoint_if_cancelled()
        expected = _Expected(held, self._open[held.request_id].scope, Promise())
        self._expected.append(expected)
        self.release(held)
        try:
            with anyio.move_on_after(_HAND_OVER_WAIT_S):
                return await expected.handed.wait()
            return None
        finally:
            self._expected.remove(expected)

    async def release_with(self, held: events.HeldCall, output: ToolOutput) -> None:
        """For an external tool that has run. Behind a slow editor, rpi's request for the result can reach us late."""
        if handed := await self.release_to_us(held):
            self.give(handed, output)
        else:
            self._unclaimed.append((held, output))

    def claim_late(self, handed: events.ExternalCall) -> ToolOutput | None:
        """The result that `release_with` could not give, if this is the request for it."""
        for place, (held, _) in enumerate(self._unclaimed):
            if _is_same_call(held, handed):
                return self._unclaimed.pop(place)[1]
        return None

    def give(self, handed: Handed, output: ToolOutput) -> None:
        if not self._open.pop(handed.request_id, None):
            return
        if output.failed:
            self.rpi.give_error(handed, output.text)
        else:
            self.rpi.give_result(handed, output.parts, output.details)

    async def steer_notes(self, notes: Notes) -> None:
        """Returns once they are queued in rpi.

        rpi gives the model one queued message before each reply, so notes that are still queued join the new ones.
        """
        async with self._steering:
            if not notes.are_waiting:
                return
            if self._steered and await self.run.take_back(self._steered[0]):
                await self._steered[1].wait()
            await self._tasks.start(self._steer, notes)

    async def _steer(self, notes: Notes, *, task_status: TaskStatus[None]) -> None:
        settled = anyio.Event()
        async with notes.delivering() as delivery:
            text = delivery.text and await run_sync(self._fit, delivery.text)
            if entry_id := await self.run.steer(text) if text else None:
                self._steered = entry_id, settled
            task_status.started()
            delivery.taken = entry_id is not None and await self.run.has_taken(entry_id)
        settled.set()

    def _fit(self, text: str) -> str:
        parts, _ = shorten([text], self.rpi.ready.limits.frame_bytes - ENVELOPE_BYTES, self._spill)
        return str(parts[0])

    def _pass_to_waiting_task(self, request: events.Request) -> bool:
        for held, scope, promise in self._expected:
            if not promise.settled and isinstance(request, Handed) and _is_same_call(held, request):
                self._open[request.request_id] = _Open(request, scope)
                promise.settle(request)
                return True
        return False

    async def _serve(self, scope: anyio.CancelScope, serve: Callable[[], Awaitable[None]]) -> None:
        try:
            with scope:
                await checkpoint_if_cancelled()
                await serve()
        finally:
            self._scopes.remove(scope)


def _is_same_call(held: events.HeldCall, handed: Handed) -> bool:
    if isinstance(handed, events.PluginCall):
        return (held.id, held.name) == (handed.id, handed.name)
    return (held.name, held.arguments) == (handed.tool_name, handed.arguments)  # These requests carry no call's id.
