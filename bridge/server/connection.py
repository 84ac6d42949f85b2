"""One connection. Each request is a task of its own, so that nothing waits behind a slow one."""

import logging
from typing import TypeVar

import anyio
from anyio.abc import AnyByteReceiveStream, AnyByteSendStream, TaskGroup
from msgspec import DecodeError, UnsetType

from bridge.acp import requests
from bridge.config import Config
from bridge.editor.client import Client, Habits
from bridge.errors import BridgeError
from bridge.jsonrpc.framing import read_as
from bridge.jsonrpc.messages import Id, RpcError, RpcMessage
from bridge.jsonrpc.peer import Peer
from bridge.markdown import prose
from bridge.rpi.failures import as_bridge_error
from bridge.rpi.plugin_library import plugin_bytes
from bridge.server.handshake import negotiate
from bridge.server.methods import MethodResult, Methods
from bridge.server.open_sessions import Sessions

log = logging.getLogger(__name__)

_LAST_WRITE_S = 1
T = TypeVar("T")


class _Connection:
    """Owns the requests that have not been answered yet. Each gets exactly one answer, in `_answer`."""

    def __init__(self, config: Config, peer: Peer, tasks: TaskGroup, client: Client | None) -> None:
        self._config = config
        self._peer = peer
        self._tasks = tasks
        self._methods = self._methods_for(client) if client else None
        self._in_use = False  # Whether any request but `initialize` has come.
        self._running: dict[Id, anyio.CancelScope] = {}

    def take(self, message: RpcMessage) -> None:
        """Tasks start in the order of their messages, so a cancel finds the prompt that came just before it."""
        log.debug("<- %s %s", message.method, "" if isinstance(message.id, UnsetType) else message.id)
        if not isinstance(message.id, UnsetType):
            self._tasks.start_soon(self._answer, message.id, message)
        elif message.method in ("session/cancel", "$/cancel_request"):
            self._tasks.start_soon(self._take_notification, message)

    async def _take_notification(self, message: RpcMessage) -> None:
        try:
            await self._call(message)
        except BridgeError as error:
            log.warning("ignored %s: %s", message.method, error)

    async def _answer(self, request_id: Id, message: RpcMessage) -> None:
        if request_id in self._running:
            self._peer.fail(request_id, BridgeError("invalid_request", "A request with this id is still running."))
            return
        scope = self._running[request_id] = anyio.CancelScope()
        outcome: MethodResult | BridgeError = BridgeError("cancelled", "The request was cancelled.")
        try:
            with scope:
                outcome = await self._call(message)
        except Exception as error:
            outcome = as_bridge_error(error)
        finally:
            del self._running[request_id]
            if scope.cancel_called and message.method == "session/prompt":
                outcome = {"stopReason": "cancelled"}
            if isinstance(outcome, BridgeError):
                log.debug("-> %s failed: %s", message.method, outcome.kind)
                self._peer.fail(request_id, self._for_client(outcome, message.method))
            else:
                self._peer.respond(request_id, outcome or {})

    def _for_client(self, error: BridgeError, method: str | None) -> RpcError:
        """An error's words are plain text, and may quote a provider, a server or a file's name."""
        habits = self._methods.client.habits if self._methods else Habits()
        if habits.prints_error_data:
            return RpcError(error.code, prose(str(error)) if method == "session/prompt" else str(error))
        if habits.shows_only_error_details:
            return RpcError(error.code, str(error), {"details": str(error).replace("[", "\\[")})
        return error

    async def _call(self, message: RpcMessage) -> MethodResult:
        if message.method == "initialize":
            client, result = negotiate(message.params, self._config.rpi_args, self._config.env)
            if not self._in_use:  # Later, sessions may rely on what the first one said.
                self._methods = self._methods_for(client)
            return result
        if message.method == "$/cancel_request":
            if scope := self._running.get(_params(requests.CancelRequest, message).request_id):
                scope.cancel()
            return None
        if not self._methods:
            raise BridgeError("invalid_request", "Send initialize first.")
        if not isinstance(message.id, UnsetType):
            self._in_use = True
        if message.method not in self._methods.table:
            raise BridgeError("unknown_method", f"There is no method {str(message.method)[:100]!r}.")
        shape, handler = self._methods.table[message.method]
        return await handler(_params(shape, message))

    def _methods_for(self, client: Client) -> Methods:
        return Methods(self._config, client, Sessions(self._config, self._peer, client, self._tasks))


def _params(shape: type[T], message: RpcMessage) -> T:
    try:
        return read_as(shape, message.params)
    except DecodeError as error:
        raise BridgeError("invalid_params", f"The params of {message.method} are not valid: {error}") from None


async def serve(
    incoming: AnyByteReceiveStream, outgoing: AnyByteSendStream, config: Config, client: Client | None = None
) -> None:
    """Serve until the input ends or the output breaks. `client` is for an `initialize` that was answered already."""
    plugin_bytes()
    peer = Peer(incoming, outgoing)
    async with anyio.create_task_group() as connection:

        async def write() -> None:
            await peer.write()
            connection.cancel_scope.cancel()

        connection.start_soon(write)
        async with anyio.create_task_group() as work:
            await peer.read(_Connection(config, peer, work, client).take)
            work.cancel_scope.cancel()
        with anyio.move_on_after(_LAST_WRITE_S):
            await peer.drained(down_to=0)
        connection.cancel_scope.cancel()
