"""The owner of a session's files, sandbox and checkpoints. Everything that changes a file goes through here."""

import asyncio
import os
import time
from collections.abc import AsyncIterator, Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import AsyncExitStack, asynccontextmanager, contextmanager, suppress
from dataclasses import replace
from pathlib import Path

import anyio
from anyio.abc import TaskGroup
from anyio.to_thread import run_sync
from msgspec import structs

from bridge.checkpoints.checkpoints import Checkpoints
from bridge.checkpoints.coverage import few_enough
from bridge.checkpoints.recording import CommandRecording, WriteRecording
from bridge.config import Config
from bridge.conversation.file_change import FileChange
from bridge.editor.protocol import Editor
from bridge.errors import BridgeError
from bridge.host.tasks import background
from bridge.permissions.disk import LocalDisk
from bridge.permissions.permissions import Expired, Permissions
from bridge.permissions.situation import Surroundings
from bridge.rpi.project import Project
from bridge.sandbox import cache_limits
from bridge.sandbox.backend import NoSandbox
from bridge.sandbox.environment import hidden_variables
from bridge.sandbox.hard_links import give_own_copy
from bridge.sandbox.sandbox import Sandbox
from bridge.sandbox.self_test import proven_programs
from bridge.store.folder import SessionFolder
from bridge.tools.bash import WaitRequest, seconds
from bridge.tools.file_state import is_same_text
from bridge.tools.files import Files
from bridge.tools.running import Owner, RunningWork, Work
from bridge.tools.text import forms
from bridge.tools.tool import Arguments, CallFailed, ToolOutput
from bridge.tools.web_fetch import WebFetch
from bridge.worksite import diffs, job_news, keep_question, limits, refusals, results
from bridge.worksite.confinement import Confinement
from bridge.worksite.connections import Connections
from bridge.worksite.jobs import Job
from bridge.worksite.masks import Masks, mark_in
from bridge.worksite.shell import Shell, with_no_editor
from bridge.workspace import tool_made
from bridge.workspace.git import Git
from bridge.workspace.neighbours import STILL, Neighbours
from bridge.workspace.paths import Workspace, is_below, parents
from bridge.workspace.run_later import RunLater
from bridge.workspace.undecided import Undecided

_MAX_ASKED_OF_EDITOR = 50
_PROGRESS_S = 1
_LINKED = "it also has a name outside the workspace"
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
        self._undecided = Undecided(config.undecided_folder, real_roots)
        self.environment = with_no_editor(project().settings.command_environment)
        self._shell = Shell(Path(workspace.real_cwd), self.environment, tasks)

        self._hidden_variables = hidden_variables(self.environment)
        self._masks = Masks(git, workspace.real_cwd)
        self._missed: frozenset[str] = frozenset()  # The secret files that programs have opened in vain.

        def prefix() -> str:
            return project().settings.shell_command_prefix or ""

        def open_sandbox() -> Sandbox:
            private, hidden = str(folder.path / ".sandbox"), (str(config.agent_dir), str(config.session_dir))
            self._undecided.take_over(folder.path)
            backend = proven_programs(config.env, roots).make(private)
            return Sandbox(backend, config.env, roots, private, hidden, run_later, git, config.caches_folder, prefix)

        self.confinement = Confinement(open_sandbox, self.running, self._neighbours, self._undecided, git)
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
        self.connections = Connections(
            config.env, config.agent_dir, named_in_settings, permissions, editor, lambda: self.checkpoints.is_in_turn
        )
        self.web = WebFetch(config.env, self.connections.is_reserved)
        self._asking = anyio.Lock(fast_acquire=True)
        self._asking_aside = anyio.CancelScope()  # Of a question that no call is waiting for.
        self._news: list[str] = []  # For whichever model hears from us next.
        self._closing = anyio.Event()
        self._closed = anyio.Event()
        tasks.start_soon(self._look_after)

    async def run(self, job: Job, *, judged_with: Surroundings | None = None) -> ToolOutput:
        """A command's whole path. Raises `Outdated` if there is less to undo with than it was `judged_with`."""
        if not job.changes_files:
            await self.running.wait_for_turn(job.owner, may_write=False)
        if self._closing.is_set():
            raise CallFailed("The session has ended.")
        if not await self.settle():
            raise CallFailed(_UNDECIDED)
        self.running.add(job)
        try:
            with self._showing_progress(job):
                unheld = await self._snapshot_before(job)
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
                self.jobs.append(job)
                job.go_on(job_news.next_number(self.folder))
                await job_news.begin(self.folder, job)
                await job.output.log.keep(rolling=True)
                await self.connections.open_ports(job)
        except OSError as error:
            return await self._why_not_started(job, error)
        finally:
            with anyio.CancelScope(shield=True):
                job.output.end_live()
                job.call.output_ended()
                await self.confinement.sweep(None if job.number else job)
                await self._snapshot_after(job)
        await self.connections.answered(job)
        await self.settle()
        return await self._report(job, exit_code, unheld)

    @contextmanager
    def _showing_progress(self, job: Job) -> Iterator[None]:
        """In the command's terminal, once a snapshot has taken a second. The model does not see it."""
        loop, start, lead = asyncio.get_running_loop(), self.checkpoints.files_read, "\n" if job.recording else ""

        timer: asyncio.TimerHandle

        def show() -> None:
            nonlocal timer, lead
            job.call.show_output(f"{lead}Saving a checkpoint: {self.checkpoints.files_read - start:,} files read")
            timer, lead = loop.call_later(_PROGRESS_S / 4, show), "\r"

        timer = loop.call_later(_PROGRESS_S, show)
        try:
            yield
        finally:
            timer.cancel()
            if lead == "\r":
                job.call.show_output("\n")

    async def _snapshot_before(self, job: Job) -> Mapping[str, str]:
        """Gives what an undo could not bring back, if the sandbox is to keep that from the command."""
        if not job.changes_files:
            return {}
        await self.checkpoints.ready()
        if writes_confined := bool(job.access and job.access.writes_workspace):
            await self.confinement.part_from_stores()
        job.recording = CommandRecording(job.request.command, bool(job.access), writes_git=not writes_confined)
        await self._record()
        return self._unheld() if writes_confined else {}

    async def _snapshot_after(self, job: Job) -> None:
        """The command leaves the list, unless it goes on as a job."""
        if isinstance(ended := job.recording, CommandRecording):
            job.recording = replace(ended, is_job=True, changes=[]) if job.number else None
            with self._showing_progress(job):
                await self._record()
            job.call.changed(await self._diffs_of(ended))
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
            await self._end_recording(job)
            await self._leave(job)
        is_watched = job.owner in job.watchers  # Before the calls that wait for it have woken.
        if not self._closing.is_set():
            if job.why_protected:
                self._editor.notice(f"Job {job.number} {job.status}.", job.why_protected)
            remarks = None if is_watched else [job.why_protected, *await self._withheld(job, "", {})]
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

    async def _record(self) -> None:
        await self.checkpoints.follow([work.recording for work in self.running if work.recording])

    async def _end_recording(self, work: Work) -> None:
        if work.recording:
            work.recording = None
            await self._record()

    async def _diffs_of(self, recording: CommandRecording) -> list[FileChange]:
        return await run_sync(diffs.for_card, recording.changes, self.checkpoints) if recording.changes else []

    async def _why_not_started(self, job: Job, error: OSError) -> ToolOutput:
        if await anyio.Path(self._shell.cwd).is_dir():
            return results.not_started(job, error)
        return ToolOutput([f"Working directory does not exist: {self._shell.cwd}\nCannot execute bash commands."], True)

    async def _report(self, job: Job, exit_code: int | None, unheld: Mapping[str, str]) -> ToolOutput:
        printed = await job.output.for_model()
        notes = [*await self._withheld(job, printed, unheld), *self.take_news()]
        return results.result_of(job, exit_code, printed, notes)

    async def _withheld(self, job: Job, printed: str, unheld: Mapping[str, str]) -> list[str]:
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

    async def masked(self, output: ToolOutput) -> ToolOutput:
        """Programs may have put the values in any file or log, so this is for the result of every tool of ours."""

        def mask() -> ToolOutput:
            self._masks.follow(
                each.value for each in self._permissions.rules.all() if each.reach == "sandboxSecret" and each.allow
            )
            parts = [self._masks.apply(part) if isinstance(part, str) else part for part in output.parts]
            return structs.replace(output, parts=parts)

        return await run_sync(mask)

    async def refuse_marks(self, arguments: Arguments) -> None:
        """Raises `CallFailed`. A model that writes back what it has read would put the mark in the value's place."""
        if (marks := self._masks.given) and (mark := await run_sync(mark_in, arguments, marks)):
            raise CallFailed(
                f"This did not run, because it holds {mark}, which only stands for a secret's value. "
                "Leave that part as it is, and change only the text around it."
            )

    async def stop_job(self, agent: Owner, number: int) -> ToolOutput:
        """The `stop_job` tool. It reaches only the agent's own jobs, and so needs no approval."""
        job = self._job(number)
        if job.owner is not agent:
            raise CallFailed(f"Job {number} is another agent's, so you cannot stop it.")
        with job.watched_by(agent):
            await job.stop()
        return await self._job_result(job, await job.output.for_model(), f"Job {number} {job.status}.")

    async def wait_job(self, agent: Owner, request: WaitRequest) -> ToolOutput:
        """The `wait_job` tool."""
        await self.running.wait_for_turn(agent, may_write=True)  # The call before may be about to become that job.
        job = self._job(request.job)
        with job.watched_by(agent):
            printed, found = await job.wait(agent, request.until, request.timeout_s)
        said = f"Job {job.number} {job.status}. {job.why_protected}".rstrip()
        if request.until:
            said += " It has printed that text." if found else " It has not printed that text."
        if not found and not job.ending:
            said += f" The wait ended after {seconds(request.timeout_s)}s."
        return await self._job_result(job, printed, said)

    def _job(self, number: int) -> Job:
        if job := next((job for job in self.jobs if job.number == number), None):
            return job
        running = ", ".join(str(job.number) for job in self.jobs if not job.ending) or "none"
        raise CallFailed(f"There is no job {number}. Running jobs: {running}.")

    async def _job_result(self, job: Job, printed: str, said: str) -> ToolOutput:
        notes = (f"[{note}]" for note in await self._withheld(job, printed, self._unheld()))
        return ToolOutput([results.paragraphs(printed, said, *notes)])

    @asynccontextmanager
    async def writing(self, owner: Owner, path: str, unsaved: bytes | None) -> AsyncIterator[None]:
        """Around an approved `write` or `edit` of this real path. No other may change that file meanwhile."""
        await self.running.changed.until(lambda: not any(path in work.approved for work in self.running))
        async with self.doing(work := Work(owner=owner, approved=(path,))):
            await run_sync(self._part_from_store, path)
            work.recording = WriteRecording(path, unsaved)
            await self._record()
            yield

    @asynccontextmanager
    async def changing_files(self, work: Work, title: str, shown: list[FileChange]) -> AsyncIterator[None]:
        """Around any other work that can change files. `shown` gets the changes, even after a cancel."""
        await self.checkpoints.ready()
        recording = CommandRecording(title)
        try:
            async with self.doing(work):
                work.recording = recording
                await self._record()
                yield
        finally:
            with anyio.CancelScope(shield=True):
                shown += await self._diffs_of(recording)

    @asynccontextmanager
    async def doing(self, work: Work, *, known_guarded: bool = False) -> AsyncIterator[None]:
        """Lists the work. No confined command then gets at its approved files, or is taken for their maker."""
        with self.running.listing(work):
            try:
                await self.confinement.make_way(work.approved, known_guarded=known_guarded)
                await self._report_approved(work, STILL)
                yield
            finally:
                with anyio.CancelScope(shield=True):
                    await self._end_recording(work)
                    await self._report_approved(work, time.time())

    async def _report_approved(self, work: Work, until: float) -> None:
        if work.approved:
            await run_sync(self._neighbours.report_approved, work.approved, until)

    def _part_from_store(self, path: str) -> None:
        """A change of a package's file must not reach the store that it is linked from."""
        with suppress(OSError):
            if os.lstat(path).st_nlink > 1 and tool_made.lies_in_one(path, self._neighbours.own.roots):
                give_own_copy(path)

    async def surroundings(self, *, with_view: bool = True, after_snapshot: bool = False) -> Surroundings:
        """What the policy needs to know. Without `with_view`, the latest view must do, if there has been one."""
        if with_view and self._permissions.mode != "bypass":
            await self.confinement.view(self._permissions.folders().readable)
        if after_snapshot:
            await self.checkpoints.look_again()
        return Surroundings(
            self._disk, self.confinement.latest_view, self._unheld(), self.confinement.secrets, self._missed
        )

    def _unheld(self) -> dict[str, str]:
        return few_enough({**dict.fromkeys(self.confinement.linked, _LINKED), **self.checkpoints.unheld})

    def _file_meant(self, path: str) -> str:
        """A new file in /tmp goes where this mode's commands will look for it. None goes into the project's caches."""
        if not (view := self.confinement.latest_view):
            return path
        meant = view.file_meant(path, os.path.lexists)
        goes_there = self._permissions.mode in ("auto", "plan") and is_below(meant, [view.scratch])
        return meant if goes_there or os.path.lexists(meant) else path

    async def with_unsaved_text(self, paths: Sequence[str]) -> list[str]:
        """Each look makes the editor load a file, so only some are looked at, and first those that the tools have used.

        An undo cannot destroy unsaved text, which stays in the editor.
        """
        likeliest = sorted(paths, key=lambda path: not self.files.has_used(path))[:_MAX_ASKED_OF_EDITOR]
        return [path for path in likeliest if await self._has_unsaved_text(path)]

    async def _has_unsaved_text(self, path: str) -> bool:
        """Whether the editor may hold text for this path that the disk has never had."""
        state = await self.files.look_for_unsaved(path)
        if state is None or state.on_disk is not None:
            return state is not None
        # Zed still gives the text of a file that a command has removed, and the file tools may never have seen it.
        given = forms.plain(state.in_editor or "")
        return not await self.checkpoints.has_held(path, lambda content: is_same_text(forms.decode(content), given))

    async def settle(self) -> bool:
        """Ask about the undecided guarded files, if there are any. False if some still lie in the project."""
        async with self._asking:
            if not (files := await self.confinement.undecided_files()):
                return True
            workspace, has_writers = self.files.workspace, bool(self.confinement.writers)
            keep = await keep_question.ask(files, self._permissions, workspace, has_writers=has_writers)
            if keep is None:
                self._news.append(keep_question.outcome(files, keep, {}))
                return all(await run_sync(lambda: [file.is_set_aside for file in files]))
            with anyio.CancelScope(shield=True):
                work = Work(changes_files=True, approved=tuple(file.path for file in files) if keep else ())
                async with self.doing(work, known_guarded=True):
                    if keep and self.checkpoints.is_in_turn:
                        work.recording = CommandRecording("", is_confined=True, writes_git=False)
                        await self._record()
                    failed = await self.confinement.decide(files, keep=keep)
            self._news.append(keep_question.outcome(files, keep, failed))
            keep_question.say_where(self._editor, files, keep, failed, workspace)
            return keep or not failed

    async def limits(self) -> str:
        """What confined commands cannot do, in words for the model. It is empty if there is no sandbox."""
        await self.confinement.view(self._permissions.folders().readable)  # A sub-agent may need it even in `bypass`.
        view, sandbox = self.confinement.latest_view, self.confinement.sandbox
        if not (view and sandbox):
            return ""
        rules = await run_sync(self._permissions.rules.all)
        return limits.describe(sandbox, self._hidden(sandbox), rules, in_auto=self._permissions.mode == "auto")

    def take_news(self) -> list[str]:
        news, self._news = self._news, []
        return list(dict.fromkeys(news))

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

    async def question_answered(self) -> None:
        await self.connections.answered()
        async with self._asking:
            pass

    def withdraw_question(self) -> None:
        """A question that no call waits for must not outlive a turn, or lie out of sight above the next."""
        self._asking_aside.cancel()
        self.connections.end_turn()

    async def _ask_at_once(self) -> None:
        while True:
            await self.confinement.changed.until(lambda: self.confinement.has_news and not self._has_call_to_ask_in())
            with anyio.CancelScope() as self._asking_aside, suppress(Expired):
                await self.settle()

    def _has_call_to_ask_in(self) -> bool:
        """A command that has just ended asks by itself, or was cancelled with its turn."""
        return any(isinstance(work, Job) and not work.number and work.gone.is_set() for work in self.running)

    async def _look_after(self) -> None:
        try:
            async with background() as tasks:
                tasks.start_soon(self.confinement.watch)
                tasks.start_soon(self.connections.serve)
                tasks.start_soon(self._ask_at_once)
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
                self._neighbours.close()
            self._closed.set()

    async def aclose(self) -> None:
        self._closing.set()
        await self._closed.wait()
