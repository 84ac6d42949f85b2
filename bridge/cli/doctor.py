"""`--doctor`: one line for each thing that a session needs. It makes no model call."""

import os
import subprocess
import tempfile
from collections.abc import Iterator
from contextlib import suppress
from typing import Literal

import anyio

from bridge.cli.arguments import Arguments
from bridge.cli.common import config_from
from bridge.cli.zed import edit
from bridge.cli.zed.jsonc import BrokenSettings
from bridge.cli.zed.settings_file import read_settings, settings_path
from bridge.config import Config
from bridge.frozen import bundle
from bridge.host.files import make_private_folder
from bridge.markdown import visible
from bridge.rpi.client import RpiClient
from bridge.rpi.errors import RpiError, Unavailable
from bridge.rpi.failures import as_bridge_error
from bridge.rpi.locate import find_rpi, neutral_folder
from bridge.rpi.plugin_library import install_plugin, missing_plugin
from bridge.sandbox.sandbox import SWITCHED_OFF, problem
from bridge.server.login import trial

Finding = tuple[Literal["ok", "warn", "FAIL", "skip"], str, str]


def run(arguments: Arguments) -> int:
    config, failed = config_from(arguments), False
    for verdict, subject, words in (
        *_agent(config),
        _sandbox(config),
        _session_folder(config),
        _zed(arguments, config),
    ):
        print(f"{verdict:<4}  {subject + ':':<13}{visible(words)}")
        failed |= verdict == "FAIL"
    return int(failed)


def _agent(config: Config) -> Iterator[Finding]:
    try:
        found = find_rpi(config)
        reply = subprocess.run(
            [*found.command, "--version"],
            stdin=subprocess.DEVNULL,
            capture_output=True,
            cwd=neutral_folder(config),
            env=config.env,
            timeout=15,
        )
    except (Unavailable, OSError, subprocess.TimeoutExpired) as error:
        remedy = "" if isinstance(error, Unavailable) else ". Install rpi, or point RPI_BIN at it."
        yield "FAIL", "rpi", f"{error}{remedy}"
        yield from (("skip", subject, "needs rpi") for subject in ("version", "gate", "model"))
        return
    yield "ok", "rpi", f"{found.command[0]} ({found.how})"
    version = " ".join(reply.stdout.decode(errors="replace").split())[:100] or "unknown"
    try:
        rpi = anyio.run(_try_rpi, config)
    except RpiError as error:
        unfit = isinstance(error, Unavailable)
        yield ("FAIL", "version", f"{version}. {error}") if unfit else ("ok", "version", version)
        yield "skip", "gate", "needs an rpi that starts"
        yield ("skip", "model", "needs an rpi that starts") if unfit else ("FAIL", "model", str(as_bridge_error(error)))
        return
    yield "ok", "version", version
    if rpi.has_plugin:
        yield (
            ("warn", "gate", "loaded, but bypass is on") if config.bypass else ("ok", "gate", "loaded; tools ask first")
        )
    else:
        yield "warn" if config.bypass else "FAIL", "gate", str(missing_plugin(config))
    yield "ok", "model", f"{rpi.model.key}; rpi has the credentials that it needs"


async def _try_rpi(config: Config) -> RpiClient:
    args: list[str] = []
    with suppress(OSError):  # The line about the session folder reports this.
        args = install_plugin(config.session_dir)
    async with trial(config, args) as rpi:
        await rpi.inspect()
        return rpi


def _sandbox(config: Config) -> Finding:
    if found := SWITCHED_OFF if config.no_sandbox else anyio.run(problem, config.env):
        return "warn", "sandbox", f"none, so Auto mode asks before commands. {found}"
    return "ok", "sandbox", "it passed its self-test"


def _session_folder(config: Config) -> Finding:
    try:
        make_private_folder(config.session_dir)
        with tempfile.TemporaryFile(dir=config.session_dir, buffering=0) as probe:
            probe.write(b"room")
    except OSError as error:
        return "FAIL", "sessions", f"{config.session_dir}: {error.strerror}. Fix that, or set RPI_ACP_SESSION_DIR."
    return "ok", "sessions", str(config.session_dir)


def _zed(arguments: Arguments, config: Config) -> Finding:
    path = settings_path(arguments.settings, config)
    try:
        entry = edit.entry_in(read_settings(path) or "")
    except (OSError, BrokenSettings) as error:
        return "warn", "Zed", f"{path}: {error}. Correct it, then run --install-zed."
    if entry is None:
        return "warn", "Zed", f"no rpi entry in {path}. If you use Zed, run --install-zed."
    command = entry.get("command")
    if not isinstance(command, str) or os.path.realpath(command) != os.path.realpath(bundle.own_command()[0]):
        return "warn", "Zed", f"the rpi entry in {path} starts {command}, not this program. Run --install-zed."
    return "ok", "Zed", f"registered in {path}"
