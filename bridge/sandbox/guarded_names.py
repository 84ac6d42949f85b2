"""Telling the user's guarded names from new ones. No mount can cover a name before it exists."""

import os
import stat
from collections.abc import Collection, Iterable
from contextlib import suppress
from typing import NamedTuple

from bridge.host.no_follow import open_parent


class _Known(NamedTuple):
    inode: int
    link: str = ""  # A link's text.
    target: str = ""  # Where a link ends, if something is there.


def _look_at(path: str) -> _Known:
    status = os.lstat(path)
    if not stat.S_ISLNK(status.st_mode):
        return _Known(status.st_ino)
    return _Known(0, os.readlink(path), os.path.realpath(path) if os.path.exists(path) else "")


class GuardedNames:
    """Owns the list of guarded names that count as the user's."""

    def __init__(self) -> None:
        self._known: dict[str, _Known] = {}

    @property
    def with_links(self) -> dict[str, str]:
        return {path: known.link for path, known in self._known.items()}

    @property
    def real_paths(self) -> list[str]:
        return [known.target or path for path, known in self._known.items() if known.target or not known.link]

    def accept(self, paths: Iterable[str], *, only: bool = False) -> None:
        if only:
            self._known.clear()
        for path in paths:
            with suppress(OSError):
                self._known[path] = _look_at(path)

    def new_among(self, paths: Collection[str]) -> list[str]:
        """Those that a confined command may have made."""
        inodes = {known.inode for known in self._known.values() if not known.link}
        new = []
        for path in paths:
            with suppress(OSError):  # It is gone again.
                now, known = _look_at(path), self._known.get(path)
                # Mounts protect what is known, except for links. So only the user can have replaced or renamed it.
                replaced = known and not known.link and not now.link
                if now == known or replaced or (not known and now.inode in inodes):
                    self._known[path] = now
                else:
                    new.append(path)
        return new

    def mend_links(self) -> None:
        """No mount can lie on a link, so a command can remove one. Other names that have gone are forgotten."""
        for path, known in list(self._known.items()):
            if os.path.lexists(path):
                continue
            folder, name = os.path.split(path)
            target = os.path.join(folder, known.link)
            if known.link and (os.path.realpath(target) if os.path.exists(target) else "") == known.target:
                with suppress(OSError), open_parent(path) as (descriptor, _):
                    os.symlink(known.link, name, dir_fd=descriptor)
            elif os.access(folder, os.X_OK):  # Otherwise it may only be out of sight.
                del self._known[path]
