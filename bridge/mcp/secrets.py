"""Keeping a server's secrets out of what we log and report. Its errors and its own output may repeat them."""

import re
from collections.abc import Iterator, Mapping, Sequence
from itertools import pairwise
from urllib.parse import quote, unquote

from bridge.mcp.servers import McpServer
from bridge.workspace.tokens import looks_secret, passwords_in_urls

_SHORTEST = 4  # Hiding every `1` would only make the text unreadable.
_SHORTEST_INHERITED = 12  # A desktop sets many variables like XDG_SESSION_CLASS=user, whose names only look secret.
# Users paste passwords as they are, and `urlsplit` raises at a `[` in one.
_USERINFO = re.compile(r"([A-Za-z]+://)([^/?#]*)@")
_NAMED_VALUE = re.compile(r"([\w-]+)[=:](?!//)\s*(.*)", re.DOTALL)  # As in `--token=x`, or `Authorization: x`.


def split_userinfo(url: str) -> tuple[str, str]:
    """The URL without its `user:password`, and that part."""
    found = _USERINFO.match(url)
    return (found[1] + url[found.end() :], found[2]) if found else (url, "")


def _secret_arguments(args: Sequence[str]) -> Iterator[str]:
    """Most arguments are paths and packages, which an error needs to name. So only those that look secret count."""
    for before, word in pairwise(["", *args]):
        if before.startswith("-") and "=" not in before and not word.startswith("-") and looks_secret(before, ""):
            yield word
        elif (named := _NAMED_VALUE.fullmatch(word)) and looks_secret(named[1], named[2]):
            yield named[2]
        elif looks_secret("", word):
            yield word


class Secrets:
    """Owns the values to hide for one server: those of its settings and environment, and the tokens sent to it."""

    def __init__(self, server: McpServer, inherited: Mapping[str, str]) -> None:
        self._values: set[str] = set()
        address, userinfo = split_userinfo(server.url)
        query = address.partition("?")[2]
        password = userinfo.partition(":")[2] or userinfo
        for value in (server.url, address, query, password, *(pair.partition("=")[2] for pair in query.split("&"))):
            self._values |= {value, unquote(value), quote(value, safe="")}
        for secret in (*server.env, *server.headers):
            self.add(secret.value)
        for value in _secret_arguments(server.args):
            self.add(value)
        for name, value in inherited.items():
            if len(value) >= _SHORTEST_INHERITED and looks_secret(name, value):
                self.add(value)

    def add(self, value: str) -> None:
        """Parts count too: the token of `Bearer <token>`, or the password in a URL, may be repeated alone."""
        passwords = passwords_in_urls(value)
        self._values |= {value, *value.split(), *passwords, *map(unquote, passwords)}

    def redact(self, text: str) -> str:
        """Call this before the text is shortened, because half a secret is not found."""
        for value in sorted(self._values, key=len, reverse=True):
            if len(value) >= _SHORTEST:
                text = text.replace(value, "[hidden]")
        return text
