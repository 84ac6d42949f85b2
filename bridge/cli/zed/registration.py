"""`--install-zed`, `--uninstall-zed`, `--print-zed`, and the registration that `--acp` adds to serving."""

import difflib
import json
import logging
import os
import sys
from pathlib import Path

from bridge.cli.arguments import Arguments, UsageError
from bridge.cli.common import config_from
from bridge.cli.zed import edit
from bridge.cli.zed.jsonc import BrokenSettings
from bridge.cli.zed.settings_file import read_backup, read_settings, replace_settings, settings_path
from bridge.config import Config
from bridge.environment import is_on
from bridge.frozen import bundle
from bridge.markdown import visible
from bridge.rpi.errors import Unavailable
from bridge.rpi.locate import find_rpi

log = logging.getLogger(__name__)

_MESSAGES = {  # What was done, and what a dry run would do.
    "create": ("created {} with agent_servers.rpi", "would create {} with agent_servers.rpi"),
    "add": ("added rpi to {}", "would add rpi to {}"),
    "update": ("updated rpi in {}", "would update rpi in {}"),
    "remove": ("removed rpi from {}", "would remove rpi from {}"),
}


def _command_and_args(arguments: Arguments) -> tuple[str, list[str]]:
    named = arguments.executable
    command, *args = [os.path.abspath(os.path.expanduser(named))] if named else bundle.own_command()
    return command, args + arguments.for_serving


def _snippet(arguments: Arguments) -> str:
    entry = edit.new_entry(*_command_and_args(arguments))
    return json.dumps({edit.SERVERS: {edit.NAME: entry}}, indent=2, ensure_ascii=False)


def run(arguments: Arguments) -> int:
    if arguments.command == "print-zed":
        print(_snippet(arguments))
        return 0
    config = config_from(arguments)
    path = settings_path(arguments.settings, config)
    installing = arguments.command == "install-zed"
    try:
        print(_change(path, arguments, installing=installing))
    except (OSError, UnicodeError, BrokenSettings) as error:
        problem = f"{path} was left as it is: {getattr(error, 'strerror', None) or error}"
        if not installing:
            raise UsageError(f"{problem}. Remove agent_servers.rpi by hand.") from None
        print(f"error: {problem}. Add this to it by hand:", file=sys.stderr, flush=True)
        print(_snippet(arguments))
        return 1
    if installing and not arguments.dry_run:
        print(_next_step(config), file=sys.stderr)  # Scripts read stdout.
    return 0


def _next_step(config: Config) -> str:
    try:
        find_rpi(config)
    except Unavailable as error:
        return f"warning: Zed cannot start a thread yet. {error}"
    return "Next, open Zed's agent panel and start a new rpi thread. If that fails, run `rpi-acp-bridge --doctor`."


def _change(path: Path, arguments: Arguments, *, installing: bool) -> str:
    before = read_settings(path)
    text = before or ""
    after = edit.with_entry(text, *_command_and_args(arguments)) if installing else _uninstalled(path, text)
    if after == text:
        return f"already registered in {path}" if installing else f"not registered in {path}"
    kind = "create" if before is None else "add" if edit.entry_in(text) is None else "update"
    done, planned = (message.format(path) for message in _MESSAGES[kind if installing else "remove"])
    if arguments.dry_run:
        diff = difflib.unified_diff(text.splitlines(), (after or "").splitlines(), str(path), str(path), lineterm="")
        return "\n".join([planned, *map(visible, diff)])
    backup = replace_settings(path, before, after)
    return f"{done}\nbackup: {backup}" if backup else done


def _uninstalled(path: Path, text: str) -> str | None:
    """None if the file is nothing but what an install created, so that there was no file before."""
    original = read_backup(path)
    after, entry = edit.without_entry(text, original), edit.entry_in(text)
    is_as_installed = entry is not None and entry.keys() == edit.new_entry("", []).keys()
    holds_nothing_else = after == edit.without_entry(edit.with_entry("", "", []))
    if is_as_installed and holds_nothing_else and after != original and not path.is_symlink():
        return None
    return after


def register_quietly(arguments: Arguments, config: Config) -> None:
    path = settings_path(None, config)
    try:
        if is_on(config.env, "RPI_ACP_NO_AUTO_REGISTER_ZED"):
            log.info("not registering with Zed; the entry would be %s", " ".join(_snippet(arguments).split()))
        elif path.parent.is_dir() and edit.entry_in(read_settings(path) or "") is None:
            log.info("%s", _change(path, arguments, installing=True).replace("\n", "; "))
    except (OSError, UnicodeError, BrokenSettings) as error:
        log.warning("could not register with Zed in %s: %s. Try --install-zed.", path, error)
