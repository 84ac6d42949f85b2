"""`initialize`: what the client can do, and what we offer. It is answered before anything heavy is imported."""

from collections.abc import Sequence
from typing import Any

from msgspec import Struct

from bridge import __version__
from bridge.editor.client import Client
from bridge.editor.habits import habits_of

STORED_CREDENTIALS = "rpi-stored-credentials"
TERMINAL_LOGIN = "rpi-credentials"


class Initialize(Struct, rename="camel"):
    protocol_version: int
    # Left untyped, because the protocol asks us to take a malformed capability for a missing one.
    client_capabilities: Any = None
    client_info: Any = None


def read_client(request: Initialize) -> Client:
    def has(*path: str) -> bool:
        value = request.client_capabilities
        for key in path:
            value = value.get(key) if isinstance(value, dict) else None
        return isinstance(value, dict) or value == 1

    name = request.client_info.get("name") if isinstance(request.client_info, dict) else None
    return Client(
        files=has("fs", "readTextFile") and has("fs", "writeTextFile"),
        terminal_output=has("_meta", "terminal_output"),
        terminal_login=has("auth", "terminal"),
        older_terminal_login=has("_meta", "terminal-auth"),
        notices=has("session", "notices"),
        compaction=has("session", "compaction"),
        plans=has("plan"),
        cursors=has("session", "cursors"),
        forms=has("elicitation", "form"),
        urls=has("elicitation", "url"),
        rpi_questions=has("_meta", "pi-rust/questions"),
        habits=habits_of(name if isinstance(name, str) else ""),
    )


def greeting(client: Client, own_command: Sequence[str]) -> dict[str, object]:
    sessions: dict[str, object] = {
        name: {} for name in ("list", "resume", "close", "delete", "fork", "title", "additionalDirectories")
    }
    return {
        "protocolVersion": 1,
        "agentInfo": {"name": "rpi", "title": "rpi", "version": __version__},
        "agentCapabilities": {
            "loadSession": True,
            "promptCapabilities": {"image": True, "audio": False, "embeddedContext": True},
            "mcpCapabilities": {"http": True, "sse": True},
            "sessionCapabilities": sessions | {"systemPrompt": {"mode": {"override": {}}}},
            "auth": {"status": {}, "logout": {}},
            "_meta": {"pi-rust/questions": 1},
        },
        "authMethods": _auth_methods(client, own_command),
        "_meta": {
            "steering": {"supported": True},
            "loadedTurn": {"supported": True},
            "systemPrompt": {"replace": True, "append": True},
        },
    }


def _auth_methods(client: Client, own_command: Sequence[str]) -> list[dict[str, object]]:
    stored: dict[str, object] = {
        "id": STORED_CREDENTIALS,
        "name": "Use rpi's credentials",
        "description": "Run `rpi auth login` in a terminal first, or give rpi a key in its models.json.",
    }
    login: dict[str, object] = {"id": TERMINAL_LOGIN, "name": "Log in from the terminal"}
    if client.terminal_login:
        login |= {"type": "terminal", "args": ["--setup"], "env": {}}
    if client.older_terminal_login:
        launch = {"label": "rpi login", "command": own_command[0], "args": [*own_command[1:], "--setup"], "env": {}}
        login["_meta"] = {"terminal-auth": launch}
    return [stored, login] if client.terminal_login or client.older_terminal_login else [stored]
