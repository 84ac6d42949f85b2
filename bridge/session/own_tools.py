"""One agent's calls of the tools that take the place of rpi's own: each is judged, and then done at the worksite."""

import os
from collections.abc import Awaitable, Callable, Sequence
from contextlib import AbstractAsyncContextManager, AsyncExitStack, suppress
from functools import partial

from anyio.to_thread import run_sync
from msgspec.structs import replace

from bridge.conversation.file_change import FileChange
from bridge.conversation.output import NO_OUTPUT
from bridge.conversation.tool_call import ToolCall
from bridge.editor.protocol import Topic
from bridge.host.files import write_atomically
from bridge.markdown import code, one_line, unmistakable
from bridge.network.destinations import Destination
from bridge.permissions.actions import ChangeFile, Connect, Harmless, ReadFile, RunCommand
from bridge.permissions.ruling import Ruling
from bridge.permissions.situation import Surroundings
from bridge.rpi.tool_names import AGENT, EDITS, WEB_FETCH, as_object
from bridge.session.call_link import CallLink, CallRefused
from bridge.tools import bash
from bridge.tools.edit import edit
from bridge.tools.knowledge import Knowledge
from bridge.tools.read import read
from bridge.tools.running import Owner, Work
from bridge.tools.tool import ToolOutput, reporting_failure
from bridge.tools.write import write
from bridge.worksite.job_tools import stop_job, wait_job
from bridge.worksite.jobs import Job
from bridge.worksite.worksite import Outdated, Worksite
from bridge.workspace.paths import Place

Delegate = Callable[[CallLink], Awaitable[ToolOutput]]

_MAX_URL_CHARS = 2000
_FILE_TOOLS = {"read": read, "write": write, "edit": edit}
TOOL_NAMES = frozenset({*_FILE_TOOLS, "bash", WEB_FETCH, AGENT, *(tool.name for tool in bash.JOB_TOOLS)})


class OwnTools:
    def __init__(self, worksite: Worksite, owner: Owner, knowledge: Knowledge, delegate: Delegate | None) -> None:
        self._delegate = delegate
        self._worksite = worksite
        self._owner = owner
        self._knowledge = knowledge

    async def run(self, link: CallLink) -> ToolOutput:
        output = await self._run(link)
        return output if link.shows_secrets or link.is_bypassed else await self._worksite.masks.masked(output)

    @reporting_failure
    async def _run(self, link: CallLink) -> ToolOutput:
        call, worksite = link.call, self._worksite
        arguments = as_object(call.arguments)
        await worksite.masks.refuse_marks(arguments)
        self._knowledge.begin_call(call.message_id)
        if call.name in _FILE_TOOLS:
            await worksite.running.wait_for_turn(self._owner, may_write=call.name in EDITS)
            async with AsyncExitStack() as writing:
                approver = _FileApprover(link, worksite, self._owner, self._knowledge, writing)
                return await _FILE_TOOLS[call.name](arguments, worksite.files, approver)
        if call.name == AGENT and self._delegate:
            return await self._delegate(link)
        if call.name == WEB_FETCH:
            await link.approve(Harmless())
            return await worksite.web.run(arguments, partial(_judge_fetch, link, str(arguments.get("url"))))
        if call.name == bash.STOP_JOB.name:
            return await stop_job(worksite, self._owner, bash.read_job_number(call.name, arguments))
        if call.name == bash.WAIT_JOB.name:
            await link.approve(Harmless())
            return await wait_job(worksite, self._owner, bash.read_wait(arguments))
        request = bash.read_request(arguments, worksite.environment)
        return await self._knowledge.follow_command(request.command, partial(self._run_command, link, request))

    async def around_other_tool(self, call: ToolCall) -> AbstractAsyncContextManager[None]:
        """For a call of a tool that is not ours, and that can change any file."""
        await self._worksite.running.wait_for_turn(self._owner, may_write=True)
        call.changes = []
        work = Work(owner=self._owner, changes_files=True)
        return self._worksite.tracker.changing_files(work, call.name, call.changes)

    async def _run_command(self, link: CallLink, request: bash.BashRequest) -> ToolOutput:
        worksite = self._worksite
        action = RunCommand(request.command, request.outside_sandbox, request.beyond_undo, request.background)
        while True:
            around = await self._surroundings_for(link, action)
            roots, decision = len(worksite.roots), await link.check(action, around)
            if len(worksite.roots) > roots:  # The answer has added its folder, so it may now run confined.
                around = await worksite.surroundings()
                if (await link.rule(action, around)).verdict == "allow":
                    continue
            if decision.ruling.steps:
                return await self._run_steps(link, request, decision.ruling.steps)
            if request.hosts and decision.ruling.access and decision.ruling.access.network:
                names = tuple(dict.fromkeys(each.name for each in request.hosts))
                await link.check(Connect(names), about=worksite.connections.topic(request.command))
            link.show_running()
            link.call.confined = decision.ruling.access is not None
            job = Job(self._owner, request, decision.ruling, link, worksite.folder.path / "logs")
            with suppress(Outdated):
                return await worksite.run(job, judged_with=None if decision.asked else around)

    async def _run_steps(
        self, link: CallLink, request: bash.BashRequest, steps: Sequence[tuple[str, bool]]
    ) -> ToolOutput:
        """Each is judged when its turn comes, and gets no more access than it would by itself."""
        outputs: list[ToolOutput] = []
        with link.keeping_place():
            for command, needs_success in steps:
                if needs_success and outputs[-1].failed:
                    continue
                try:
                    step = replace(request, command=command, outside_sandbox=False)
                    outputs.append(await self._run_command(link, step))
                except CallRefused as refusal:
                    raise CallRefused(f"{_joined(outputs)}\n\nFrom `{command}` on: {refusal}".lstrip()) from None
        return replace(outputs[-1], parts=[_joined(outputs) or NO_OUTPUT])

    async def _surroundings_for(self, link: CallLink, action: RunCommand) -> Surroundings:
        worksite = self._worksite
        around = await worksite.surroundings()
        if worksite.running.holds_up(self._owner, may_write=False) or around.unheld:
            ruling = await link.rule(action, around)
            if ruling.verdict == "ask" and ruling.access:  # There may be room for copies again.
                return await worksite.surroundings(after_snapshot=True)
            if _depends_on_the_disk(ruling, link):
                await worksite.running.wait_for_turn(self._owner, may_write=False)
                return await worksite.surroundings()
        return around


async def _judge_fetch(link: CallLink, url: str, to: Destination) -> None:
    """Raises `CallRefused`."""
    topic = Topic("", f"For {code(unmistakable(one_line(url, _MAX_URL_CHARS)))}")
    await link.approve(Connect((to.name,), only_fetches=True), about=topic)


def _joined(outputs: Sequence[ToolOutput]) -> str:
    texts = (each.text for each in outputs if each.text != NO_OUTPUT)
    return "".join(text if text.endswith("\n") else f"{text}\n" for text in texts)


def _depends_on_the_disk(ruling: Ruling, link: CallLink) -> bool:
    """Whether it runs unasked as a reader, as git or by a rule. An earlier command could still change the grounds."""
    is_free_anyway = ruling.changes_files and (
        link.is_bypassed or bool(ruling.access and ruling.access.writes_workspace)
    )
    return ruling.verdict == "allow" and not is_free_anyway


class _FileApprover:
    """Puts a file tool's questions to the session, and keeps the file as it was just before it is changed."""

    def __init__(
        self, link: CallLink, worksite: Worksite, owner: Owner, knowledge: Knowledge, writing: AsyncExitStack
    ) -> None:
        self.knowledge = knowledge
        self._link = link
        self._worksite = worksite
        self._owner = owner
        self._writing = writing
        self._was_asked = False  # Then a new diff is asked about too, whatever the mode has become.

    async def _around(self, place: Place) -> Surroundings:
        return await self._worksite.surroundings(with_view=not self._worksite.files.in_project(place))

    async def approve_read(self, place: Place) -> None:
        self._link.call.file = place
        await self._link.approve(ReadFile(place), await self._around(place))

    async def approve_change(self, place: Place, change: FileChange, unsaved: bytes | None) -> None:
        # If this is a second approval, stop recording: what others do to the file meanwhile is not the agent's work.
        await self._writing.aclose()
        self._link.call.file, self._link.call.changes = place, [change]
        decision = await self._link.approve(ChangeFile(place), await self._around(place), ask_again=self._was_asked)
        self._was_asked = decision.asked
        await self._writing.enter_async_context(self._worksite.tracker.writing(self._owner, place.real, unsaved))

    async def may_read(self, place: Place) -> bool:
        return (await self._link.rule(ReadFile(place), await self._around(place))).verdict == "allow"

    async def keep_copy(self, place: Place, data: bytes) -> str:
        # Not among the spilled texts, which the model may read unasked: the file may hold secrets.
        copy = self._worksite.folder.path / "replaced" / os.urandom(4).hex() / os.path.basename(place.real)
        await run_sync(lambda: write_atomically(copy, data, durable=True))
        return str(copy)
