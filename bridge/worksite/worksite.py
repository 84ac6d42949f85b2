"""The owner of a session's files, sandbox and checkpoints, and a command's whole path through them."""

import os
from collections.abc import Callable, Iterable, Mapping
from contextlib import AsyncExitStack, suppress
from pathlib import Path

import anyio
from anyio.abc import TaskGroup
from anyio.to_thread import run_sync

from bridge.checkpoints.checkpoints import Checkpoints
from bridge.config import Config
from bridge.editor.protocol import Editor
from bridge.errors import BridgeError
from bridge.host.tasks import background
from bridge.importing import import_in_thread
from bridge.permissions.disk import LocalDisk
from bridge.permissions.permissions import Permissions
from bridge.permissions.situation import Surroundings
from bridge.rpi.project import Project
from bridge.sandbox import cache_limits
from bridge.sandbox.backend import NoSandbox
from bridge.sandbox.environment import hidden_variables
from bridge.sandbox.sandbox import Sandbox
from bridge.sandbox.self_test import proven_programs
from bridge.store.folder import SessionFolder
from bridge.tools.files import Files
from bridge.tools.running import RunningWork
from bridge.tools.tool import CallFailed, ToolOutput
from bridge.tools.web_fetch import WebFetch
from bridge.worksite import job_news, limits, refusals, results
from bridge.worksite.confinement import Confinement
from bridge.worksite.connections import Connections
from bridge.worksite.jobs import Job
from bridge.worksite.keep_question import KeepQuestion
from bridge.worksite.masks import Masks
from bridge.worksite.shell import Shell, with_no_editor
from bridge.worksite.tracker import Tracker
from bridge.workspace.git import Git
from bridge.workspace.neighbours import Neighbours
from bridge.workspace.paths import Workspace, is_below, parents
from bridge.workspace.run_later import RunLater
from bridge.workspace.undecided import Undecided

_LULL_S = 0.05  # By then the model has its prompt, and is thinking.
_UNDECIDED = (
    "This did not run. New files that other programs would run have appeared, and the user has not said whether to "
    "keep them. End your turn, so that they are asked again."
)


class Outdated(Exception):
    """The command's ruling counted on checkpoints that do not hold what they did. Nothing has run."""


class Worksite:
    """Owns the files, the sandbox, the checkpoints and the list of running work. Any number of agents may use it.

    `project` gives the project as far as it is trusted. All work ends when `tasks` is cancelled, or on `aclose`.
    """

    def __init__(
        self,
        config: Config,
        folder: SessionFolder,
        workspace: Workspace,
        real_roots: list[str],
        editor: Editor,
        permissions: Permissions,
        project: Callable[[], Project],
        tasks: TaskGroup,
        named_in_settings: Callable[[], Iterable[str]] = tuple,
    ) -> None:
        # The parts share these two lists, and so see a folder that is added.
        self._spelled_roots = roots = list(permissions.folders().workspace)
        self.roots = real_roots = list(real_roots)
        self.folder = folder
        self.running = RunningWork()
        self.jobs: list[Job] = []  # Including those that have ended.
        self._editor = editor
        self._permissions = permissions
        self._project = project
        self._tasks = tasks
        git = Git(config.env, roots)
        run_later = RunLater(git, config.env, roots, lambda: project().run_by_rpi)
        self._disk = LocalDisk(git, run_later)
        self._neighbours = Neighbours(config.reports_folder, real_roots)
        undecided = Undecided(config.undecided_folder, real_roots)
        self.environment = with_no_editor(project().settings.command_environment)
        self._shell = Shell(Path(workspace.real_cwd), self.environment, tasks)

        self._hidden_variables = hidden_variables(self.environment)
        self.masks = Masks(
            git,
            workspace.real_cwd,
            lambda: (rule.value for rule in permissions.rules.all() if rule.reach == "sandboxSecret" and rule.allow),
        )
        self._missed: frozenset[str] = frozenset()  # The secret files that programs have opened in vain.

        def in_turn() -> bool:
            return self.checkpoints.is_in_turn

        def prefix() -> str:
            return project().settings.shell_command_prefix or ""

        def open_sandbox() -> Sandbox:
            private, hidden = str(folder.path / ".sandbox"), (str(config.agent_dir), str(config.session_dir))
            undecided.take_over(folder.path)
            backend = proven_programs(config.env, roots).make(private)
            return Sandbox(backend, config.env, roots, private, hidden, run_later, git, config.caches_folder, prefix)

        self.confinement = Confinement(open_sandbox, self.running, self._neighbours, undecided, git)
        self.checkpoints = Checkpoints(
            roots,
            folder.path,
            config.checkpoint_store,
            config.env,
            git,
            self._neighbours,
            editor.notice,
            folder.began_in,
        )
        self.files = Files(
            workspace,
            real_roots,
            lambda: editor.files if folder.record.editor_files else None,
            editor.client.habits,
            self.running,
            self._file_meant,
        )
        self.tracker = Tracker(self.running, self.checkpoints, self.confinement, self._neighbours)
        self.keep_question = KeepQuestion(
            self.running, self.confinement, self.tracker, permissions, editor, workspace, in_turn
        )
        self.connections = Connections(config.env, config.agent_dir, named_in_settings, permissions, editor, in_turn)
        self.web = WebFetch(config.env, self.connections.is_reserved)
        self.expects_commands = anyio.Event()
        self._closing = anyio.Event()
        self._closed = anyio.Event()
        tasks.start_soon(self._look_after)

    async def run(self, job: Job, *, judged_with: Surroundings | None = None) -> ToolOutput:
        """A command's whole path. Raises `Outdated` if there is less to undo with than it was `judged_with`."""
        if not job.changes_files:
            await self.running.wait_for_turn(job.owner, may_write=False)
        if self._closing.is_set():
            raise CallFailed("The session has ended.")
        if not await self.keep_question.settle():
            raise CallFailed(_UNDECIDED)
        self.running.add(job)
        try:
            unheld = await self.tracker.snapshot_before(job)
            if judged_with and unheld.keys() - judged_with.unheld.keys():
                raise Outdated
            job.call.started()
            async with AsyncExitStack() as stack:
                prefix = self._project().settings.shell_command_prefix
                launch = await stack.enter_async_context(await self._shell.launch_for(job.script(prefix)))
                if job.access:
                    launch = await self.confinement.confine(job, launch, unheld, self.connections)
                await self._shell.run(job, launch)
            exit_code = job.exit_code
            if not job.gone.is_set():
                await self._make_job(job)
        except OSError as error:
            return await self._why_not_started(job, error)
        finally:
            with anyio.CancelScope(shield=True):
                job.output.end_live()
                job.call.output_ended()
                await self.confinement.sweep(None if job.number else job)
                await self.tracker.snapshot_after(job)
                await self._follow_or_leave(job)
        await self.connections.answered(job)
        await self.keep_question.settle()
        return await self._report(job, exit_code, unheld)

    async def _make_job(self, job: Job) -> None:
        self.jobs.append(job)
        job.go_on(job_news.next_number(self.folder))
        await job_news.begin(self.folder, job)
        await job.output.log.keep(rolling=True)
        await self.connections.open_ports(job)

    async def _follow_or_leave(self, job: Job) -> None:
        """The command leaves the list, unless it goes on as a job."""
        if job.number:
            self._tasks.start_soon(self._follow, job)
            self.running.changed.fire()
        else:
            await self._leave(job)

    async def _follow(self, job: Job) -> None:
        with anyio.CancelScope(shield=True):  # What cancels this task ends the job's processes too.
            await job.gone.wait()
            job.output.log.add(job.last_line)
            await job.output.log.flush()
            await self.confinement.sweep(job)
            await self.tracker.end_recording(job)
            await self._leave(job)
        is_watched = job.owner in job.watchers  # Before the calls that wait for it have woken.
        if not self._closing.is_set():
            if job.why_protected:
                self._editor.notice(f"Job {job.number} {job.status}.", job.why_protected)
            remarks = None if is_watched else [job.why_protected, *await self.withheld(job, "", {})]
            await job_news.end(self.folder, job, remarks)

    async def _leave(self, job: Job) -> None:
        self.connections.end(job)
        await self.confinement.remove_placeholders()
        if job.access:
            await run_sync(job.held.close)
        if (sandbox := self.confinement.sandbox) and not job.access:
            sandbox.caches.doubt()
        elif sandbox and job.access and job.access.caches:
            self._tasks.start_soon(run_sync, cache_limits.trim, sandbox.caches.folder, self._closing.is_set)
        self.running.remove(job)
        job.ended.set()
        job.output.log.grown.fire()

    async def _why_not_started(self, job: Job, error: OSError) -> ToolOutput:
        if await anyio.Path(self._shell.cwd).is_dir():
            return results.not_started(job, error)
        return ToolOutput([f"Working directory does not exist: {self._shell.cwd}\nCannot execute bash commands."], True)

    async def _report(self, job: Job, exit_code: int | None, unheld: Mapping[str, str]) -> ToolOutput:
        printed = await job.output.for_model()
        notes = [*await self.withheld(job, printed, unheld), *self.keep_question.take_news()]
        return results.result_of(job, exit_code, printed, notes)

    async def withheld(self, job: Job, printed: str, unheld: Mapping[str, str]) -> list[str]:
        """What the command lacked that it would have had in the user's terminal."""
        if not (sandbox := self.confinement.sandbox):
            return []
        cwd = str(self._shell.cwd)
        if not job.access and (view := self.confinement.latest_view):
            return await run_sync(refusals.for_unconfined, job.request.command, view)
        others = {each.number: each.request.command for each in self.jobs if not each.ending and each is not job}
        await run_sync(sandbox.backend.catch_up)
        if job.runs_programs:
            self._missed |= {path for opened in set(job.opened) for path in (opened, *parents(opened))}
        return await run_sync(refusals.for_confined, job, printed, cwd, unheld, others, self._hidden(sandbox))

    def _hidden(self, sandbox: Sandbox) -> list[str]:
        return sorted({*self._hidden_variables, *sandbox.installed.prefix.hidden_variables})

    async def surroundings(self, *, with_view: bool = True, after_snapshot: bool = False) -> Surroundings:
        """What the policy needs to know. Without `with_view`, the latest view must do, if there has been one."""
        if with_view and self._permissions.mode != "bypass":
            await self.confinement.view(self._permissions.folders().readable)
        if after_snapshot:
            await self.checkpoints.look_again()
        return Surroundings(
            self._disk, self.confinement.latest_view, self.tracker.unheld(), self.confinement.secrets, self._missed
        )

    def _file_meant(self, path: str) -> str:
        """A new file in /tmp goes where this mode's commands will look for it. None goes into the project's caches."""
        if not (view := self.confinement.latest_view):
            return path
        meant = view.file_meant(path, os.path.lexists)
        goes_there = self._permissions.mode in ("auto", "plan") and is_below(meant, [view.scratch])
        return meant if goes_there or os.path.lexists(meant) else path

    async def limits(self) -> str:
        """What confined commands cannot do, in words for the model. It is empty if there is no sandbox."""
        view = await self.confinement.view(self._permissions.folders().readable)  # Even in `bypass`, for a sub-agent.
        if not (view and (sandbox := self.confinement.sandbox)):
            return ""
        rules = await run_sync(self._permissions.rules.all)
        return limits.describe(sandbox, self._hidden(sandbox), rules, in_auto=self._permissions.mode == "auto")

    async def add_folder(self, path: str) -> None:
        """A real path, which joins the workspace while the work goes on. Raises `BridgeError`."""
        lists = (self._spelled_roots, self.roots)
        for roots in lists:
            roots.append(path)
        try:
            await self.confinement.add_root(path)
        except NoSandbox as error:
            for roots in lists:
                roots.remove(path)
            raise BridgeError("command_failed", f"{path} was not added. {error}") from None
        await run_sync(lambda: self._neighbours.report(roots=list(self.roots)))
        await self.checkpoints.add_root(path)

    async def questions_answered(self) -> None:
        await self.connections.answered()
        await self.keep_question.answered()

    def withdraw_questions(self) -> None:
        """A question that no call waits for must not outlive a turn, or lie out of sight above the next."""
        self.keep_question.withdraw()
        self.connections.end_turn()

    async def _get_ready(self) -> None:
        """Does ahead what the first command would wait for."""
        await self.expects_commands.wait()
        await anyio.sleep(_LULL_S)
        if (sandbox := self.confinement.sandbox) and not self._closing.is_set():
            self.connections.start_early(sandbox.backend)
        with suppress(BridgeError):  # The first command meets it again, and reports it.
            await import_in_thread("bridge.permissions.command_policy")

    async def _look_after(self) -> None:
        try:
            async with background() as tasks:
                tasks.start_soon(self._get_ready)
                tasks.start_soon(self.confinement.watch)
                tasks.start_soon(self.connections.serve)
                tasks.start_soon(self.keep_question.ask_as_they_appear)
                await self._closing.wait()
        finally:
            self._closing.set()
            with anyio.CancelScope(shield=True):
                async with anyio.create_task_group() as stopping:
                    for job in (work for work in self.running if isinstance(work, Job) and work.is_started):
                        stopping.start_soon(job.kill_and_wait)
                await self._shell.aclose()
                await self.confinement.aclose()
                await self.checkpoints.aclose()
                await run_sync(self._neighbours.close)
            self._closed.set()

    async def aclose(self) -> None:
        self._closing.set()
        await self._closed.wait()
