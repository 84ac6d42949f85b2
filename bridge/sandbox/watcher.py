"""Watching the confined commands that are running: stopping those that can reach too much, and sweeping after them."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Protocol, TypeVar

import anyio
import anyio.to_thread

from bridge.host.tasks import Signal, background
from bridge.sandbox.confiner import Confiner
from bridge.sandbox.covers import Covers
from bridge.sandbox.set_aside import Guard, SetAside

_SETTLING_S = 0.25  # Lets `git init` or `mkdir .vscode && cp …` finish, so that what is set aside is whole.
_BETWEEN_CHECKS_S = 0.05  # A build changes folders all the time.
_UNWATCHED_S = 1  # How often folders are looked at where the system does not report their changes.

T = TypeVar("T")


class Command(Protocol):
    """What the sandbox needs of a command that it has confined."""

    @property
    def is_job(self) -> bool: ...

    def kill_to_protect(self, path: str) -> None:
        """It must end at once, because this secret or guarded file is within its reach."""


@dataclass(eq=False)
class Running:
    command: Command
    writes: bool
    covers: Covers
    exposed: str | None = None  # The file for whose sake it must end.


class Watcher:
    """Owns the list of a session's running commands, and the turns in which the confiner and the guard are used.

    `confiner` gives None until the sandbox is set up, and after it is closed. A sweep sets aside the guarded files
    that commands have made, and hands them to `on_set_aside` in its thread.

    The methods that are not async block, except for `unconfined`. Call them through `in_turn`.
    """

    def __init__(
        self, confiner: Callable[[], Confiner | None], guard: Guard, on_set_aside: Callable[[list[SetAside]], None]
    ) -> None:
        self._confiner = confiner
        self._guard = guard
        self._on_set_aside = on_set_aside
        self._lock = anyio.Lock(fast_acquire=True)
        self._running: list[Running] = []
        self._unconfined = 0
        self._needs_sweep = False
        self._changed = Signal()

    @property
    def has_writers(self) -> bool:
        return any(running.writes for running in self._running)

    async def in_turn(self, work: Callable[[], T]) -> T:
        """Any of the work may find a file exposed, or change what others wait for."""
        async with self._lock:
            try:
                return await anyio.to_thread.run_sync(work)
            finally:
                for running in self._running:
                    if running.exposed:
                        running.command.kill_to_protect(running.exposed)
                self._changed.fire()

    def before_start(self, confiner: Confiner) -> None:
        """Bring the survey up to date. The guarded files in it are the user's, unless a command can have made them."""
        if self.has_writers:
            self._sweep()
        else:
            self._guard.accept(confiner.guarded_before_commands())
            self.check(confiner)

    def add(self, running: Running) -> None:
        self._running.append(running)
        if running.writes:
            self._note_running()

    def remove(self, ended: Running) -> None:
        try:
            if ended.writes:
                self._sweep()
        finally:
            self._running.remove(ended)
        if not self.has_writers:
            self._guard.note_all_swept()

    @contextmanager
    def unconfined(self) -> Iterator[None]:
        """`watch` puts its sweeps off until the block has ended."""
        self._unconfined += 1
        try:
            yield
        finally:
            self._unconfined -= 1
            self._changed.fire()

    async def sweep(self) -> None:
        if self._running:
            await self.in_turn(self._sweep)

    def _sweep(self) -> None:
        if (confiner := self._confiner()) and self.has_writers:
            self._on_set_aside(self._guard.sweep(confiner.guarded_after_commands()))
            self.check(confiner)
        else:
            self._refresh_and_check()

    def _refresh_and_check(self) -> None:
        if (confiner := self._confiner()) and self._running:
            confiner.refresh(whole=True)
            self.check(confiner)

    def check(self, confiner: Confiner) -> None:
        """Find the commands that can reach what they should not. Call it after each refresh of the survey."""
        arrived = confiner.survey.take_arrived()
        if not self._running:
            return
        secrets, guarded = confiner.secrets(), self._guard.protected()
        for running in self._running:
            if not running.exposed:
                running.covers.forget_replaced(arrived)
                running.exposed = running.covers.exposed(secrets, guarded, is_job=running.command.is_job)
        if self.has_writers:
            self._note_running()

    def _note_running(self) -> None:
        """What commands can write is less than the workspace if that is the home folder."""
        self._guard.note_running(sorted({path for running in self._running for path in running.covers.writable}))

    async def watch(self, after_sweep: Callable[[], None]) -> None:
        """Checks and sweeps whenever the workspace changes while a command runs. It never returns."""
        await self._changed.until(self._confiner)
        after_sweep()  # An earlier bridge may have left some files that it set aside.
        async with background() as tasks:
            tasks.start_soon(self._check_on_changes)
            while True:
                await self._changed.until(lambda: self._needs_sweep and self.has_writers)
                await anyio.sleep(_SETTLING_S)
                await self._changed.until(lambda: not self._unconfined)
                self._needs_sweep = False
                await self.sweep()
                after_sweep()

    async def _check_on_changes(self) -> None:
        while True:
            await self._changed.until(lambda: self._running and self._confiner())
            confiner = self._confiner()
            assert confiner
            if confiner.survey.is_all_watched:
                await anyio.wait_readable(confiner.survey.watch.descriptor)
            else:
                await anyio.sleep(_UNWATCHED_S)
            self._needs_sweep = True
            await self.in_turn(self._refresh_and_check)
            await anyio.sleep(_BETWEEN_CHECKS_S)

    async def end_those_in_reach(self, path: str, *, known_guarded: bool) -> None:
        """For a file that we are about to make ourselves, so that it is not exposed even for a moment."""

        def find() -> None:
            for running in self._running:
                if running.covers.would_expose(path, known_guarded=known_guarded):
                    running.exposed = running.exposed or path

        if self._running:
            await self.in_turn(find)
            await self._changed.until(lambda: not any(running.exposed for running in self._running))
