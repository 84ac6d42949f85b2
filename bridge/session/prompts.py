"""A session's prompts: they take turns in the order they came, and each gets exactly one answer."""

from collections.abc import Awaitable, Callable

import anyio

from bridge.acp.editor import Editor
from bridge.acp.updates import StopReason
from bridge.host.tasks import Signal
from bridge.rpi.failures import as_bridge_error


class Prompts:
    def __init__(self, editor: Editor) -> None:
        self._editor = editor
        self._open: list[anyio.CancelScope] = []  # The running one first.
        self._watched: anyio.CancelScope | None = None
        self._ended = Signal()
        self.count = 0
        self.idle = anyio.Lock(fast_acquire=True)

    @property
    def busy(self) -> bool:
        return bool(self._open)

    async def run(self, take_turn: Callable[[], Awaitable[StopReason]]) -> StopReason:
        scope = anyio.CancelScope()
        self._open.append(scope)
        self.count += 1
        reason: StopReason = "cancelled"
        failure = None
        try:
            with scope:
                async with self.idle:
                    reason = await take_turn()
        except Exception as error:
            failure = as_bridge_error(error)
        finally:
            if scope.cancel_called:  # ACP wants `cancelled` after a cancel, whatever else happened.
                reason, failure = "cancelled", None
            self._open.remove(scope)
            self._ended.fire()
            if scope is self._watched:
                ending = (
                    {"error": {"name": failure.kind, "message": str(failure)}} if failure else {"stopReason": reason}
                )
                self._editor.notify("_session/loaded_turn/ended", dict(ending))
        if failure:
            raise failure
        return reason

    def cancel(self) -> None:
        """Stop the running prompt, and those that wait behind it."""
        for scope in self._open:
            scope.cancel()

    async def all_ended(self) -> None:
        await self._ended.until(lambda: not self._open)

    def report_end(self) -> None:
        self._watched = self._open[0]
