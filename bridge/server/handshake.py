"""`initialize`: what the client can do, and what we offer. It is answered before anything heavy is imported."""

from collections.abc import Mapping, Sequence
from typing import Any

from msgspec import DecodeError, Raw, Struct

from bridge import __version__
from bridge.editor.client import Client, habits_of
from bridge.errors import BridgeError
from bridge.frozen import bundle
from bridge.jsonrpc.framing import read_as, sendable

STORED_CREDENTIALS = "rpi-stored-credentials"
TERMINAL_LOGIN = "rpi-credentials"

# Zed gives a login's terminal none of the entry's variables. These decide which rpi runs, and where it keeps a key.
# They are listed by name, because the editor logs them, and other variables may hold keys.
_LOGIN_VARIABLES = ("RPI_BIN", "RPI_CODING_AGENT_DIR", "RPI_OFFLINE", "PATH")


class Initialize(Struct, rename="camel"):
    protocol_version: int | str  # Whatever it is, the answer is the one version that we speak.
    # Left untyped, because the protocol asks us to take a malformed capability for a missing one.
    client_capabilities: Any = None
    client_info: Any = None


def negotiate(params: Raw, rpi_args: Sequence[str], env: Mapping[str, str]) -> tuple[Client, dict[str, object]]:
    """The client that the request describes, and our answer. It changes nothing, and needs no rpi."""
    try:
        client = read_client(read_as(Initialize, params))
    except DecodeError as error:
        raise BridgeError("invalid_params", f"The params of initialize are not valid: {error}") from None
    sessions: dict[str, object] = {
        name: {} for name in ("list", "resume", "close", "delete", "fork", "title", "additionalDirectories")
    }
    return client, {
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
        "authMethods": _auth_methods(client, rpi_args, env),
        "_meta": {
            "steering": {"supported": True},
            "loadedTurn": {"supported": True},
            "systemPrompt": {"replace": True, "append": True},
        },
    }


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


def _auth_methods(client: Client, rpi_args: Sequence[str], env: Mapping[str, str]) -> list[dict[str, object]]:
    stored: dict[str, object] = {
        "id": STORED_CREDENTIALS,
        "name": "Use rpi's credentials",
        "description": "Run `rpi-acp-bridge --setup` in a terminal first, or give rpi a key in its models.json.",
    }
    if not client.terminal_login and not client.older_terminal_login:
        return [stored]
    variables = {name: sendable(env[name]) for name in _LOGIN_VARIABLES if name in env}
    login: dict[str, object] = {
        "id": TERMINAL_LOGIN,
        "name": "Log in from the terminal",
        "description": "Choose a provider, and enter or replace its key.",
    }
    if client.terminal_login:  # The editor adds these arguments to the ones that it starts us with.
        login |= {"type": "terminal", "args": ["--setup"], "env": variables}
    if client.older_terminal_login:
        words = [*bundle.own_command(), "--setup"]
        if rpi_args:
            words += ["--", *rpi_args]
        command, *args = map(sendable, words)
        login["_meta"] = {"terminal-auth": {"label": "rpi login", "command": command, "args": args, "env": variables}}
    # Editors highlight the first. They show the list when a key is missing or wrong, which only a login can mend.
    return [login, stored]
