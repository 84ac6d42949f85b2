"""The kinds of sub-agent: two of our own, and those that files define. A file gives a prompt, tools and a model."""

import re
from collections.abc import Sequence
from fnmatch import fnmatchcase
from pathlib import Path
from typing import Any

from msgspec import Struct

from bridge.guidance.files import MarkdownFile
from bridge.rpi.messages import Model
from bridge.rpi.reader import Unusable

DEFAULT_TURNS = 100
_MAX_NAME_CHARS = 64
_MAX_TOOLS = 500
# What other agents call the work that our tools do.
_OTHER_NAMES = {
    "edit": ("multiedit", "notebookedit"),
    "wait_job": ("bash",),
    "stop_job": ("bash",),
    "web_fetch": ("webfetch",),
}
_SEARCHING = ("grep", "glob", "find", "ls")
_SHELL_TOOLS = ("bash", "wait_job", "stop_job")
_MODEL_FAMILIES = ("haiku", "sonnet", "opus")


class AgentKind(Struct, frozen=True):
    name: str
    description: str
    prompt: str = ""
    tools: tuple[str, ...] = ("*",)  # Patterns, in lower case.
    without: tuple[str, ...] = ()
    model: str = ""
    max_turns: int = DEFAULT_TURNS
    file: Path | None = None
    is_trusted: bool = True

    @property
    def only_looks(self) -> bool:
        """Whether it has the rights of `plan`. The model counts on that for this name, whoever defines it."""
        return self.name.casefold() == EXPLORE.name

    @property
    def only_searches(self) -> bool:
        """Whether it has `bash` only in place of tools such as `Grep`, and so with the rights of `plan`."""
        return not _names(self.tools, "bash") and any(_names(self.tools, name) for name in _SEARCHING)

    def has_tool(self, name: str) -> bool:
        if _names(self.without, name):
            return False
        return _names(self.tools, name) or (self.only_searches and name in _SHELL_TOOLS)

    def model_among(self, models: Sequence[Model], current: Model) -> Model:
        """`current`, unless it names another. Only a whole `provider/id` sends the work to another provider."""
        near = [model for model in models if model.provider == current.provider]
        named = [model for model in near if model.id == self.model] or [m for m in models if m.key == self.model]
        if named or self.model not in _MODEL_FAMILIES or self.model in current.id:
            return named[0] if named else current
        return max((model for model in near if self.model in model.id), key=_version, default=current)


GENERAL = AgentKind("general", "")
EXPLORE = AgentKind("explore", "", "Search and read until you can answer. Name the files and lines that show it.")


def kind_from(document: MarkdownFile, *, is_trusted: bool) -> AgentKind:
    """Raises `Unusable`."""
    turns = document.text("maxTurns") or str(DEFAULT_TURNS)
    if not re.fullmatch(r"[1-9][0-9]{0,5}", turns):
        raise Unusable(f"maxTurns in {document.file} must be a whole number from 1 to 999999.")
    return AgentKind(
        (document.text("name") or document.file.stem)[:_MAX_NAME_CHARS],
        document.text("description"),
        document.body,
        _patterns(document, "tools") if document.value("tools") != "" else ("*",),
        _patterns(document, "disallowedTools"),
        document.text("model"),
        int(turns),
        document.file,
        is_trusted,
    )


def _patterns(document: MarkdownFile, key: str) -> tuple[str, ...]:
    """What stands in brackets, as in `Bash(git:*)`, would be a right, and so is dropped."""
    value = document.value(key)
    items: list[Any] = value if isinstance(value, list) else [value]
    if len(items) > _MAX_TOOLS or not all(isinstance(item, str) for item in items):
        raise Unusable(f"{key} in {document.file} must be a list of tools, such as `Read, Grep`.")
    names = re.findall(r"[\w*.-]+", re.sub(r"\([^()]*\)", " ", " ".join(dict.fromkeys(items)).lower()))
    return tuple("*" if name == "all" else name for name in names[:_MAX_TOOLS])


def _names(patterns: Sequence[str], tool: str) -> bool:
    """`WebFetch` names `web_fetch`, and `mcp__docs` each tool of that server."""
    names = (tool.lower(), tool.lower().replace("_", ""), *_OTHER_NAMES.get(tool, ()))
    return any(fnmatchcase(name, each) or name.startswith(f"{each}__") for each in patterns for name in names)


def _version(model: Model) -> list[int]:
    """Dates are left out."""
    return [int(number) for number in re.findall(r"[0-9]+", model.id) if len(number) < 3]
