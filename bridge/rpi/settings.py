"""The few of rpi's settings that the bridge needs, and where rpi looks for things. We never write these files."""

import os
from collections.abc import Mapping
from pathlib import Path
from typing import Any, Literal

from msgspec import Struct

from bridge.config import Config
from bridge.host.files import verbatim
from bridge.rpi.reader import Reader
from bridge.rpi_flags import has_flag, values_of

ResourceKind = Literal["skills", "prompts", "extensions"]

_OTHER_KEY: dict[ResourceKind, str] = {"skills": "skillDirs", "prompts": "promptDirs", "extensions": "extensionDirs"}
_FLAGS = {"skills": "--skill", "prompts": "--prompt-template", "extensions": "--extensions-dir"}
# What rpi trims. Python's own `strip` also takes U+001C to U+001F, which are names of folders to rpi.
SPACES = "\t\n\v\f\r \x85\xa0\u1680\u2028\u2029\u202f\u205f\u3000" + "".join(map(chr, range(0x2000, 0x200B)))
PROJECT_ONLY = ("--project-only", "--package-only")
OTHER_SKILL_FOLDERS = (".agents/skills", ".claude/skills")  # In the project and the home folder. rpi reads neither.
_MAX_ENTRIES = 256


def read_object(file: Path) -> dict[str, Any]:
    """One of the user's own JSON files. Empty if it is missing or unusable."""
    return Reader().json(file)


def _entries(values: dict[str, Any], *keys: str) -> list[str]:
    lists = (values[key] for key in keys if isinstance(values.get(key), list))
    trimmed = (item.strip(SPACES) for items in lists for item in items if isinstance(item, str))
    return list(dict.fromkeys(filter(None, trimmed)))


def _is_path(entry: object) -> bool:
    return isinstance(entry, str) and len(entry) < 4096 and "\0" not in entry


def _paths(values: dict[str, Any], kind: ResourceKind) -> list[str]:
    return list(filter(_is_path, _entries(values, kind, _OTHER_KEY[kind])))[:_MAX_ENTRIES]


def _read(file: Path, reader: Reader) -> dict[str, Any]:
    values = reader.json(file)
    for kind, other_key in _OTHER_KEY.items():
        for key in (kind, other_key):
            listed = values.get(key) or []
            if not isinstance(listed, list) or len(listed) > _MAX_ENTRIES or not all(map(_is_path, listed)):
                problem = f'"{key}" in {file} must be a list of at most {_MAX_ENTRIES} paths. The rest is ignored.'
                reader.problems.append(problem)
    return values


class Settings(Struct, frozen=True):
    """The user's own settings and flags. Nothing in it comes from the project."""

    config: Config
    cwd: Path
    user: dict[str, Any]

    @classmethod
    def read(cls, config: Config, cwd: Path, reader: Reader | None = None) -> "Settings":
        return cls(config, cwd, _read(config.agent_dir / "settings.json", reader or Reader()))

    @property
    def enabled_models(self) -> list[str]:
        return _entries(self.user, "enabledModels", "scopedModels")

    @property
    def shell_command_prefix(self) -> str | None:
        """Shell text that rpi puts on a line of its own before each command."""
        return self._text("shellCommandPrefix")

    @property
    def command_environment(self) -> Mapping[str, str]:
        """rpi gives its own commands the setting `httpProxy` in the same way."""
        proxy, env = self._text("httpProxy"), self.config.env
        return {"HTTP_PROXY": proxy, "HTTPS_PROXY": proxy, **env} if proxy else env

    @property
    def default_tools(self) -> list[str] | None:
        """The built-in tools that are on, unless `--tools` names others. None means all, and `[]` none."""
        tools = self.user.get("defaultTools")
        return [tool for tool in tools if isinstance(tool, str)] if isinstance(tools, list) else None

    @property
    def terminal_sessions(self) -> Path:
        """Where rpi's terminal keeps this project's sessions."""
        named = self._text("sessionDir") or self.config.env.get("RPI_CODING_AGENT_SESSION_DIR")
        return self.cwd / (named or ".rpi/sessions")

    @property
    def leaves_out_users_folders(self) -> bool:
        return self.has_flag("--local-only", *PROJECT_ONLY)

    def rpi_trusts_project(self) -> bool | None:
        """What the user has told rpi itself, by a flag or in its terminal. None if they have not. It reads a file."""
        if self.has_flag("--no-approve"):
            return False
        if self.has_flag("--approve"):
            return True
        real = os.path.realpath(self.cwd)
        # rpi's key is the path as Rust makes it canonical.
        answer = read_object(self.config.agent_dir / "trust.json").get(verbatim(real) if os.name == "nt" else real)
        return answer if isinstance(answer, bool) else None

    def has_flag(self, *names: str) -> bool:
        return has_flag(self.config.rpi_args, *names)

    def user_folders(self, kind: ResourceKind) -> list[Path]:
        base = self.config.agent_dir / kind  # rpi resolves relative entries against this, not the agent folder.
        return [*(base / entry for entry in _paths(self.user, kind)), base]

    def flag_folders(self, kind: ResourceKind) -> list[Path]:
        """The user names them, but a relative one lies in whichever project is open."""
        return [self.cwd / value for value in values_of(self.config.rpi_args, _FLAGS[kind])]

    def searched_user_folders(self, kind: ResourceKind) -> list[Path]:
        """rpi searches them before those of the flags, and the first file with a name wins."""
        return [] if self.leaves_out_users_folders else self.user_folders(kind)

    def _text(self, key: str) -> str | None:
        value = self.user.get(key)
        return value if isinstance(value, str) and value and "\0" not in value else None


class ProjectSettings(Struct, frozen=True):
    """What a project says in its `.rpi` folder."""

    cwd: Path
    values: dict[str, Any]
    packages: list[str]

    @classmethod
    def read(cls, cwd: Path, reader: Reader) -> "ProjectSettings":
        listed = reader.json(cwd / ".rpi" / "packages.json").get("packages")
        names = [each.get("name") for each in listed if isinstance(each, dict)] if isinstance(listed, list) else []
        packages = [str(name) for name in names[:_MAX_ENTRIES] if _is_path(name)]
        return cls(cwd, _read(cwd / ".rpi" / "settings.json", reader), packages)

    @property
    def model_choice(self) -> list[str]:
        chosen = map(self.values.get, ("defaultProvider", "defaultModel", "defaultThinkingLevel"))
        return [value for value in chosen if isinstance(value, str)]

    def folders(self, kind: ResourceKind) -> list[Path]:
        """In rpi's order. They come before the user's."""
        named = (self.cwd / entry for entry in _paths(self.values, kind))
        packaged = (self.cwd / ".rpi" / "packages" / name / kind for name in self.packages)
        return [*named, *packaged, self.cwd / ".rpi" / kind]
