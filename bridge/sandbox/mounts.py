"""Noticing that a running command can reach a secret or a guarded file.

A command's mounts are made as it starts. None covers a file that is added later, and Linux drops the mount of one that
is replaced from outside, which is how many editors save.
"""

import os
from collections.abc import Collection, Iterable

from bridge.sandbox.view import View
from bridge.workspace.guarded import is_guarded, is_secret_path
from bridge.workspace.paths import is_below, parents, relative_to


def _inode(path: str) -> int | None:
    try:
        return os.lstat(path).st_ino
    except OSError:
        return None


def _is_covered(path: str, covered: set[str]) -> bool:
    return path in covered or not covered.isdisjoint(parents(path))


class Mounts:
    """Owns what is known of one running command's mounts: which of them still lie on their files."""

    def __init__(self, view: View) -> None:
        self.shown = [*view.readable, *view.writable]
        self._shown_secrets = view.shown_secrets
        self.writable = view.writable
        self.exposed: str | None = None  # The file for whose sake the command must end.
        self._secrets_at_start = {*view.secret_files, *view.secret_folders, *view.sockets}
        self._inodes = {path: _inode(path) for path in (*view.guarded, *self._secrets_at_start)}

    def look_for_exposed(
        self, arrived: Collection[str], secrets: Iterable[str], guarded: Iterable[str], *, is_job: bool
    ) -> None:
        """`arrived` are the paths that were made anew. A new file often gets the inode that the old one has freed."""
        self._inodes = {
            path: inode for path, inode in self._inodes.items() if path not in arrived and _inode(path) == inode
        }
        self.exposed = self.exposed or self._first_exposed(secrets, guarded, is_job=is_job)

    def _first_exposed(self, secrets: Iterable[str], guarded: Iterable[str], *, is_job: bool) -> str | None:
        """One of these real paths that the command can reach but should not.

        Nothing says who made a file. A new secret is taken for the work of a command that may write, as when a test
        makes a key. That does not hold for a job, which runs for so long that the user will be working beside it.
        """
        covered = set(self._inodes)
        hidden = covered & self._secrets_at_start
        for path in secrets:
            its_own = not is_job and path not in self._secrets_at_start and is_below(path, self.writable)
            if not (its_own or _is_covered(path, hidden)) and is_below(path, self.shown):
                return path
        for path in guarded:
            if not _is_covered(path, covered) and is_below(path, self.writable) and os.path.exists(path):
                return path
        return None

    def look_for_sockets(self, users: Iterable[str]) -> None:
        """Call it after `look_for_exposed`."""
        covered = self._secrets_at_start.intersection(self._inodes)
        reached = (path for path in users if is_below(path, self.shown) and not _is_covered(path, covered))
        self.exposed = self.exposed or next(reached, None)

    def _below_shown(self, path: str) -> str:
        return next(filter(None, (relative_to(path, top) for top in self.shown)), "")

    def would_expose(self, path: str, *, known_guarded: bool) -> bool:
        """Whether making or replacing the file at this real path would leave it within the command's reach."""
        folder, covered = os.path.dirname(path), set(self._inodes)
        if path in covered:
            return True
        rest = self._below_shown(path)
        if is_secret_path(rest) and not is_below(path, self._shown_secrets):
            return not _is_covered(folder, covered & self._secrets_at_start)
        guarded = known_guarded or any(map(is_guarded, rest.split("/")))
        return guarded and is_below(path, self.writable) and not _is_covered(folder, covered)
