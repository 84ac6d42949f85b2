"""`--doctor`: one line for each thing that a session needs. It makes no model call."""

import os
import subprocess
import tempfile
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from typing import Literal
from urllib.parse import urlsplit

import anyio

from bridge.cli.arguments import Arguments
from bridge.cli.common import config_from
from bridge.cli.zed import edit
from bridge.cli.zed.jsonc import BrokenSettings
from bridge.cli.zed.settings_file import read_settings, settings_path
from bridge.config import Config
from bridge.frozen import bundle
from bridge.host.files import make_private_folder
from bridge.markdown import one_line, visible
from bridge.rpi.client import RpiClient
from bridge.rpi.compaction import reserve_advice
from bridge.rpi.errors import RpiError, Unavailable
from bridge.rpi.failures import BAD_PROXY_OR_URL, as_bridge_error
from bridge.rpi.locate import find_rpi, neutral_folder
from bridge.rpi.plugin_library import install_plugin, missing_plugin
from bridge.rpi.versions import INSTALL_COMMAND, TESTED_VERSIONS
from bridge.sandbox.backend import NoSandbox
from bridge.sandbox.self_test import proven_programs
from bridge.server.login import trial

Finding = tuple[Literal["ok", "warn", "FAIL", "skip"], str, str]  # The verdict, its subject, and the words.

_VERSION_DEADLINE_S = 15


def run(arguments: Arguments) -> int:
    config, failed = config_from(arguments), False
    for verdict, subject, words in (
        *_rpi(config),
        _sandbox(config),
        _session_folder(config),
        _zed(arguments, config),
    ):
        print(f"{verdict:<4}  {subject + ':':<13}{visible(words)}")
        failed |= verdict == "FAIL"
    return int(failed)


def _rpi(config: Config) -> Iterator[Finding]:
    try:
        found = find_rpi(config)
        version = _version(found.command, config)
    except (Unavailable, OSError, subprocess.TimeoutExpired) as error:
        remedy = "" if isinstance(error, Unavailable) else ". Install rpi, or point RPI_BIN at it."
        yield "FAIL", "rpi", f"{error}{remedy}"
        yield from _skipped("version", "gate", "model")
        return
    yield "ok", "rpi", f"{found.command[0]} ({found.how})"
    try:
        rpi = anyio.run(_try_rpi, config)
    except Unavailable as error:
        yield "FAIL", "version", f"{version}. {error}"
        yield from _skipped("gate", "model")
    except RpiError as error:
        yield _judge_version(version)
        yield from _failed_start(config, error)
    else:
        yield _judge_version(version)
        yield _gate(config, rpi)
        yield "ok", "model", f"{rpi.model.key}; rpi has the credentials that it needs"
        if advice := reserve_advice(rpi, config):
            yield "warn", "context", advice


def _skipped(*subjects: str) -> list[Finding]:
    return [("skip", subject, "needs an rpi that starts") for subject in subjects]


def _version(command: Sequence[str], config: Config) -> str:
    done = subprocess.run(
        [*command, "--version"],
        stdin=subprocess.DEVNULL,
        capture_output=True,
        cwd=neutral_folder(config),
        env=config.env,
        timeout=_VERSION_DEADLINE_S,
    )
    return one_line(done.stdout.decode(errors="replace"), 100) or "unknown"


def _judge_version(printed: str) -> Finding:
    """For an rpi that is not too old."""
    if printed.removeprefix("rpi ") in TESTED_VERSIONS:
        return "ok", "version", printed
    words = (
        f"{printed}. The newest rpi that the bridge was tested with is {TESTED_VERSIONS[-1]}. With any other, the "
        f"first call of each tool in a thread asks. `{INSTALL_COMMAND}` installs the tested one."
    )
    return "warn", "version", words


def _failed_start(config: Config, error: RpiError) -> list[Finding]:
    if BAD_PROXY_OR_URL in str(error):
        return [("FAIL", "network", _network_problem(config)), *_skipped("gate", "model")]
    failure = as_bridge_error(error)
    if failure.kind in ("auth_error", "invalid_model"):
        return [*_skipped("gate"), ("FAIL", "model", str(failure))]
    # With a cause that it does not know, the failure's only advice is to run this command.
    words = str(error if failure.kind == "agent_unavailable" else failure)
    return [("FAIL", "start", words), *_skipped("gate", "model")]


def _network_problem(config: Config) -> str:
    """rpi does not say which setting it refuses. No value is shown here either, because it may hold a password."""
    refused = [name for name in _proxy_variables(config.env) if not _is_http_proxy(config.env[name])]
    if not refused:
        return (
            "rpi refuses the address of a provider or a proxy. Check each baseUrl in "
            f"{config.agent_dir / 'models.json'}, ANTHROPIC_BASE_URL, and the proxy variables."
        )
    return (
        f"rpi does not start, because {' and '.join(refused)} must be the URL of an HTTP or HTTPS proxy; it cannot "
        "use SOCKS. In the env of the bridge's entry in your editor, set http_proxy and https_proxy to such a URL, "
        "or set no_proxy to * to use no proxy."
    )


def _proxy_variables(env: Mapping[str, str]) -> list[str]:
    """The one that rpi uses for http and the one for https, as far as they are set."""
    orders = [(name, name.upper(), "all_proxy", "ALL_PROXY") for name in ("http_proxy", "https_proxy")]
    return sorted({name for order in orders if (name := next(filter(env.get, order), None))})


def _is_http_proxy(url: str) -> bool:
    try:
        parts = urlsplit(url if "://" in url else f"http://{url}")
        return parts.scheme in ("http", "https") and bool(parts.hostname) and parts.port != 0
    except ValueError:  # Such as a port that is not a number.
        return False


def _gate(config: Config, rpi: RpiClient) -> Finding:
    """Whether rpi has loaded our plugin, which holds each tool call until it is allowed."""
    if not rpi.has_plugin:
        return "warn" if config.bypass else "FAIL", "gate", str(missing_plugin(config))
    if config.bypass:
        return "warn", "gate", "loaded, but bypass is on"
    return "ok", "gate", "loaded; tools ask first"


async def _try_rpi(config: Config) -> RpiClient:
    args: list[str] = []
    with suppress(OSError):  # The line about the session folder reports this.
        args = install_plugin(config.session_dir)
    async with trial(config, args) as rpi:
        await rpi.inspect()
        return rpi


def _sandbox(config: Config) -> Finding:
    try:
        proven_programs(config.env)
    except NoSandbox as why_none:
        return "warn", "sandbox", f"none, so Auto mode asks before commands. {why_none}"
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
