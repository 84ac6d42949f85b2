"""A session's shell: it runs the `bash` tool's commands, and keeps those that go on as jobs."""

import math
import os
from collections.abc import Callable, Collection, Mapping
from contextlib import AsyncExitStack, nullcontext
from pathlib import Path

import anyio
import anyio.to_thread
from anyio.abc import TaskGroup, TaskStatus
from anyio.lowlevel import checkpoint
from msgspec import field

from bridge.host.bash import bash_launch, find_bash
from bridge.host.children import Trees
from bridge.host.tasks import background
from bridge.sandbox.sandbox import Sandbox
from bridge.sandbox.set_aside import SetAside
from bridge.sandbox.view import Confinement
from bridge.tools.bash import BashRequest, default_timeout
from bridge.tools.command_output import CaughtUp, LiveOutput, Output, Show
from bridge.tools.jobs import Ending, Job
from bridge.tools.tool import ToolOutput

_HOW_TO_LEAVE = (
    "If the sandbox is in the way, call `bash` with `outside_sandbox: true` and the reason in `description`, "
    "which asks the user."
)
_MOST_NAMED = 20
_FIRST_OUTPUT_S = 0.5  # A job that fails at once, on a port that is taken, is reported like any command.


class CommandResult(ToolOutput, frozen=True):
    job: Job | None = None  # If the command goes on.
    set_aside: list[SetAside] = field(default_factory=list)  # Ask the user, then call `Sandbox.put_back`.


class Shell:
    """Owns a session's commands, jobs and sandbox. They all end when `tasks` is cancelled, or on `aclose`."""

    def __init__(
        self,
        cwd: Path,
        env: Mapping[str, str],
        log_folder: Path,
        tasks: TaskGroup,
        *,
        on_job_end: Callable[[Job], None] = lambda job: None,
        sandbox: Sandbox | None = None,
        on_set_aside: Callable[[list[SetAside]], None] = lambda files: None,
    ) -> None:
        """`on_set_aside` gets the files that no result can carry: a job's, or a cancelled command's."""
        self._cwd = cwd
        self._env = env
        self._log_folder = log_folder
        self._tasks = tasks
        self._on_job_end = on_job_end
        self._sandbox = sandbox
        self._on_set_aside = on_set_aside
        self._open_calls = 0
        self._bash = ""  # Its path, once a command has needed it.
        self._trees = Trees()
        self._running: set[Job] = set()  # Every command, whether or not it has become a job.
        self._jobs: dict[int, Job] = {}
        self._closing = anyio.Event()
        self._closed = anyio.Event()
        tasks.start_soon(self._close_at_the_end)

    @property
    def jobs(self) -> list[Job]:
        """Oldest first, including those that have ended."""
        return list(self._jobs.values())

    async def run(
        self,
        request: BashRequest,
        *,
        prefix: str | None = None,
        confinement: Confinement | None = None,
        readable: Collection[Path] = (),
        show: Show = lambda text: None,
        caught_up: CaughtUp = checkpoint,
    ) -> CommandResult:
        """Cancelling this kills the command with all that it started. `show` is not called after it returns.

        `readable` names folders outside the workspace that a confined command may read too.
        """
        live = LiveOutput(show, caught_up)
        output = Output(self._log_folder / f"bash-{os.urandom(6).hex()}.log", live)
        timeout_s = request.timeout_s or (None if request.background else default_timeout(self._env))
        job = Job(request.command, output, timeout_s, confinement)
        script = f"{prefix}\n{request.command}" if prefix else request.command
        self._open_calls += 1
        try:
            async with self._sandbox.unconfined() if self._sandbox and not confinement else nullcontext():
                try:
                    await self._tasks.start(self._start_and_follow, job, script, [*readable, self._log_folder])
                except OSError as error:
                    return CommandResult([await self._why_not_started(job, error)], failed=True)
                async with background() as relaying:
                    relaying.start_soon(live.relay)
                    with anyio.move_on_after(_FIRST_OUTPUT_S if request.background else math.inf):
                        await job.shell_done.wait()
            return await self._result(job)
        except BaseException:
            if job in self._running:
                with anyio.CancelScope(shield=True):
                    await job.kill()
            raise
        finally:
            self._open_calls -= 1
            output.live = None
            live.flush()
            self._report_set_aside()

    async def stop_job(self, number: int) -> ToolOutput:
        """The `stop_job` tool. It reaches only this session's own jobs, and so needs no approval."""
        if not (job := self._jobs.get(number)):
            running = ", ".join(str(job.number) for job in self.jobs if not job.ending) or "none"
            return ToolOutput([f"There is no job {number}. Running jobs: {running}."], failed=True)
        job.stopped_by_model = True
        await job.stop()
        note = self._confinement_note(job) if job.ending is Ending.EXITED and job.exit_code else ""
        return ToolOutput([_paragraphs(await job.output.for_model(), f"Job {number} {job.status}.", note)])

    async def aclose(self) -> None:
        self._closing.set()
        await self._closed.wait()

    async def _close_at_the_end(self) -> None:
        try:
            async with background() as watching:
                if self._sandbox:
                    watching.start_soon(self._sandbox.watch, self._report_set_aside)
                await self._closing.wait()
        finally:
            self._closing.set()
            with anyio.CancelScope(shield=True):
                async with anyio.create_task_group() as stopping:
                    for job in self._running:
                        stopping.start_soon(job.kill)
                await self._trees.aclose()
                if self._sandbox:
                    await self._sandbox.aclose()
            self._closed.set()

    def _report_set_aside(self) -> None:
        """While a call is open, its result will carry them instead."""
        if self._sandbox and not self._open_calls and (files := self._sandbox.take_set_aside()):
            self._on_set_aside(files)

    async def _start_and_follow(
        self, job: Job, script: str, readable: Collection[Path], *, task_status: TaskStatus[None]
    ) -> None:
        if self._closing.is_set():
            raise OSError("the session has ended")
        self._running.add(job)
        try:
            self._bash = self._bash or await anyio.to_thread.run_sync(find_bash, self._env)
            async with AsyncExitStack() as stack:
                launch = await stack.enter_async_context(bash_launch(self._bash, script, self._cwd, self._env))
                if job.confinement:
                    if not self._sandbox:
                        raise OSError("there is no sandbox to confine it")
                    confining = self._sandbox.confine(launch, job.confinement, readable, job)
                    launch = await stack.enter_async_context(confining)
                tree = await self._trees.start(launch)
                task_status.started()
                await job.follow(tree)
            if job.number:
                job.output.log.add(f"\n[Job {job.number} {job.status}]\n")
                await job.output.log.flush()
        finally:
            self._running.remove(job)
            job.shell_done.set()
            job.ended.set()
        if job.number and not job.stopped_by_model and not self._closing.is_set():
            self._on_job_end(job)
        self._report_set_aside()

    async def _why_not_started(self, job: Job, error: OSError) -> str:
        if not await anyio.Path(self._cwd).is_dir():
            return f"Working directory does not exist: {self._cwd}\nCannot execute bash commands."
        return _paragraphs(f"The command could not be started: {error}", _HOW_TO_LEAVE if job.confinement else "")

    async def _result(self, job: Job) -> CommandResult:
        exit_code, notes = job.exit_code, []
        if job.ending:
            await job.ended.wait()
        else:
            notes.append(await self._keep_as_job(job))
        failure = _failure(job, exit_code)
        printed = await job.output.for_model()
        set_aside: list[SetAside] = []
        if self._sandbox:
            await self._sandbox.sweep()
            if set_aside := self._sandbox.take_set_aside():
                notes.append(_set_aside_note(set_aside))
        if failure or job.number:
            notes.append(self._confinement_note(job))
        goes_on = f"It goes on as job {job.number}. /jobs lists and stops jobs." if job.number else ""
        return CommandResult(
            [_paragraphs(printed, failure, *notes) or "(no output)"],
            failed=bool(failure),
            exit_code=exit_code,
            remark="\n".join(filter(None, (job.output.log.mention if job.output.is_long else "", failure, goes_on))),
            job=job if job.number else None,
            set_aside=set_aside,
        )

    async def _keep_as_job(self, job: Job) -> str:
        """For a command that outlives its call. Gives the note for the model."""
        what = "The command is running" if job.exit_code is None else "What the command started is still running"
        job.number = len(self._jobs) + 1
        self._jobs[job.number] = job
        job.exit_code = None  # The shell's code goes in the call's result, and says nothing of what it left running.
        await job.output.log.keep(rolling=True)
        return (
            f"[{what} as job {job.number}. Its output goes to {job.output.log.path}, which you can `read`. "
            "End it with `stop_job`.]"
        )

    def _confinement_note(self, job: Job) -> str:
        if not (self._sandbox and job.confinement):
            return ""
        return f"[This command was confined in a sandbox. {self._sandbox.limits(job.confinement)} {_HOW_TO_LEAVE}]"


def _failure(job: Job, exit_code: int | None) -> str:
    """In rpi's words. Empty if the command has not failed."""
    if job.number or job.ending is Ending.EXITED:
        return f"Command exited with code {exit_code}" if exit_code else ""
    if job.why_protected:
        return f"Command aborted. {job.why_protected}"
    return "Command aborted" if job.ending is Ending.STOPPED else f"Command {job.status}"


def _set_aside_note(files: list[SetAside]) -> str:
    names = ", ".join(str(file.path) for file in files[:_MOST_NAMED])
    if len(files) > _MOST_NAMED:
        names += f" and {len(files) - _MOST_NAMED} more"
    return (
        f"[Set aside until the user agrees: {names}. Other programs run what such files say, so a confined command "
        "may not make them. Do not make them again.]"
    )


def _paragraphs(*texts: str) -> str:
    return "\n\n".join(filter(None, texts))
