"""What one MCP server offers, kept up to date. It outlasts a lost connection, so that the model keeps the tools."""

import logging
from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import asynccontextmanager, suppress
from typing import Any

import mcp_types as types
from mcp import Client, MCPError
from mcp.shared.subscriptions import ResourceUpdated

from bridge.host.tasks import Signal, background
from bridge.mcp.host import McpHost

log = logging.getLogger(__name__)

_MAX_PAGES = 1000
_MAX_INSTRUCTION_CHARS = 8000
_LIST_CHANGES = (types.ToolListChangedNotification, types.PromptListChangedNotification)


async def all_pages(fetch: Callable[..., Awaitable[Any]], member: str) -> list[Any]:
    """`member` names the list in each page."""
    items: list[Any] = []
    cursors: list[str | None] = [None]
    while len(cursors) <= _MAX_PAGES:
        try:
            page = await fetch(cursor=cursors[-1])
        except MCPError as error:
            # An empty cursor is a cursor. But some servers mean "no more" by it, and refuse it when it comes back.
            if cursors[-1] == "" and error.code == types.INVALID_PARAMS:
                break
            raise
        if cursors[-1] == "" and getattr(page, member)[:1] == items[:1]:  # Others start again from the top.
            break
        items += getattr(page, member)
        if page.next_cursor in cursors:  # The last page has None, and a server that goes in circles repeats one.
            break
        cursors.append(page.next_cursor)
    return items


def is_modern(client: Client) -> bool:
    """Whether the server speaks the 2026 revision of MCP, or a later one."""
    return client.protocol_version >= "2026-07-28"


class Catalog:
    """Owns one server's lists of tools and prompts, and the resources that the model has subscribed to."""

    def __init__(self, server: str, host: McpHost) -> None:
        self.capabilities = types.ServerCapabilities()
        self.tools: list[types.Tool] = []
        self.prompts: list[types.Prompt] = []
        self._server = server
        self._host = host
        self._instructions: str | None = None
        self._subscribed: frozenset[str] = frozenset()
        self._changes_heard = 0
        self._changes_listed = 0
        self._changed = Signal()

    @asynccontextmanager
    async def following(self, client: Client) -> AsyncIterator[None]:
        """Fills the lists before the block begins, and follows the server's changes until it ends."""
        self.capabilities = client.server_capabilities
        if client.instructions and client.instructions != self._instructions:
            self._instructions = client.instructions
            told = client.instructions[:_MAX_INSTRUCTION_CHARS]
            self._host.tell_model(f"The MCP server {self._server} says of itself:\n{told}")
        try:
            async with background() as tasks:
                tasks.start_soon(self._listen if is_modern(client) else self._subscribe_again, client)
                await self._list(client)
                tasks.start_soon(self._list_again, client)
                yield
        finally:
            self._changes_listed = self._changes_heard
            self._changed.fire()

    def clear(self) -> None:
        self.capabilities, self.tools, self.prompts = types.ServerCapabilities(), [], []
        self._host.offers_changed()

    async def up_to_date(self) -> None:
        await self._changed.until(lambda: self._changes_listed == self._changes_heard)

    async def subscribe(self, client: Client, uri: str, *, wanted: bool) -> None:
        if not is_modern(client):
            await (client.subscribe_resource(uri) if wanted else client.unsubscribe_resource(uri))
        self._subscribed = self._subscribed | {uri} if wanted else self._subscribed - {uri}
        self._changed.fire()

    def hear(self, notification: object) -> None:
        if isinstance(notification, _LIST_CHANGES):
            self._lists_changed()
        elif isinstance(notification, types.ResourceUpdatedNotification):
            self._resource_changed(str(notification.params.uri))

    def _lists_changed(self) -> None:
        self._changes_heard += 1
        self._changed.fire()

    def _resource_changed(self, uri: str) -> None:
        self._host.tell_model(f"The MCP server {self._server} says that the resource {uri[:500]!r} has changed.")

    async def _list(self, client: Client) -> None:
        heard = self._changes_heard
        self.tools = await all_pages(client.list_tools, "tools") if self.capabilities.tools else []
        with suppress(MCPError, ValueError):  # Some servers claim prompts, and then know no such method.
            self.prompts = await all_pages(client.list_prompts, "prompts") if self.capabilities.prompts else []
        self._changes_listed = heard
        self._changed.fire()
        self._host.offers_changed()

    async def _list_again(self, client: Client) -> None:
        while True:
            await self._changed.until(lambda: self._changes_listed != self._changes_heard)
            heard = self._changes_heard
            try:
                await self._list(client)
            except Exception as error:  # The lists that we have are better than none, and calls may be under way.
                log.warning("mcp %s did not list its tools again (%s)", self._server, type(error).__name__)
                self._changes_listed = heard
                self._changed.fire()

    async def _subscribe_again(self, client: Client) -> None:
        with suppress(MCPError):
            for uri in sorted(self._subscribed):
                await client.subscribe_resource(uri)

    async def _listen(self, client: Client) -> None:
        """From the 2026 revision on, a server tells only of the changes that one standing request asks for."""
        while True:
            await self._listen_for(client, self._subscribed)

    async def _listen_for(self, client: Client, uris: frozenset[str]) -> None:
        async with background() as tasks:
            tasks.start_soon(self._take_changes, client, sorted(uris))
            await self._changed.until(lambda: self._subscribed != uris)

    async def _take_changes(self, client: Client, uris: list[str]) -> None:
        listening = client.listen(tools_list_changed=True, prompts_list_changed=True, resource_subscriptions=uris)
        try:
            async with listening as changes:
                async for change in changes:
                    if isinstance(change, ResourceUpdated):
                        self._resource_changed(change.uri)
                    else:
                        self._lists_changed()
        except Exception as error:
            log.debug("mcp %s tells of no changes (%s)", self._server, type(error).__name__)
