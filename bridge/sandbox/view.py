"""The file system as one confined command sees it. Pure, so that the policy can go by the very same value."""

import os
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field

from bridge.workspace.paths import is_below, overlap, parents, relative_to

# What is shown of the user's own lies behind this, if a cache of the project's has taken its path.
USERS_OWN = "/run/users-own"
MAX_IN_SECRET_FOLDER = 50  # Of the files whose names are shown. Each needs a mount.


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
    in_secret_folders: Sequence[str] = ()  # Files whose names are shown, so that git can tell of them.
    shown_secrets: Sequence[str] = ()  # They can be read, and move with their folder, but cannot be changed.
    sockets: Sequence[str] = ()  # The user's, which cannot be reached.
    # Writable folders of ours that no unconfined command uses, by the paths at which they are found.
    caches: Mapping[str, str] = field(default_factory=dict)
    all_caches: Mapping[str, str] = field(default_factory=dict)  # Likewise, with those that only other commands get.
    lent: Sequence[str] = ()  # The user's own caches, to which links in ours lead.
    variables: Mapping[str, str] = field(default_factory=dict)  # They lead tools to what has moved.
    git_settings: Mapping[str, str] = field(default_factory=dict)  # Likewise.
    copies: Mapping[str, str] = field(default_factory=dict)  # Files in whose place a copy of ours is shown.
    # Only where there are no mounts, and so no copy takes a file's place.
    outlined: Sequence[str] = ()  # Hidden, but with their names, sizes and times, by which git knows them unchanged.
    refused: Sequence[str] = ()  # Hidden, but they must not look absent, or a tool would do the wrong thing.
    links: Mapping[str, str] = field(default_factory=dict)  # By which people spell these paths, as /bin for /usr/bin.
    proxy_port: int = 0  # Where our proxy listens, if the command may use it.
    has_hosts: bool = False  # The user has allowed hosts that it has named ahead.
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
        if is_below(path, [self.scratch, *self.all_caches.values()]):
            return True
        shown = [*self.readable, *self.writable]
        if is_below(path, [self.home]):  # It is hidden even if it lies in a system folder.
            shown = [folder for folder in shown if is_below(folder, [self.home])]
        return is_below(path, shown) and not is_below(path, [*self.secret_files, *self.secret_folders, *self.copies])

    def file_meant(self, path: str, exists: Callable[[str], bool]) -> str:
        """The one place that decides which /tmp or cache a path is in. Resolve the result: commands can make links.

        It is the private /tmp, unless only the real one has the file. A command must then leave the sandbox to get it.
        It is the user's cache if that has the file, and otherwise the project's.
        """
        plain = os.path.normpath(path)
        if is_below(plain, [USERS_OWN]):
            return plain.removeprefix(USERS_OWN) or "/"
        for usual, ours in self.all_caches.items():
            if (rest := relative_to(plain, usual)) is not None:
                return path if exists(path) else os.path.join(ours, rest)
        names = plain.split("/")
        if not self.has_private_tmp or names[:2] != ["", "tmp"]:
            return path
        top, private = "/".join(names[:3]), "/".join([self.scratch, *names[2:]])
        shown = [*self.readable, *self.writable, self.scratch, *self.links]
        if top == "/tmp":
            return path if top in shown else private
        return private if not overlap([top], shown) and (exists(private) or not exists(top)) else path
