"""Names for MCP tools that rpi and providers accept. Servers and users may call things anything."""

import re
import zlib
from collections import Counter
from collections.abc import Sequence

from bridge.rpi.tool_names import MCP_PREFIX

_MAX_LENGTH = 64
_SERVER_LENGTH = 24


def _clean(text: str) -> str:
    return re.sub(r"[^A-Za-z0-9_-]", "_", text)


def _with_checksum(text: str, original: str, length: int) -> str:
    ending = f"_{zlib.crc32(original.encode(errors='replace')):08x}"
    return text[: length - len(ending)] + ending


def server_prefixes(servers: Sequence[str]) -> list[str]:
    """`mcp__NAME__` for each server. They depend only on the settings, not on which servers answer or when."""
    # No server's part holds `__` or ends in `_`, so no prefix starts with another.
    parts = [re.sub("_+", "_", _clean(name)).strip("_") for name in servers]
    sharing, seen, prefixes = Counter(parts), Counter[str](), []
    for name, part in zip(servers, parts, strict=True):
        seen[name] += 1
        if seen[name] > 1 or not part or len(part) > _SERVER_LENGTH or (part != name and sharing[part] > 1):
            part = re.sub("_+", "_", _with_checksum(part or "server", f"{name}#{seen[name]}", _SERVER_LENGTH))
        prefixes.append(f"{MCP_PREFIX}{part}__")
    return prefixes


def tool_name(prefix: str, tool: str, *, clashes: bool = False) -> str:
    """A name that had to change gets a checksum, so it stays distinct however the server's list changes.

    `clashes` is for a tool that we add, such as `read_resource`, when the server has its own of that name.
    """
    name = prefix + _clean(tool)
    if clashes or name != prefix + tool or not tool or len(name) > _MAX_LENGTH:
        return _with_checksum(name, f"{tool}#{clashes}", _MAX_LENGTH)
    return name
