"""The tools that take the place of rpi's own, with the sandbox and the checkpoints around them."""

import os
from collections.abc import AsyncIterator, Callable, Collection, Iterator, Sequence
from contextlib import AsyncExitStack, asynccontextmanager, contextmanager, nullcontext
from pathlib import Path
from typing import Protocol

from anyio.abc import TaskGroup, TaskStatus
from anyio.to_thread import run_sync
from msgspec.structs import replace

from bridge.checkpoints.checkpoints import Checkpoints
from bridge.checkpoints.diffs import Diff
from bridge.conversation.file_change import FileChange
from bridge.conversation.terminal_text import Tail
from bridge.conversation.tool_call import ToolCall
from bridge.host.files import write_atomically
from bridge.permissions.actions import Action, ChangeFile, ReadFile, RunCommand
from bridge.permissions.permissions import Decision
from bridge.rpi.tool_names import EDITS, as_object
from bridge.sandbox.sandbox import SWITCHED_OFF, Sandbox
from bridge.tools import bash
from bridge.tools.command_output import Show
from bridge.tools.edit import edit
from bridge.tools.file_state import is_same_text
from bridge.tools.files import Files
from bridge.tools.jobs import Job
from bridge.tools.put_back import SetAsideFiles
from bridge.tools.read import read
from bridge.tools.running_commands import RunningCommands
from bridge.tools.shell import CommandResult, Shell
from bridge.tools.text import forms
from bridge.tools.tool import MAX_BYTES, ToolOutput, reporting_failure
from bridge.tools.write import write
from bridge.workspace.named_paths import NO_PATHS, NamedPaths
from bridge.workspace.paths import Place

_FILE_TOOLS = {"read": read, "write": write, "edit": edit}
TOOL_NAMES = frozenset({*_FILE_TOOLS, "bash", bash.STOP_JOB.name})


class Supervision(Protocol):
    """What a tool may ask of the session about the one call that it is running."""

    async def approve(self, action: Action, *, ask_again: bool = False) -> Decision:
        """Raises if the call may not run."""

    async def is_free(self, action: Action) -> bool:
        """Whether that would run unasked."""

    async def rests_on_the_files(self, action: RunCommand) -> bool:
        """Whether that would run unasked on the strength of what is on the disk now: as a reader, or by a rule."""

    def let_others_start(self) -> None:
        """The next call of the reply may now be decided."""

    def show_output(self, text: str) -> None: ...

    async def caught_up(self) -> None: ...


class Toolbox:
    """Owns the session's files, shell and checkpoints. It is also the `Safeguards` that the policy counts on."""

    def __init__(
        self,
        *,
        files: Files,
        shell: Shell,
        sandbox: Sandbox,
        may_confine: bool,
        set_aside: SetAsideFiles,
        open_checkpoints: Callable[[], Checkpoints],
        command_prefix: Callable[[], str | None],
        readable: Callable[[], Collection[str]],
        tasks: TaskGroup,
    ) -> None:
        self.files = files
        self.shell = shell
        self._sandbox = sandbox
        self._may_confine = may_confine
        self._set_aside = set_aside
        self._readable = readable
        self._open_checkpoints = open_checkpoints
        self._checkpoints: Checkpoints | None = None
        self._command_prefix = command_prefix
        self._tasks = tasks
        self._running = RunningCommands()

    @property
    def checkpoints(self) -> Checkpoints:
        self._checkpoints = self._checkpoints or self._open_checkpoints()
        return self._checkpoints

    async def aclose(self) -> None:
        await self.shell.aclose()
        checkpoints, self._checkpoints = self._checkpoints, None
        if checkpoints:
            await checkpoints.aclose()

    @property
    def scratch(self) -> str | None:
        return str(self._sandbox.temp) if self._sandbox.temp else None

    @property
    def has_private_tmp(self) -> bool:
        return self._sandbox.has_private_tmp

    async def sandbox_problem(self) -> str | None:
        return await self._sandbox.problem() if self._may_confine else SWITCHED_OFF

    async def has_sandbox(self) -> bool:
        return await self.sandbox_problem() is None

    async def settle_set_aside(self) -> str | None:
        """Ask about the files that were set aside, if there are any. Gives the outcome in words for the model."""
        if not self._set_aside.waiting:
            return None
        return await self._set_aside.settle(lambda: self.checkpoints.command("put back what was set aside"))

    async def has_snapshots(self) -> bool:
        return await self.checkpoints.covers()

    def checkpoint_holds(self, paths: Sequence[str]) -> bool:
        return self._checkpoints is not None and self._checkpoints.holds(*paths)

    async def has_unsaved_text(self, path: str) -> bool:
        """Whether the editor may hold text for this path that the disk has never had."""
        state = await self.files.look_for_unsaved(path)
        if state is None or state.on_disk is not None:
            return state is not None
        # Zed still gives the text of a file that a command has removed, and the file tools may never have seen it.
        given = state.in_editor or ""
        return not await self.checkpoints.has_held(
            path, lambda content: is_same_text(forms.decode(content), forms.plain(given))
        )

    @reporting_failure
    async def run(self, call: ToolCall, supervision: Supervision, session_folder: Path) -> ToolOutput:
        arguments = as_object(call.arguments)
        if call.name in _FILE_TOOLS:
            await self._running.wait_for_turn(may_write=call.name in EDITS)
            async with AsyncExitStack() as recording:
                approver = _FileApprover(call, supervision, self.checkpoints, self._sandbox, session_folder, recording)
                return await _FILE_TOOLS[call.name](arguments, self.files, approver)
        if call.name == bash.STOP_JOB.name:
            return await self.shell.stop_job(bash.read_job_number(arguments))
        return await self._run_command(call, bash.read_request(arguments), supervision)

    @asynccontextmanager
    async def changing_files(self, call: ToolCall, title: str) -> AsyncIterator[None]:
        """Around a call of a tool that is not ours, and that can change any file."""
        await self._running.wait_for_turn(may_write=True)
        async with self._recording_changes(call, title, NO_PATHS):
            yield

    @asynccontextmanager
    async def _recording_changes(self, call: ToolCall, title: str, named: NamedPaths) -> AsyncIterator[None]:
        """Afterwards the call holds the changes that were found on the disk, even if it was cancelled."""
        diff = Diff()
        try:
            async with self.checkpoints.command(title, named) as diff:
                with self.files.command_running():
                    yield
        finally:
            call.changes = [*diff.files, *_summary_of(diff.more)]

    async def _run_command(self, call: ToolCall, request: bash.BashRequest, supervision: Supervision) -> ToolOutput:
        action = RunCommand(request.command, request.outside_sandbox)
        if self._running.has_writer and await supervision.rests_on_the_files(action):
            await self._running.wait_for_turn(may_write=False)
        decision = await supervision.approve(action)
        call.confined = decision.confinement is not None
        if not decision.changes_files:
            await self._running.wait_for_turn(may_write=False)
        # To the policy, writing a temporary file changes nothing. A later call may still want to read that file.
        may_write = decision.changes_files or "/tmp" in request.command or "TMPDIR" in request.command
        with self._running.counting(may_write=may_write):
            supervision.let_others_start()
            result = await self._run_in_shell(call, request, decision, supervision)
            self._set_aside.waiting += result.set_aside
            outcome = await self.settle_set_aside()
        return replace(result, parts=[f"{result.text}\n\n[{outcome}]"]) if outcome else result

    async def _run_in_shell(
        self, call: ToolCall, request: bash.BashRequest, decision: Decision, supervision: Supervision
    ) -> CommandResult:
        recording = self._recording_changes(call, request.command, decision.named)
        async with recording if decision.changes_files else nullcontext():
            with _showing_output(call, supervision) as show:
                result = await self.shell.run(
                    request,
                    prefix=self._command_prefix(),
                    confinement=decision.confinement,
                    readable=[Path(folder) for folder in self._readable()],
                    show=show,
                    caught_up=supervision.caught_up,
                )
            if result.job and decision.changes_files:
                await self._tasks.start(self._follow_job, result.job, decision.named)
        return result

    async def _follow_job(self, job: Job, named: NamedPaths, *, task_status: TaskStatus[None]) -> None:
        async with self.checkpoints.job(job.command, named):
            with self.files.command_running():
                task_status.started()
                await job.ended.wait()


@contextmanager
def _showing_output(call: ToolCall, supervision: Supervision) -> Iterator[Show]:
    """However the command ends, the call keeps the end of what was shown, for a replay."""
    tail = Tail(MAX_BYTES)

    def show(text: str) -> None:
        tail.add(text)
        supervision.show_output(text)

    try:
        yield show
    finally:
        call.printed = tail.readable()


def _summary_of(paths: list[str]) -> list[FileChange]:
    """One entry for the changed files that are too many to show a diff of each."""
    if not paths:
        return []
    others = f" So were {len(paths) - 1:,} more files, which /diff names." if paths[1:] else ""
    return [FileChange(paths[0], None, "", remark=f"It was changed too.{others}")]


class _FileApprover:
    """Puts a file tool's questions to the session, and keeps the file as it was just before it is changed."""

    def __init__(
        self,
        call: ToolCall,
        supervision: Supervision,
        checkpoints: Checkpoints,
        sandbox: Sandbox,
        session_folder: Path,
        recording: AsyncExitStack,
    ) -> None:
        self._call = call
        self._supervision = supervision
        self._checkpoints = checkpoints
        self._sandbox = sandbox
        self._session_folder = session_folder
        self._recording = recording
        self._was_asked = False  # Then a new diff is asked about too, whatever the mode has become.

    async def approve_read(self, place: Place) -> None:
        self._call.file = place
        await self._supervision.approve(ReadFile(place))

    async def approve_change(self, place: Place, change: FileChange, unsaved: bytes | None) -> None:
        # If this is a second approval, stop recording: what others do to the file meanwhile is not the agent's work.
        await self._recording.aclose()
        self._call.file, self._call.changes = place, [change]
        self._was_asked = (await self._supervision.approve(ChangeFile(place), ask_again=self._was_asked)).asked
        await self._sandbox.expect(Path(place.real))
        await self._recording.enter_async_context(self._checkpoints.writing(place.real, unsaved))

    async def may_read(self, place: Place) -> bool:
        return await self._supervision.is_free(ReadFile(place))

    async def keep_copy(self, place: Place, data: bytes) -> str:
        # Not among the spilled texts, which the model may read unasked: the file may hold secrets.
        copy = self._session_folder / "replaced" / os.urandom(4).hex() / os.path.basename(place.real)
        await run_sync(lambda: write_atomically(copy, data, durable=True))
        return str(copy)
