"""Starting commands in bash, and following their processes."""

import math
from collections.abc import Mapping
from contextlib import AbstractAsyncContextManager
from pathlib import Path

import anyio
from anyio.abc import TaskGroup, TaskStatus
from anyio.to_thread import run_sync

from bridge.host.bash import bash_launch, find_bash
from bridge.host.children import Trees
from bridge.host.tasks import background
from bridge.host.tree import Launch
from bridge.worksite.jobs import Job

_FIRST_OUTPUT_S = 0.5  # A job that fails at once, on a port that is taken, is reported like any command.


class Shell:
    """Owns the process trees. They end when `tasks` is cancelled."""

    def __init__(self, cwd: Path, env: Mapping[str, str], tasks: TaskGroup) -> None:
        self.cwd = cwd
        self.env = env
        self._tasks = tasks
        self._bash = ""  # Its path, once a command has needed it.
        self._trees = Trees()

    async def launch_for(self, script: str) -> AbstractAsyncContextManager[Launch]:
        self._bash = self._bash or await run_sync(find_bash, self.env)
        return bash_launch(self._bash, script, self.cwd, self.env)

    async def run(self, job: Job, launch: Launch) -> None:
        """Returns when the command has ended, or is to go on as a job. A cancel kills it with all that it started."""
        job.is_started = True
        try:
            await self._tasks.start(self._start_and_follow, job, launch)
            assert job.output.live
            async with background() as relaying:
                relaying.start_soon(job.output.live.relay)
                with anyio.move_on_after(_FIRST_OUTPUT_S if job.request.background else math.inf):
                    await job.shell_done.wait()
        except anyio.get_cancelled_exc_class():
            with anyio.CancelScope(shield=True):
                await job.kill()
            raise

    async def _start_and_follow(self, job: Job, launch: Launch, *, task_status: TaskStatus[None]) -> None:
        try:
            tree = await self._trees.start(launch)
            task_status.started()
            await job.follow(tree)
        finally:
            job.shell_done.set()
            job.gone.set()

    async def aclose(self) -> None:
        await self._trees.aclose()


def with_no_editor(env: Mapping[str, str]) -> dict[str, str]:
    """Nobody could close an editor. git then takes its default text, and a command can still name another editor."""
    count = int(given) if (given := env.get("GIT_CONFIG_COUNT", "")).isdecimal() else 0
    ours = dict.fromkeys(("GIT_EDITOR", "EDITOR", "VISUAL"), "true") | {"GIT_CONFIG_COUNT": str(count + 1)}
    ours |= {f"GIT_CONFIG_KEY_{count}": "sequence.editor", f"GIT_CONFIG_VALUE_{count}": "true"}
    return {name: value for name, value in env.items() if name != "GIT_SEQUENCE_EDITOR"} | ours
