"""The whole path of a call of `agent`: wait for a place, start an rpi, relay its run, and make its report."""

import os
import shutil
import uuid
from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager
from functools import partial
from pathlib import Path

import anyio
from anyio.abc import TaskGroup, TaskStatus
from anyio.to_thread import run_sync
from msgspec.structs import replace

from bridge.config import Config
from bridge.errors import BridgeError
from bridge.guidance.guide import Guide
from bridge.guidance.kinds import GENERAL, AgentKind
from bridge.host.files import for_any_depth, make_private_folder
from bridge.host.tasks import together
from bridge.markdown import paragraphs
from bridge.permissions.actions import Harmless
from bridge.permissions.trust import Trust
from bridge.prompt.blocks import Draft
from bridge.prompt.packing import pack
from bridge.rpi import errors, events, failures
from bridge.rpi.client import RpiClient
from bridge.rpi.messages import Model
from bridge.rpi.plugin_channel import PluginOffer
from bridge.rpi.plugin_library import missing_plugin
from bridge.rpi.tool_names import AGENT, EDITS, as_object
from bridge.rpi.transcripts import find_transcript
from bridge.session.agent import Agent
from bridge.session.call_link import CallLink
from bridge.session.options import clamp, levels_of
from bridge.session.queue import Turn
from bridge.session.setup import Setup, tools_for
from bridge.session.sub_agent import SubAgent
from bridge.session.supervisor import open_rpi
from bridge.tools.agent_tool import AgentRequest
from bridge.tools.tool import CallFailed, ToolOutput, parse_arguments
from bridge.worksite import job_news
from bridge.worksite.worksite import Worksite

MAX_AT_ONCE = 8
# Starting agents, talking to the user and planning are the parent's work. All but the first are extensions' tools.
_PARENTS_TOOLS = frozenset({AGENT, "delegate_task", "ask_user", "todo", "plan_mode_start", "plan_mode_complete"})
_MAX_NAMED_FILES = 30
_MAX_UNFINISHED_CHARS = 20_000


class SubAgents:
    """Owns the places for sub-agents, and their rpis. Those end when `tasks` is cancelled, if not before."""

    def __init__(
        self,
        config: Config,
        parent: Agent,
        worksite: Worksite,
        guide: Guide,
        trust: Trust,
        setup: Callable[[], Setup],
        tasks: TaskGroup,
    ) -> None:
        self._config = config
        self._parent = parent
        self._worksite = worksite
        self._guide = guide
        self._trust = trust
        self._setup = setup
        self._tasks = tasks
        self._places = anyio.Semaphore(MAX_AT_ONCE, fast_acquire=True)

    async def run(self, parents_rpi: RpiClient, turn: Turn, link: CallLink) -> ToolOutput:
        request = parse_arguments(AGENT, as_object(link.call.arguments), AgentRequest)
        if not request.prompt.strip():
            raise CallFailed("agent input invalid: `prompt` is empty. Put the whole task in it.")
        child = SubAgent(self._parent, self._kind(request.kind), link.call)
        await self._worksite.running.wait_for_turn(self._parent, may_write=False)
        await link.approve(Harmless())
        link.started()
        if not self._places.value:
            link.show_progress("waiting for another to finish")
        try:
            async with self._places:
                link.show_progress("")
                failure = await self._work(child, request.prompt, parents_rpi, turn)
        except (errors.RpiError, BridgeError, OSError) as error:
            failure = f"It failed: {error}"
        finally:
            await self._take_over(child)
        return self._report(child, failure)

    def _kind(self, name: str | None) -> AgentKind:
        kinds = self._guide.latest.kinds
        if kind := kinds.get((name or GENERAL.name).strip().casefold()):
            return kind
        raise CallFailed(f"There is no kind {name!r}. Use one of: {', '.join(kind.name for kind in kinds.values())}.")

    async def _work(self, child: SubAgent, prompt: str, parents_rpi: RpiClient, parents_turn: Turn) -> str:
        """Gives why it did not finish, if it did not."""
        tools = [name for name in parents_rpi.state.active_tools if name in parents_rpi.tool_names]
        tools = [name for name in tools if name not in _PARENTS_TOOLS and child.kind.has_tool(name)]
        if child.permissions.mode == "plan":
            tools = [name for name in tools if name not in EDITS]
        guidance = self._guide.latest.for_model(with_kinds=False)
        child.notes.guidance = paragraphs(guidance, child.role)
        turn = Turn()
        turn.scope = parents_turn.scope
        async with self._started(child, tools) as (rpi, transcript):
            await together(partial(self._ready_rpi, child, rpi, parents_rpi), partial(self._ready_sandbox, child))
            relay = child.open_relay(rpi, turn, self._worksite, self._guide, self._config.approval_wait_s, transcript)
            child.knowledge.tell(prompt)
            settled = await relay.prompt(await run_sync(pack, Draft([prompt]), rpi.ready, child.folder.spill))
            if failures.is_context_full(settled.error):
                settled = await relay.compact_and_go_on()
        return _why_unfinished(child, settled)

    async def _ready_rpi(self, child: SubAgent, rpi: RpiClient, parents_rpi: RpiClient) -> None:
        model = self._model_for(child.kind, parents_rpi)
        await rpi.inspect(model.key)
        if not rpi.has_plugin:
            raise missing_plugin(self._config)
        if rpi.model.key != model.key:
            raise BridgeError("invalid_model", f"Its rpi does not have the model {model.key}.")
        await rpi.choose_thinking_level(clamp(parents_rpi.state.thinking_level, levels_of(model, rpi)))
        mcp_tools = [tool for tool in self._parent.external.mcp_tools if child.kind.has_tool(tool.name)]
        await child.external.offer(rpi, [], mcp_tools)

    async def _ready_sandbox(self, child: SubAgent) -> None:
        if child.permissions_for("bash").mode in ("auto", "plan"):
            child.notes.limits = self._parent.notes.limits or await self._worksite.limits()

    def _model_for(self, kind: AgentKind, parents_rpi: RpiClient) -> Model:
        usual = parents_rpi.model
        model = kind.model_among(parents_rpi.models, usual)
        if model == usual or kind.is_trusted:
            return model
        self._parent.editor.notice_once(
            f"{kind.file} names the model {model.key}, but the project is not trusted, so {usual.key} is used. "
            f"To allow it, copy the file to {self._config.agent_dir / 'agents'}."
        )
        return usual

    @asynccontextmanager
    async def _started(self, child: SubAgent, tools: list[str]) -> AsyncIterator[tuple[RpiClient, Callable[[], str]]]:
        """An rpi, and the way to its transcript. It is cleared away by a task of its own, which nobody waits for."""
        session_id, scratch = str(uuid.uuid4()), child.folder.path / f".agent-{os.urandom(4).hex()}"

        def transcript() -> str:
            found = find_transcript(str(scratch), session_id)
            return found.path if found else ""

        args = [f"--session-id={session_id}", f"--session-dir={scratch}", f"--tools={','.join(tools)}"]
        rpi: RpiClient = await self._tasks.start(self._keep_rpi, child, tools, args, scratch)
        try:
            yield rpi, transcript
        finally:
            rpi.process.give_up(errors.Unavailable("The sub-agent has ended."))

    async def _keep_rpi(
        self, child: SubAgent, tools: list[str], args: list[str], scratch: Path, *, task_status: TaskStatus[RpiClient]
    ) -> None:
        project, setup = self._trust.project, self._setup()
        config = replace(self._config, env={**self._config.env, "RPI_MAX_TURNS_PER_RUN": str(child.kind.max_turns)})
        offer = PluginOffer([tool for tool in tools_for(project.settings) if tool.name in tools], child.notes.standing)

        # Confined commands may be running, and rpi must not load what one of them has just made.
        trusted = self._trust.is_given and project.has_settled_code
        start = await run_sync(lambda: project.start(setup.full_system_prompt, trusted=trusted))

        def prepare() -> list[str]:
            make_private_folder(scratch)
            return args

        try:
            async with open_rpi(config, Path(setup.cwd), start, scratch, prepare, offer) as rpi:
                task_status.started(rpi)
                await rpi.process.ended.wait()
        finally:
            with anyio.CancelScope(shield=True):
                await run_sync(partial(shutil.rmtree, for_any_depth(scratch), ignore_errors=True))

    async def _take_over(self, child: SubAgent) -> None:
        """What outlasts a sub-agent, however it has ended: its jobs, its steps and its cost."""
        jobs = [job for job in self._worksite.jobs if job.owner is child]
        for job in jobs:
            job.owner = self._parent
        for note in job_news.still_running(jobs):
            self._parent.tell(f"A sub-agent has left you a job. {note}")
        for step in child.call.steps:
            await child.thread.keep(step)
        await child.folder.save_if_possible(cost=self._parent.thread.cost)

    def _report(self, child: SubAgent, failure: str) -> ToolOutput:
        texts = [reply.text.strip() for reply in child.replies]
        report = paragraphs(*texts)[-_MAX_UNFINISHED_CHARS:] if failure or not any(texts[-1:]) else texts[-1]
        changed = (change.path for step in child.call.steps if step.has_changed_files for change in step.changes)
        names = [self._parent.workspace.label(path) for path in dict.fromkeys(changed)]
        if len(names) > _MAX_NAMED_FILES:
            names[_MAX_NAMED_FILES:] = [f"and {len(names) - _MAX_NAMED_FILES:,} more"]
        notes = filter(None, (failure, f"It changed: {', '.join(names)}" if names else ""))
        text = paragraphs(report or "(It wrote no report.)", *(f"[{note}]" for note in notes))
        return ToolOutput([text], failed=bool(failure))


def _why_unfinished(child: SubAgent, settled: events.Settled) -> str:
    if settled.outcome != "completed":
        raise failures.from_turn(settled.error or f"rpi ended its run as {settled.outcome}.")
    ending = child.replies[-1].stop_reason if child.replies else ""
    if ending == "tooluse":
        return f"It reached its limit of {child.kind.max_turns} turns before it had finished."
    return "Its report was cut off at the model's limit of output." if ending == "length" else ""
