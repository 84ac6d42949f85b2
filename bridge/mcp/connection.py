"""One MCP server: connecting, and connecting again after it is lost."""

import logging
from collections.abc import Awaitable, Callable
from typing import TypeVar

import anyio
import mcp.client.session
import mcp_types as types
from mcp import Client, MCPError

from bridge import __version__
from bridge.host.tasks import Signal, background, first_cause
from bridge.mcp.asks import Asks
from bridge.mcp.catalog import Catalog, is_modern
from bridge.mcp.host import McpHost
from bridge.mcp.secrets import redact
from bridge.mcp.servers import McpServer
from bridge.mcp.transports import connect

T = TypeVar("T")
log = logging.getLogger(__name__)

START_DEADLINE_S = 120  # A first `npx` has a download to do.

# Some older servers never answer the question of which revision they speak. The SDK would wait as long as a first
# prompt does, and it copes with an answer that comes late.
mcp.client.session.DISCOVER_TIMEOUT_SECONDS = 3.0


class CallFailed(Exception):
    """The message is for the model or the user, and holds no secret."""


class Connection:
    def __init__(self, server: McpServer, host: McpHost) -> None:
        self.name = server.name
        self.catalog = Catalog(server.name, host)
        self.starting = True
        self._server = server
        self._host = host
        self._asks = Asks(server.name, host)
        self._client: Client | None = None
        self._problem = ""
        self._timed_out = False
        self._roots_stale = False
        self._alive = anyio.CancelScope()
        self._calls: set[anyio.CancelScope] = set()
        self._changed = Signal()

    async def keep(self) -> None:
        while True:
            await self._connect("auto")
            if self.starting and not self._timed_out:  # Some older servers quit at the question of which revision.
                await self._connect("legacy")
            if self.starting:
                self._report("could not be started")
            self._client, self.starting = None, False
            self._changed.fire()
            await self._changed.until(lambda: self.starting)

    async def started(self) -> None:
        await self._changed.until(lambda: not self.starting)

    def roots_changed(self) -> None:
        self._roots_stale = True
        self._changed.fire()

    async def use(self, work: Callable[[Client], Awaitable[T]]) -> T:
        """A call is never repeated: a server that is lost in mid-call may have done it."""
        await self._changed.until(lambda: not (self._client and self._problem))
        if not self._client:
            self.starting = True
            self._changed.fire()
            await self.started()
        with anyio.CancelScope() as call:
            self._calls.add(call)
            try:
                if self._client:
                    return await work(self._client)
            except Exception as error:
                raise CallFailed(await self._explain(first_cause(error))) from None
            finally:
                self._calls.discard(call)
        raise CallFailed(f"The MCP server {self.name} stopped: {self._problem}")

    def _describe(self, error: BaseException) -> str:
        cause = first_cause(error)
        return redact(self._server, str(cause) or type(cause).__name__)[:2000]

    async def _explain(self, error: BaseException) -> str:
        if isinstance(error, MCPError) and error.code == types.URL_ELICITATION_REQUIRED:
            agreed = await self._asks.visit_first(error.data)
            return "The user is finishing a step in their browser; try again." if agreed else "The user declined."
        if self._server.type != "stdio" and _ends_the_session(error):
            self._lose(self._describe(error))
        return f"The MCP server {self.name} failed: {self._describe(error)}"

    def _report(self, what: str) -> None:
        log.warning("mcp %s %s: %s", self.name, what, self._problem)
        self._host.report(f"The MCP server {self.name} {what}: {self._problem}")

    def _lose(self, problem: str) -> None:
        if self._problem:
            return
        self._problem = redact(self._server, problem)
        if not self.starting:
            self._report("stopped, and will be started again for its next call")
        for scope in (self._alive, *self._calls):
            scope.cancel()

    async def _connect(self, mode: str) -> None:
        """Returns when the server is lost."""
        self._problem, self._timed_out = "", False
        with anyio.CancelScope() as self._alive:
            try:
                await self._serve(mode)
            except Exception as error:
                self._lose(self._describe(error))

    async def _serve(self, mode: str) -> None:
        if self._server.problem:
            raise ValueError(self._server.problem)
        elicitation = self._asks.elicitation
        client = Client(
            connect(self._server, self._host, self._lose),
            mode=mode,
            client_info=types.Implementation(name="rpi-acp-bridge", version=__version__),
            list_roots_callback=self._asks.roots,
            sampling_callback=self._asks.sample,
            elicitation_callback=self._asks.elicit if elicitation else None,
            elicitation_capabilities=elicitation,
            log_level="info",
            message_handler=self._hear,
            validate_tool_results=False,  # The call has happened, so the model is better off with what it gave.
            cache=None,
        )
        async with background() as tasks:
            tasks.start_soon(self._limit_start)
            async with client, self.catalog.following(client):
                self._client, self.starting = client, False
                self._changed.fire()
                await self._announce_roots(client)

    async def _announce_roots(self, client: Client) -> None:
        while True:
            await self._changed.until(lambda: self._roots_stale)
            self._roots_stale = False
            if not is_modern(client):  # From the 2026 revision on, a server asks for the roots with each call.
                await client.session.send_notification(types.RootsListChangedNotification())

    async def _limit_start(self) -> None:
        with anyio.move_on_after(START_DEADLINE_S):
            await self.started()
        if self.starting:
            self._timed_out = True
            self._lose(f"it did not answer within {START_DEADLINE_S} s")

    async def _hear(self, message: object) -> None:
        if isinstance(message, types.ElicitCompleteNotification):
            self._asks.url_done(message.params.elicitation_id)
        elif isinstance(message, types.LoggingMessageNotification):
            log.info("mcp %s: %s", self.name, redact(self._server, str(message.params.data)))
        else:
            self.catalog.hear(message)


def _ends_the_session(error: BaseException) -> bool:
    """How we learn that a remote server has gone, or has restarted and forgotten us."""
    if not isinstance(error, MCPError):
        return False
    return error.code == types.CONNECTION_CLOSED or (error.code == types.INVALID_REQUEST and "Session" in error.message)
