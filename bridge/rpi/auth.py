"""`rpi auth`. Without a credential rpi exits before `ready`, so logging in and out cannot go over RPC."""

import os
from typing import Literal

from bridge.config import Config
from bridge.rpi.locate import find_rpi
from bridge.rpi_flags import has_flag, values_of


def auth_command(config: Config, action: Literal["check", "login", "logout"], provider: str) -> list[str]:
    """With the user's extensions, since one of them may be what declares the provider or does its OAuth."""
    argv = [*find_rpi(config).command, "auth", action, "--provider", provider]
    if action == "check":
        argv.append("--json")
    if has_flag(config.rpi_args, "--no-extensions"):
        argv.append("--no-extensions")
    for flag in ("--extension", "--extensions-dir"):
        for path in values_of(config.rpi_args, flag):
            if os.path.isabs(path):  # A relative one is a project's code, and no project is open here.
                argv += [flag, path]
    return argv


def whereabouts(config: Config, source: str) -> str:
    """Where a credential is, given the `source` that rpi reports for it."""
    match source:
        case "auth.json" | "oauth":
            return str(config.agent_dir / "auth.json")
        case "models.json":
            return str(config.agent_dir / "models.json")
        case "headers":
            return f"the headers in {config.agent_dir / 'models.json'}"
        case _:
            return f"the variable {source}"
