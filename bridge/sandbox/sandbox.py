"""A session's sandbox, as the rest of the bridge uses it."""

import os
from collections.abc import AsyncIterator, Callable, Collection, Mapping
from contextlib import ExitStack, asynccontextmanager, suppress
from functools import partial
from pathlib import Path

import anyio
import anyio.to_thread

from bridge.environment import is_on
from bridge.host.tree import Launch
from bridge.sandbox.backends import Choice, choose
from bridge.sandbox.confiner import Confiner
from bridge.sandbox.covers import Covers
from bridge.sandbox.self_test import self_test
from bridge.sandbox.set_aside import Guard, SetAside
from bridge.sandbox.view import Confinement, Unavailable, outermost
from bridge.sandbox.watcher import Command, Running, Watcher
from bridge.workspace.paths import is_below

SWITCHED_OFF = "RPI_ACP_NO_SANDBOX is set. Unset it to get the sandbox back."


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


class Sandbox:
    """Owns what a session's confined commands share, and the guarded files that were set aside from them.

    `folder` is private to the session. In `shared`, all sessions leave word for each other in case they are killed.
    `hidden` names folders that commands must not read even if they lie in the workspace, such as rpi's own.
    Nothing is done, and nothing is made, until the first call.

    The methods that are not async and start with `_` block. They run one at a time, in the watcher's turns.
    """

    def __init__(
        self, env: Mapping[str, str], roots: Collection[Path], folder: Path, hidden: Collection[Path], shared: Path
    ) -> None:
        self._env = env
        self._roots = roots
        self._folder = str(folder)
        self._hidden = [str(path) for path in hidden]
        self._guard = Guard(roots, folder / "set-aside", shared)
        self._confiner: Confiner | None = None
        self._problem: str | None = None
        self._set_aside: list[SetAside] = []
        self._watcher = Watcher(lambda: self._confiner, self._guard, self._set_aside.extend)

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
                self._watcher.check(confiner)

    async def problem(self) -> str | None:
        """Why this session's commands cannot be confined and what to do about it, or None if they can."""
        if not (self._confiner or self._problem):
            try:
                await self._watcher.in_turn(self._ready)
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
        return self._watcher.has_writers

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
        running: Running | None = None

        def prepare() -> Launch:
            nonlocal running
            confiner = self._ready()
            confiner.allow_reading(list(map(str, readable)))
            self._catch_up()
            self._watcher.before_start(confiner)
            view = confiner.view(confinement)
            wrapped = confiner.wrap(launch, view, cleanup)
            running = Running(command, confinement == "workspace", Covers(view))
            self._watcher.add(running)
            return wrapped

        with ExitStack() as cleanup:
            try:
                yield await self._watcher.in_turn(prepare)
            finally:
                if running:
                    with anyio.CancelScope(shield=True):
                        await self._watcher.in_turn(partial(self._watcher.remove, running))

    @asynccontextmanager
    async def unconfined(self) -> AsyncIterator[None]:
        """For an approved command, which must find no new guarded file, and not lose a `git clone` half way."""
        await self._watcher.in_turn(self._catch_up)
        await self.sweep()
        with self._watcher.unconfined():
            yield

    async def sweep(self) -> None:
        """Set aside the guarded files that running commands have made. Call it too when one has become a job."""
        await self._watcher.sweep()

    async def watch(self, after_sweep: Callable[[], None]) -> None:
        """Keeps secrets and guarded files from the commands that are still running. It never returns."""
        await self._watcher.in_turn(self._catch_up)
        await self._watcher.watch(after_sweep)

    def take_set_aside(self) -> list[SetAside]:
        """What has been set aside since the last call."""
        taken = self._set_aside[:]
        del self._set_aside[: len(taken)]  # A sweep may be adding to the list in its thread.
        return taken

    async def put_back(self, item: SetAside) -> None:
        """For when the user agrees. Raises `OSError`, and then the file stays at `item.kept_at`."""
        await self._watcher.end_those_in_reach(str(item.path), known_guarded=True)
        await self._watcher.in_turn(lambda: self._guard.put_back(item))

    async def note_decided(self, item: SetAside) -> None:
        """Until then, each new bridge that opens the session gives the file again."""
        await self._watcher.in_turn(lambda: self._guard.note_decided(item))

    async def expect(self, path: Path) -> None:
        """Call it before an approved write. No running command then gets at the file, or is taken for its maker."""
        await self._watcher.end_those_in_reach(str(path), known_guarded=False)
        if self.has_writers:
            await self._watcher.in_turn(lambda: self._guard.expect(str(path)))

    def _close(self, problem: str) -> None:
        confiner, self._confiner, self._problem = self._confiner, None, problem
        if confiner:
            confiner.close()

    async def aclose(self) -> None:
        """Call it when the commands and `watch` have ended. The folder stays."""
        await self._watcher.in_turn(lambda: self._close("The session has ended."))
