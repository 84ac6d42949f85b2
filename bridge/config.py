"""Everything that a server takes from the outside."""

import os
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Literal, get_args

from bridge.frozen import bundle
from bridge.rpi_flags import refusal

MAX_APPROVAL_WAIT_S = 2 * 60 * 60  # The gate holds a call for three hours, which leaves one for an MCP call.

StartMode = Literal["ask", "acceptEdits", "auto", "plan", "bypass"]


class ConfigError(ValueError):
    """A setting that cannot work. The message names it."""


def is_on(env: Mapping[str, str], name: str) -> bool:
    return env.get(name, "").strip().lower() not in ("", "0", "false")


@dataclass(frozen=True)
class Config:
    env: Mapping[str, str] = field(repr=False)
    home: Path
    agent_dir: Path
    session_dir: Path
    rpi_command: tuple[str, ...]
    rpi_args: tuple[str, ...]
    bypass: bool  # Every session opens in bypass mode, a saved one too, and may run without the plugin.
    start_mode: StartMode  # The mode of a new session. It is "bypass" whenever `bypass` is set.
    no_sandbox: bool  # Act as on a system that has no sandbox.
    approval_wait_s: float

    @property
    def permissions_file(self) -> Path:
        return self.agent_dir / "acp" / "permissions.json"


def configure(
    *,
    env: Mapping[str, str] | None = None,
    agent_dir: str | os.PathLike[str] | None = None,
    session_dir: str | os.PathLike[str] | None = None,
    rpi_command: Sequence[str] = (),
    rpi_args: Sequence[str] = (),
    bypass: bool = False,
    start_mode: str | None = None,
) -> Config:
    if refused := refusal(rpi_args):
        raise ConfigError(refused)
    env = dict(bundle.editor_environment() if env is None else env)
    if agent_dir:
        env["RPI_CODING_AGENT_DIR"] = os.path.abspath(agent_dir)
    home = Path(env.get("USERPROFILE" if os.name == "nt" else "HOME") or Path.home())
    agent = _folder(env, "RPI_CODING_AGENT_DIR") or home / ".rpi" / "agent"
    sessions = Path(os.path.abspath(session_dir)) if session_dir else _folder(env, "RPI_ACP_SESSION_DIR")
    bypass = bypass or is_on(env, "RPI_ACP_NO_PERMISSION_GATE")
    return Config(
        env=env,
        home=home,
        agent_dir=agent,
        session_dir=sessions or agent / "acp" / "sessions",
        rpi_command=tuple(rpi_command),
        rpi_args=tuple(rpi_args),
        bypass=bypass,
        start_mode=read_start_mode(start_mode, bypass=bypass),
        no_sandbox=is_on(env, "RPI_ACP_NO_SANDBOX"),
        approval_wait_s=_approval_wait(env),
    )


def read_start_mode(name: str | None, *, bypass: bool) -> StartMode:
    if name is None:
        return "bypass" if bypass else "ask"
    modes: dict[str, StartMode] = {mode: mode for mode in get_args(StartMode)}
    if name not in modes:
        raise ConfigError(f"--start-mode cannot be {name!r}: use one of {', '.join(modes)}")
    if bypass and name != "bypass":
        raise ConfigError(f"--start-mode {name} contradicts --bypass or RPI_ACP_NO_PERMISSION_GATE: drop one of them")
    return modes[name]


def _folder(env: Mapping[str, str], name: str) -> Path | None:
    value = env.get(name, "").strip()
    if value and not os.path.isabs(value):
        raise ConfigError(f"{name} must be an absolute path, not {value!r}")
    return Path(value) if value else None


def _approval_wait(env: Mapping[str, str]) -> float:
    value = env.get("RPI_ACP_APPROVAL_TIMEOUT", "").strip() or str(MAX_APPROVAL_WAIT_S)
    if not value.isdecimal() or not 1 <= int(value) <= MAX_APPROVAL_WAIT_S:
        raise ConfigError(f"RPI_ACP_APPROVAL_TIMEOUT must be 1 to {MAX_APPROVAL_WAIT_S} seconds, not {value!r}")
    return int(value)
