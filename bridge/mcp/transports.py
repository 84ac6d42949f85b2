"""The three ways to reach an MCP server."""

import logging
from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager, suppress
from typing import Any

import anyio
import anyio.to_thread
import httpx2
import mcp_types as types
from mcp.client.sse import sse_client
from mcp.client.streamable_http import streamable_http_client
from mcp.shared.message import SessionMessage

from bridge.host.children import open_child
from bridge.host.tasks import background
from bridge.jsonrpc.framing import MAX_LINE_BYTES, LineSplitter, Oversized
from bridge.mcp.host import McpHost
from bridge.mcp.secrets import redact
from bridge.mcp.servers import McpServer

log = logging.getLogger(__name__)

_CONNECT_DEADLINE_S = 30


@asynccontextmanager
async def connect(server: McpServer, host: McpHost, lost: Callable[[str], None]) -> AsyncIterator[Any]:
    """Gives the SDK's pair of streams. `lost` hears of a server that ends by itself."""
    if server.type == "stdio":
        async with _stdio(server, host, lost) as streams:
            yield streams
        return
    if server.type not in ("http", "sse"):
        raise ValueError(f"the transport {server.type!r} is not supported; use stdio, http or sse")
    headers = {header.name: header.value for header in server.headers}
    # A call may be silent for minutes. Loading the system's certificates takes long enough for a thread.
    timeout = httpx2.Timeout(_CONNECT_DEADLINE_S, read=None)
    http = await anyio.to_thread.run_sync(lambda: httpx2.AsyncClient(headers=headers, timeout=timeout))
    if server.type == "sse":
        async with sse_client(
            server.url, httpx_client_factory=lambda *_, **__: http, max_sse_event_size=MAX_LINE_BYTES
        ) as streams:
            yield streams
    else:
        async with (
            http,
            streamable_http_client(server.url, http_client=http, max_sse_event_size=MAX_LINE_BYTES) as streams,
        ):
            yield streams


@asynccontextmanager
async def _stdio(server: McpServer, host: McpHost, lost: Callable[[str], None]) -> AsyncIterator[Any]:
    """Not the SDK's own, whose servers would outlive a SIGKILL of ours and share our stderr."""
    env = dict(host.environment) | {variable.name: variable.value for variable in server.env}
    to_client, incoming = anyio.create_memory_object_stream[SessionMessage | Exception]()
    outgoing, from_client = anyio.create_memory_object_stream[SessionMessage]()

    def log_line(line: bytes) -> bool:
        log.debug("mcp %s: %s", server.name, redact(server, line.decode(errors="replace")))
        return False

    async def read() -> None:
        splitter = LineSplitter()
        with suppress(anyio.BrokenResourceError, anyio.ClosedResourceError):
            async for data in child.stdout:
                for line in splitter.feed(data):
                    if isinstance(line, Oversized):
                        lost(f"it sent a message of over {MAX_LINE_BYTES >> 20} MiB")
                    elif message := _parse(line):
                        await to_client.send(message)
        await anyio.sleep(1)  # Its exit status, if it has one, says more.
        lost("it closed its output")

    async def write() -> None:
        async for each in from_client:
            await child.send(each.message.model_dump_json(by_alias=True, exclude_unset=True).encode() + b"\n")

    async def watch() -> None:
        status = await child.wait()
        lost(f"it exited with status {status}. {' | '.join(child.stderr_tail.splitlines()[-3:])}")

    with to_client, incoming, outgoing, from_client:
        async with (
            open_child([server.command, *server.args], cwd=host.roots[0], env=env) as child,
            background() as tasks,
        ):
            child.claim_stderr = log_line
            for task in (read, write, watch):
                tasks.start_soon(task)
            yield incoming, outgoing


def _parse(line: bytes) -> SessionMessage | None:
    try:
        return SessionMessage(types.jsonrpc_message_adapter.validate_json(line.decode(errors="replace"), by_name=False))
    except ValueError:  # Servers print banners.
        return None
