"""MCP content as text and pictures."""

from collections.abc import Iterable

import mcp_types as types

from bridge.prompt.blocks import Block, MentionedResource, compose
from bridge.rpi.content import Part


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
            return Block(type="resource", resource=MentionedResource(uri=str(block.uri), text=block.text))
        case types.BlobResourceContents():
            resource = MentionedResource(uri=str(block.uri), blob=block.blob, mime_type=block.mime_type)
            return Block(type="resource", resource=resource)
    return Block(type=str(getattr(block, "type", "unknown")))
