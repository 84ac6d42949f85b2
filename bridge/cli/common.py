"""What the commands that start rpi share: their configuration and their log."""

import logging
import os
import tempfile
from typing import TextIO

from bridge.cli.arguments import Arguments, UsageError
from bridge.config import Config, ConfigError, configure, is_on


def config_from(arguments: Arguments) -> Config:
    try:
        return configure(rpi_args=arguments.rpi_args, bypass="--bypass" in arguments.own)
    except ConfigError as error:
        raise UsageError(str(error)) from None


def start_log(config: Config, level: int = logging.INFO) -> None:
    """Only our own records: a library's may hold a URL or a header."""
    debug = is_on(config.env, "RPI_ACP_DEBUG")
    handlers: list[logging.Handler] = [logging.StreamHandler()]
    file = config.env.get("RPI_ACP_LOG", "").strip()
    problem = None
    try:
        if file or debug:
            handlers.append(logging.StreamHandler(_open_log(file)))
    except OSError as error:
        problem = error
    for handler in handlers:
        handler.addFilter(logging.Filter("bridge"))
    logging.basicConfig(format="[rpi-acp] %(message)s", handlers=handlers)
    logging.captureWarnings(True)
    logging.raiseExceptions = False
    log = logging.getLogger("bridge")
    log.setLevel(logging.DEBUG if debug else level)
    if problem:
        log.warning("cannot write the log file: %s", problem)


def _open_log(file: str) -> TextIO:
    # The default lies in a shared folder, where a link could have been put for us.
    guard = 0 if file else getattr(os, "O_NOFOLLOW", 0)
    path = file or os.path.join(tempfile.gettempdir(), "rpi-acp.log")
    descriptor = os.open(path, os.O_WRONLY | os.O_CREAT | os.O_APPEND | guard, 0o600)
    return open(descriptor, "a", encoding="utf-8", errors="replace")
