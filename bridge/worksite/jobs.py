"""One command from its start to its end. It is called a job once it goes on after its tool call."""

import math
import os
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from enum import Enum
from pathlib import Path
from typing import Protocol
from weakref import WeakKeyDictionary

import anyio

from bridge.conversation.file_change import FileChange
from bridge.conversation.terminal_text import Tail
from bridge.editor.protocol import Topic
from bridge.host.tasks import background
from bridge.host.tree import Tree
from bridge.markdown import one_line
from bridge.permissions.actions import Action
from bridge.permissions.ruling import Ruling
from bridge.sandbox.view import View
from bridge.tools.bash import BashRequest, seconds
from bridge.tools.running import Owner, Work
from bridge.tools.tool import MAX_BYTES
from bridge.worksite.command_output import CommandOutput, LiveOutput
from bridge.worksite.traffic import Traffic

_STRAGGLERS_S = 0.1  # What ends this soon after the shell, such as the reader in `>(…)`, is not worth a job.
_LAST_OUTPUT_S = 1  # A process that is not ours, such as a shared ssh connection, may hold the pipe open.
_STOP_GRACE_S = 2
_KILL_GRACE_S = 0.25  # In which git and others remove their locks.


class JobEnding(Enum):
    EXITED = "exited"
    TIMED_OUT = "timed out"
    STOPPED = "stopped"


class CommandCall(Protocol):
    """The call that a command runs in. Once it has its result, it hears only of hosts and ports."""

    def started(self) -> None: ...

    def show_output(self, text: str) -> None: ...

    async def caught_up(self) -> None: ...

    def output_ended(self) -> None: ...

    async def rule(self, action: Action, around: None) -> Ruling: ...

    async def may(self, action: Action, about: Topic) -> bool: ...

    def show_links(self, links: list[str]) -> None: ...

    def changed(self, files: list[FileChange]) -> None:
        """What it has changed. It is told even after a cancel."""


class Job(Work):
    """Owns a command's processes and output."""

    def __init__(self, owner: Owner, request: BashRequest, ruling: Ruling, call: CommandCall, log_folder: Path) -> None:
        access, changes_files, only_reads = ruling.access, ruling.changes_files, ruling.only_reads
        super().__init__(
            owner=owner, access=access, changes_files=changes_files, is_command=True, only_reads=only_reads
        )
        self.request = request
        self.call = call
        self.may_linger = request.background or ruling.may_linger
        live = LiveOutput(call.show_output, call.caught_up)
        self.output = CommandOutput(log_folder / f"bash-{os.urandom(6).hex()}.log", live)
        self.view: View | None = None  # What it sees, if it is confined.
        self.held = ExitStack()  # What the sandbox keeps for it until it has ended.
        self.opened: set[str] = set()  # The hidden files that it has opened.
        self.traffic = Traffic()
        self.is_started = False
        self.exit_code: int | None = None  # The shell's. What the shell has started may still run.
        self.ending: JobEnding | None = None
        self.protected: str | None = None  # The secret or guarded file for whose sake it was killed.
        self.watchers: list[Owner | None] = []  # Those with a call whose result will tell of its end.
        self.shell_done = anyio.Event()  # The shell has exited, or all its processes have gone.
        self.gone = anyio.Event()  # All its processes have.
        self.ended = anyio.Event()  # The worksite has also swept up after it.
        self._waiting = anyio.CancelScope()  # Cancelled to end the command early.
        self._clock = anyio.CancelScope()  # Its deadline is the command's time limit.
        self._questions = 0
        self._left_s = math.inf
        self._grace_s = _KILL_GRACE_S
        self._waited_to: WeakKeyDictionary[Owner, int] = WeakKeyDictionary()  # A place in the log.

    @property
    def runs_programs(self) -> bool:
        """Whether it is confined, and does more than read."""
        return bool(self.access and self.access.committed_secrets)

    def script(self, prefix: str | None) -> str:
        return f"{prefix}\n{self.request.command}" if prefix else self.request.command

    def go_on(self, number: int) -> None:
        """It has outlived its call."""
        self.number, self.exit_code = number, None

    @contextmanager
    def watched_by(self, agent: Owner | None) -> Iterator[None]:
        self.watchers.append(agent)
        try:
            yield
        finally:
            self.watchers.remove(agent)

    @contextmanager
    def clock_stopped(self) -> Iterator[None]:
        """While the user decides about one of its connections."""
        if not self._questions:
            self._left_s, self._clock.deadline = self._clock.deadline - anyio.current_time(), math.inf
        self._questions += 1
        try:
            yield
        finally:
            self._questions -= 1
            if not self._questions:
                self._clock.deadline = anyio.current_time() + self._left_s

    @property
    def title(self) -> str:
        return f"Job {self.number} ({one_line(self.request.command, 200)})"

    @property
    def last_line(self) -> str:
        """Of its log, once it has ended."""
        return f"\n[Job {self.number} {self.status}]\n"

    async def wait(self, agent: Owner, until: str, timeout_s: float) -> tuple[str, bool]:
        """For its end, or for that text. Gives what it has printed since the agent last waited, and if the text came.

        Each wait goes on from the last, so a watcher's "compiled" from before a change is not taken for a new one.
        """
        log, wanted, place = self.output.log, until.encode(errors="replace"), self._waited_to.get(agent, 0)
        kept, found, deadline = b"", False, anyio.current_time() + timeout_s
        while not found:
            with anyio.CancelScope(deadline=deadline):
                await log.grown.until(lambda: place < log.length or self.ended.is_set())  # noqa: B023
            if place >= log.length:
                break
            data, place = await log.read(place)
            found = bool(wanted) and wanted in kept[-len(wanted) :] + data
            kept = (kept + data)[-2 * MAX_BYTES :]
            if anyio.current_time() > deadline:
                break
        self._waited_to[agent] = place
        tail = Tail(MAX_BYTES)
        tail.add(kept.decode(errors="replace").removesuffix(self.last_line))
        return tail.readable(), found

    @property
    def status(self) -> str:
        """Completes "Command …" or "Job 1 …"."""
        if self.ending is None:
            return "is running"
        if self.ending is JobEnding.TIMED_OUT:
            return f"timed out after {seconds(self.request.timeout_s or 0)}s"
        if self.ending is JobEnding.STOPPED:
            return "was stopped to protect a file" if self.protected else "was stopped"
        return f"exited with code {self.exit_code}" if self.exit_code is not None else "has ended"

    @property
    def why_protected(self) -> str:
        """For the model and the user, if it was killed to protect a file."""
        if not (self.protected and self.ending is JobEnding.STOPPED):
            return ""
        return (
            f"{self.protected!r} was added or replaced while it ran, and the sandbox can protect a secret, a socket or "
            "a guarded file only from commands that start later. Start it again, unless it makes that file itself, as "
            "a server may make its key. The sandbox cannot tell who made a file, and would keep this one from it too. "
            "In that case, have it make the file in $TMPDIR, or run it outside the sandbox."
        )

    def kill_to_protect(self, path: str) -> None:
        if not self.ending:
            self.protected, self._grace_s = path, 0
            self._waiting.cancel()

    async def stop(self) -> None:
        """Like `kill`, but the processes get longer to clean up."""
        self._grace_s = _STOP_GRACE_S
        await self.kill_and_wait()

    async def kill_and_wait(self) -> None:
        self._waiting.cancel()
        await self.ended.wait()

    async def kill(self) -> None:
        """Returns when the processes are gone."""
        self._waiting.cancel()
        await self.gone.wait()

    async def follow(self, tree: Tree) -> None:
        """Returns when the tree is gone and its output is read."""
        read_all = anyio.Event()

        async def read() -> None:
            while data := await tree.read():
                await self.output.add(data)
            await self.output.add(b"")
            read_all.set()

        ending = JobEnding.STOPPED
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

    async def _wait(self, tree: Tree) -> JobEnding:
        self._clock.deadline = anyio.current_time() + (self.request.timeout_s or math.inf)
        with self._clock:
            self.exit_code = await tree.wait()
        if self.exit_code is None:
            return JobEnding.TIMED_OUT
        with anyio.move_on_after(_STRAGGLERS_S):
            await tree.wait_for_all()
            return JobEnding.EXITED
        if await tree.is_alive():
            self.shell_done.set()
            await tree.wait_for_all()
        return JobEnding.EXITED
