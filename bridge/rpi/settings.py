"""The few of rpi's settings that the bridge needs, and where rpi looks for things. We never write these files."""

import os
import re
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Literal

from msgspec import DecodeError

from bridge.config import Config
from bridge.jsonrpc.framing import read_as
from bridge.rpi_flags import has_flag, values_of

Kind = Literal["skills", "prompts", "extensions"]

_OTHER_KEY = {"skills": "skillDirs", "prompts": "promptDirs", "extensions": "extensionDirs"}
_FLAGS = {"skills": "--skill", "prompts": "--prompt-template", "extensions": "--extensions-dir"}
_STRING_OR_COMMENT = re.compile(rb'("(?:[^"\\\n]|\\.)*+")|//[^\n]*')


def read_object(path: Path) -> dict[str, Any] | None:
    """A JSON object with `//` comments, as rpi allows them. Empty if the file is missing, None if it is unreadable."""
    try:
        if not path.is_file():
            return {}
        return read_as(dict[str, Any], _STRING_OR_COMMENT.sub(rb"\1", path.read_bytes()))
    except (OSError, DecodeError):
        return None


def _strings(settings: dict[str, Any], *keys: str) -> list[str]:
    lists = (settings[key] for key in keys if isinstance(settings.get(key), list))
    return [item.strip() for items in lists for item in items if isinstance(item, str) and item.strip()]


@dataclass(frozen=True)
class Settings:
    config: Config
    cwd: Path
    user: dict[str, Any]
    project: dict[str, Any] | None

    @classmethod
    def read(cls, config: Config, cwd: Path) -> "Settings":
        user = read_object(config.agent_dir / "settings.json") or {}
        return cls(config, cwd, user, read_object(cwd / ".rpi" / "settings.json"))

    @property
    def enabled_models(self) -> list[str]:
        return _strings(self.user, "enabledModels", "scopedModels")

    @property
    def rpi_trusts_project(self) -> bool | None:
        """What the user has told rpi itself, by a flag or in its terminal. None if they have not."""
        if has_flag(self.config.rpi_args, "--no-approve", "-na"):
            return False
        if has_flag(self.config.rpi_args, "--approve", "-a"):
            return True
        answer = (read_object(self.config.agent_dir / "trust.json") or {}).get(os.path.realpath(self.cwd))
        return answer if isinstance(answer, bool) else None

    @property
    def project_code(self) -> list[str]:
        """The places from which rpi would load native code of the project's own."""
        folder = self.cwd / ".rpi"
        places = {
            ".rpi/extensions": os.path.lexists(folder / "extensions"),
            ".rpi/packages.json": os.path.lexists(folder / "packages.json"),
            ".rpi/settings.json": self.project is None or _strings(self.project, "extensions", "extensionDirs"),
        }
        return [place for place, present in places.items() if present]

    @property
    def append_system_file(self) -> Path | None:
        if self.rpi_trusts_project is False:
            return None
        files = (folder / "APPEND_SYSTEM.md" for folder in (self.cwd / ".rpi", self.config.agent_dir))
        return next((file for file in files if file.is_file()), None)

    def user_folders(self, kind: Kind) -> list[Path]:
        base = self.config.agent_dir / kind  # rpi resolves relative entries against this, not the agent folder.
        return [*(base / entry for entry in _strings(self.user, kind, _OTHER_KEY[kind])), base]

    def flag_folders(self, kind: Kind) -> list[Path]:
        return [self.cwd / value for value in values_of(self.config.rpi_args, _FLAGS[kind])]

    def folders(self, kind: Kind) -> list[Path]:
        """In rpi's order: the first file with a name wins."""
        project: list[Path] = []
        if self.rpi_trusts_project is not False:
            project += (self.cwd / entry for entry in _strings(self.project or {}, kind, _OTHER_KEY[kind]))
            project += sorted((self.cwd / ".rpi" / "packages").glob(f"*/{kind}"))
            project.append(self.cwd / ".rpi" / kind)
        return [*project, *self.user_folders(kind), *self.flag_folders(kind)]
