"""All of a session's MCP servers. Importing this loads the SDK."""

from collections.abc import Sequence

import anyio

from bridge.mcp.connection import Connection
from bridge.mcp.host import McpHost, McpPrompt
from bridge.mcp.names import server_prefixes
from bridge.mcp.offers import prompts_of, tools_of
from bridge.mcp.servers import McpServer
from bridge.mcp.slash_command import Say, run_command
from bridge.tools.external import ExternalTool


class Hub:
    """Owns one connection for each server, for as long as `run` runs."""

    def __init__(self, servers: Sequence[McpServer], host: McpHost) -> None:
        prefixes = server_prefixes([server.name for server in servers])
        self._connections = {prefix: Connection(server, host) for prefix, server in zip(prefixes, servers, strict=True)}

    async def run(self) -> None:
        async with anyio.create_task_group() as tasks:
            for connection in self._connections.values():
                tasks.start_soon(connection.run)

    async def started(self) -> None:
        """Waits until each server has answered or failed."""
        for connection in self._connections.values():
            await connection.started()

    async def refreshed(self) -> None:
        """Waits for lists that have changed, and for servers that the user has logged in to from another session."""
        for connection in self._connections.values():
            await connection.follow_login()
            await connection.catalog.up_to_date()

    def roots_changed(self) -> None:
        """To call once the host's `roots` are not what they were."""
        for connection in self._connections.values():
            connection.roots_changed()

    async def command(self, arguments: str, say: Say) -> None:
        """`/mcp`, `/mcp login NAME` and `/mcp logout NAME`. Fails with a `BridgeError`, and can be cancelled.

        `say` must show its Markdown at once, because a login waits for the user to follow the link that it gives.
        """
        await run_command(list(self._connections.values()), arguments, say)

    @property
    def starting(self) -> list[str]:
        return [connection.name for connection in self._connections.values() if connection.starting]

    @property
    def tools(self) -> list[ExternalTool]:
        return [tool for prefix, connection in self._connections.items() for tool in tools_of(connection, prefix)]

    @property
    def prompts(self) -> list[McpPrompt]:
        return [prompt for prefix, connection in self._connections.items() for prompt in prompts_of(connection, prefix)]
