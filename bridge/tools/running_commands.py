"""Which calls of one reply wait for the commands before them.

rpi starts them all at once, but a model writes `make`, and then `read` of what it made. So what only reads waits for
the commands that may write, and a change of a file waits for every command. Other commands run side by side.
The session starts calls one at a time, and only a command lets the next call start before it has ended. So it is enough
to count the commands. Nothing waits for a job.
"""

from collections.abc import Iterator
from contextlib import contextmanager

from bridge.host.tasks import Signal


class RunningCommands:
    """Owns the count of the commands whose calls have not returned yet."""

    def __init__(self) -> None:
        self._may_write: list[bool] = []  # One entry for each command.
        self._one_ended = Signal()

    @property
    def has_writer(self) -> bool:
        return any(self._may_write)

    async def wait_for_turn(self, *, may_write: bool) -> None:
        """Returns when a call of this kind may start."""
        await self._one_ended.until(lambda: not (self._may_write if may_write else self.has_writer))

    @contextmanager
    def counting(self, *, may_write: bool) -> Iterator[None]:
        self._may_write.append(may_write)
        try:
            yield
        finally:
            self._may_write.remove(may_write)
            self._one_ended.fire()
