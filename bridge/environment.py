"""Our environment variables. They are checked before `initialize` is answered, so this must stay cheap to import."""

import os
from collections.abc import Mapping
from typing import Literal, get_args

MAX_APPROVAL_WAIT_S = 2 * 60 * 60  # The plugin holds a call for three hours, which leaves one for an MCP call.

StartMode = Literal["ask", "acceptEdits", "auto", "plan", "bypass"]


class ConfigError(ValueError):
    """A setting that cannot work. The message names it."""


def is_on(env: Mapping[str, str], name: str) -> bool:
    return env.get(name, "").strip().lower() not in ("", "0", "false")


class Environment:
    """The settings that the variables give, with the two flags that they can contradict. Raises `ConfigError`."""

    def __init__(self, env: Mapping[str, str], *, bypass: bool, start_mode: str | None) -> None:
        self.agent_dir = _folder(env, "RPI_CODING_AGENT_DIR")
        self.session_dir = _folder(env, "RPI_ACP_SESSION_DIR")
        _folder(env, "RPI_ACP_CACHE_DIR")  # The executable has used it by now, unless it is wrong.
        self.bypass = bypass or is_on(env, "RPI_ACP_NO_PERMISSION_GATE")
        self.start_mode = read_start_mode(start_mode, bypass=self.bypass)
        self.approval_wait_s = _approval_wait(env)


def read_start_mode(name: str | None, *, bypass: bool) -> StartMode:
    if name is None:
        return "bypass" if bypass else "ask"
    modes: dict[str, StartMode] = {mode: mode for mode in get_args(StartMode)}
    if name not in modes:
        raise ConfigError(f"--start-mode cannot be {name!r}: use one of {', '.join(modes)}")
    if bypass and name != "bypass":
        raise ConfigError(f"--start-mode {name} contradicts --bypass or RPI_ACP_NO_PERMISSION_GATE: drop one of them")
    return modes[name]


def _folder(env: Mapping[str, str], name: str) -> str | None:
    value = env.get(name, "").strip()
    if value and not os.path.isabs(value):
        raise ConfigError(f"{name} must be an absolute path, not {value!r}")
    return value or None


def _approval_wait(env: Mapping[str, str]) -> int:
    value = env.get("RPI_ACP_APPROVAL_TIMEOUT", "").strip() or str(MAX_APPROVAL_WAIT_S)
    if not value.isdecimal() or not 1 <= float(value) <= MAX_APPROVAL_WAIT_S:
        raise ConfigError(f"RPI_ACP_APPROVAL_TIMEOUT must be 1 to {MAX_APPROVAL_WAIT_S} seconds, not {value!r}")
    return int(value)
