"""A session's side of its MCP servers. The SDK is imported only if there are any, and off the event loop."""

from collections.abc import Awaitable, Callable, Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

import anyio
from anyio.abc import TaskGroup

from bridge.config import Config
from bridge.editor.protocol import Editor, Elicited
from bridge.errors import BridgeError
from bridge.importing import import_in_thread
from bridge.mcp.servers import McpServer
from bridge.permissions.permissions import Expired
from bridge.rpi.failures import as_bridge_error
from bridge.session.notes import Notes
from bridge.session.queue import TurnQueue
from bridge.session.setup import Setup

if TYPE_CHECKING:
    from bridge.mcp.host import McpPrompt
    from bridge.mcp.hub import Hub
    from bridge.mcp.sampling import Sample, SampleRequest
    from bridge.tools.external import ExternalTool

_START_WAIT_S = 10
_REFRESH_WAIT_S = 2
_NO_SERVERS = "The editor has passed no MCP servers to this session. Add them in the editor's settings."


class McpLink:
    """Owns the session's hub of servers. It is the `McpHost` that they talk to."""

    def __init__(self, config: Config, editor: Editor, turns: TurnQueue, notes: Notes, tasks: TaskGroup) -> None:
        self._config = config
        self._editor = editor
        self._turns = turns
        self._notes = notes
        self._tasks = tasks
        self._servers: tuple[McpServer, ...] = ()
        self._running = anyio.CancelScope()
        self._imported = anyio.Event()
        self._hub: Hub | None = None
        self._why_no_hub = "The MCP servers have not started yet."
        self._waited = True
        self.roots: Sequence[Path] = ()
        self.offers_changed: Callable[[], object] = lambda: None
        self.sampler: Callable[[SampleRequest], Awaitable[Sample | None]] | None = None

    def follow(self, setup: Setup) -> None:
        """Starts the servers that the editor names. Those that run are kept if the list is the same."""
        old_roots, self.roots = self.roots, [Path(root) for root in setup.roots]
        if self._hub and old_roots != self.roots:
            self._hub.roots_changed()
        if setup.mcp_servers is None or setup.mcp_servers == self._servers:
            return
        self._running.cancel()
        self._servers, self._hub, self._waited = setup.mcp_servers, None, not setup.mcp_servers
        self._running, self._imported = anyio.CancelScope(), anyio.Event()
        if self._servers:
            self._tasks.start_soon(self._run, self._servers, self._running, self._imported)

    async def ready_tools(self) -> "list[ExternalTool]":
        """The first prompt waits a while for servers that are starting. Slower ones join a later turn."""
        if not self._waited:
            with anyio.move_on_after(_START_WAIT_S):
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
    def prompts(self) -> "list[McpPrompt]":
        return self._hub.prompts if self._hub else []

    async def command(self, arguments: str) -> None:
        if not self._servers:
            self._editor.say(_NO_SERVERS)
            return
        await self._imported.wait()
        if not self._hub:
            raise BridgeError("command_failed", self._why_no_hub)
        await self._hub.command(arguments, self._editor.say)

    async def _run(self, servers: Sequence[McpServer], scope: anyio.CancelScope, imported: anyio.Event) -> None:
        with scope:
            try:
                await import_in_thread("bridge.mcp.hub", failure="MCP servers cannot be started")
                from bridge.mcp.hub import Hub

                hub = self._hub = Hub(servers, self)
                imported.set()
                await hub.run()
            except BridgeError as error:  # From the import. The hub's errors come in a group.
                self._go_on_without_hub(str(error))
            except Exception as error:
                self._go_on_without_hub(f"The MCP servers have stopped: {as_bridge_error(error)}")
            finally:
                imported.set()

    def _go_on_without_hub(self, why: str) -> None:
        self._hub, self._why_no_hub = None, why
        self.report(why)

    # What follows is `McpHost`.

    @property
    def environment(self) -> Mapping[str, str]:
        return self._config.env

    @property
    def token_folder(self) -> Path:
        return self._config.agent_dir / "acp" / "mcp-tokens"

    @property
    def elicitation_modes(self) -> frozenset[str]:
        client = self._editor.client
        return frozenset(mode for mode, can_show in (("form", client.forms), ("url", client.urls)) if can_show)

    def report(self, problem: str) -> None:
        self._editor.notice(problem)

    def tell_model(self, note: str) -> None:
        self._notes.add(note)

    async def elicit(self, request: dict[str, Any]) -> Elicited:
        return await self._turns.within_turn(self._editor.elicit(request)) or Elicited("cancel")

    def elicitation_completed(self, elicitation_id: str) -> None:
        self._editor.elicitation_completed(elicitation_id)

    async def sample(self, request: "SampleRequest") -> "Sample | None":
        if not self.sampler or not (turn := self._turns.active):
            return None
        try:
            return await self._turns.within_turn(self.sampler(request))
        except Expired:  # The question went unanswered, which ends a turn. This is not the turn's task, so tell it.
            turn.expiry.cancel()
            return None
