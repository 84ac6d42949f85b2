"""The start of serving: answer `initialize` first, and import the server while the editor reads the answer."""

import os
import sys
from contextlib import suppress

from msgspec import UnsetType, json

from bridge.cli.arguments import Arguments, has_terminal
from bridge.cli.event_loop import import_event_loop
from bridge.editor.client import Client
from bridge.environment import ConfigError, Environment
from bridge.frozen import bundle
from bridge.jsonrpc import messages
from bridge.jsonrpc.framing import LineSplitter
from bridge.server.handshake import negotiate

_READ_BYTES = 65536
_FOR_PEOPLE = """\
rpi-acp-bridge speaks the Agent Client Protocol on stdin and stdout, so an editor has to start it.
Register it with Zed by --install-zed, try it here with --ask "hello", or see --help."""


def run(arguments: Arguments) -> int:
    if has_terminal():
        print(_FOR_PEOPLE, file=sys.stderr)
        return 2
    launcher = bundle.launcher_pid()
    try:
        output = _take_stdout()
        try:
            Environment(os.environ, bypass=arguments.bypass, start_mode=arguments.start_mode)
        except ConfigError as error:
            _refuse_requests(error, output)
            return 1
        client, unread = _answer_initialize(os.read(0, _READ_BYTES), output, arguments)
    except OSError as error:
        print(f"error: cannot use stdin and stdout: {error}", file=sys.stderr)
        return 2

    import_event_loop()
    from bridge.cli.serve import serve_stdio

    return serve_stdio(arguments, output, unread, client, launcher)


def _take_stdout() -> int:
    output = os.dup(1)
    os.dup2(2, 1)  # Whatever a library prints can now reach only the log.
    if sys.platform != "win32":
        os.set_blocking(0, True)
        os.set_blocking(output, True)
    return output


def _send(output: int, message: object) -> None:
    with open(output, "wb", closefd=False) as stream:
        stream.write(json.encode(message) + b"\n")


def _answer_initialize(data: bytes, output: int, arguments: Arguments) -> tuple[Client | None, bytes]:
    """Anything but a whole, valid `initialize` is left for the server, as is one that must be logged."""
    line, complete, rest = data.partition(b"\n")
    if complete and "RPI_ACP_DEBUG" not in os.environ:
        with suppress(messages.RpcError):
            message = messages.parse(line)
            if message.method == "initialize" and not isinstance(message.id, UnsetType):
                client, result = negotiate(message.params, arguments.rpi_args, os.environ)
                _send(output, messages.success(message.id, result))
                return client, rest
    return None, data


def _refuse_requests(cause: ConfigError, output: int) -> None:
    """Until the editor hangs up. It shows a request's error, but of an agent that exits it may show only the status."""
    print(f"error: {cause}", file=sys.stderr, flush=True)
    error = messages.RpcError(messages.INTERNAL_ERROR, f"{cause}. Correct that, and start the agent again.")
    lines = LineSplitter()
    while data := os.read(0, _READ_BYTES):
        for line in lines.feed(data):
            with suppress(messages.RpcError):
                message = messages.parse(line if isinstance(line, bytes) else line.head)
                if message.method and not isinstance(message.id, UnsetType):
                    _send(output, messages.failure(message.id, error))
