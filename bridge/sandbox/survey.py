"""Where the guarded and secret names in some folders are. After the first walk, only what has changed is listed."""

import os
import stat
import time
from collections import defaultdict
from collections.abc import Callable, Collection
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Literal

from bridge.host.inotify import FolderWatch
from bridge.sandbox.view import Unavailable
from bridge.workspace.guarded import is_guarded, is_secret, is_secret_folder

_COARSEST_CLOCK_NS = 2_000_000_000  # A second change within a file system's tick leaves the folder's time as it was.
_GIT_PARTS = frozenset({"head", "objects", "refs", "commondir"})

# A named pipe leads to a process outside, and can be written even on a read-only mount. So it is covered too.
Kind = Literal["guarded", "secret_file", "secret_folder", "pipe"]


@dataclass(slots=True)
class _Listing:
    stamp: tuple[int, int] | None = None  # None if the folder must be listed again.
    folders: dict[str, int] = field(default_factory=dict)  # With their inodes.
    found: dict[Kind, list[str]] = field(default_factory=dict)
    closed: bool = False  # It cannot be listed, so anything may be in it.


def _stamp(status: os.stat_result) -> tuple[int, int]:
    return status.st_ino, status.st_ctime_ns


class Survey:
    """Owns the listings, and the watch that keeps them true. Its methods block."""

    def __init__(self, skip: Callable[[str], bool]) -> None:
        self.watch = FolderWatch()
        self._skip = skip
        self._roots: set[str] = set()
        self._listings: dict[str, _Listing] = {}
        self._notable: dict[str, _Listing] = {}  # Those with something guarded, secret or closed.
        self._arrived: set[str] = set()

    @property
    def is_all_watched(self) -> bool:
        return len(self.watch.watches) == len(self._listings)

    def paths(self, kind: Kind) -> list[str]:
        return [path for listing in self._notable.values() for path in listing.found.get(kind, ())]

    @property
    def closed(self) -> set[str]:
        return {folder for folder, listing in self._notable.items() if listing.closed}

    def take_arrived(self) -> set[str]:
        """The paths in watched folders that refreshes have seen made or replaced since the last call."""
        arrived, self._arrived = self._arrived, set()
        return arrived

    def refresh(self, roots: Collection[str], *, limit: int | None) -> None:
        """Raises `Unavailable` if there are more than `limit` folders. A later call goes on from there."""
        for root in self._roots.difference(roots):
            self._forget(root)
        self._roots = set(roots)
        waiting = list(self._stale() | {root for root in roots if root not in self._listings})
        for root in roots:
            self._listings.setdefault(root, _Listing())
        while waiting:
            if limit and len(self._listings) > limit:
                for folder in waiting:
                    self._mark_stale(folder)
                raise Unavailable(
                    f"The workspace has over {limit:,} folders, too many to search for guarded and secret files. "
                    "Open a smaller folder to have commands confined."
                )
            if (folder := waiting.pop()) in self._listings:
                waiting += self._list(folder)

    def _mark_stale(self, folder: str) -> None:
        if folder in self._listings:
            self._listings[folder].stamp = None
            self.watch.remove(folder)

    def _stale(self) -> set[str]:
        stale: set[str] = set()
        lost = False
        for folder, name, is_file, arrived in self.watch.changes():
            if folder is None:
                lost = True
                continue
            if arrived:
                self._arrived.add(f"{folder}/{name}")
            if folder not in stale and (not is_file or self._affects_listing(folder, name)):
                stale.add(folder)
        if lost or not self.is_all_watched:
            for folder, listing in self._listings.items():
                if lost or folder not in self.watch.watches:
                    try:
                        if listing.stamp != _stamp(os.lstat(folder)):
                            stale.add(folder)
                    except OSError:
                        stale.add(folder)
        return stale

    def _affects_listing(self, folder: str, name: str) -> bool:
        """Whether a change to this file can change the folder's listing."""
        if is_guarded(name) or is_secret(name) or is_secret_folder(name) or name.lower() in _GIT_PARTS:
            return True
        if (path := f"{folder}/{name}") in self._listings[folder].found.get("pipe", ()):
            return True
        with suppress(OSError):
            return stat.S_ISFIFO(os.lstat(path).st_mode)
        return False

    def _list(self, folder: str) -> list[str]:
        """Gives the folders in it that are new."""
        old, new = self._listings[folder], _Listing()
        try:
            status = os.lstat(folder)
            if stat.S_ISDIR(status.st_mode):
                self.watch.add(folder, status.st_dev)  # First, so that no change falls between the two.
                os.lstat(f"{folder}/.")  # Fails for a folder that can be listed but not entered.
                new = self._read(folder)
                if time.time_ns() - status.st_ctime_ns > _COARSEST_CLOCK_NS:
                    new.stamp = _stamp(status)
        except OSError as error:
            new.closed = isinstance(error, PermissionError)
            self.watch.remove(folder)
        for name, inode in old.folders.items():
            if new.folders.get(name) != inode:
                self._forget(f"{folder}/{name}")
        self._listings[folder] = new
        self._notable.pop(folder, None)
        if new.found or new.closed:
            self._notable[folder] = new
        added = [path for name in new.folders if (path := f"{folder}/{name}") not in self._listings]
        self._listings.update((path, _Listing()) for path in added)
        return added

    def _read(self, folder: str) -> _Listing:
        folders, git_parts = {}, {}
        found: defaultdict[Kind, list[str]] = defaultdict(list)
        with os.scandir(folder) as entries:
            for entry in entries:
                name = entry.name
                if self._skip(entry.path):
                    continue
                if is_guarded(name):
                    found["guarded"].append(entry.path)
                if name.lower() in _GIT_PARTS:
                    git_parts[name.lower()] = entry.path
                if is_secret_folder(name) and os.path.isdir(entry):
                    found["secret_folder"].append(entry.path)
                elif entry.is_dir(follow_symlinks=False):
                    if name != ".git":
                        folders[name] = entry.inode()
                elif is_secret(name):
                    found["secret_file"].append(entry.path)
                elif _is_pipe(entry):
                    found["pipe"].append(entry.path)
        # git takes such a folder for a repository whatever its name, and runs what its `config` names.
        if git_parts.keys() >= {"head", "objects", "refs"} or git_parts.keys() >= {"head", "commondir"}:
            found["guarded"].append(git_parts["head"])
        return _Listing(None, folders, dict(found))

    def _forget(self, top: str) -> None:
        waiting = [top]
        while waiting:
            folder = waiting.pop()
            self.watch.remove(folder)
            self._notable.pop(folder, None)
            waiting += (f"{folder}/{name}" for name in self._listings.pop(folder, _Listing()).folders)


def _is_pipe(entry: os.DirEntry[str]) -> bool:
    with suppress(OSError):
        return not entry.is_file(follow_symlinks=False) and stat.S_ISFIFO(entry.stat(follow_symlinks=False).st_mode)
    return False
