"""A session's turns: they go one at a time in the order of their prompts, and each gets exactly one answer."""

from collections.abc import Awaitable, Callable
from typing import TYPE_CHECKING, TypeVar

import anyio

from bridge.errors import BridgeError
from bridge.host.tasks import Signal
from bridge.rpi.failures import as_bridge_error
from bridge.session.turn_state import StopReason, TurnSignal, TurnState

if TYPE_CHECKING:
    from bridge.rpi.run import Run

T = TypeVar("T")
Ended = Callable[[StopReason, BridgeError | None], object]


class Turn:
    """Owns one prompt's state, and the scopes that a cancel must reach."""

    def __init__(self) -> None:
        self.state = TurnState.WAITING
        self.prompt_run: Run | None = None  # The run that can be steered.
        self.on_end: Ended | None = None
        self.scope = anyio.CancelScope()
        # A side question is asked during the turn by a task that is not the turn's own, such as an MCP server's.
        self.side_questions: set[anyio.CancelScope] = set()
        self.expiry = anyio.CancelScope()  # Cancelled when a side question has waited too long for its approval.

    def signal(self, signal: TurnSignal) -> None:
        self.state = self.state.after(signal)

    def cancel(self) -> None:
        self.signal("cancel")
        for scope in (self.scope, *self.side_questions):
            scope.cancel()


class TurnQueue:
    """Owns the turns that have not been answered yet."""

    def __init__(self) -> None:
        self._turns: list[Turn] = []
        self._changed = Signal()
        self.idle = anyio.Lock(fast_acquire=True)  # Held by the running turn, or by other work that needs rpi idle.
        self.count = 0  # Of all the turns so far, answered or not.

    @property
    def busy(self) -> bool:
        return bool(self._turns)

    @property
    def active(self) -> Turn | None:
        return next((turn for turn in self._turns if turn.state.is_active), None)

    async def run(self, take_turn: Callable[[Turn], Awaitable[StopReason]]) -> StopReason:
        """Raises `BridgeError`."""
        turn = Turn()
        self._turns.append(turn)
        self.count += 1
        reason: StopReason = "cancelled"
        failure = None
        try:
            with turn.scope:
                async with self.idle:
                    turn.signal("begin")
                    try:
                        reason = await take_turn(turn)
                    finally:
                        await self._end_side_questions(turn)
        except Exception as error:
            failure = as_bridge_error(error)
        except BaseException:  # The request was withdrawn, or the session has died.
            turn.cancel()
            raise
        finally:
            turn.signal("end")
            if turn.state is TurnState.CANCELLED:
                reason, failure = "cancelled", None
            self._turns.remove(turn)
            self._changed.fire()
            if turn.on_end:
                turn.on_end(reason, failure)
        if failure:
            raise failure
        return reason

    def cancel(self) -> None:
        """Stop the running turn, and those that wait behind it."""
        for turn in self._turns:
            turn.cancel()

    async def all_ended(self) -> None:
        await self._changed.until(lambda: not self._turns)

    def report_next_end(self, on_end: Ended) -> None:
        self._turns[0].on_end = on_end

    async def within_turn(self, work: Awaitable[T]) -> T | None:
        """Run a question from a task that no turn owns. If a turn is running, the question ends with it."""
        turn = self.active
        questions = turn.side_questions if turn else set()
        with anyio.CancelScope() as question:
            if turn and turn.scope.cancel_called:
                question.cancel()
            questions.add(question)
            try:
                return await work
            finally:
                questions.remove(question)
                self._changed.fire()
        return None

    async def _end_side_questions(self, turn: Turn) -> None:
        """A cancelled question sends the editor a last update, which must come before the turn's answer."""
        with anyio.CancelScope(shield=True):
            while turn.side_questions:
                question = next(iter(turn.side_questions))
                question.cancel()
                await self._changed.until(lambda: question not in turn.side_questions)  # noqa: B023
