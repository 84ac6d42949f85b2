"""What calls of `read`, `write` and `edit` share: who approves them, and how they report a file that fails them."""

import errno
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Protocol

from bridge.conversation.file_change import FileChange
from bridge.tools.tool import CallFailed
from bridge.workspace.paths import Place

# rpi's names for these errors.
_CODES = {
    errno.ENOENT: "not_found",
    errno.EACCES: "permission_denied",
    errno.EPERM: "permission_denied",
    errno.ENOTDIR: "not_directory",
}


class Approver(Protocol):
    """Decides about one tool call, and keeps what it replaces. Whatever it raises passes through the tool."""

    async def approve_read(self, place: Place) -> None:
        """Raises if the file may not be read."""

    async def approve_change(self, place: Place, change: FileChange, unsaved: bytes | None) -> None:
        """Raises if the change may not be made. It is called again if the file changed in the meantime.

        `unsaved` is the file with the user's unsaved text, if there is any. An undo must go back to that.
        """

    async def may_read(self, place: Place) -> bool:
        """Whether a `read` would go unasked. This never asks."""

    async def keep_copy(self, place: Place, data: bytes) -> str:
        """Keep these bytes of the file for as long as the thread. Gives the path of the copy."""


@contextmanager
def failing_for(path: str) -> Iterator[None]:
    """Report the system's errors about `path` in rpi's words."""
    try:
        yield
    except OSError as error:
        code = _CODES.get(error.errno or 0, "unknown")
        raise CallFailed(f"{code}: {error.strerror} (os error {error.errno}) (path: {path})") from None


def no_such_file(path: str) -> str:
    return f"not_found: No such file or directory (os error 2) (path: {path})"
