"""Names for MCP tools that rpi and providers accept. Servers and users may call things anything."""

import re
import zlib
from collections import Counter
from collections.abc import Sequence

from bridge.rpi.tool_names import MCP_PREFIX

MAX_LENGTH = 64
_SERVER_LENGTH = 24


def _clean(text: str) -> str:
    return re.sub(r"[^A-Za-z0-9_-]", "_", text)


def _marked(text: str, original: str, length: int) -> str:
    return f"{text[: length - 9]}_{zlib.crc32(original.encode(errors='replace')):08x}"


def server_prefixes(servers: Sequence[str]) -> list[str]:
    """They depend only on the configuration, not on which servers answer or when."""
    # No server's part holds `__` or ends in `_`, so no prefix starts with another.
    parts = [re.sub("_+", "_", _clean(name)).strip("_") for name in servers]
    sharing, seen, prefixes = Counter(parts), Counter[str](), []
    for name, part in zip(servers, parts, strict=True):
        seen[name] += 1
        if seen[name] > 1 or not part or len(part) > _SERVER_LENGTH or (part != name and sharing[part] > 1):
            part = re.sub("_+", "_", _marked(part or "server", f"{name}#{seen[name]}", _SERVER_LENGTH))
        prefixes.append(f"{MCP_PREFIX}{part}__")
    return prefixes


def tool_name(prefix: str, tool: str, *, clashes: bool = False) -> str:
    """A name that had to change gets a checksum, so it stays distinct however the server's list changes."""
    name = prefix + _clean(tool)
    if clashes or name != prefix + tool or not tool or len(name) > MAX_LENGTH:
        return _marked(name, f"{tool}#{clashes}", MAX_LENGTH)
    return name
