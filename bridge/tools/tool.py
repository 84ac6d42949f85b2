"""What every tool shares: reading its arguments, its result, and how it fails."""

from collections.abc import Awaitable, Callable
from functools import wraps
from typing import Any, ParamSpec, TypeVar

import msgspec
from msgspec import Struct

from bridge.conversation.file_change import FileChange
from bridge.rpi.content import Part, text_of

P = ParamSpec("P")
T = TypeVar("T")
Arguments = dict[str, Any]

# rpi's limits for the text that one `read` or `bash` gives the model.
MAX_LINES = 2000
MAX_BYTES = 50 * 1024


class ToolOutput(Struct, frozen=True):
    """Of any size: the session shrinks pictures and spills long text before rpi gets it."""

    parts: list[Part]
    failed: bool = False
    details: dict[str, Any] | None = None  # rpi stores these with a success, and keeps them from the model.
    change: FileChange | None = None  # What a `write` or an `edit` has done.
    exit_code: int | None = None
    remark: str | None = None  # What the user reads below a command's output. None if the command never ran.

    @property
    def text(self) -> str:
        return text_of(self.parts)


class CallFailed(Exception):
    """The message is the call's result, for the model."""


def reporting_failure(tool: Callable[P, Awaitable[ToolOutput]]) -> Callable[P, Awaitable[ToolOutput]]:
    @wraps(tool)
    async def run(*args: P.args, **kwargs: P.kwargs) -> ToolOutput:
        try:
            return await tool(*args, **kwargs)
        except CallFailed as failure:
            return ToolOutput([str(failure)], failed=True)

    return run


def object_schema(required: dict[str, Any], optional: dict[str, Any] | None = None) -> dict[str, Any]:
    schema = {"type": "object", "properties": required | (optional or {})}
    return schema | {"required": list(required)} if required else schema


def parse_arguments(tool: str, arguments: object, shape: type[T]) -> T:
    try:
        return msgspec.convert(arguments, shape, strict=False)  # Models put numbers in quotes.
    except (msgspec.ValidationError, UnicodeError) as error:
        raise CallFailed(f"{tool} input invalid: {error}") from None


def format_size(size: int) -> str:
    """As rpi writes it, brackets included."""
    if size < 1024:
        return f"{size}B"
    return f"({size / 1024:.1f})KB" if size < 1024**2 else f"({size / 1024**2:.1f})MB"
