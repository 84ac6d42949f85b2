"""One command from its start to its end. It is called a job once it goes on after its tool call."""

import math
from enum import Enum

import anyio

from bridge.host.tasks import background
from bridge.host.tree import Tree
from bridge.sandbox.view import Confinement
from bridge.tools.bash import seconds
from bridge.tools.command_output import Output

_STRAGGLERS_S = 0.1  # What ends this soon after the shell, such as the reader in `>(…)`, is not worth a job.
_LAST_OUTPUT_S = 1  # A process that is not ours, such as a shared ssh connection, may hold the pipe open.
_STOP_GRACE_S = 2


class Ending(Enum):
    EXITED = "exited"
    TIMED_OUT = "timed out"
    STOPPED = "stopped"


class Job:
    """Owns a command's processes and output."""

    def __init__(self, command: str, output: Output, timeout_s: float | None, confinement: Confinement | None) -> None:
        self.command = command
        self.output = output
        self.confinement = confinement
        self.number = 0  # Given when it outlives its call.
        self.exit_code: int | None = None  # The shell's. What the shell has started may still run.
        self.ending: Ending | None = None
        self.protected: str | None = None  # The secret or guarded file for whose sake it was killed.
        self.stopped_by_model = False  # Then that call's result tells of its end, and no note is needed.
        self.shell_done = anyio.Event()  # The shell has exited, or the whole job has ended.
        self.ended = anyio.Event()
        self._timeout_s = timeout_s
        self._waiting = anyio.CancelScope()  # Cancelled to end the command early.
        self._grace_s = 0.0

    @property
    def status(self) -> str:
        """Completes "Command …" or "Job 1 …"."""
        if self.ending is None:
            return "is running"
        if self.ending is Ending.TIMED_OUT:
            return f"timed out after {seconds(self._timeout_s or 0)}s"
        if self.ending is Ending.STOPPED:
            return "was stopped to protect a file" if self.protected else "was stopped"
        return f"exited with code {self.exit_code}" if self.exit_code is not None else "has ended"

    @property
    def is_job(self) -> bool:
        return bool(self.number)

    @property
    def why_protected(self) -> str:
        """For the model and the user, if it was killed to protect a file."""
        if not (self.protected and self.ending is Ending.STOPPED):
            return ""
        return (
            f"{self.protected!r} was added or replaced while it ran, and the sandbox can protect a secret or a guarded "
            "file only from commands that start later. Start it again, unless it makes that file itself, as a server "
            "may make its key. The sandbox cannot tell who made a file, and would keep this one from it too. In that "
            "case, have it make the file in $TMPDIR, or run it outside the sandbox."
        )

    def kill_to_protect(self, path: str) -> None:
        if not self.ending:
            self.protected = path
            self._waiting.cancel()

    async def stop(self) -> None:
        """Like `kill`, but the processes first get SIGTERM and a moment to clean up."""
        self._grace_s = _STOP_GRACE_S
        await self.kill()

    async def kill(self) -> None:
        """Returns when the processes are gone."""
        self._waiting.cancel()
        await self.ended.wait()

    async def follow(self, tree: Tree) -> None:
        """Returns when the tree is gone and its output is read."""
        read_all = anyio.Event()

        async def read() -> None:
            while data := await tree.read():
                await self.output.add(data)
            await self.output.add(b"")
            read_all.set()

        ending = Ending.STOPPED
        try:
            async with background() as tasks:
                tasks.start_soon(read)
                with self._waiting:
                    ending = await self._wait(tree)
                await tree.kill(self._grace_s)
                with anyio.move_on_after(_LAST_OUTPUT_S):
                    await read_all.wait()
        finally:
            await tree.aclose()
            self.ending = ending

    async def _wait(self, tree: Tree) -> Ending:
        with anyio.move_on_after(self._timeout_s or math.inf):
            self.exit_code = await tree.wait()
        if self.exit_code is None:
            return Ending.TIMED_OUT
        with anyio.move_on_after(_STRAGGLERS_S):
            await tree.wait_for_all()
            return Ending.EXITED
        if await tree.is_alive():
            self.shell_done.set()
            await tree.wait_for_all()
        return Ending.EXITED
