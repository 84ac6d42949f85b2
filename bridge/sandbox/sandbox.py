"""A session's sandbox, as the rest of the bridge uses it."""

import os
from collections.abc import AsyncIterator, Callable, Collection, Mapping
from contextlib import ExitStack, asynccontextmanager, suppress
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Protocol, TypeVar

import anyio
import anyio.to_thread

from bridge.environment import is_on
from bridge.host.tasks import Signal, background
from bridge.host.tree import Launch
from bridge.sandbox.backends import Choice, choose
from bridge.sandbox.confiner import Confiner
from bridge.sandbox.covers import Covers
from bridge.sandbox.self_test import self_test
from bridge.sandbox.set_aside import Guard, SetAside
from bridge.sandbox.view import Confinement, Unavailable, outermost
from bridge.workspace.paths import is_below

SWITCHED_OFF = "RPI_ACP_NO_SANDBOX is set. Unset it to get the sandbox back."
_SETTLING_S = 0.25  # Lets `git init` or `mkdir .vscode && cp …` finish, so that what is set aside is whole.
_BETWEEN_CHECKS_S = 0.05  # A build changes folders all the time.
_UNWATCHED_S = 1  # How often folders are looked at where the system does not report their changes.

T = TypeVar("T")


def _proven_choice(env: Mapping[str, str], roots: Collection[Path]) -> Choice:
    if is_on(env, "RPI_ACP_NO_SANDBOX"):
        raise Unavailable(SWITCHED_OFF)
    choice = choose(env, [os.path.realpath(root) for root in roots])
    if problem := self_test(choice, env):
        raise Unavailable(problem)
    return choice


async def problem(env: Mapping[str, str], roots: Collection[Path] = ()) -> str | None:
    """Why this machine has no sandbox and how to get one, or None if it has one."""
    try:
        await anyio.to_thread.run_sync(_proven_choice, env, roots)
    except Unavailable as error:
        return str(error)
    return None


class Command(Protocol):
    """What the sandbox needs of a command that it has confined."""

    @property
    def is_job(self) -> bool: ...

    def kill_to_protect(self, path: str) -> None:
        """It must end at once, because this secret or guarded file is within its reach."""


@dataclass(eq=False)
class _Running:
    command: Command
    writes: bool
    covers: Covers
    exposed: str | None = None  # The file for whose sake it must end.


class Sandbox:
    """Owns what a session's confined commands share, and the guarded files that were set aside from them.

    `folder` is private to the session. In `shared`, all sessions leave word for each other in case they are killed.
    `hidden` names folders that commands must not read even if they lie in the workspace, such as rpi's own.
    Nothing is done, and nothing is made, until the first call.

    The methods that are not async and start with `_` block. They run one at a time, through `_in_turn`.
    """

    def __init__(
        self,
        env: Mapping[str, str],
        roots: Collection[Path],
        folder: Path,
        hidden: Collection[Path] = (),
        shared: Path | None = None,
    ) -> None:
        self._env = env
        self._roots = roots
        self._folder = str(folder)
        self._hidden = [str(path) for path in hidden]
        self._guard = Guard(roots, folder / "set-aside", shared or folder / "running")
        self._confiner: Confiner | None = None
        self._problem: str | None = None
        self._lock = anyio.Lock(fast_acquire=True)
        self._running: list[_Running] = []
        self._unconfined = 0
        self._needs_sweep = False
        self._changed = Signal()
        self._set_aside: list[SetAside] = []

    async def _in_turn(self, work: Callable[[], T]) -> T:
        """Any of the work may find a file exposed, or change what others wait for."""
        async with self._lock:
            try:
                return await anyio.to_thread.run_sync(work)
            finally:
                for running in self._running:
                    if running.exposed:
                        running.command.kill_to_protect(running.exposed)
                self._changed.fire()

    def _ready(self) -> Confiner:
        if not (self._confiner or self._problem):
            try:
                backend = _proven_choice(self._env, self._roots).make(self._folder)
                self._confiner = Confiner(backend, self._env, list(map(str, self._roots)), self._folder, self._hidden)
                self._confiner.refresh()
                self._set_aside += self._guard.undecided()
                self._catch_up()
            except OSError as error:
                self._close(str(error) if isinstance(error, Unavailable) else f"The sandbox cannot be set up: {error}")
        if not self._confiner:
            raise Unavailable(self._problem)
        return self._confiner

    def _catch_up(self) -> None:
        """Set aside what the commands of a killed bridge have left. With no sandbox, that waits for another thread."""
        if self._guard.is_behind():
            with suppress(Unavailable):
                confiner = self._ready()
                confiner.refresh(whole=True)
                self._set_aside += self._guard.catch_up(outermost(confiner.survey.paths("guarded")))
                self._check()

    async def problem(self) -> str | None:
        """Why this session's commands cannot be confined and what to do about it, or None if they can."""
        if not (self._confiner or self._problem):
            try:
                await self._in_turn(self._ready)
            except Unavailable as error:
                return str(error)
        return self._problem

    @property
    def temp(self) -> Path | None:
        """Confined commands' $TMPDIR, which has the same path inside and outside."""
        return Path(self._confiner.temp) if self._confiner else None

    @property
    def has_private_tmp(self) -> bool:
        """Whether confined commands see that folder at /tmp too."""
        return bool(self._confiner and self._confiner.backend.private_tmp)

    @property
    def has_writers(self) -> bool:
        """Whether a confined command that may write the workspace is running."""
        return any(running.writes for running in self._running)

    def real_path(self, path: Path) -> Path:
        """Where the file is that confined commands know by this absolute path. That differs only under /tmp.

        Commands can make links there, so resolve the result before judging it.
        """
        plain, confiner = os.path.normpath(path), self._confiner
        if not (confiner and confiner.backend.private_tmp and is_below(plain, ["/tmp"])):
            return path
        if confiner.shows(plain) or is_below(plain, map(str, self._roots)):
            return path
        return Path(confiner.temp, os.path.relpath(plain, "/tmp"))

    def limits(self, confinement: Confinement) -> str:
        """What a confined command cannot do, in words for the model."""
        writes = "the workspace and $TMPDIR, but not .git or editors' settings"
        backend = self._confiner and self._confiner.backend
        return (
            f"It can write only {writes if confinement == 'workspace' else '$TMPDIR'}. It cannot read the home "
            "folder or secret files such as .env"
        ) + (f", so {backend.secrets}. It has {backend.network}." if backend else ".")

    @asynccontextmanager
    async def confine(
        self,
        launch: Launch,
        confinement: Confinement,
        readable: Collection[Path],
        command: Command,
    ) -> AsyncIterator[Launch]:
        """Stay in the block until the command's last process has ended. Raises `OSError` if it cannot be confined."""
        running: _Running | None = None

        def prepare() -> Launch:
            nonlocal running
            confiner = self._ready()
            confiner.allow_reading(list(map(str, readable)))
            self._catch_up()
            if self.has_writers:
                self._sweep()
            else:
                self._guard.accept(confiner.guarded_before_commands())
                self._check()
            view = confiner.view(confinement)
            wrapped = confiner.wrap(launch, view, cleanup)
            running = _Running(command, confinement == "workspace", Covers(view))
            self._running.append(running)
            if running.writes:
                self._note_running()
            return wrapped

        with ExitStack() as cleanup:
            try:
                yield await self._in_turn(prepare)
            finally:
                if running:
                    with anyio.CancelScope(shield=True):
                        await self._in_turn(partial(self._finish, running))

    def _finish(self, ended: _Running) -> None:
        try:
            if ended.writes:
                self._sweep()
        finally:
            self._running.remove(ended)
        if not self.has_writers:
            self._guard.note_all_swept()

    @asynccontextmanager
    async def unconfined(self) -> AsyncIterator[None]:
        """For an approved command, which must find no new guarded file, and not lose a `git clone` half way."""
        await self._in_turn(self._catch_up)
        await self.sweep()
        self._unconfined += 1
        try:
            yield
        finally:
            self._unconfined -= 1
            self._changed.fire()

    def _sweep(self) -> None:
        if self._confiner and self.has_writers:
            self._set_aside += self._guard.sweep(self._confiner.guarded_after_commands())
            self._check()
        else:
            self._refresh_and_check()

    def _refresh_and_check(self) -> None:
        if self._confiner and self._running:
            self._confiner.refresh(whole=True)
            self._check()

    def _check(self) -> None:
        """Find the commands that can reach what they should not. Call it after each refresh of the survey."""
        assert self._confiner
        arrived = self._confiner.survey.take_arrived()
        if not self._running:
            return
        secrets, guarded = self._confiner.secrets(), self._guard.protected()
        for running in self._running:
            if not running.exposed:
                running.covers.forget_replaced(arrived)
                running.exposed = running.covers.exposed(secrets, guarded, is_job=running.command.is_job)
        if self.has_writers:
            self._note_running()

    def _note_running(self) -> None:
        """What commands can write is less than the workspace if that is the home folder."""
        self._guard.note_running(sorted({path for running in self._running for path in running.covers.writable}))

    async def sweep(self) -> None:
        """Set aside the guarded files that running commands have made. Call it too when one has become a job."""
        if self._running:
            await self._in_turn(self._sweep)

    async def watch(self, after_sweep: Callable[[], None]) -> None:
        """Keeps secrets and guarded files from the commands that are still running. It never returns."""
        await self._in_turn(self._catch_up)
        await self._changed.until(lambda: self._confiner)
        after_sweep()  # An earlier bridge may have left some.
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
            await self._changed.until(lambda: self._running and self._confiner)
            assert self._confiner
            if self._confiner.survey.is_all_watched:
                await anyio.wait_readable(self._confiner.survey.watch.descriptor)
            else:
                await anyio.sleep(_UNWATCHED_S)
            self._needs_sweep = True
            await self._in_turn(self._refresh_and_check)
            await anyio.sleep(_BETWEEN_CHECKS_S)

    def take_set_aside(self) -> list[SetAside]:
        """What has been set aside since the last call."""
        taken = self._set_aside[:]
        del self._set_aside[: len(taken)]  # A sweep may be adding to the list in its thread.
        return taken

    async def put_back(self, item: SetAside) -> None:
        """For when the user agrees. Raises `OSError`, and then the file stays at `item.kept_at`."""
        await self._end_those_in_reach(str(item.path), known_guarded=True)
        await self._in_turn(lambda: self._guard.put_back(item))

    async def note_decided(self, item: SetAside) -> None:
        """Until then, each new bridge that opens the session gives the file again."""
        await self._in_turn(lambda: self._guard.note_decided(item))

    async def expect(self, path: Path) -> None:
        """Call it before an approved write. No running command then gets at the file, or is taken for its maker."""
        await self._end_those_in_reach(str(path), known_guarded=False)
        if self.has_writers:
            await self._in_turn(lambda: self._guard.expect(str(path)))

    async def _end_those_in_reach(self, path: str, *, known_guarded: bool) -> None:
        """For a file that we are about to make ourselves, so that it is not exposed even for a moment."""

        def find() -> None:
            for running in self._running:
                if running.covers.would_expose(path, known_guarded=known_guarded):
                    running.exposed = running.exposed or path

        if self._running:
            await self._in_turn(find)
            await self._changed.until(lambda: not any(running.exposed for running in self._running))

    def _close(self, problem: str) -> None:
        confiner, self._confiner, self._problem = self._confiner, None, problem
        if confiner:
            confiner.close()

    async def aclose(self) -> None:
        """Call it when the commands and `watch` have ended. The folder stays."""
        await self._in_turn(lambda: self._close("The session has ended."))
