"""Where a remote server is, and the credentials that go with each request to it."""

import base64
import re
from contextlib import suppress
from pathlib import Path
from urllib.parse import unquote_to_bytes

import httpx2

from bridge.mcp.remote.oauth import Login
from bridge.mcp.remote.proxies import Transports
from bridge.mcp.secrets import split_userinfo
from bridge.mcp.servers import McpServer


class Endpoint:
    """Owns what outlasts one connection to a remote server. Making one reads files, so use a thread."""

    def __init__(self, server: McpServer, token_folder: Path) -> None:
        self.is_sse = server.type == "sse"
        self.address, userinfo = split_userinfo(server.url)
        _check_address(self.address)
        self.headers = httpx2.Headers([(each.name.strip(), each.value.strip()) for each in server.headers], "utf-8")
        if userinfo:
            pair = unquote_to_bytes(userinfo if ":" in userinfo else f"{userinfo}:")
            self.headers.setdefault("Authorization", f"Basic {base64.b64encode(pair).decode()}")
        self.transports = Transports()
        # Credentials that the user has set are never replaced.
        self.login = None if "Authorization" in self.headers else Login(self.address, token_folder, self.transports)


def _check_address(address: str) -> None:
    with suppress(httpx2.InvalidURL, ValueError):  # Its message would quote part of a password.
        url = httpx2.URL(address)
        if url.scheme in ("http", "https") and re.fullmatch(rb"[\w.:-]+", url.raw_host) and (url.port or 0) < 2**16:
            return
    raise ValueError("its url is not an http or https URL. In a password, write / as %2F, ? as %3F and # as %23.")
