"""The start of serving: answer `initialize` first, and import the server while the editor reads the answer."""

import gc
import os
import sys

from msgspec import DecodeError, UnsetType, json

from bridge.cli.arguments import Arguments
from bridge.editor.client import Client
from bridge.frozen import bundle
from bridge.jsonrpc import messages
from bridge.jsonrpc.framing import read_as
from bridge.server.handshake import Initialize, greeting, read_client

_FOR_PEOPLE = """\
rpi-acp-bridge speaks the Agent Client Protocol on stdin and stdout, so an editor has to start it.
Register it with Zed by --install-zed, try it here with --ask "hello", or see --help."""


def run(arguments: Arguments) -> int:
    if os.isatty(0):
        print(_FOR_PEOPLE, file=sys.stderr)
        return 2
    launcher = os.getppid() if bundle.UNPACKED else None
    try:
        output = os.dup(1)
        os.dup2(2, 1)  # Whatever a library prints can now reach only the log.
        if sys.platform != "win32":
            os.set_blocking(0, True)
            os.set_blocking(output, True)
        unread = os.read(0, 65536)
        client, unread = (None, unread) if "RPI_ACP_DEBUG" in os.environ else _answer_initialize(unread, output)
    except OSError as error:
        print(f"error: cannot use stdin and stdout: {error}", file=sys.stderr)
        return 2

    gc.disable()  # Importing makes no garbage, only work for the collector.
    from bridge.cli.serve import serve_stdio

    return serve_stdio(arguments, output, unread, client, launcher)


def _answer_initialize(data: bytes, output: int) -> tuple[Client | None, bytes]:
    """Anything but a whole, valid `initialize` is left for the server, as is one that must be logged."""
    line, complete, rest = data.partition(b"\n")
    try:
        message = messages.parse(line)
        if not complete or message.method != "initialize" or isinstance(message.id, UnsetType):
            return None, data
        client = read_client(read_as(Initialize, message.params))
        os.write(output, json.encode(messages.success(message.id, greeting(client, bundle.own_command()))) + b"\n")
    except (messages.RpcError, DecodeError, UnicodeError):
        return None, data
    return client, rest
