"""The file system as one confined command sees it, and the interface of the programs that enforce that."""

import os
from collections.abc import Iterable, Iterator, Mapping
from contextlib import ExitStack
from dataclasses import dataclass
from typing import Literal, Protocol

from bridge.host.tree import Launch
from bridge.workspace.paths import is_below

Confinement = Literal["read-only", "workspace"]


class Unavailable(OSError):
    """Commands cannot be confined. The message gives the cause and the remedy."""


@dataclass(frozen=True)
class View:
    """Nothing else can be read or written. Every path is absolute, and has no link in it."""

    home: str
    temp: str  # The session's own, and always writable.
    readable: list[str]
    writable: list[str]
    guarded: list[str]  # Inside what is writable, and only readable.
    secret_files: list[str]
    secret_folders: list[str]
    links: Mapping[str, str]  # The links by which people spell the paths above, such as /bin for /usr/bin.
    repositories: Mapping[str, str]  # Each worktree, and its git folder.

    @property
    def pinned(self) -> list[str]:
        """Folders that must not be renamed, or what is protected in them would move from under its protection.

        Children come before their parents.
        """
        protected = [*self.guarded, *self.secret_files, *self.secret_folders]
        folders = {folder for path in protected for folder in parents(path)} - set(self.writable)
        return sorted((folder for folder in folders if is_below(folder, self.writable)), reverse=True)


class Backend(Protocol):
    """Owns what one session's confined commands share. Its methods block."""

    system_folders: tuple[str, ...]
    network: str  # What a confined command has of a network, in words for the model.
    secrets: str  # What it finds in place of a secret file, likewise.
    private_tmp: bool  # Whether /tmp shows the session's temporary folder.

    def wrap(self, launch: Launch, view: View, cleanup: ExitStack) -> Launch: ...

    def close(self) -> None: ...


def parents(path: str) -> Iterator[str]:
    """Nearest first."""
    while path != (parent := os.path.dirname(path)):
        yield (path := parent)


def outermost(paths: Iterable[str]) -> list[str]:
    """Those that lie in none of the others, sorted."""
    unique = set(paths)
    return sorted(path for path in unique if unique.isdisjoint(parents(path)))


def links_in(path: str) -> dict[str, str]:
    """Where each link on the way to `path` really lies, and where it leads."""
    return {
        os.path.join(os.path.realpath(os.path.dirname(step)), os.path.basename(step)): os.path.realpath(step)
        for step in (path, *parents(path))
        if os.path.islink(step)
    }
