"""External tools: those that rpi calls over RPC, such as MCP's."""

from collections.abc import Awaitable, Callable
from dataclasses import dataclass
from typing import Any

from bridge.tools.tool import Arguments, ToolOutput

Progress = Callable[[str], None]


@dataclass(frozen=True)
class ExternalTool:
    name: str
    description: str
    input_schema: dict[str, Any]
    run: Callable[[Arguments, Progress], Awaitable[ToolOutput]]
    title: str = ""  # Shown on its calls, where the name is not the one that the user knows.

    @property
    def definition(self) -> dict[str, object]:
        return {"name": self.name, "description": self.description, "inputSchema": self.input_schema}
