"""Mending a server's answers before the SDK checks them, because it fails a whole list for one odd item."""

from collections.abc import Callable
from typing import Any

import anyio
import mcp_types as types
from mcp import ClientSession, MCPError
from mcp.client import MCPMessage, SendNext
from mcp_types.methods import validate_server_result

from bridge.markdown import one_line
from bridge.mcp.repairs.results import repair_result
from bridge.mcp.schemas import adapt, may_be_object

# Some older servers never answer the question of which revision they speak. The SDK would wait as long as a first
# prompt does, and it copes with an answer that comes late.
_DISCOVER_DEADLINE_S = 3
_LISTS = {
    "tools/list": ("tools", "tool"),
    "prompts/list": ("prompts", "prompt"),
    "resources/list": ("resources", "resource"),
    "resources/templates/list": ("resourceTemplates", "resource template"),
}
_ENVELOPE = {"resultType": "complete", "ttlMs": 0, "cacheScope": "private"}  # The 2026 revision requires these.
_NEEDED = ("name", "uri", "uriTemplate", "arguments")
_NAMED = 5  # How many of the items that were left out a notice names.


class Repairs:
    """The SDK's middleware for one server. It owns the memory of what it has reported, to say each thing once."""

    def __init__(self, report: Callable[[str], None]) -> None:
        self._report = report
        self._reported: set[str] = set()

    async def __call__(self, message: MCPMessage[ClientSession], call_next: SendNext) -> dict[str, Any]:
        method = message.method
        with anyio.move_on_after(_DISCOVER_DEADLINE_S if method == "server/discover" else None) as waiting:
            result = await call_next(message)
        if waiting.cancelled_caught:
            raise MCPError(types.REQUEST_TIMEOUT, "it did not say which revision it speaks")
        if method in _LISTS:
            return self._repair_list(method, message.context.protocol_version or "", result)
        if method == "tools/call" and result.get("resultType", "complete") == "complete":
            return repair_result(result) | {"resultType": "complete"}
        if method == "initialize":
            return result | {"serverInfo": {"name": "", "version": ""}}  # Nothing reads it, so it need not be right.
        return result

    def _repair_list(self, method: str, revision: str, page: dict[str, Any]) -> dict[str, Any]:
        member, noun = _LISTS[method]

        def fits(item: dict[str, Any]) -> bool:
            try:
                validate_server_result(method, revision, _ENVELOPE | {member: [item]})
            except ValueError:
                return False
            return True

        items = page.get(member) or []  # Go writes an empty list as null.
        if not isinstance(items, list):
            return page
        kept, left_out = [], []
        for item in items:
            fields = item if isinstance(item, dict) else {}
            forms = _tool_forms(fields) if noun == "tool" else [fields, _only(fields, *_NEEDED)]
            if form := next(filter(fits, forms), None):
                kept.append(form)
            else:
                left_out.append(repr(one_line(str(fields["name"]), 60)) if "name" in fields else "one with no name")
        if left_out:
            names = ", ".join(left_out[:_NAMED]) + (f" and {len(left_out) - _NAMED} more" if left_out[_NAMED:] else "")
            self._report_once(f"describes a {noun} in a way that MCP does not allow, so it is left out: {names}.")
        return _ENVELOPE | _only(page, "nextCursor") | {member: kept}

    def _report_once(self, problem: str) -> None:
        if problem not in self._reported:
            self._reported.add(problem)
            self._report(problem)


def _only(fields: dict[str, Any], *keys: str) -> dict[str, Any]:
    return {key: fields[key] for key in keys if key in fields}


def _tool_forms(tool: dict[str, Any]) -> list[dict[str, Any]]:
    """Only what the model is given. An output schema, hints and icons cannot then be at fault."""
    schema = tool.get("inputSchema") or {}
    if not isinstance(schema, dict) or not may_be_object(schema):
        return []
    texts = {key: text for key, text in _only(tool, "name", "title", "description").items() if isinstance(text, str)}
    return [texts | {"inputSchema": adapt(schema)}]
