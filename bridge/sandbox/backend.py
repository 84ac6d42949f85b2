"""The interface of the programs that enforce a view."""

from contextlib import ExitStack
from typing import Protocol

from bridge.host.tree import Launch
from bridge.sandbox.view import View


class NoSandbox(OSError):
    """Commands cannot be confined. The message gives the cause and the remedy."""


class Backend(Protocol):
    """Owns what one session's confined commands share."""

    system_folders: tuple[str, ...]
    network: str  # What a confined command has of a network, in words for the model.
    secrets: str  # What it finds in place of a secret file, likewise.
    has_private_tmp: bool  # Whether /tmp shows the scratch folder.

    def wrap(self, launch: Launch, view: View, cleanup: ExitStack) -> Launch: ...

    def close(self) -> None: ...
