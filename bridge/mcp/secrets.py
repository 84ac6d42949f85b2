"""Keeping a server's secrets out of what we log and report. Its errors and its own output may repeat them."""

from urllib.parse import urlsplit

from bridge.mcp.servers import McpServer

_SHORTEST = 4  # Hiding every `1` would only make the text unreadable.


def redact(server: McpServer, text: str) -> str:
    values = [secret.value for secret in (*server.env, *server.headers)]
    values += [word for value in values for word in value.split()]  # The token of `Bearer <token>`.
    if server.url:
        url = urlsplit(server.url)
        values += [server.url, url.query, url.password or ""]
    for value in sorted(values, key=len, reverse=True):
        if len(value) >= _SHORTEST:
            text = text.replace(value, "[hidden]")
    return text
