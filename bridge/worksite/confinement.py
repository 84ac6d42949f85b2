"""Confining a worksite's commands, and keeping secrets and guarded files from those that are running.

A new guarded file is the user's if they have committed or approved it. Any other is *undecided* until they answer. It
is set aside only if a command in the foreground is all that can have made it. Otherwise it stays where it is, because
it may well be the user's, and the commands that could change it are stopped.
"""

import dataclasses
import os
import time
from collections.abc import Callable, Collection, Iterator, Sequence
from contextlib import suppress
from typing import TypeVar

import anyio
from anyio.to_thread import run_sync
from msgspec.structs import replace

from bridge.host.files import CLOCK_TICK_NS
from bridge.host.tasks import Signal, background
from bridge.host.tree import Launch
from bridge.sandbox import cache_limits
from bridge.sandbox.backend import NoSandbox
from bridge.sandbox.guarded_names import GuardedNames
from bridge.sandbox.mounts import Mounts
from bridge.sandbox.sandbox import Sandbox
from bridge.sandbox.view import View
from bridge.tools.running import RunningWork
from bridge.worksite.connections import Connections
from bridge.worksite.jobs import Job
from bridge.workspace.access import Access
from bridge.workspace.git import Git, repository_of
from bridge.workspace.guarded import PLACEHOLDERS
from bridge.workspace.links import is_empty_folder
from bridge.workspace.neighbours import ConfinedWriters, Neighbours
from bridge.workspace.paths import is_below, outermost
from bridge.workspace.undecided import Undecided, UndecidedFile

T = TypeVar("T")

_SETTLING_S = 0.25  # Lets `git init` or `mkdir .vscode && cp …` finish, so that what is set aside is whole.
_BETWEEN_CHECKS_S = 0.05  # A build changes folders all the time.
_UNWATCHED_S = 1  # How often folders are looked at where the system does not report their changes.


class Confinement:
    """Owns the sandbox, which is opened on first use, and the turns in which threads use it.

    The methods that are not async and start with `_` block, and run in such a turn.
    """

    def __init__(
        self,
        open_sandbox: Callable[[], Sandbox],
        running: RunningWork,
        neighbours: Neighbours,
        undecided: Undecided,
        git: Git,
    ) -> None:
        self.sandbox: Sandbox | None = None
        self.problem = ""  # Why there is none, and what to do about it.
        self.latest_view: View | None = None
        self.secrets: list[str] = []  # The project's, as of that view.
        self.linked: list[str] = []  # The workspace's files that also have a name outside it.
        self.has_news = False  # A file has become undecided since `undecided_files` was last called.
        self.changed = Signal()
        self._open_sandbox = open_sandbox
        self._running = running
        self._neighbours = neighbours
        self._undecided = undecided
        self._git = git
        self._names = GuardedNames()
        self._lock = anyio.Lock(fast_acquire=True)
        self._swept_at = 0.0

    @property
    def _confined(self) -> list[tuple[Job, Mounts]]:
        return [(work, work.mounts) for work in self._running if isinstance(work, Job) and work.mounts]

    @property
    def writers(self) -> list[Job]:
        return [job for job, mounts in self._confined if mounts.writable]

    async def _in_turn(self, work: Callable[[], T]) -> T:
        """Any of the work may find a file exposed."""
        async with self._lock:
            try:
                return await run_sync(work)
            finally:
                for job, mounts in self._confined:
                    if mounts.exposed:
                        job.kill_to_protect(mounts.exposed)
                self.changed.fire()

    def _ready(self) -> Sandbox:
        if not (self.sandbox or self.problem):
            try:
                self.sandbox = self._open_sandbox()
                self.sandbox.refresh()
            except OSError as error:
                self._close(str(error) if isinstance(error, NoSandbox) else f"The sandbox cannot be set up: {error}")
        if not self.sandbox:
            raise NoSandbox(self.problem)
        return self.sandbox

    async def view(self, folders: Sequence[str]) -> View | None:
        """What a command that only reads would see now. None if there is no sandbox."""

        def look() -> View:
            self._check(sandbox := self._ready())
            self.secrets = sandbox.project_secrets()
            return sandbox.view(Access(folders=tuple(folders)))

        with suppress(NoSandbox):
            self.latest_view = None if self.problem else await self._in_turn(look)
        return self.latest_view

    async def add_root(self, root: str) -> None:
        """Its guarded files are the user's, since no command could write there. Raises `NoSandbox`."""
        await self._in_turn(lambda: self._names.accept(self.sandbox.add_root(root)) if self.sandbox else None)

    async def part_from_stores(self) -> None:
        """Before a command that may write. It brings `linked` up to date."""

        def part() -> None:
            self._check(sandbox := self._ready())
            self.linked = sandbox.part_from_stores()

        await self._in_turn(part)

    async def confine(self, job: Job, launch: Launch, unheld: Collection[str], connections: Connections) -> Launch:
        """Raises `OSError` if it cannot be confined."""
        access = job.access
        assert access
        variables, proxy_port = dict[str, str](), 0
        if access.network:
            sandbox = self.sandbox or await self._in_turn(self._ready)
            variables, proxy_port = await connections.begin(job, sandbox.backend)

        def prepare() -> Launch:
            sandbox = self._ready()
            if access.git:
                return sandbox.wrap_git(replace(launch, argv=[self._git.program or "git", *access.git]), job.held)
            placeholders = self._make_placeholders(sandbox) if access.writes_workspace and job.may_linger else []
            if access.writes_workspace and not self.writers:
                self._names.accept(sandbox.guarded_before_commands(), only=True)
                self._swept_at = time.time()
            self._names.accept(placeholders)
            self._check(sandbox)
            if access.caches:
                job.held.enter_context(cache_limits.in_use(sandbox.caches.folder))
            view = sandbox.view(access, unheld, job.request.command)
            job.view = dataclasses.replace(
                view,
                variables={**view.variables, **variables},
                proxy_port=proxy_port,
                has_hosts=bool(job.request.hosts),
            )
            wrapped = sandbox.wrap(launch, job.view, job.held, job.opened)
            job.mounts = Mounts(job.view)
            self._report()
            return wrapped

        return await self._in_turn(prepare)

    async def sweep(self, ended: Job | None = None) -> None:
        """Deal with the guarded files that have appeared. After that, the command that has `ended` counts no more."""

        def sweep() -> None:
            try:
                self._sweep(ended)
            finally:
                if ended:
                    ended.mounts = None
                self._report()

        if self.writers or (self._confined and not ended):
            await self._in_turn(sweep)
        elif ended:
            ended.mounts = None

    def _sweep(self, ended: Job | None = None) -> None:
        if not (sandbox := self.sandbox):
            return
        if writers := self.writers:
            since, self._swept_at = self._swept_at, time.time()
            new = self._names.new_among(sandbox.guarded_after_commands())
            reports = [self._neighbours.own, *self._neighbours.others()] if new else []
            approved = [path for each in reports for path, until in each.approved.items() if until >= since]
            placeholders = [path for each in reports for path in each.placeholders if is_empty_folder(path)]
            is_alone = all(each.unconfined_until < since for each in reports)
            for path in new:
                if any(is_below(each, [path]) for each in approved) or path in placeholders or self._is_committed(path):
                    continue
                with suppress(OSError):  # It is gone again, or the disk is full. Then it stays, and its maker stops.
                    self.has_news = True
                    file = self._undecided.add(path)
                    if is_alone and any(not job.number for job in writers):
                        self._undecided.set_aside(file)
            self._names.accept(new)
            self._names.mend_links()
        self._check(sandbox, ended)

    def _is_committed(self, path: str) -> bool:
        """Whether a checkout may have brought it."""
        if not (repository := repository_of(os.path.dirname(path))):
            return False
        is_in_workspace = is_below(repository.top, self._neighbours.own.roots)
        if is_in_workspace and f"{repository.top}/.git" not in self._names.with_links:
            return False  # The repository is as new as the file.
        return bool(self._git.committed_among([path]))

    def _check(self, sandbox: Sandbox, ended: Job | None = None) -> None:
        """Bring the survey up to date, and find the commands that can reach what they should not."""
        confined = [(job, mounts) for job, mounts in self._confined if job is not ended]
        sandbox.refresh(whole=bool(confined or ended))
        arrived = sandbox.survey.take_arrived()
        sockets = sandbox.users_sockets([path for _, mounts in confined for path in mounts.shown]) if confined else []
        for job, mounts in confined:
            assert job.access
            secrets = sandbox.secrets_kept_from(job.access)
            mounts.look_for_exposed(arrived, secrets, self._names.real_paths, is_job=bool(job.number))
            mounts.look_for_sockets(sockets)

    def _report(self) -> None:
        """What another bridge needs to know if we are killed."""
        writable = sorted({path for _, mounts in self._confined for path in mounts.writable})
        earlier = self._neighbours.own.confined
        since = earlier.since if earlier else (time.time_ns() - CLOCK_TICK_NS) / 1e9
        self._neighbours.report(confined=ConfinedWriters(writable, self._names.with_links, since) if writable else None)

    def _make_placeholders(self, sandbox: Sandbox) -> list[str]:
        """A mount needs something to lie on. Those of other threads are shared, and the last to end removes them."""
        theirs = {path for each in self._neighbours.others() for path in each.placeholders}
        paths = (os.path.join(root, name) for root in sandbox.project_roots for name in PLACEHOLDERS)
        wanted = [path for path in paths if path in theirs or not os.path.lexists(path)]
        self._neighbours.report(placeholders=sorted({*self._neighbours.own.placeholders, *wanted}))
        for path in wanted:
            with suppress(OSError):
                os.mkdir(path)
        return wanted

    async def remove_placeholders(self) -> None:
        def remove() -> None:
            if not self.writers:
                self._remove_unshared(self._neighbours.own.placeholders)
                self._neighbours.report(placeholders=[])

        if self._neighbours.own.placeholders:
            await self._in_turn(remove)

    def _remove_unshared(self, placeholders: Collection[str]) -> None:
        for path in set(placeholders).difference(*(each.placeholders for each in self._neighbours.others())):
            with suppress(OSError):  # The user has put something in it.
                os.rmdir(path)

    async def undecided_files(self) -> list[UndecidedFile]:
        """After a sweep, and after catching up with the commands of bridges that were killed."""

        def find() -> list[UndecidedFile]:
            if self.writers:
                self._sweep()
                self._report()
            with suppress(OSError):  # With no sandbox, that waits for another thread.
                self._catch_up()
            self.has_news = False
            return self._undecided.files()

        return await self._in_turn(find)

    def _catch_up(self) -> None:
        if runs := self._neighbours.killed_runs():
            sandbox = self._ready()
            guarded = sandbox.guarded_after_commands() if self.writers else sandbox.guarded_before_commands()
            self._names.accept(path for path in guarded if not any(run.may_have_made(path) for run in runs))
            for path in outermost(guarded):
                if any(run.may_have_made(path) for run in runs) and not self._is_committed(path):
                    self._undecided.add(path)
        if left := self._neighbours.note_caught_up():
            self._remove_unshared(set(left).difference(self._neighbours.own.placeholders))

    async def decide(self, files: Sequence[UndecidedFile], *, keep: bool) -> dict[str, str]:
        """Carry out the user's answer. Gives the paths for which that failed, each with the reason."""

        def carry_out() -> Iterator[tuple[str, str]]:
            for file in files:
                try:
                    if not file.note.exists():  # They have answered in another thread.
                        continue
                    if keep and file.is_set_aside:
                        self._undecided.put_back(file)
                    elif not keep and not file.is_set_aside:
                        self._undecided.set_aside(file)
                    self._names.accept([file.path])
                except OSError as error:
                    yield file.path, str(error)
                if keep or file.is_set_aside:
                    self._undecided.forget(file)

        return await self._in_turn(lambda: dict(carry_out()))

    async def make_way(self, paths: Collection[str], *, known_guarded: bool) -> None:
        """For files that we are about to make ourselves. The commands that could then reach one are ended first."""

        def find() -> None:
            for _, mounts in self._confined:
                reached = (path for path in paths if mounts.would_expose(path, known_guarded=known_guarded))
                mounts.exposed = mounts.exposed or next(reached, None)

        if self._confined:
            await self._in_turn(find)
            for job in [job for job, mounts in self._confined if mounts.exposed]:
                await job.gone.wait()

    async def watch(self) -> None:
        """Checks and sweeps whenever the workspace changes while a command runs. It never returns."""
        changed = anyio.Event()

        async def sweep_after_changes() -> None:
            nonlocal changed
            while True:
                await changed.wait()
                await anyio.sleep(_SETTLING_S)
                changed = anyio.Event()
                if self.writers:
                    await self.sweep()

        async with background() as tasks:
            tasks.start_soon(sweep_after_changes)
            while True:
                await self.changed.until(lambda: self._confined)
                sandbox = self.sandbox
                assert sandbox
                if sandbox.survey.is_all_watched:
                    await anyio.wait_readable(sandbox.survey.watch.descriptor)
                else:
                    await anyio.sleep(_UNWATCHED_S)
                if self._confined:
                    changed.set()
                    await self._in_turn(lambda: self._check_and_report(sandbox))  # noqa: B023
                    await anyio.sleep(_BETWEEN_CHECKS_S)

    def _check_and_report(self, sandbox: Sandbox) -> None:
        self._check(sandbox)
        self._report()

    def _close(self, problem: str) -> None:
        sandbox, self.sandbox, self.problem, self.latest_view = self.sandbox, None, problem, None
        if sandbox:
            sandbox.close()

    async def aclose(self) -> None:
        """Call it when the commands and `watch` have ended."""
        await self._in_turn(lambda: self._close("The session has ended."))
