"""Tools that we know by name."""

from typing import Any

SHELLS = frozenset({"bash", "powershell"})
EDITS = frozenset({"write", "edit"})
AGENT = "agent"
WEB_FETCH = "web_fetch"
UPDATE_PLAN = "update_plan"
PROPOSE_PLAN = "propose_plan"
VIEW_IMAGE = "view_image"  # Threads that version 1.0 stored hold calls of it.
SHOW_CHANGES = "diff"  # No tool: `/diff` shows each file as a call of this name.
MCP_PREFIX = "mcp__"
MCP_SEARCH = "mcp__search_tools"
MCP_CALL = "mcp__call_tool"

# rpi tells the model "extension `<the library's name>` blocked tool `x`", so the name is the message.
PLUGIN_LIBRARY = "the user did not allow this call"


def as_object(arguments: object) -> dict[str, Any]:
    """Models send anything at all."""
    return arguments if isinstance(arguments, dict) else {}


def text_argument(arguments: object, key: str) -> str:
    value = as_object(arguments).get(key)
    return value if isinstance(value, str) else ""


def meant_tool(name: str, arguments: object) -> str:
    """The tool that a call is really for: past rpi's limit, MCP tools are reached through another."""
    target = text_argument(arguments, "name") if name == MCP_CALL else ""
    return target if target.startswith(MCP_PREFIX) else name
