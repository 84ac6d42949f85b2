"""The editor's files: its unsaved text, and the writes that reach its review panel."""

from typing import Protocol


class EditorRefused(Exception):
    """The editor answered with an error other than "not found". The message holds its words."""


class EditorFiles(Protocol):
    async def read(self, path: str) -> str | None:
        """The text as the editor gives it. None if it does not serve the path. Raises `EditorRefused`."""

    async def write(self, path: str, text: str) -> bool:
        """False if it does not serve the path. Raises `EditorRefused`."""
