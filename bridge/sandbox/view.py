"""The file system as one confined command sees it. Pure, so that the policy can go by the very same value."""

import os
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field

from bridge.workspace.paths import is_below, overlap, parents


@dataclass(frozen=True)
class View:
    """Nothing else can be read or written. Every path is absolute, and has no link in it."""

    home: str
    scratch: str  # The session's folder for temporary files, which is always writable.
    has_private_tmp: bool  # Whether /tmp shows that folder too.
    readable: Sequence[str]
    writable: Sequence[str] = ()
    guarded: Sequence[str] = ()  # Inside what is writable, and only readable, because other programs run it.
    unheld: Sequence[str] = ()  # The same, because an undo could not bring it back.
    secret_files: Sequence[str] = ()
    secret_folders: Sequence[str] = ()
    caches: Sequence[str] = ()  # Folders of ours that are always writable, and that no unconfined command uses.
    copies: Mapping[str, str] = field(default_factory=dict)  # Files in whose place a copy of ours is shown.
    links: Mapping[str, str] = field(default_factory=dict)  # By which people spell these paths, as /bin for /usr/bin.
    starts_programs: bool = True

    @property
    def pinned(self) -> list[str]:
        """Folders that must not be renamed, or what is protected in them would move from under its protection.

        Children come before their parents.
        """
        protected = [*self.guarded, *self.unheld, *self.secret_files, *self.secret_folders]
        folders = {folder for path in protected for folder in parents(path)} - set(self.writable)
        return sorted((folder for folder in folders if is_below(folder, self.writable)), reverse=True)

    def shows(self, path: str) -> bool:
        """Whether a command finds the real file at this path."""
        if is_below(path, [self.scratch]):
            return True
        shown = [*self.readable, *self.writable]
        if is_below(path, [self.home]):  # It is hidden even if it lies in a system folder.
            shown = [folder for folder in shown if is_below(folder, [self.home])]
        return is_below(path, shown) and not is_below(path, [*self.secret_files, *self.secret_folders, *self.copies])

    def file_meant(self, path: str, exists: Callable[[str], bool]) -> str:
        """The one place that decides which /tmp a path is in. Resolve the result, since commands can make links.

        It is the private one, unless only the real one has the file. A command must then leave the sandbox to get it.
        """
        names = os.path.normpath(path).split("/")
        if not self.has_private_tmp or names[:2] != ["", "tmp"]:
            return path
        top, private = "/".join(names[:3]), "/".join([self.scratch, *names[2:]])
        shown = [*self.readable, *self.writable, self.scratch, *self.links]
        if top == "/tmp":
            return path if top in shown else private
        return private if not overlap([top], shown) and (exists(private) or not exists(top)) else path
