"""MCP servers as the editor describes them."""

from typing import Any

from msgspec import Struct, json

_TRANSPORTS = {"stdio": "stdio", "sse": "sse", "http": "http", "streamablehttp": "http"}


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
    problem: str = ""  # Why its entry cannot be used. The hub reports that, and never starts it.

    def __repr__(self) -> str:
        return f"McpServer({self.name!r})"

    @property
    def addresses(self) -> list[str]:
        """The texts that may say where it is. A local program often only leads to a remote server."""
        return [self.url, *self.args]


class _BadEntry(Exception):
    """The message names a field and never its value, which may be a secret."""


def read_servers(raw: object) -> tuple[McpServer, ...]:
    """Reads any JSON as `mcpServers`, and never fails: an entry that cannot be used comes back with its `problem`."""
    if raw is None:
        return ()
    if isinstance(raw, dict):  # Settings files key servers by name, and Lua writes an empty list as `{}`.
        raw = [{"name": name} | (entry if isinstance(entry, dict) else {}) for name, entry in raw.items()]
    entries = raw if isinstance(raw, list) else [raw]
    return tuple(_read_server(entry, number) for number, entry in enumerate(entries, 1))


def _read_server(entry: object, number: int) -> McpServer:
    name = entry.get("name") if isinstance(entry, dict) else None
    if not isinstance(name, str) or not name.strip():
        name = f"server-{number}"
    try:
        if not isinstance(entry, dict):
            raise _BadEntry("its entry must be an object")
        return _read_fields(name, entry)
    except _BadEntry as error:
        return McpServer(name, problem=f"{error}. Correct it in the editor's settings.")


def _read_fields(name: str, entry: dict[str, Any]) -> McpServer:
    named = str(entry.get("type") or ("http" if entry.get("url") and not entry.get("command") else "stdio"))
    transport = _TRANSPORTS.get(named.lower().replace("-", "").replace("_", ""))
    if not transport:
        raise _BadEntry(f"its type must be stdio, http or sse, not {named[:40]!r}")
    if transport != "stdio":
        return McpServer(name, transport, url=_required(entry, "url").strip(), headers=_secrets(entry, "headers"))
    args = entry.get("args") or []
    if not isinstance(args, list):
        raise _BadEntry("its args must be a list")
    words = tuple(_text(word, "args") for word in args)
    return McpServer(name, command=_required(entry, "command"), args=words, env=_secrets(entry, "env"))


def _required(entry: dict[str, Any], field: str) -> str:
    value = entry.get(field)
    if not isinstance(value, str) or not value.strip():
        raise _BadEntry(f"its {field} is missing, or is not text")
    return _text(value, field)


def _text(value: object, field: str) -> str:
    if isinstance(value, int | float):  # A port or a switch, written without quotes.
        return json.encode(value).decode()
    if not isinstance(value, str) or "\0" in value:
        raise _BadEntry(f"its {field} must hold only text")
    return value


def _secrets(entry: dict[str, Any], field: str) -> tuple[Secret, ...]:
    given = entry.get(field) or {}
    if isinstance(given, dict):
        pairs = list(given.items())
    elif isinstance(given, list) and all(isinstance(each, dict) and each.get("name") for each in given):
        pairs = [(each["name"], each.get("value")) for each in given]
    else:
        raise _BadEntry(f"its {field} must be a map, or a list of objects with a name and a value")
    return tuple(Secret(_text(name, field), _text(value, field)) for name, value in pairs if value is not None)
