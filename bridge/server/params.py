"""What the editor sends, checked and turned into the bridge's own values before anything is created.

Input that is off the schema but has one clear meaning is accepted, and a block's wrongly typed field counts as absent.
"""

import os
from typing import Any

from bridge.acp.requests import NewSession
from bridge.errors import BridgeError
from bridge.mcp.servers import read_servers
from bridge.prompt.blocks import Block, MentionedResource
from bridge.rpi.command_line import SystemPrompt
from bridge.rpi.tool_names import as_object
from bridge.session.setup import Setup


def read_blocks(prompt: Any) -> list[Block]:
    return [_block(each) for each in _as_list(prompt)]


def read_setup(params: NewSession) -> Setup:
    folders = (absolute(folder, "additionalDirectories") for folder in _as_list(params.additional_directories))
    cwd = absolute(params.cwd, "cwd")
    standard = _standard_prompt(params.system_prompt)
    older = _meta_prompt(as_object(params.meta).get("systemPrompt"))
    servers = None if params.mcp_servers is None else read_servers(params.mcp_servers)
    prompt = SystemPrompt(standard.replace or older.replace, standard.append or older.append)
    return Setup(cwd, tuple(dict.fromkeys(folders)), servers, prompt)


def absolute(path: object, field: str) -> str:
    if not isinstance(path, str) or not os.path.isabs(path) or "\0" in path:
        raise BridgeError("invalid_cwd", f"{field} takes absolute paths, and {path!r} is not one.", field=field)
    return os.path.normpath(path)


def _as_list(value: Any) -> list[Any]:
    """One thing stands for a list of one. So does Lua's empty table, which can come as `{}`, for none."""
    return value if isinstance(value, list) else [value] if value else []


def _text_in(fields: dict[str, Any], key: str) -> str | None:
    return value if isinstance(value := fields.get(key), str) else None


def _block(raw: Any) -> Block:
    fields = {"text": raw} if isinstance(raw, str) else as_object(raw)
    kind = _text_in(fields, "type") or ("text" if "text" in fields else None)
    if not kind or (kind == "text" and _text_in(fields, "text") is None):
        raise BridgeError("invalid_params", "Each block of a prompt needs a `type`, and a text block its `text`.")
    resource = None
    if inner := as_object(fields.get("resource")):
        resource = MentionedResource(
            _text_in(inner, "uri") or "", *(_text_in(inner, key) for key in ("text", "blob", "mimeType"))
        )
    text, data, mime_type, uri, name = (_text_in(fields, key) for key in ("text", "data", "mimeType", "uri", "name"))
    return Block(kind, text, data, mime_type, uri, name, resource)


def _bad(field: str, problem: str) -> BridgeError:
    return BridgeError("invalid_system_prompt", f"The system prompt's {field} {problem}.", field=field)


def _text(value: Any, field: str) -> str:
    if not isinstance(value, str) or not value.strip():
        raise _bad(field, "must be text that is not blank")
    return value


def _standard_prompt(value: Any) -> SystemPrompt:
    if value is None:
        return SystemPrompt()
    if not isinstance(value, dict) or value.get("mode") not in ("append", "override"):
        raise _bad("mode", 'must be "append" or "override"')
    blocks = value.get("content")
    if not isinstance(blocks, list) or not all(
        isinstance(block, dict) and block.get("type") == "text" and isinstance(block.get("text"), str)
        for block in blocks
    ):
        raise _bad("content", "must be a list of text blocks")
    text = _text("\n".join(block["text"] for block in blocks), "content")
    return SystemPrompt(append=text) if value["mode"] == "append" else SystemPrompt(replace=text)


def _meta_prompt(value: Any) -> SystemPrompt:
    if value is None:
        return SystemPrompt()
    if not isinstance(value, dict):
        return SystemPrompt(replace=_text(value, "systemPrompt"))
    if unknown := sorted(value.keys() - {"replace", "append"}):
        raise _bad(unknown[0], "is not a known key; use replace or append")
    return SystemPrompt(**{key: _text(text, key) for key, text in value.items()})
