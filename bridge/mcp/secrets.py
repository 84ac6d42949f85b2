"""Keeping a server's secrets out of what we log and report. Its errors and its own output may repeat them."""

import re
from urllib.parse import quote, unquote

from bridge.mcp.servers import McpServer

_SHORTEST = 4  # Hiding every `1` would only make the text unreadable.
# Users paste passwords as they are, and `urlsplit` raises at a `[` in one.
_USERINFO = re.compile(r"([A-Za-z]+://)([^/?#]*)@")


def split_userinfo(url: str) -> tuple[str, str]:
    """The URL without its `user:password`, and that part."""
    found = _USERINFO.match(url)
    return (found[1] + url[found.end() :], found[2]) if found else (url, "")


class Secrets:
    """The values to hide for one server: those of its settings, and the tokens that it has been sent."""

    def __init__(self, server: McpServer) -> None:
        self._values: set[str] = set()
        address, userinfo = split_userinfo(server.url)
        query = address.partition("?")[2]
        password = userinfo.partition(":")[2] or userinfo
        for value in (server.url, address, query, password, *(pair.partition("=")[2] for pair in query.split("&"))):
            self._values |= {value, unquote(value), quote(value, safe="")}
        for secret in (*server.env, *server.headers):
            self.add(secret.value)

    def add(self, value: str) -> None:
        self._values |= {value, *value.split()}  # The token of `Bearer <token>` may be repeated alone.

    def redact(self, text: str) -> str:
        for value in sorted(self._values, key=len, reverse=True):
            if len(value) >= _SHORTEST:
                text = text.replace(value, "[hidden]")
        return text
