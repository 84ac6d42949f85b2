"""The entry point. Each command's module is imported only when it runs, so that serving starts quickly."""

import gc
import os
import sys
from typing import NoReturn

from bridge import __version__
from bridge.cli.arguments import USAGE, Arguments, UsageError
from bridge.frozen import leftovers


def main() -> NoReturn:
    for stream in (sys.stdout, sys.stderr):
        if stream:  # Editors need UTF-8 on stderr too, whatever the locale.
            stream.reconfigure(encoding="utf-8", errors="replace")  # type: ignore[union-attr]
    try:
        status = _run(_read(sys.argv[1:]))
    except UsageError as error:
        print(f"error: {error}", file=sys.stderr)
        status = error.status
    except KeyboardInterrupt:
        status = 130
    try:
        sys.stdout.flush()
        sys.stderr.flush()
    finally:
        leftovers.hand_back()
        os._exit(status)  # A thread may still be blocked on stdin, and Python would wait for it.


def _read(argv: list[str]) -> Arguments:
    if not argv:  # How most editors start us, and they are waiting.
        return Arguments()
    from bridge.cli.flags import parse

    return parse(argv)


def _run(arguments: Arguments) -> int:
    if arguments.command == "serve":
        gc.disable()  # Until the server is imported. Importing makes no garbage, only work for the collector.
    else:
        gc.enable()
    match arguments.command:
        case "help":
            print(USAGE)
            return 0
        case "version":
            print(f"rpi-acp-bridge {__version__}")
            return 0
        case "serve":
            from bridge.cli.greet import run
        case "ask":
            from bridge.cli.ask import run
        case "doctor":
            from bridge.cli.doctor import run
        case "setup":
            from bridge.cli.setup import run
        case _:
            from bridge.cli.zed.registration import run
    return run(arguments)
