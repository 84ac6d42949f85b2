"""The one list of a worksite's running work.

rpi starts all the calls of a reply at once, but a model writes `make`, and then `read` of what it made. So what only
reads waits for its agent's commands that may write, and a change of a file waits for all of them. Other commands run
side by side. Nothing waits for a job, or for another agent.
"""

import time
from collections import deque
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Protocol

from bridge.checkpoints.recording import Recording
from bridge.host.files import CLOCK_TICK_NS
from bridge.host.tasks import Signal
from bridge.sandbox.mounts import Mounts
from bridge.workspace.access import Access

_MAX_SPANS = 10_000


class Owner(Protocol):
    """An agent, as far as its work knows it."""

    def tell(self, note: str) -> None: ...


@dataclass(eq=False, kw_only=True)
class Work:
    """A command or a job, a change of one file, another program's tool, or an undo."""

    owner: Owner | None = None
    access: Access | None = None  # None has all the user's rights.
    changes_files: bool = False  # It may change any file, behind the editor's back.
    approved: tuple[str, ...] = ()  # The real paths that the user lets it write.
    is_command: bool = False
    only_reads: bool = False
    number: int = 0  # A command gets one when it outlives its call, and is then called a job.
    recording: Recording | None = None  # While checkpoints follow it.
    mounts: Mounts | None = None  # While it is confined.
    began_ns: int = 0


class RunningWork:
    """Owns the list, and when the work that has ended may have changed files. Other threads may read it."""

    def __init__(self) -> None:
        self._all: tuple[Work, ...] = ()
        self._spans: deque[tuple[int, int]] = deque(maxlen=_MAX_SPANS)
        self.changed = Signal()

    def __iter__(self) -> Iterator[Work]:
        return iter(self._all)

    def add(self, work: Work) -> None:
        work.began_ns = time.time_ns()
        self._all += (work,)
        self.changed.fire()

    def remove(self, work: Work) -> None:
        self._all = tuple(each for each in self._all if each is not work)
        if work.changes_files:
            self._spans.append((work.began_ns, time.time_ns()))
        self.changed.fire()

    @contextmanager
    def listing(self, work: Work) -> Iterator[None]:
        self.add(work)
        try:
            yield
        finally:
            self.remove(work)

    def holds_up(self, owner: Owner | None, *, may_write: bool) -> bool:
        calls = (each for each in self if each.is_command and not each.number and each.owner is owner)
        return any(may_write or not each.only_reads for each in calls)

    async def wait_for_turn(self, owner: Owner | None, *, may_write: bool) -> None:
        await self.changed.until(lambda: not self.holds_up(owner, may_write=may_write))

    @property
    def last_ended_ns(self) -> int:
        return self._spans[-1][1] if self._spans else 0

    def ran_at(self, moment_ns: int) -> bool:
        """Whether any work that may change files did."""
        spans = [*self._spans, *((each.began_ns, time.time_ns()) for each in self if each.changes_files)]
        return any(start - CLOCK_TICK_NS <= moment_ns <= end for start, end in spans)
