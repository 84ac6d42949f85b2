"""rpi's requests during a turn. Each is served by a task of its own, so that none holds up the stream."""

from collections.abc import Awaitable, Callable
from functools import partial

import anyio
from anyio.abc import TaskGroup
from anyio.lowlevel import checkpoint_if_cancelled

from bridge.rpi import errors, events
from bridge.rpi.gate_wire import EarlyDialog, held_call
from bridge.session.agent import Agent
from bridge.session.approving import Approver, Expired
from bridge.session.context import Context
from bridge.session.dialogs import answer_dialog
from bridge.session.files import serve_file
from bridge.session.lending import Lending, LentCalls
from bridge.session.queue import Queue

Reply = dict[str, object] | None  # None declines.


class Callbacks:
    def __init__(
        self,
        context: Context,
        agent: Agent,
        lending: Lending,
        queue: Queue,
        tasks: TaskGroup,
        on_expired: Callable[[], None],
    ) -> None:
        self._context = context
        self._agent = agent
        self._tasks = tasks
        self._on_expired = on_expired
        self._lent_calls = LentCalls(context, agent, lending)
        self._approver = Approver(context, agent, self._lent_calls, queue)
        self._open: dict[str, tuple[events.Request, anyio.CancelScope]] = {}
        self._begun: set[str] = set()
        self._early: EarlyDialog | None = None
        self._declining = False

    def take(self, event: events.Event) -> None:
        match event:
            case EarlyDialog():
                self._early = event
            case events.Dialog() | events.ToolRequest() | events.FileRequest():
                self._begin(event)
            case events.DialogClosed() | events.CallbackClosed() if event.request_id in self._open:
                self._open.pop(event.request_id)[1].cancel()
        # The gate's early copy waits for its call's start, so that the text before a card stays before it.
        if self._early and (call := held_call(self._early)) and self._context.thread.cards.awaits_gate(call.id):
            early, self._early = self._early, None
            self._begin(early)

    def decline_all(self) -> None:
        """From now on nothing is allowed, however late the user's answer comes."""
        self._declining = True
        while self._open:
            request, scope = self._open.popitem()[1]
            scope.cancel()
            self._agent.rpi.decline(request)

    def _begin(self, request: events.Request) -> None:
        if request.request_id in self._begun:
            return
        self._begun.add(request.request_id)
        call = held_call(request) if isinstance(request, events.Dialog) else None
        if self._declining or (call and self._context.thread.cards.is_from_ended_turn(call)):
            self._agent.rpi.decline(request)
            return
        work: Callable[[], Awaitable[Reply]]
        match request:
            case events.Dialog() if call:
                card, updates = self._context.thread.cards.hold(call)
                self._context.editor.show(updates)
                work = partial(self._approver.judge, request.request_id, call, card)
            case events.Dialog():
                work = partial(answer_dialog, self._context, request)
            case events.ToolRequest():
                work = partial(self._lent_calls.hand_over, request)
            case events.FileRequest():
                work = partial(serve_file, self._context, self._agent, request, self._approver.cleared)
        scope = anyio.CancelScope()
        self._open[request.request_id] = request, scope
        self._tasks.start_soon(self._serve, request, scope, work)

    async def _serve(
        self, request: events.Request, scope: anyio.CancelScope, work: Callable[[], Awaitable[Reply]]
    ) -> None:
        rpi = self._agent.rpi
        with scope:
            await checkpoint_if_cancelled()
            try:
                reply = await work()
            except Expired:
                self._on_expired()
                return
            await checkpoint_if_cancelled()
            del self._open[request.request_id]
            try:
                if reply is not None:
                    rpi.reply(request, **reply)
                    return
            except errors.TooLong as error:
                self._context.voice.notice("An answer was too long for rpi, so it was declined.", str(error))
            rpi.decline(request)
