"""A session's sandbox, as the rest of the bridge uses it."""

import os
from collections.abc import AsyncIterator, Callable, Collection, Mapping
from contextlib import ExitStack, asynccontextmanager
from pathlib import Path
from typing import TypeVar

import anyio
import anyio.to_thread

from bridge.host.tasks import Signal
from bridge.host.tree import Launch
from bridge.sandbox.backends import Choice, choose
from bridge.sandbox.confiner import Confiner
from bridge.sandbox.self_test import self_test
from bridge.sandbox.set_aside import SetAside
from bridge.sandbox.view import Confinement, Unavailable
from bridge.workspace.paths import is_below

SWITCHED_OFF = "RPI_ACP_NO_SANDBOX is set. Unset it to get the sandbox back."
_SETTLING_S = 0.25  # Lets `git init` or `mkdir .vscode && cp …` finish, so that what is set aside is whole.
_UNWATCHED_S = 1

T = TypeVar("T")


def _proven_choice(env: Mapping[str, str], roots: Collection[Path]) -> Choice:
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

    `folder` is private to the session. `hidden` names folders that commands must not read even if they lie in the
    workspace, such as rpi's own. Nothing is done, and nothing is made, until the first call.
    """

    def __init__(
        self, env: Mapping[str, str], roots: Collection[Path], folder: Path, hidden: Collection[Path] = ()
    ) -> None:
        self._env = env
        self._roots = roots
        self._folder = str(folder)
        self._hidden = [str(path) for path in hidden]
        self._confiner: Confiner | None = None
        self._problem: str | None = None
        self._lock = anyio.Lock(fast_acquire=True)
        self._writers = 0  # Confined commands and jobs that may write the workspace.
        self._unconfined = 0
        self._changed = Signal()
        self._set_aside: list[SetAside] = []

    async def _in_turn(self, work: Callable[[], T]) -> T:
        async with self._lock:
            return await anyio.to_thread.run_sync(work)

    def _ready(self) -> Confiner:
        if not (self._confiner or self._problem):
            try:
                backend = _proven_choice(self._env, self._roots).make(self._folder)
                self._confiner = Confiner(backend, self._env, list(map(str, self._roots)), self._folder, self._hidden)
                self._set_aside += self._confiner.recover()
            except OSError as error:
                self._close(str(error) if isinstance(error, Unavailable) else f"The sandbox cannot be set up: {error}")
        if not self._confiner:
            raise Unavailable(self._problem)
        return self._confiner

    async def problem(self) -> str | None:
        """Why this session's commands cannot be confined and what to do about it, or None if they can."""
        if not (self._confiner or self._problem):
            try:
                await self._in_turn(self._ready)
            except Unavailable as error:
                return str(error)
            self._changed.fire()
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
        return bool(self._writers)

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
        return (
            f"It can write only {writes if confinement == 'workspace' else '$TMPDIR'}. It cannot read the home "
            "folder or secret files such as .env, so a search that names one as denied is otherwise complete. "
            f"It has {self._confiner.backend.network if self._confiner else 'no network'}."
        )

    @asynccontextmanager
    async def confine(
        self, launch: Launch, confinement: Confinement, readable: Collection[Path] = ()
    ) -> AsyncIterator[Launch]:
        """Stay in the block until the command's last process has ended. Raises `OSError` if it cannot be confined."""
        writing = False

        def prepare() -> Launch:
            nonlocal writing
            confiner = self._ready()
            confiner.allow_reading(list(map(str, readable)))
            if self._writers:
                self._sweep()
            else:
                confiner.accept_guarded()
            wrapped = confiner.wrap(launch, confinement, cleanup)
            writing = confinement == "workspace"
            self._writers += writing
            if writing:
                confiner.guard.note_running()
            return wrapped

        def finish() -> None:
            self._sweep()
            self._writers -= 1
            if self._confiner and not self._writers:
                self._confiner.guard.journal.note_all_swept()

        with ExitStack() as cleanup:
            try:
                wrapped = await self._in_turn(prepare)
                self._changed.fire()
                yield wrapped
            finally:
                if writing:
                    with anyio.CancelScope(shield=True):
                        await self._in_turn(finish)

    @asynccontextmanager
    async def unconfined(self) -> AsyncIterator[None]:
        """For an approved command, which must find no new guarded file, and not lose a `git clone` half way."""
        await self.sweep()
        self._unconfined += 1
        try:
            yield
        finally:
            self._unconfined -= 1
            self._changed.fire()

    def _sweep(self) -> None:
        if self._confiner and self._writers:
            self._set_aside += self._confiner.sweep()

    def _note_running(self) -> None:
        if self._confiner and self._writers:
            self._confiner.guard.note_running()

    async def sweep(self) -> None:
        if self._writers:
            await self._in_turn(self._sweep)

    async def watch(self, after_sweep: Callable[[], None]) -> None:
        """Sets aside new guarded files while commands that may write are still running. It never returns."""
        await self._changed.until(lambda: self._confiner)
        after_sweep()  # An earlier bridge may have left some.
        while True:
            await self._changed.until(lambda: self._writers and self._confiner)
            assert self._confiner
            if self._confiner.survey.is_all_watched:
                await anyio.wait_readable(self._confiner.survey.watch.descriptor)
                await self._in_turn(self._note_running)
                await anyio.sleep(_SETTLING_S)
            else:
                await anyio.sleep(_UNWATCHED_S)
            while self._unconfined:
                await self._in_turn(self._note_running)
                with anyio.move_on_after(_UNWATCHED_S):
                    await self._changed.until(lambda: not self._unconfined)
            await self.sweep()
            await self._in_turn(self._note_running)
            after_sweep()

    def take_set_aside(self) -> list[SetAside]:
        """What has been set aside since the last call."""
        taken = self._set_aside[:]
        del self._set_aside[: len(taken)]  # A sweep may be adding to the list in its thread.
        return taken

    async def put_back(self, item: SetAside) -> None:
        """For when the user agrees. Raises `OSError`, and then the file stays at `item.kept_at`."""
        await self._in_turn(lambda: self._ready().guard.put_back(item))

    async def note_decided(self, item: SetAside) -> None:
        """Until then, each new bridge that opens the session gives the file again."""
        await self._in_turn(lambda: self._ready().guard.journal.note_decided(item.kept_at.parent))

    async def expect(self, path: Path) -> None:
        """Call it before an approved write, so that a guarded file is not taken for a running job's work."""
        if self._writers:
            await self._in_turn(lambda: self._ready().guard.expect(str(path)))

    def _close(self, problem: str) -> None:
        confiner, self._confiner, self._problem = self._confiner, None, problem
        if confiner:
            confiner.close()

    async def aclose(self) -> None:
        """Call it when the commands and `watch` have ended. The folder stays."""
        await self._in_turn(lambda: self._close("The session has ended."))
