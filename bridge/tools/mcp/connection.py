"""One MCP server: connecting, following its lists, and connecting again after it is lost."""

import logging
from collections.abc import Awaitable, Callable
from contextlib import suppress
from typing import Any, TypeVar

import anyio
import mcp.client.session
import mcp_types as types
from mcp import Client, MCPError
from mcp.shared.subscriptions import ResourceUpdated

from bridge import __version__
from bridge.acp.mcp_servers import McpServer
from bridge.host.tasks import Signal, background, first_cause
from bridge.tools.mcp.asks import Asks
from bridge.tools.mcp.host import McpHost
from bridge.tools.mcp.secrets import redact
from bridge.tools.mcp.transports import connect

T = TypeVar("T")
log = logging.getLogger(__name__)

START_DEADLINE_S = 120  # A first `npx` has a download to do.
_MAX_PAGES = 1000
_LIST_CHANGES = (types.ToolListChangedNotification, types.PromptListChangedNotification)

# Some older servers never answer the question of which revision they speak. The SDK would wait as long as a first
# prompt does, and it copes with an answer that comes late.
mcp.client.session.DISCOVER_TIMEOUT_SECONDS = 3.0


class CallFailed(Exception):
    """The message is for the model or the user, and holds no secret."""


async def all_pages(fetch: Callable[..., Awaitable[Any]], member: str) -> list[Any]:
    items, cursors = [], [None]
    while len(cursors) <= _MAX_PAGES:
        page = await fetch(cursor=cursors[-1])
        items += getattr(page, member)
        if not page.next_cursor or page.next_cursor in cursors:
            break
        cursors.append(page.next_cursor)
    return items


class Connection:
    def __init__(self, server: McpServer, host: McpHost) -> None:
        self.name = server.name
        self.capabilities = types.ServerCapabilities()
        self.tools: list[types.Tool] = []
        self.prompts: list[types.Prompt] = []
        self.starting = True
        self._was_connected = False
        self._listing = False
        self._server = server
        self._host = host
        self._asks = Asks(server.name, host)
        self._client: Client | None = None
        self._problem = ""
        self._timed_out = False
        self._alive = anyio.CancelScope()
        self._calls: set[anyio.CancelScope] = set()
        self._subscribed: set[str] = set()
        self._list_changes = 0
        self._changed = Signal()

    async def keep(self) -> None:
        while True:
            await self._connect("auto")
            if self.starting and not self._timed_out:  # Some older servers quit at the question of which revision.
                await self._connect("legacy")
            if self.starting:
                self._report("could not be started")
            self._client, self.starting, self._listing = None, False, False
            self._changed.fire()
            await self._until(lambda: self.starting)

    async def started(self) -> None:
        await self._until(lambda: not self.starting)

    async def listed(self) -> None:
        await self._until(lambda: self.starting or not self._listing)

    async def _until(self, condition: Callable[[], bool]) -> None:
        while not condition():
            await self._changed.wait()

    async def use(self, work: Callable[[Client], Awaitable[T]]) -> T:
        """A call is never repeated: a server that is lost in mid-call may have done it."""
        await self._until(lambda: not (self._client and self._problem))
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

    async def subscribe(self, client: Client, uri: str, *, wanted: bool) -> None:
        if not _is_modern(client):
            await (client.subscribe_resource(uri) if wanted else client.unsubscribe_resource(uri))
        (self._subscribed.add if wanted else self._subscribed.discard)(uri)
        self._changed.fire()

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
            async with client, background() as listeners:
                self.capabilities = client.server_capabilities
                listeners.start_soon(self._listen if _is_modern(client) else self._subscribe_again, client)
                await self._list(client)
                if client.instructions and not self._was_connected:
                    self._host.tell_model(f"The MCP server {self.name} says of itself:\n{client.instructions[:8000]}")
                self._client, self.starting, self._was_connected = client, False, True
                while True:
                    self._changed.fire()
                    self._host.offers_changed()
                    await self._until(lambda: self._listing)
                    await self._list(client)

    async def _limit_start(self) -> None:
        with anyio.move_on_after(START_DEADLINE_S):
            await self.started()
        if self.starting:
            self._timed_out = True
            self._lose(f"it did not answer within {START_DEADLINE_S} s")

    async def _list(self, client: Client) -> None:
        while True:
            changes = self._list_changes
            self.tools = await all_pages(client.list_tools, "tools") if self.capabilities.tools else []
            with suppress(MCPError):  # Some servers claim prompts, and then know no such method.
                self.prompts = await all_pages(client.list_prompts, "prompts") if self.capabilities.prompts else []
            if changes == self._list_changes:
                self._listing = False
                return

    def _lists_changed(self) -> None:
        self._list_changes += 1
        self._listing = True
        self._changed.fire()

    def _resource_changed(self, uri: str) -> None:
        self._host.tell_model(f"The MCP server {self.name} says that the resource {uri[:500]!r} has changed.")

    async def _hear(self, message: object) -> None:
        if isinstance(message, _LIST_CHANGES):
            self._lists_changed()
        elif isinstance(message, types.ResourceUpdatedNotification):
            self._resource_changed(str(message.params.uri))
        elif isinstance(message, types.ElicitCompleteNotification):
            self._asks.url_done(message.params.elicitation_id)
        elif isinstance(message, types.LoggingMessageNotification):
            log.info("mcp %s: %s", self.name, redact(self._server, str(message.params.data)))

    async def _subscribe_again(self, client: Client) -> None:
        with suppress(MCPError):
            for uri in sorted(self._subscribed):
                await client.subscribe_resource(uri)

    async def _listen(self, client: Client) -> None:
        """From the 2026 revision on, a server tells only of the changes that one standing request asks for."""
        while True:
            uris = set(self._subscribed)
            async with background() as tasks:
                tasks.start_soon(self._follow, client, sorted(uris))
                await self._until(lambda: self._subscribed != uris)  # noqa: B023

    async def _follow(self, client: Client, uris: list[str]) -> None:
        try:
            async with client.listen(
                tools_list_changed=True, prompts_list_changed=True, resource_subscriptions=uris
            ) as changes:
                async for change in changes:
                    if isinstance(change, ResourceUpdated):
                        self._resource_changed(change.uri)
                    else:
                        self._lists_changed()
        except Exception as error:
            log.debug("mcp %s tells of no changes: %s", self.name, self._describe(error))


def _ends_the_session(error: BaseException) -> bool:
    """How we learn that a remote server has gone, or has restarted and forgotten us."""
    if not isinstance(error, MCPError):
        return False
    return error.code == types.CONNECTION_CLOSED or (error.code == types.INVALID_REQUEST and "Session" in error.message)


def _is_modern(client: Client) -> bool:
    return client.protocol_version >= "2026-07-28"
