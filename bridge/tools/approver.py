"""What a call of `read`, `write` or `edit` may ask of the session."""

from typing import Protocol

from bridge.conversation.file_change import FileChange
from bridge.tools.knowledge import Knowledge
from bridge.workspace.paths import Place


class Approver(Protocol):
    """Decides about one tool call, and keeps what it replaces. Whatever it raises passes through the tool."""

    @property
    def knowledge(self) -> Knowledge:
        """That of the model which makes the call."""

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
