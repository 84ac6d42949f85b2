"""A session's side of its MCP servers. The SDK is imported only if there are any, and off the event loop."""

from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

import anyio
import anyio.to_thread
from anyio.abc import TaskGroup

from bridge.frozen import bundle
from bridge.mcp.host import McpPrompt, Sample, SampleRequest
from bridge.mcp.servers import NO_SERVERS, ElicitationResult, McpServer
from bridge.session.agent import AgentKeeper
from bridge.session.context import Context
from bridge.session.sampling import sample
from bridge.tools.external import ExternalTool

if TYPE_CHECKING:
    from bridge.mcp.hub import Hub

START_WAIT_S = 10
_REFRESH_WAIT_S = 2


def _import_hub() -> "type[Hub]":
    with bundle.late_imports():
        from bridge.mcp.hub import Hub
    return Hub


class McpLink:
    def __init__(self, context: Context, keeper: AgentKeeper, tasks: TaskGroup) -> None:
        self._context = context
        self._keeper = keeper
        self._tasks = tasks
        self._servers: tuple[McpServer, ...] = ()
        self._running = anyio.CancelScope()
        self._imported = anyio.Event()
        self._hub: Hub | None = None
        self._waited = True
        self._roots: Sequence[Path] = ()
        self.offers_changed: Callable[[], object] = lambda: None

    def follow_setup(self) -> None:
        servers = self._context.setup.mcp_servers
        if self._hub and self._roots != self.roots:
            self._hub.roots_changed()
        self._roots = self.roots
        if servers is None or servers == self._servers:
            return
        self._running.cancel()
        self._servers, self._hub, self._waited = servers, None, not servers
        self._running, self._imported = anyio.CancelScope(), anyio.Event()
        if servers:
            self._tasks.start_soon(self._run, servers, self._running, self._imported)

    async def ready_tools(self) -> list[ExternalTool]:
        """The first prompt waits a while for servers that are starting. They join a later one."""
        if not self._waited:
            with anyio.move_on_after(START_WAIT_S):
                await self._imported.wait()
                if self._hub:
                    await self._hub.started()
            self._waited = True
            for name in self._hub.starting if self._hub else ():
                self.report(f"The MCP server {name} has not answered yet, so this turn goes without its tools.")
        if not self._hub:
            return []
        with anyio.move_on_after(_REFRESH_WAIT_S):
            await self._hub.refreshed()
        return self._hub.tools

    @property
    def prompts(self) -> list[McpPrompt]:
        return self._hub.prompts if self._hub else []

    async def command(self, arguments: str) -> None:
        if self._hub:
            await self._hub.command(arguments, self._context.voice.say)
        else:
            self._context.voice.say(NO_SERVERS)

    async def _run(self, servers: Sequence[McpServer], scope: anyio.CancelScope, imported: anyio.Event) -> None:
        with scope:
            try:
                hub = self._hub = (await anyio.to_thread.run_sync(_import_hub, abandon_on_cancel=True))(servers, self)
            except bundle.RestartNeeded as error:
                self.report(f"MCP servers cannot be started: {error}.")
                return
            finally:
                imported.set()
            await hub.run()

    # What follows is `McpHost`.

    @property
    def roots(self) -> Sequence[Path]:
        return [Path(folder) for folder in self._context.setup.roots]

    @property
    def environment(self) -> Mapping[str, str]:
        return self._context.config.env

    @property
    def token_folder(self) -> Path:
        return self._context.config.agent_dir / "acp" / "mcp-tokens"

    @property
    def elicitation_modes(self) -> frozenset[str]:
        client = self._context.editor.client
        return frozenset(["form"] * client.forms + ["url"] * client.urls)

    def report(self, problem: str) -> None:
        self._context.voice.notice(problem)

    def tell_model(self, note: str) -> None:
        if note not in self._context.notes:
            self._context.notes.append(note)

    async def elicit(self, request: dict[str, Any]) -> ElicitationResult:
        reply = await self._context.voice.within_turn(self._context.editor.elicit(request))
        return reply or ElicitationResult("cancel")

    def elicitation_completed(self, elicitation_id: str) -> None:
        self._context.editor.elicitation_completed(elicitation_id)

    async def sample(self, request: SampleRequest) -> Sample | None:
        agent = self._keeper.latest
        if not agent or not self._context.voice.in_turn:
            return None
        return await self._context.voice.within_turn(sample(self._context, agent, request))
