"""One open session. It owns the parts, and lets one prompt at a time use them."""

from contextlib import suppress

import anyio
from anyio.abc import TaskGroup

from bridge.acp.requests import Block
from bridge.acp.updates import ConfigOptions, Select, StopReason
from bridge.errors import BridgeError
from bridge.rpi.history import latest_messages
from bridge.session import options, prompting
from bridge.session.agent import Agent, AgentKeeper
from bridge.session.commands import CommandList
from bridge.session.context import Context
from bridge.session.lending import Lending
from bridge.session.mcp_link import McpLink
from bridge.session.prompts import Prompts
from bridge.session.queue import empty_queue
from bridge.session.replay import restore
from bridge.session.trust import ask_about_trust
from bridge.session.turn import Turn, open_turn
from bridge.session.usage import usage_now

# Zed drops updates for a session that it has not registered yet, even just after our answer.
_ANNOUNCE_AFTER_S = (0.1, 0.9)


class Session:
    def __init__(self, context: Context, tasks: TaskGroup, *, is_new: bool) -> None:
        self.context = context
        self.prompts = Prompts(context.editor)
        self.keeper = AgentKeeper(context, tasks)
        self._tasks = tasks
        self._mcp = McpLink(context, self.keeper, tasks)
        self._lending = Lending(context)
        self._commands = CommandList(context, self._mcp)
        self._turn: Turn | None = None
        self._shown_options: list[Select] = []
        self._trust_asked = False
        self._is_new = is_new

    async def open(self, *, show_history: bool) -> dict[str, object]:
        """Also for a session that is open already, busy or not."""
        context = self.context
        agent = await self._apply_choices()
        if not self._is_new:
            await restore(context, agent, show=show_history)
        context.save_if_possible(additional_directories=context.setup.additional)
        if not self.prompts.busy:
            self._mcp.follow_setup()
        self._tasks.start_soon(self._announce, self._is_new)
        self._is_new = False
        self._shown_options = options.describe(context, agent)
        return {"configOptions": self._shown_options, "modes": options.mode_state(context, agent)}

    async def prompt(self, blocks: list[Block]) -> StopReason:
        context, draft = self.context, prompting.read_prompt(blocks)

        async def take_turn() -> StopReason:
            async with context.voice.turn():
                agent = await self._prepare()
                commands = await self._commands.refresh(agent) if prompting.command_in(blocks) else {}
                try:
                    async with open_turn(context, agent, self._lending) as self._turn:
                        return await prompting.send_prompt(context, self._turn, blocks, draft, commands)
                except BridgeError as error:
                    if error.kind == "auth_error":  # The user will log in, and rpi must read that.
                        self.keeper.retire()
                    raise
                finally:
                    self._turn = None

        return await self.prompts.run(take_turn)

    async def steer(self, blocks: list[Block]) -> bool:
        draft, turn = prompting.read_prompt(blocks), self._turn
        return turn is not None and turn.steerable and await prompting.steer(self.context, turn, draft)

    async def turn_status(self) -> str:
        if not self.prompts.busy:
            last = await latest_messages((await self.keeper.running()).rpi, 2)
            roles = [message.role for message in last if message.role != "compaction"]
            if not self.prompts.busy:
                return "completed" if roles[-1:] == ["assistant"] else "interrupted"
        self.prompts.report_end()
        return "running"

    async def set_option(self, option: str, value: object) -> list[Select]:
        agent = self.keeper.latest or await self.keeper.running()
        options.choose(self.context, agent, option, value)
        if option != "mode":
            agent = await self._apply_choices()
        self._shown_options = options.describe(self.context, agent)
        return self._shown_options

    async def set_mode(self, mode: str) -> None:
        self.context.editor.show([ConfigOptions(await self.set_option("mode", mode))])

    async def _apply_choices(self) -> Agent:
        """Now if no turn is running. Otherwise the next one does it."""
        if self.prompts.busy:
            return await self.keeper.running()
        async with self.prompts.idle:
            agent = await self.keeper.running()
            await options.apply(self.context, agent)
            return agent

    async def _prepare(self) -> Agent:
        context = self.context
        if not self._trust_asked:
            self._trust_asked = await ask_about_trust(context)
        self._mcp.follow_setup()
        mcp_tools = await self._mcp.ready_tools()
        previous = self.keeper.latest
        agent = await self.keeper.running(up_to_date=True)
        if not agent.queue_checked:  # What an rpi that died had queued would join this prompt.
            await empty_queue(agent.rpi)
            agent.queue_checked = True
        await options.apply(context, agent)
        if (now := options.describe(context, agent)) != self._shown_options:
            self._shown_options = now
            context.editor.show([ConfigOptions(now)])
        await self._lending.apply(agent, mcp_tools)
        if agent is not previous:
            await self._commands.refresh(agent)
        return agent

    async def _announce(self, is_new: bool) -> None:
        for pause in _ANNOUNCE_AFTER_S:
            await anyio.sleep(pause)
            await self._list_commands(repeat=True)
            self._mcp.offers_changed = lambda: self._tasks.start_soon(self._list_commands)
            if is_new and not self.prompts.count and self.keeper.latest:
                self.context.editor.show(usage_now(self.context, self.keeper.latest, 0))
            is_new = False

    async def _list_commands(self, *, repeat: bool = False) -> None:
        if self.keeper.latest:
            with suppress(OSError):
                await self._commands.refresh(self.keeper.latest, repeat=repeat)
