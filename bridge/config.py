"""Everything that a server takes from the outside."""

import os
from collections.abc import Mapping, Sequence
from pathlib import Path

from msgspec import Struct

from bridge.environment import ConfigError, Environment, StartMode
from bridge.frozen import bundle
from bridge.rpi_flags import refusal


class Config(Struct, frozen=True):
    env: Mapping[str, str]
    home: Path
    agent_dir: Path
    session_dir: Path
    rpi_command: tuple[str, ...]
    rpi_args: tuple[str, ...]
    bypass: bool  # New sessions open in bypass mode, and a session in that mode may run without the plugin.
    start_mode: StartMode  # The mode of a new session. It is "bypass" whenever `bypass` is set.
    approval_wait_s: float

    def __repr__(self) -> str:
        return "Config(…)"  # The variables and the flags hold secrets.

    @property
    def permissions_file(self) -> Path:
        return self.agent_dir / "acp" / "permissions.json"

    @property
    def checkpoint_store(self) -> Path:
        return self.agent_dir / "acp" / "checkpoints"

    @property
    def reports_folder(self) -> Path:
        return self.agent_dir / "acp" / "running"

    @property
    def caches_folder(self) -> Path:
        return self.agent_dir / "acp" / "caches"

    @property
    def undecided_folder(self) -> Path:
        return self.agent_dir / "acp" / "undecided"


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
    variables = env | {"RPI_ACP_SESSION_DIR": os.path.abspath(session_dir)} if session_dir else env
    given = Environment(variables, bypass=bypass, start_mode=start_mode)
    agent = Path(given.agent_dir or home / ".rpi" / "agent")
    return Config(
        env=env,
        home=home,
        agent_dir=agent,
        session_dir=Path(given.session_dir or agent / "acp" / "sessions"),
        rpi_command=tuple(rpi_command),
        rpi_args=tuple(rpi_args),
        bypass=given.bypass,
        start_mode=given.start_mode,
        approval_wait_s=given.approval_wait_s,
    )
