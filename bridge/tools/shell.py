"""A session's shell: it runs the `bash` tool's commands, and keeps those that go on as jobs."""

import itertools
import math
import os
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

import anyio
import anyio.to_thread
from anyio.abc import TaskGroup, TaskStatus
from anyio.lowlevel import checkpoint

from bridge.host.bash import bash_launch, find_bash
from bridge.host.tasks import background
from bridge.host.trees import Trees
from bridge.tools.bash import BashRequest, default_timeout
from bridge.tools.command_output import CaughtUp, Live, Output, Show
from bridge.tools.jobs import Ending, Job
from bridge.tools.tool import ToolOutput

Confinement = Literal["read-only", "workspace"]

_FIRST_OUTPUT_S = 0.5  # A job that fails at once, on a port that is taken, is reported like any command.


@dataclass(frozen=True)
class CommandResult(ToolOutput):
    confined: bool = False
    job: Job | None = None  # If the command goes on.


class Shell:
    """Owns a session's commands and jobs. They all end when `tasks` is cancelled, or on `aclose`."""

    def __init__(
        self,
        cwd: Path,
        env: Mapping[str, str],
        log_folder: Path,
        tasks: TaskGroup,
        *,
        on_job_end: Callable[[Job], None] = lambda job: None,
    ) -> None:
        self._cwd = cwd
        self._env = env
        self._log_folder = log_folder
        self._tasks = tasks
        self._on_job_end = on_job_end
        self._bash = ""
        self._trees = Trees()
        self._running: set[Job] = set()
        self._jobs: dict[int, Job] = {}
        self._numbers = itertools.count(1)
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
        show: Show = lambda text: None,
        caught_up: CaughtUp = checkpoint,
    ) -> CommandResult:
        """Cancelling this kills the command with all that it started. `show` is not called after it returns."""
        if confinement:
            return CommandResult(["The command was not run, because there is no sandbox to confine it."], failed=True)
        live = Live(show, caught_up)
        output = Output(self._log_folder / f"bash-{os.urandom(6).hex()}.log", live)
        timeout_s = request.timeout_s or (None if request.background else default_timeout(self._env))
        job = Job(request.command, output, timeout_s, confined=bool(confinement))
        script = f"{prefix}\n{request.command}" if prefix else request.command
        try:
            await self._tasks.start(self._own, job, script)
        except OSError as error:
            return CommandResult([await self._why_not_started(error)], failed=True)
        try:
            async with background() as relaying:
                relaying.start_soon(live.relay)
                with anyio.move_on_after(_FIRST_OUTPUT_S if request.background else math.inf):
                    await job.shell_done.wait()
            return await self._result(job)
        except BaseException:
            with anyio.CancelScope(shield=True):
                await job.kill()
            raise
        finally:
            output.live = None
            live.flush()

    async def stop_job(self, number: int) -> ToolOutput:
        """The `stop_job` tool. It reaches only this session's own jobs, and so needs no approval."""
        if not (job := self._jobs.get(number)):
            running = ", ".join(str(job.number) for job in self.jobs if not job.ending) or "none"
            return ToolOutput([f"There is no job {number}. Running jobs: {running}."], failed=True)
        await job.stop()
        return ToolOutput([_paragraphs(await job.output.for_model(), f"Job {number} {job.status}.")])

    async def aclose(self) -> None:
        self._closing.set()
        await self._closed.wait()

    async def _close_at_the_end(self) -> None:
        try:
            await self._closing.wait()
        finally:
            self._closing.set()
            with anyio.CancelScope(shield=True):
                while self._running:
                    async with anyio.create_task_group() as stopping:
                        for job in self._running:
                            stopping.start_soon(job.kill)
                await self._trees.aclose()
            self._closed.set()

    async def _own(self, job: Job, script: str, *, task_status: TaskStatus[None]) -> None:
        if self._closing.is_set():
            raise OSError("the session has ended")
        self._running.add(job)
        try:
            self._bash = self._bash or await anyio.to_thread.run_sync(find_bash, self._env)
            async with bash_launch(self._bash, script, self._cwd, self._env) as launch:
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
        if job.number and not self._closing.is_set():
            self._on_job_end(job)

    async def _why_not_started(self, error: OSError) -> str:
        if not await anyio.Path(self._cwd).is_dir():
            return f"Working directory does not exist: {self._cwd}\nCannot execute bash commands."
        return f"The command could not be started: {error}"

    async def _result(self, job: Job) -> CommandResult:
        exit_code, notes = job.exit_code, []
        if job.ending:
            await job.ended.wait()
        else:
            job.number = next(self._numbers)
            self._jobs[job.number] = job
            job.exit_code = None  # The shell's code goes in this result, and says nothing of what it left running.
            await job.output.log.keep(rolling=True)
            what = "The command is running" if exit_code is None else "What the command started is still running"
            notes.append(
                f"[{what} as job {job.number}. Its output goes to {job.output.log.path}, which you can `read`. "
                "End it with `stop_job`.]"
            )
        status = f"Command exited with code {exit_code}" if exit_code else ""
        if not job.number and job.ending is not Ending.EXITED:
            status = "Command aborted" if job.ending is Ending.STOPPED else f"Command {job.status}"
        return CommandResult(
            [_paragraphs(await job.output.for_model(), status, *notes) or "(no output)"],
            failed=bool(status),
            exit_code=exit_code,
            confined=job.confined,
            job=job if job.number else None,
        )


def _paragraphs(*texts: str) -> str:
    return "\n\n".join(filter(None, texts))
