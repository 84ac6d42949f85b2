"""Everything that a server takes from the outside."""

import os
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from bridge.frozen import bundle
from bridge.rpi_flags import refusal

MAX_APPROVAL_WAIT_S = 2 * 60 * 60  # The gate holds a call for three hours, which leaves one for an MCP call.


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
    bypass: bool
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
) -> Config:
    if refused := refusal(rpi_args):
        raise ConfigError(refused)
    env = dict(bundle.editor_environment() if env is None else env)
    if agent_dir:
        env["RPI_CODING_AGENT_DIR"] = os.path.abspath(agent_dir)
    home = Path(env.get("USERPROFILE" if os.name == "nt" else "HOME") or Path.home())
    agent = _folder(env, "RPI_CODING_AGENT_DIR") or home / ".rpi" / "agent"
    sessions = Path(os.path.abspath(session_dir)) if session_dir else _folder(env, "RPI_ACP_SESSION_DIR")
    return Config(
        env=env,
        home=home,
        agent_dir=agent,
        session_dir=sessions or agent / "acp" / "sessions",
        rpi_command=tuple(rpi_command),
        rpi_args=tuple(rpi_args),
        bypass=bypass or is_on(env, "RPI_ACP_NO_PERMISSION_GATE"),
        approval_wait_s=_approval_wait(env),
    )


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
