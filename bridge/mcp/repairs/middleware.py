"""Mending a server's answers before the SDK checks them, because it fails a whole list for one odd item."""

from collections.abc import Callable
from typing import Any

import anyio
import mcp_types as types
from anyio.to_thread import run_sync
from mcp import ClientSession, MCPError
from mcp.client import MCPMessage, SendNext
from mcp_types.methods import validate_server_result

from bridge.markdown import first_few, one_line
from bridge.mcp.repairs.results import repair_result
from bridge.mcp.schemas import adapt, may_be_object

# Some older servers never answer the question of which revision they speak. By the SDK's own deadline they would miss
# the first prompt. A short one is safe for a slow server, because the SDK asks again if `initialize` is then refused.
_DISCOVER_DEADLINE_S = 3
_LISTS = {
    "tools/list": ("tools", "tool"),
    "prompts/list": ("prompts", "prompt"),
    "resources/list": ("resources", "resource"),
    "resources/templates/list": ("resourceTemplates", "resource template"),
}
_ENVELOPE = {"resultType": "complete", "ttlMs": 0, "cacheScope": "private"}  # The 2026 revision requires these.
_NEEDED = ("name", "uri", "uriTemplate", "arguments")  # A prompt or a resource is still of use with only these.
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
            revision = message.context.protocol_version or ""
            # Converting a long list would keep the event loop from every session's stream.
            page, left_out = await run_sync(_repair_list, method, revision, result, abandon_on_cancel=True)
            if left_out:
                self._report_left_out(_LISTS[method][1], left_out)
            return page
        if method == "tools/call" and result.get("resultType", "complete") == "complete":
            return repair_result(result) | {"resultType": "complete"}
        if method == "initialize":
            return result | {"serverInfo": {"name": "", "version": ""}}  # Nothing reads it, so it need not be right.
        return result

    def _report_left_out(self, noun: str, items: list[str]) -> None:
        problem = f"describes a {noun} in a way that MCP does not allow, so it is left out: {first_few(items, _NAMED)}."
        if problem not in self._reported:
            self._reported.add(problem)
            self._report(problem)


def _repair_list(method: str, revision: str, page: dict[str, Any]) -> tuple[dict[str, Any], list[str]]:
    """The page with the items that can be used, and the names of the others."""
    member, noun = _LISTS[method]

    def fits(item: dict[str, Any]) -> bool:
        try:
            validate_server_result(method, revision, _ENVELOPE | {member: [item]})
        except ValueError:
            return False
        return True

    def repair_other(item: dict[str, Any]) -> dict[str, Any]:
        return item if fits(item) else _only(item, *_NEEDED)

    items = page.get(member) or []  # Go writes an empty list as null.
    if not isinstance(items, list):
        return page, []
    kept, left_out = [], []
    for item in items:
        fields = item if isinstance(item, dict) else {}
        repaired = _repair_tool(fields) if noun == "tool" else repair_other(fields)
        if repaired and fits(repaired):
            kept.append(repaired)
        else:
            left_out.append(repr(one_line(str(fields["name"]), 60)) if "name" in fields else "one with no name")
    return _ENVELOPE | _only(page, "nextCursor") | {member: kept}, left_out


def _only(fields: dict[str, Any], *keys: str) -> dict[str, Any]:
    return {key: fields[key] for key in keys if key in fields}


def _repair_tool(tool: dict[str, Any]) -> dict[str, Any] | None:
    """Keeps only what the model is given, so that an odd output schema, hint or icon does no harm."""
    schema = tool.get("inputSchema") or {}
    if not isinstance(schema, dict) or not may_be_object(schema):
        return None
    texts = {key: text for key, text in _only(tool, "name", "title", "description").items() if isinstance(text, str)}
    return texts | {"inputSchema": adapt(schema)}
