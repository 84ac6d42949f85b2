"""The bridge's end of the channel to our plugin in rpi. The other end is `plugin/src/channel.rs`."""

import logging
import re
from collections.abc import Callable, Sequence
from typing import Any

from msgspec import DecodeError, Struct

from bridge.host.rendezvous import Rendezvous
from bridge.host.tasks import background
from bridge.jsonrpc.framing import read_as
from bridge.jsonrpc.messages import INTERNAL_ERROR, RpcError, RpcMessage
from bridge.jsonrpc.peer import Peer
from bridge.rpi import events
from bridge.rpi.content import Definition
from bridge.rpi.versions import TESTED_VERSIONS

log = logging.getLogger(__name__)

CHANNEL_VARIABLE = "RPI_ACP_PLUGIN_CHANNEL"
MARKER = "rpi-acp-gate"  # The command that the plugin registers last, which proves that it has loaded.

_TOOL_LIST = r"(?m)^Available tools:\n((?:.+\n)+)"
_ONLY_OUR_PLUGIN = b"extensions: loaded 1 plugin(s)"


class PluginOffer(Struct, frozen=True):
    """What the plugin adds to rpi."""

    tools: Sequence[Definition] = ()
    standing_note: Callable[[], str] = str  # Ends the system prompt. It is asked for once for each user message.


class _Call(Struct):
    id: str
    name: str
    arguments: Any = None


class _SystemPrompt(Struct):
    text: str
    version: Any = None  # Of the rpi that is running. Its `ready` frame has none.


class _Cancel(Struct, rename="camel"):
    request_id: int


class PluginChannel:
    """Owns the connection, and the proof of which tools are really ours.

    A user's extension that has a tool of the same name wins over our plugin, and rpi does not say so. Nothing may go
    unasked on the strength of our checks unless our tool will run the call.

    The one sure proof is that rpi has handed us the tool's last call. Before a tool's first call there are only signs
    of what rpi has loaded. That such a tool also replaces rpi's own is known only of the versions that we have run.
    """

    def __init__(self, offer: PluginOffer, *, default_system_prompt: bool) -> None:
        self._offer = offer
        self._default_system_prompt = default_system_prompt
        self._peer: Peer | None = None
        self.has_closed = False
        self._is_tested_version = False
        self._seeming_ours: set[str] = set()
        self._was_handed_over: dict[str, bool] = {}  # For each tool, of its last call.

    async def serve(self, rendezvous: Rendezvous, deliver: Callable[[events.Event], None]) -> None:
        """Returns when the plugin has connected and gone again. The port is closed as soon as it has connected."""
        stream = await rendezvous.accept()
        await rendezvous.close()
        async with stream, background() as tasks:
            self._peer = peer = Peer(stream, stream)
            tasks.start_soon(peer.write)
            await peer.read(lambda message: self._take(peer, message, deliver))
        self.has_closed = True

    def hear_stderr(self, line: bytes) -> None:
        if line.startswith(_ONLY_OUR_PLUGIN) and self._peer:
            self._seeming_ours.update(tool.name for tool in self._offer.tools)

    def spend_proof(self, tool: str) -> bool:
        """Whether the next call of that tool will be ours to run. The proof is back once rpi hands it over."""
        is_proven = self._was_handed_over.get(tool, self._is_tested_version and tool in self._seeming_ours)
        self._was_handed_over[tool] = False
        return is_proven

    def answer(self, request_id: int, result: object) -> None:
        if self._peer:
            self._peer.respond(request_id, result)

    def fail(self, request_id: int, words: str) -> None:
        """The gate blocks its call. For a call of our own tool, the model reads `words`."""
        if self._peer:
            self._peer.fail(request_id, RpcError(INTERNAL_ERROR, words))

    def _take(self, peer: Peer, message: RpcMessage, deliver: Callable[[events.Event], None]) -> None:
        request_id = message.id
        try:
            match message.method:
                case "$/cancel_request":
                    deliver(events.Withdrawn(read_as(_Cancel, message.params).request_id))
                case "tools" if isinstance(request_id, int):
                    peer.respond(request_id, [_as_registered(tool) for tool in self._offer.tools])
                case "system_prompt" if isinstance(request_id, int):
                    peer.respond(request_id, self._complete(read_as(_SystemPrompt, message.params)))
                case "hold" if isinstance(request_id, int):
                    call = read_as(_Call, message.params)
                    deliver(events.HeldCall(request_id, call.id, call.name, call.arguments))
                case "run" if isinstance(request_id, int):
                    call = read_as(_Call, message.params)
                    self._was_handed_over[call.name] = True
                    if isinstance(call.arguments, dict):
                        call.arguments.pop("__rpi", None)  # rpi's own addition, which holds a capability key.
                    deliver(events.PluginCall(request_id, call.id, call.name, call.arguments))
                case _:
                    raise DecodeError("there is no such method")
        except DecodeError as error:
            log.warning("refused a message from the plugin: %s", error)
            if isinstance(request_id, int):
                self.fail(request_id, "The editor's bridge could not read this call, so it did not run.")

    def _complete(self, prompt: _SystemPrompt) -> dict[str, str]:
        self._is_tested_version = prompt.version in TESTED_VERSIONS
        # rpi lists the winning tools' snippets ahead of any text from a project, which could imitate that list.
        if self._default_system_prompt and (listed := re.search(_TOOL_LIST, prompt.text)):
            self._seeming_ours.update(tool.name for tool in self._offer.tools if tool.snippet in listed[1])
        note = self._offer.standing_note()
        return {"systemPrompt": f"{prompt.text}\n\n{note}"} if note else {}


def _as_registered(tool: Definition) -> dict[str, object]:
    prompt = {"promptSnippet": tool.snippet, "promptGuidelines": []}
    return {"name": tool.name, "description": tool.description, "parameters": tool.parameters, "prompt": prompt}
