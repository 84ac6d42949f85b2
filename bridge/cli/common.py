"""What the commands that start rpi share: their configuration and their log."""

import logging
import os
import sys
from typing import TextIO

from bridge.cli.arguments import Arguments, UsageError
from bridge.config import Config, configure
from bridge.environment import ConfigError, is_on


def config_from(arguments: Arguments) -> Config:
    try:
        return configure(rpi_args=arguments.rpi_args, bypass=arguments.bypass, start_mode=arguments.start_mode)
    except ConfigError as error:
        raise UsageError(str(error)) from None


def start_log(config: Config, level: int = logging.INFO) -> None:
    """Only our own records: a library's may hold a URL or a header."""
    # The marker file is for editors in which setting a variable is awkward.
    debug = is_on(config.env, "RPI_ACP_DEBUG") or _is_ours(_in_temp("rpi-acp-debug"))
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


def _in_temp(name: str) -> str:
    # Not `tempfile.gettempdir`, which is slow to import and writes a file at every start.
    return os.path.join(os.environ.get("TEMP" if sys.platform == "win32" else "TMPDIR") or "/tmp", name)


def _is_ours(path: str) -> bool:
    """The temp folder is shared, so another user could have put a file or a link there."""
    return os.path.lexists(path) and (sys.platform == "win32" or os.lstat(path).st_uid == os.geteuid())


def _open_log(file: str) -> TextIO:
    path = file or _in_temp("rpi-acp.log")
    flags = os.O_WRONLY | os.O_CREAT | os.O_APPEND
    if not file and not _is_ours(path):
        flags |= os.O_EXCL
    descriptor = os.open(path, flags, 0o600)
    return open(descriptor, "a", encoding="utf-8", errors="replace")
