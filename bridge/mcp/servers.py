"""MCP servers as the editor describes them."""

from typing import Any

from msgspec import Struct


class Secret(Struct, frozen=True):
    """An environment variable or a header. Its value stays out of logs."""

    name: str
    value: str

    def __repr__(self) -> str:
        return f"Secret({self.name!r})"


class McpServer(Struct, frozen=True):
    """One struct for every transport, because a stdio server has no `type` to tell it by."""

    name: str
    type: str = "stdio"
    command: str = ""
    args: tuple[str, ...] = ()
    env: tuple[Secret, ...] = ()
    url: str = ""
    headers: tuple[Secret, ...] = ()


class ElicitationResult(Struct):
    action: str  # accept, decline or cancel
    content: dict[str, Any] | None = None
