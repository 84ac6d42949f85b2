"""Serving on our standard streams, until the editor goes away in any manner."""

import gc
import logging
import sys
from collections.abc import Callable

import anyio
import anyio.to_thread

from bridge.cli.arguments import Arguments
from bridge.cli.common import config_from, start_log
from bridge.config import Config
from bridge.editor.client import Client
from bridge.frozen import leftovers
from bridge.host import lifetime, stdio
from bridge.host.tasks import background
from bridge.server.connection import serve

log = logging.getLogger(__name__)

_ENDING_SIGNALS = ("SIGTERM", "SIGINT", "SIGHUP", "SIGQUIT", "SIGBREAK")


def serve_stdio(arguments: Arguments, output: int, unread: bytes, client: Client | None, launcher: int | None) -> int:
    config = config_from(arguments)
    start_log(config)
    sys.setswitchinterval(0.001)  # So that a thread that imports or shrinks holds a stream up only briefly.
    gc.freeze()
    gc.enable()
    reasons: list[str] = []

    async def run() -> None:
        async with background() as tasks:
            with anyio.CancelScope() as serving:

                def stop(reason: str) -> None:
                    reasons.append(reason)
                    serving.cancel()

                tasks.start_soon(lifetime.on_signals, _ENDING_SIGNALS, stop)
                tasks.start_soon(_watch_editor, output, launcher, stop)
                tasks.start_soon(_chores, arguments, config)
                await serve(stdio.Input(0, unread), stdio.Output(output), config, client)

    anyio.run(run)
    log.info("server stopping (%s, exit 0)", reasons[0] if reasons else "stream closed")
    return 0


async def _watch_editor(output: int, launcher: int | None, stop: Callable[[str], None]) -> None:
    await lifetime.editor_gone(output, launcher)
    stop("editor gone")


async def _chores(arguments: Arguments, config: Config) -> None:
    await anyio.to_thread.run_sync(leftovers.sweep)
    if arguments.acp:
        from bridge.cli.zed.registration import register_quietly

        await anyio.to_thread.run_sync(register_quietly, arguments, config)
