"""The interface of the programs that enforce a view."""

from collections.abc import Collection, Mapping
from contextlib import ExitStack
from typing import Protocol

from anyio.abc import TaskGroup

from bridge.host.tree import Launch
from bridge.network.network import Gatekeeper, Network
from bridge.sandbox.view import View


class NoSandbox(OSError):
    """Commands cannot be confined. The message gives the cause and the remedy."""


class Backend(Protocol):
    """Owns what one session's confined commands share."""

    system_folders: tuple[str, ...]
    reach: str  # What a confined command has of a network, in words for the model.
    secrets: str  # What it finds in place of a secret file, likewise.
    can_mount: bool  # Whether it can show one file at another's path, as it does the scratch folder at /tmp.

    def wrap(self, launch: Launch, view: View, cleanup: ExitStack, opened: set[str]) -> Launch:
        """`cleanup` must last as long as the command. `opened` gets the secret files that it opens, if we can tell."""

    async def network(self, tasks: TaskGroup, gatekeeper: Gatekeeper, env: Mapping[str, str]) -> Network:
        """The one way out of it. Raises `OSError`."""

    def catch_up(self) -> None:
        """Bring `opened` up to date for the commands that still run."""

    def users_sockets(self, found: Collection[str], shown: Collection[str]) -> list[str]:
        """Those that a view must cover. `found` are the socket files in the searched folders."""

    def close(self) -> None: ...
