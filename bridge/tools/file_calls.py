"""What calls of `read`, `write` and `edit` share: their arguments, who approves them, and how they fail."""

import errno
from collections.abc import Awaitable, Callable, Iterator
from contextlib import contextmanager
from functools import wraps
from typing import ParamSpec, Protocol, TypeVar

import msgspec

from bridge.conversation.file_change import FileChange
from bridge.tools.tool import ToolOutput
from bridge.workspace.paths import Place

P = ParamSpec("P")
T = TypeVar("T")

# rpi's names for these errors.
_CODES = {
    errno.ENOENT: "not_found",
    errno.EACCES: "permission_denied",
    errno.EPERM: "permission_denied",
    errno.ENOTDIR: "not_directory",
}


class Approver(Protocol):
    """Decides about one tool call. Whatever it raises passes through the tool."""

    async def approve_read(self, place: Place) -> None:
        """Raises if the file may not be read."""

    async def approve_change(self, place: Place, change: FileChange, unsaved: bytes | None) -> None:
        """Raises if the change may not be made. It is called again if the file changed in the meantime.

        `unsaved` is the file with the user's unsaved text, if there is any. An undo must go back to that.
        """

    async def may_read(self, place: Place) -> bool:
        """Whether a `read` would go unasked. This never asks."""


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


def parse_arguments(tool: str, arguments: object, shape: type[T]) -> T:
    try:
        return msgspec.convert(arguments, shape, strict=False)  # Models put numbers in quotes.
    except (msgspec.ValidationError, UnicodeError) as error:
        raise CallFailed(f"{tool} input invalid: {error}") from None


@contextmanager
def failing_for(path: str) -> Iterator[None]:
    """Report the system's errors about `path` in rpi's words."""
    try:
        yield
    except OSError as error:
        code = _CODES.get(error.errno or 0, "unknown")
        raise CallFailed(f"{code}: {error.strerror} (os error {error.errno}) (path: {path})") from None


def format_size(size: int) -> str:
    """As rpi writes it, brackets included."""
    if size < 1024:
        return f"{size}B"
    return f"({size / 1024:.1f})KB" if size < 1024**2 else f"({size / 1024**2:.1f})MB"


def no_such_file(path: str) -> str:
    return f"not_found: No such file or directory (os error 2) (path: {path})"
