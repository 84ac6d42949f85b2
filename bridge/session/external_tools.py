"""The external tools that a session's rpi has: ours for plans, and those of the editor's MCP servers."""

from bridge.editor.protocol import Editor
from bridge.mcp.overflow import within_limits
from bridge.rpi import errors
from bridge.rpi.client import RpiClient
from bridge.rpi.tool_names import MCP_PREFIX
from bridge.store.folder import SessionFolder
from bridge.tools.external import ExternalTool


class ExternalTools:
    """Owns which of them rpi has been given, and the names by which the user knows them."""

    def __init__(self, editor: Editor, folder: SessionFolder, titles: dict[str, str]) -> None:
        self._editor = editor
        self._folder = folder
        self._refused: list[dict[str, object]] = []  # The definitions that rpi does not take.
        self.titles = titles
        self.mcp_tools: list[ExternalTool] = []
        self.by_name: dict[str, ExternalTool] = {}

    async def offer(self, rpi: RpiClient, ours: list[ExternalTool], mcp_tools: list[ExternalTool]) -> None:
        """Give an idle rpi this turn's tools."""
        taken = set(rpi.tool_names)
        for name in sorted(name for name in taken if name.startswith(MCP_PREFIX)):
            self._editor.notice_once(f"An extension's tool is named {name}, but it is not an MCP tool.")
        self.mcp_tools = mcp_tools = [tool for tool in mcp_tools if tool.name not in taken]
        self.titles.update((tool.name, tool.title) for tool in mcp_tools)
        for name in taken:
            self.titles.pop(name, None)
        try:
            await self._offer(rpi, ours, mcp_tools)
        except errors.Refused:  # One bad definition fails them all, and rpi does not say which.
            for tool in mcp_tools:
                try:
                    await rpi.offer_external_tools([tool.definition])
                except errors.Refused:
                    self._refused.append(tool.definition)
            await self._offer(rpi, ours, mcp_tools)

    async def keep_title(self, name: str) -> None:
        """Save the tool's title for a replay, when its server may not be there."""
        if title := self.titles.get(name):
            await self._folder.save_if_possible(tool_titles=self._folder.record.tool_titles | {name: title})

    async def _offer(self, rpi: RpiClient, ours: list[ExternalTool], mcp_tools: list[ExternalTool]) -> None:
        fitting = within_limits(ours, mcp_tools, self._refused, len(rpi.tool_names))
        tools = {tool.name: tool for tool in fitting if tool.name not in rpi.tool_names}
        await rpi.offer_external_tools([tool.definition for tool in tools.values()])
        self.by_name = tools
