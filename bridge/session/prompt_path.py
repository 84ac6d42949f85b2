"""A prompt's whole path: ready rpi, run a slash command or send the prompt, and turn rpi's outcome into an answer."""

from collections.abc import AsyncIterator, Awaitable
from contextlib import AsyncExitStack, asynccontextmanager, nullcontext, suppress
from functools import partial

from anyio.to_thread import run_sync

from bridge.commands.registry import Commands
from bridge.commands.undo import Undo
from bridge.editor.protocol import Editor
from bridge.errors import BridgeError
from bridge.guidance.guide import Guide
from bridge.host.tasks import together
from bridge.markdown import prose
from bridge.permissions.permissions import Expired, Permissions
from bridge.permissions.trust import Trust
from bridge.prompt import pictures
from bridge.prompt.blocks import Block, Draft, as_argument, compose, label_of, title_from
from bridge.prompt.packing import Packed, pack
from bridge.prompt.templates import split_command
from bridge.rpi import errors, events, failures
from bridge.rpi.client import RpiClient
from bridge.rpi.compaction import reserve_advice
from bridge.rpi.content import Part, Picture, text_of
from bridge.rpi.tool_names import AGENT
from bridge.session.agent import Agent
from bridge.session.mcp_link import McpLink
from bridge.session.options import SessionOptions
from bridge.session.queue import Turn
from bridge.session.relay import Relay
from bridge.session.sub_agents import SubAgents
from bridge.session.supervisor import Supervisor
from bridge.session.turn_state import StopReason
from bridge.tools.plan_tools import plan_tools
from bridge.worksite import job_news
from bridge.worksite.worksite import Worksite

_MAX_NAMED_FILES = 30


def _title(blocks: list[Block]) -> str:
    return title_from([label_of(block) for block in blocks]) or ""


class PromptPath:
    """Owns the parts that only a prompt needs, and the order in which a turn uses them."""

    def __init__(
        self,
        *,
        editor: Editor,
        agent: Agent,
        supervisor: Supervisor,
        sub_agents: SubAgents,
        guide: Guide,
        trust: Trust,
        permissions: Permissions,
        options: SessionOptions,
        mcp: McpLink,
        worksite: Worksite,
        commands: Commands,
        undo: Undo,
        approval_wait_s: float,
    ) -> None:
        self._editor = editor
        self._agent = agent
        self._folder, self._thread, self._notes = agent.folder, agent.thread, agent.notes
        self._supervisor = supervisor
        self._sub_agents = sub_agents
        self._guide = guide
        self._trust = trust
        self._permissions = permissions
        self._options = options
        self._mcp = mcp
        self._approval_wait_s = approval_wait_s
        self.worksite = worksite
        self.commands = commands
        self.undo = undo
        self._told_of_no_sandbox = False

    async def run(self, turn: Turn, blocks: list[Block]) -> StopReason:
        try:
            with turn.expiry, suppress(Expired):
                relay = self._open_relay(await self._ready_rpi(), turn)
                draft = await self._expand(relay, blocks)
                return await self._send(relay, draft, blocks) if draft else "end_turn"
            self._editor.remark("Nobody answered the approval in time, so the turn was stopped. Nothing more ran.")
            return "end_turn"
        except Exception as error:
            failure = failures.as_bridge_error(error)
            if failure.kind == "auth_error":  # The user will log in, and rpi must read that.
                self._supervisor.retire()
            raise failure from None
        finally:
            self.worksite.withdraw_questions()
            await self._folder.save_if_possible(cost=self._thread.cost)

    async def steer(self, turn: Turn | None, blocks: list[Block]) -> bool:
        """Whether the running turn took the message. It does so once its current reply and tools are done."""
        if not turn or not turn.state.takes_steering or not (run := turn.prompt_run):
            return False
        draft = compose(blocks)
        packed = await self._pack(self._supervisor.latest, draft, "rpi takes only text during a turn")
        try:
            entry_id = await run.steer(str(packed.fields["message"]))
        except errors.RpiError:
            return False
        for remark in draft.remarks if turn.state.is_active else ():
            self._editor.remark(remark)
        return entry_id is not None and await run.has_taken(entry_id)

    async def rewind(self, rpi: RpiClient, prompt_id: str) -> str | None:
        """Go back to before that prompt, outside any turn. Gives the reason if it did not."""
        reason = await self.undo.rewind_to(rpi, prompt_id)
        await self._follow_move(rpi)
        return reason

    def _open_relay(self, rpi: RpiClient, turn: Turn) -> Relay:
        def transcript() -> str:
            return self._folder.saved().transcript

        delegate = partial(self._sub_agents.run, rpi, turn)
        return self._agent.open_relay(
            rpi, turn, self.worksite, self._guide, self._approval_wait_s, transcript, delegate
        )

    async def _ready_rpi(self) -> RpiClient:
        self.worksite.withdraw_questions()
        await self.worksite.keep_question.settle()
        await self._trust.settle()
        mcp_tools = await self._mcp.ready_tools()
        previous = self._supervisor.latest
        rpi = await self._supervisor.running(up_to_date=True)
        if not rpi.was_queue_emptied:  # What an rpi that died had queued would join this prompt.
            await rpi.empty_queue()
        await self._options.apply(rpi)
        self._options.show_changes()
        await self._agent.external.offer(
            rpi, plan_tools(rpi.tool_names, planning=self._permissions.mode == "plan"), mcp_tools
        )
        if rpi is not previous:
            await self.commands.announce()
        await together(rpi.read_state, self._guide.look)
        self._notes.guidance = self._guide.latest.for_model(with_kinds=AGENT in rpi.state.active_tools)
        return rpi

    async def _expand(self, relay: Relay, blocks: list[Block]) -> Draft | None:
        """What the model is to get. None if it was a slash command that has done all there is to do."""
        typed = split_command("".join(map(as_argument, blocks))) if blocks[0].type == "text" else None
        command = await self.commands.find(typed[0]) if typed else None
        if not typed or not command:
            return compose(blocks)
        draft = compose([block for block in blocks if block.type != "text"])
        async with self._recorded(relay, _title(blocks)) if command.is_turn else nullcontext():
            expansion = await self._answering(command.run(relay, typed[1]))
        await self._follow_move(relay.rpi)
        if expansion is not None:
            draft.parts[:0] = expansion
            return draft
        if draft.remarks or any(isinstance(part, Picture) for part in draft.parts):
            self._editor.remark(f"/{typed[0]} takes only text, so what came with it was not used.")
        return None

    async def _answering(self, command: Awaitable[list[Part] | None]) -> list[Part] | None:
        """How to use a command, or that there is nothing for it to do, is an answer and not a failure."""
        try:
            return await command
        except BridgeError as error:
            if error.kind != "invalid_params":
                raise
            self._editor.say(prose(str(error)))
            return None

    async def _send(self, relay: Relay, draft: Draft, blocks: list[Block]) -> StopReason:
        title = _title(blocks)
        if title and not self._folder.record.title:
            await self._folder.save_if_possible(title=title)
            self._editor.show_title(title)
        async with self._recorded(relay, title):
            await self._ready_sandbox()
            settled = await self._prompt(relay, draft)
            if failures.is_context_full(settled.error):
                settled = await relay.compact_and_go_on()
            await self.worksite.questions_answered()
        return self._stop_reason(relay, settled)

    @asynccontextmanager
    async def _recorded(self, relay: Relay, title: str) -> AsyncIterator[None]:
        """Around a turn that can be undone."""
        await self.undo.settle_cut_short(relay.rpi)
        await self._follow_move(relay.rpi)
        await self._note_changes_by_others()
        for note in await self.worksite.checkpoints.notes_on_undos():
            self._notes.add(note)
        checkpoints, entry_before = self.worksite.checkpoints, relay.rpi.state.leaf_id

        async def place(entry_id: str) -> None:
            """At once, and not as the turn ends: an undo must also find a turn that was killed."""
            checkpoints.place_turn(entry_id, entry_before)

        relay.when_prompt_stored.append(place)
        checkpoints.begin_turn(title)
        try:
            yield
        finally:
            checkpoints.end_turn()

    async def _follow_move(self, rpi: RpiClient) -> None:
        """If an undo or a redo has moved the conversation, bring what depends on it up to date."""
        if self.undo.take_move():
            self._agent.knowledge.forget()
            history = await rpi.latest_messages()
            await self._thread.show_state(rpi, history)
            await self._notes.follow_history(history)

    async def _ready_sandbox(self) -> None:
        for note in (*self.worksite.keep_question.take_news(), *job_news.unheard(self._folder, self.worksite.jobs)):
            self._notes.add(note)
        self._notes.limits = await self.worksite.limits() if self._permissions.mode in ("auto", "plan") else ""
        if self._permissions.mode == "auto":
            self.worksite.expects_commands.set()
        problem = self.worksite.confinement.problem
        if problem and self._permissions.mode == "auto" and not self._told_of_no_sandbox:
            self._told_of_no_sandbox = True
            self._editor.notice("There is no sandbox, so Auto mode asks before commands.", problem)

    async def _prompt(self, relay: Relay, draft: Draft) -> events.Settled:
        if advice := reserve_advice(relay.rpi, self._trust.project.settings.config):
            self._editor.notice_once(advice)
        relay.foresee_compaction()
        relay.reminders.restate()
        async with AsyncExitStack() as delivering:
            delivery = await delivering.enter_async_context(self._notes.delivering())

            async def delivered(entry_id: str) -> None:
                """At once, so that a later note of this turn, such as the end of plan mode, follows on from these."""
                delivery.taken = True
                await delivering.aclose()

            relay.when_prompt_stored.append(delivered)
            if delivery.text:
                draft.parts.insert(0, delivery.text)
            packed = await self._pack(relay.rpi, draft, relay.rpi.why_no_pictures)
            for remark in draft.remarks:
                self._editor.remark(remark)
            return await relay.prompt(packed)

    async def _pack(self, rpi: RpiClient, draft: Draft, no_pictures: str | None) -> Packed:
        await pictures.fit(draft, rpi.ready.prompt_content, no_pictures)
        self._agent.knowledge.tell(text_of(draft.parts))
        return await run_sync(pack, draft, rpi.ready, self._folder.spill)

    async def _note_changes_by_others(self) -> None:
        changes = await self.worksite.checkpoints.changed_by_others()
        lines = [f"- {change.path!r}{' (deleted)' if change.deleted else ''}" for change in changes[:_MAX_NAMED_FILES]]
        if len(changes) > len(lines):
            lines.append(f"- and {len(changes) - len(lines)} more")
        if lines:
            lead = "Since you changed these files, the user or a program has changed them or rejected your change:"
            self._notes.add("\n".join([lead, *lines, "Read a file again before you rely on it or edit it."]))

    def _stop_reason(self, relay: Relay, settled: events.Settled) -> StopReason:
        if settled.outcome == "aborted":
            return "cancelled"
        if settled.outcome != "completed":
            raise failures.from_turn(settled.error or f"rpi ended the turn as {settled.outcome}.")
        if relay.last_reply and relay.last_reply.stop_reason == "length":
            return "max_tokens"
        if not relay.has_answered:
            self._editor.remark(
                "The model gave an empty answer, or declined to answer. Try again, or word it another way."
            )
        return "end_turn"
