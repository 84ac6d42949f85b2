"""The ports of the host's loopback that the user's settings give to a provider, a proxy or an MCP server.

A confined server on one of them would get the user's keys and prompts whenever the real one is down.
"""

import re
from collections.abc import Iterable, Mapping
from contextlib import suppress
from pathlib import Path

from bridge.network.destinations import LOCALHOST, normal_host

_ADDRESS = re.compile(r"(?:(?<![\w.-])([\w.-]{1,253})|\[([0-9a-fA-F:.]{2,45})\]):([0-9]{1,5})(?![0-9])")
_NAMES_A_PROVIDER = re.compile(r"(?i).*(?:_BASE_URL|_API_BASE|_ENDPOINT)|OLLAMA_HOST")
_USUAL_PROXY_PORT = 1080  # Most clients take it for a proxy that is named without one.


def of_proxies(env: Mapping[str, str]) -> frozenset[int]:
    """Through one of these, a command would reach any host."""
    proxies = [value for name, value in env.items() if name.lower().endswith("_proxy") and name.lower() != "no_proxy"]
    return _ports_in([*proxies, *(f"{value.rstrip('/')}:{_USUAL_PROXY_PORT}" for value in proxies)])


def in_settings(env: Mapping[str, str], agent_dir: Path, others: Iterable[str]) -> frozenset[int]:
    """It blocks. `others` are further texts that may name such a port."""
    texts = [*others, *(value for name, value in env.items() if _NAMES_A_PROVIDER.fullmatch(name))]
    for name in ("models.json", "settings.json"):
        with suppress(OSError):
            texts.append((agent_dir / name).read_text(errors="replace"))
    return of_proxies(env) | _ports_in(texts)


def _ports_in(texts: Iterable[str]) -> frozenset[int]:
    ports = set()
    for name, address, port in _ADDRESS.findall("\n".join(texts)):
        with suppress(ValueError):
            if (host := normal_host(name or address)) == LOCALHOST or host.startswith("127."):
                ports.add(int(port))
    return frozenset(ports)
