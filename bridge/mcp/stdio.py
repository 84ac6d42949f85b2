"""The stdio transport. The SDK has one, but its servers would outlive a SIGKILL of ours and share our stderr."""

import logging
from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager, suppress
from typing import Any

import anyio
from mcp.shared.message import SessionMessage

from bridge.host.children import open_child
from bridge.host.tasks import background
from bridge.jsonrpc.framing import MAX_LINE_BYTES, LineSplitter, Oversized
from bridge.mcp.host import McpHost
from bridge.mcp.repairs.messages import as_json
from bridge.mcp.repairs.replies import Replies
from bridge.mcp.secrets import Secrets
from bridge.mcp.servers import McpServer

log = logging.getLogger(__name__)

_EXIT_WAIT_S = 1
_LAST_WORDS_CHARS = 500  # Far less than the tail that is kept, which may begin in the middle of a secret.


@asynccontextmanager
async def over_stdio(
    server: McpServer, host: McpHost, replies: Replies, secrets: Secrets, lost: Callable[[str], None]
) -> AsyncIterator[Any]:
    """Starts the server, and gives the SDK's pair of streams. `lost` is told if the server ends by itself."""
    env = dict(host.environment) | {variable.name: variable.value for variable in server.env}
    to_client, incoming = anyio.create_memory_object_stream[SessionMessage | Exception]()
    outgoing, from_client = anyio.create_memory_object_stream[SessionMessage]()

    def log_line(line: bytes) -> bool:
        log.debug("mcp %s: %s", server.name, secrets.redact(line.decode(errors="replace")))
        return False  # The line also stays in the tail, for `watch`.

    async def read() -> None:
        splitter = LineSplitter()
        with suppress(anyio.BrokenResourceError, anyio.ClosedResourceError):
            async for data in child.stdout:
                for line in splitter.feed(data):
                    if isinstance(line, Oversized):
                        lost(f"it sent a message of over {MAX_LINE_BYTES >> 20} MiB")
                        return
                    for message in replies.read(line):
                        await to_client.send(SessionMessage(message))
        await anyio.sleep(_EXIT_WAIT_S)  # If it is exiting, `watch` has more to say.
        lost("it closed its output")

    async def write() -> None:
        async for each in from_client:
            replies.note_sent(each.message)
            await child.send(as_json(each.message) + b"\n")

    async def watch() -> None:
        status = await child.wait()
        last_lines = " | ".join(secrets.redact(child.stderr_tail).splitlines()[-3:])
        lost(f"it exited with status {status}. {last_lines[-_LAST_WORDS_CHARS:]}")

    with to_client, incoming, outgoing, from_client:
        async with (
            open_child([server.command, *server.args], cwd=host.roots[0], env=env) as child,
            background() as tasks,
        ):
            child.claim_stderr = log_line
            for task in (read, write, watch):
                tasks.start_soon(task)
            yield incoming, outgoing
