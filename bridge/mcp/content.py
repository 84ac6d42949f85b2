"""MCP content as text and pictures."""

import json
from collections.abc import Iterable
from contextlib import suppress

import mcp_types as types

from bridge.acp.requests import Block, Resource
from bridge.prompt.blocks import compose
from bridge.rpi.content import Part
from bridge.tools.tool import ToolOutput


def parts_of(blocks: Iterable[object]) -> list[Part]:
    """ACP took its content blocks from MCP, so they go the way that a prompt's do."""
    return compose([_as_block(block) for block in blocks]).parts


def _as_block(block: object) -> Block:
    match block:
        case types.TextContent():
            return Block(type="text", text=block.text)
        case types.ImageContent():
            return Block(type="image", data=block.data, mime_type=block.mime_type)
        case types.ResourceLink():
            return Block(type="resource_link", uri=str(block.uri), name=block.name)
        case types.EmbeddedResource():
            return _as_block(block.resource)
        case types.TextResourceContents():
            return Block(type="resource", resource=Resource(uri=str(block.uri), text=block.text))
        case types.BlobResourceContents():
            resource = Resource(uri=str(block.uri), blob=block.blob, mime_type=block.mime_type)
            return Block(type="resource", resource=resource)
    return Block(type=str(getattr(block, "type", "unknown")))


def output_of(result: types.CallToolResult) -> ToolOutput:
    parts, structured = parts_of(result.content), result.structured_content
    if structured is not None and not any(_says_the_same(part, structured) for part in parts):
        parts.append(json.dumps(structured, ensure_ascii=False))
    return ToolOutput(parts, failed=bool(result.is_error))


def _says_the_same(part: Part, structured: object) -> bool:
    """Servers are asked to repeat structured content as text, and SDKs wrap a plain value in an object."""
    if not isinstance(part, str):
        return False
    forms: list[object] = [part]
    with suppress(ValueError, RecursionError):
        forms.append(json.loads(part))
    wrapped = list(structured.values()) if isinstance(structured, dict) and len(structured) == 1 else []
    return any(form == structured or [form] == wrapped for form in forms)
