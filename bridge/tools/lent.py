"""What a lent tool is."""

from collections.abc import Awaitable, Callable
from dataclasses import dataclass, field
from typing import Any

Arguments = dict[str, Any]
Progress = Callable[[str], None]


@dataclass(frozen=True)
class Picture:
    data: str  # base64
    mime_type: str


@dataclass(frozen=True)
class ToolOutput:
    """Of any size: the session shrinks pictures and spills long text before rpi gets it."""

    parts: list[str | Picture] = field(default_factory=list)
    failed: bool = False


@dataclass(frozen=True)
class LentTool:
    name: str
    description: str
    input_schema: dict[str, Any]
    run: Callable[[Arguments, Progress], Awaitable[ToolOutput]]
    # The card's title, which may depend on the arguments.
    title: Callable[[Arguments], str]
    # What an "always" answer is remembered under. None stands for `name`.
    identity: Callable[[Arguments], str] | None = None
