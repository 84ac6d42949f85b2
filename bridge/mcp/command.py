"""The `/mcp` command."""

from collections.abc import Callable, Sequence

from bridge.errors import BridgeError
from bridge.markdown import literal, one_line
from bridge.mcp.connection import Connection
from bridge.mcp.servers import NO_SERVERS

Say = Callable[[str], object]


async def run_command(connections: Sequence[Connection], arguments: str, say: Say) -> None:
    if arguments.strip():
        raise BridgeError("command_failed", "Use /mcp.")
    say("\n".join(map(_line, connections)) or NO_SERVERS)


def _line(connection: Connection) -> str:
    return f"- {literal(one_line(connection.name))}: {len(connection.catalog.tools)} tools"
