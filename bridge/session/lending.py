"""Lending tools to rpi, and running them when it calls."""

from collections.abc import Container

from msgspec.json import encode

from bridge.mcp.overflow import within_limits
from bridge.prompt.blocks import Draft
from bridge.prompt.packing import ENVELOPE_BYTES, shorten
from bridge.rpi import errors
from bridge.rpi.content import Picture, as_blocks
from bridge.rpi.events import ToolRequest
from bridge.rpi.gate_wire import HeldCall
from bridge.rpi.tool_names import MCP_PREFIX, as_object, meant_tool
from bridge.session import pictures
from bridge.session.agent import Agent
from bridge.session.context import Context
from bridge.tools.external import ExternalTool, Progress
from bridge.tools.image import image_tool
from bridge.tools.plan import PLAN_TOOL
from bridge.tools.tool import ToolOutput
from bridge.translate.card import Card

_MAX_RESULT_TEXT_BYTES = 256 * 1024  # More would fit rpi's line, but crowd the model's context.


class Lending:
    def __init__(self, context: Context) -> None:
        self._context = context
        self._unfit: list[dict[str, object]] = []
        self.tools: dict[str, ExternalTool] = {}

    async def apply(self, agent: Agent, mcp_tools: list[ExternalTool]) -> None:
        """Give an idle rpi today's tools."""
        context, taken = self._context, set(agent.own_tools)
        for name in sorted(name for name in taken if name.startswith(MCP_PREFIX)):
            context.voice.notice_once(f"An extension's tool is named {name}, but it is not an MCP tool.")
        ours = [PLAN_TOOL] * ("todo" not in taken) + [image_tool(context.workspace)] * agent.editor_files
        mcp_tools = [tool for tool in mcp_tools if tool.name not in taken]
        context.lent_titles.clear()
        context.lent_titles.update((tool.name, tool.title) for tool in mcp_tools)
        try:
            await self._lend(agent, ours, mcp_tools)
        except errors.Refused:  # One bad definition fails them all, and rpi does not say which.
            agent.lent = []
            for tool in mcp_tools:
                try:
                    await agent.rpi.do("configure_external_tools", tools=[tool.definition])
                except errors.Refused:
                    self._unfit.append(tool.definition)
            await self._lend(agent, ours, mcp_tools)

    async def _lend(self, agent: Agent, ours: list[ExternalTool], mcp_tools: list[ExternalTool]) -> None:
        fitting = within_limits(ours, mcp_tools, self._unfit, len(agent.own_tools))
        tools = [tool for tool in fitting if tool.name not in agent.own_tools]
        definitions = [tool.definition for tool in tools]
        if definitions != agent.lent:
            agent.lent = []
            await agent.rpi.do("configure_external_tools", tools=definitions)
            agent.lent = definitions
        self.tools = {tool.name: tool for tool in tools}


class LentCalls:
    """rpi gives a lent tool 60 s, but waits at the gate for hours. So it runs there, and its result waits for rpi."""

    def __init__(self, context: Context, agent: Agent, lending: Lending) -> None:
        self._context = context
        self._agent = agent
        self._lending = lending
        self._results: list[tuple[HeldCall, dict[str, object]]] = []

    @property
    def names(self) -> Container[str]:
        return self._lending.tools

    async def run_ahead(self, call: HeldCall, card: Card) -> None:
        if call.name in self.names:
            reply = await self._run(
                call.name, call.arguments, lambda text: self._context.editor.show(card.report(text))
            )
            self._results.append((call, reply))

    async def hand_over(self, request: ToolRequest) -> dict[str, object]:
        if not self._agent.gated and request.tool_name in self.names:
            return await self._run(request.tool_name, request.arguments, lambda text: None)
        for place, (call, _) in enumerate(self._results):
            if (call.name, call.arguments) == (request.tool_name, request.arguments):
                return self._results.pop(place)[1]
        return {"error": "This call did not pass the editor's approval, so it was not run."}

    async def _run(self, name: str, arguments: object, progress: Progress) -> dict[str, object]:
        context, meant = self._context, meant_tool(name, arguments)
        if title := context.lent_titles.get(meant):  # For a replay, when its server may not be there.
            context.save_if_possible(tool_titles=context.record.tool_titles | {meant: title})
        try:
            return await self._reply(await self._lending.tools[name].run(as_object(arguments), progress))
        except OSError as error:
            return {"error": f"The tool ran, but a file could not be read or written: {error}"}

    async def _reply(self, output: ToolOutput) -> dict[str, object]:
        draft = Draft(list(output.parts) or ["(no output)"])
        await pictures.fit(draft, self._agent, "rpi takes only text for an error" if output.failed else None)
        picture_bytes = sum(len(encode(part)) for part in draft.parts if isinstance(part, Picture))
        room = min(self._agent.rpi.ready.limits.frame_bytes - ENVELOPE_BYTES, picture_bytes + _MAX_RESULT_TEXT_BYTES)
        parts, _ = shorten(draft.parts, room, self._context.spill)
        if output.failed:
            return {"error": "\n".join(part for part in parts if isinstance(part, str))}
        return {"result": {"content": as_blocks(parts)}}
