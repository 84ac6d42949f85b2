"""What the editor asks for when it opens a session, checked before anything is created."""

import os
from dataclasses import dataclass
from typing import Any

from bridge.acp.requests import NewSession
from bridge.errors import BridgeError
from bridge.mcp.servers import McpServer, read_servers
from bridge.rpi.command_line import SystemPrompt


@dataclass(frozen=True)
class Setup:
    cwd: str
    additional: tuple[str, ...]
    mcp_servers: tuple[McpServer, ...] | None  # None keeps those of an open session.
    system_prompt: SystemPrompt

    @property
    def roots(self) -> tuple[str, ...]:
        return self.cwd, *self.additional

    @property
    def full_system_prompt(self) -> SystemPrompt:
        folders = "".join(f"\n- {folder}" for folder in self.additional)
        workspace = f"Besides the working directory, the user's workspace holds:{folders}" if folders else None
        append = "\n\n".join(filter(None, (self.system_prompt.append, workspace)))
        return SystemPrompt(self.system_prompt.replace, append or None)


def read_setup(params: NewSession) -> Setup:
    additional = (absolute(folder, "additionalDirectories") for folder in params.additional_directories or ())
    cwd = absolute(params.cwd, "cwd")
    if not os.path.isdir(cwd):
        raise BridgeError("invalid_cwd", f"cwd must be a folder that exists, and {cwd} is not.")
    standard = _standard_prompt(params.system_prompt)
    older = _meta_prompt((params.meta or {}).get("systemPrompt"))
    servers = None if params.mcp_servers is None else read_servers(params.mcp_servers)
    prompt = SystemPrompt(standard.replace or older.replace, standard.append or older.append)
    return Setup(cwd, tuple(dict.fromkeys(additional)), servers, prompt)


def absolute(path: str, field: str) -> str:
    if not os.path.isabs(path) or "\0" in path:
        raise BridgeError("invalid_cwd", f"{field} takes absolute paths, and {path!r} is not one.", field=field)
    return os.path.normpath(path)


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
