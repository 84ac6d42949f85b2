"""`--ask`: a small ACP client of our own server."""

import logging
import os
import sys
from collections.abc import Callable

import anyio
from anyio.abc import ObjectSendStream, TaskGroup
from msgspec import UnsetType

from bridge.cli.arguments import Arguments
from bridge.cli.ask_screen import Json, Screen
from bridge.cli.common import config_from, start_log
from bridge.config import Config
from bridge.host import lifetime
from bridge.host.tasks import background
from bridge.jsonrpc.framing import read_as
from bridge.jsonrpc.messages import Id, RpcError, RpcMessage
from bridge.jsonrpc.peer import Peer
from bridge.markdown import visible
from bridge.server.connection import serve

_CAPABILITIES: Json = {"session": {"notices": {}}}
_EXIT_STATUS = {"end_turn": 0, "cancelled": 130}
_ENDINGS = {"cancelled": "Cancelled.", "max_tokens": "The answer was cut off at the model's output limit."}


class _Traced(ObjectSendStream[bytes]):
    """For `--trace`: shows each message that is sent."""

    def __init__(self, stream: ObjectSendStream[bytes], trace: Callable[[str], None] | None, arrow: str) -> None:
        self._stream = stream
        self._trace = trace
        self._arrow = arrow

    async def send(self, item: bytes) -> None:
        if self._trace:
            for line in item.splitlines():
                self._trace(f"{self._arrow} {visible(line.decode())}")
        await self._stream.send(item)

    async def aclose(self) -> None:
        await self._stream.aclose()


class _Client:
    """The editor's side of one session with one prompt."""

    def __init__(self, peer: Peer, screen: Screen, tasks: TaskGroup) -> None:
        self._peer = peer
        self._screen = screen
        self._tasks = tasks
        self._session: Json = {}

    def take(self, message: RpcMessage) -> None:
        params = read_as(Json, message.params)
        if message.method == "session/update":
            self._screen.show(params["update"])
        elif message.method == "session/request_permission" and not isinstance(message.id, UnsetType):
            self._tasks.start_soon(self._decide, message.id, params)

    def interrupt(self, signal_name: str) -> None:
        if self._session:
            self._peer.notify("session/cancel", self._session)
        else:
            self._tasks.cancel_scope.cancel()

    async def converse(self, text: str) -> str:
        await self._peer.request("initialize", {"protocolVersion": 1, "clientCapabilities": _CAPABILITIES}, Json)
        opened = await self._peer.request("session/new", {"cwd": os.getcwd(), "mcpServers": []}, Json)
        self._session = {"sessionId": opened["sessionId"]}
        prompt = self._session | {"prompt": [{"type": "text", "text": text}]}
        return str((await self._peer.request("session/prompt", prompt, Json))["stopReason"])

    async def _decide(self, request_id: Id, params: Json) -> None:
        chosen = await self._screen.choose(params["toolCall"], params["options"])
        outcome = {"outcome": "selected", "optionId": chosen} if chosen else {"outcome": "cancelled"}
        self._peer.respond(request_id, {"outcome": outcome})


async def _ask(config: Config, text: str, screen: Screen, *, trace: bool) -> str:
    to_server, server_input = anyio.create_memory_object_stream[bytes]()
    to_client, client_input = anyio.create_memory_object_stream[bytes]()
    tracer = screen.aside if trace else None
    peer = Peer(client_input, _Traced(to_server, tracer, "-->"))
    with to_server, server_input, to_client, client_input:
        async with background() as tasks:
            client = _Client(peer, screen, tasks)
            tasks.start_soon(lifetime.on_signals, ("SIGINT", "SIGTERM", "SIGHUP"), client.interrupt)
            tasks.start_soon(serve, server_input, _Traced(to_client, tracer, "<--"), config)
            tasks.start_soon(peer.read, client.take)
            tasks.start_soon(peer.write)
            return await client.converse(text)
    return "cancelled"  # A signal came before the session was open.


def run(arguments: Arguments) -> int:
    config, screen = config_from(arguments), Screen()
    start_log(config, logging.WARNING)
    try:
        reason = anyio.run(lambda: _ask(config, arguments.ask, screen, trace=arguments.trace))
    except RpcError as error:
        screen.aside(f"error: {error}")
        return 1
    except BrokenPipeError:  # As with `| head`. The flush at exit would fail in the same way.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return 1
    screen.end_line()
    if reason != "end_turn":
        screen.aside(_ENDINGS.get(reason, f"The turn ended early ({reason})."))
    return _EXIT_STATUS.get(reason, 1)
