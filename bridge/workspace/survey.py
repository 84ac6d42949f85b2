"""The one search for guarded and secret names. After the first walk, only what has changed is listed."""

import os
import stat
import time
from collections import defaultdict
from collections.abc import Callable, Collection
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Literal

from bridge.host.inotify import FolderWatch
from bridge.workspace import tool_made
from bridge.workspace.guarded import is_guarded, is_secret, is_secret_folder
from bridge.workspace.links import is_link

MAX_FOLDERS = 100_000
_COARSEST_CLOCK_NS = 2_000_000_000  # A second change within a file system's tick leaves the folder's time as it was.
_GIT_PARTS = frozenset({"head", "objects", "refs", "commondir"})

# A named pipe leads to a process, and can be written even on a read-only mount.
# A file with several hard links is `tool_linked` if it lies in a folder that a tool makes.
# A file is `sought` if it has one of the names that the survey was given, and no tool has made it.
# A folder is `closed` if it cannot be listed, so that anything may be in it.
EntryKind = Literal[
    "guarded",
    "secret_file",
    "secret_folder",
    "pipe",
    "socket",
    "link",
    "hard_linked",
    "tool_linked",
    "closed",
    "sought",
]


class TooManyFolders(OSError): ...


@dataclass(slots=True)
class _Listing:
    stamp: tuple[int, int] | None = None  # None if the folder must be listed again.
    folders: dict[str, int] = field(default_factory=dict)  # With their inodes.
    tool_made_since: int | None = None  # A command can plant a mark, so it counts only for what is younger.
    is_in_package: bool = False


def _stamp(status: os.stat_result) -> tuple[int, int]:
    return status.st_ino, status.st_ctime_ns


class Survey:
    """Owns the listings, and the watch that keeps them true. Its methods block.

    What a tool makes must be removable, and no editor obeys the settings of a package. So in such a folder only
    repositories count as guarded, and in a package nothing counts as a secret.
    """

    def __init__(self, skip: Callable[[str], bool], watch: FolderWatch, sought: Collection[str] = ()) -> None:
        self.watch = watch
        self._sought = sought
        self._skip = skip
        self._roots: set[str] = set()
        self._listings: dict[str, _Listing] = {}
        self._found: defaultdict[EntryKind, dict[str, list[str]]] = defaultdict(dict)  # By the folder that they lie in.
        self._arrived: set[str] = set()

    @property
    def is_all_watched(self) -> bool:
        return len(self.watch.watches) == len(self._listings)

    def paths(self, kind: EntryKind) -> list[str]:
        return [path for paths in self._found[kind].values() for path in paths]

    def take_arrived(self) -> set[str]:
        """The paths in watched folders that refreshes have seen made or replaced since the last call."""
        arrived, self._arrived = self._arrived, set()
        return arrived

    def refresh(self, roots: Collection[str], *, limit: int | None) -> None:
        """Raises `TooManyFolders` if there are more than `limit` folders. A later call goes on from there."""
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
                raise TooManyFolders(f"it has over {limit:,} folders, too many to search for guarded and secret files")
            if (folder := waiting.pop()) in self._listings:
                waiting += self._list(folder)

    def _mark_stale(self, folder: str) -> None:
        if folder in self._listings:
            self._listings[folder].stamp = None
            self.watch.remove(folder)

    def _stale(self) -> set[str]:
        stale: set[str] = set()
        lost = False
        for folder, name, is_file, arrived, _ in self.watch.changes():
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
        path = f"{folder}/{name}"
        has_odd_files = any(folder in self._found[kind] for kind in ("pipe", "socket", "hard_linked", "tool_linked"))
        if has_odd_files or name in tool_made.MARKS or name in self._sought:
            return True
        with suppress(OSError):
            status = os.lstat(path)
            return not stat.S_ISREG(status.st_mode) or status.st_nlink > 1
        return folder in self._found["link"]

    def _list(self, folder: str) -> list[str]:
        """Gives the folders in it that are new."""
        old, new = self._listings[folder], _Listing()
        found: defaultdict[EntryKind, list[str]] = defaultdict(list)
        try:
            status = os.lstat(folder)
            if stat.S_ISDIR(status.st_mode):
                self.watch.add(folder, status.st_dev)  # First, so that no change falls between the two.
                os.lstat(os.path.join(folder, "."))  # Fails for a folder that can be listed but not entered.
                new = self._read(folder, found)
                if found.get("secret_file"):  # One that is shown because it is as committed can cease to be so.
                    self.watch.report_writes(folder)
                if time.time_ns() - status.st_ctime_ns > _COARSEST_CLOCK_NS:
                    new.stamp = _stamp(status)
        except OSError as error:
            found = defaultdict(list, {"closed": [folder]} if isinstance(error, PermissionError) else {})
            self.watch.remove(folder)
        for name, inode in old.folders.items():
            if new.folders.get(name) != inode or new.tool_made_since != old.tool_made_since:
                self._forget(os.path.join(folder, name))
        self._listings[folder] = new
        for by_folder in self._found.values():
            by_folder.pop(folder, None)
        for kind, paths in found.items():
            self._found[kind][folder] = paths
        added = [path for name in new.folders if (path := os.path.join(folder, name)) not in self._listings]
        self._listings.update((path, _Listing()) for path in added)
        return added

    def _read(self, folder: str, found: defaultdict[EntryKind, list[str]]) -> _Listing:
        with os.scandir(folder) as listed:
            entries = {entry.name: entry for entry in listed if not self._skip(entry.path)}
        listing = self._new_listing(folder, entries)
        for name, entry in entries.items():
            with suppress(FileNotFoundError):
                if is_guarded(name) and (name == ".git" or not _is_tools(entry, listing)):
                    found["guarded"].append(entry.path)
                if name in self._sought and listing.tool_made_since is None:
                    found["sought"].append(entry.path)
                if is_link(entry):
                    found["link"].append(entry.path)
                if is_secret_folder(name) and os.path.isdir(entry) and not listing.is_in_package:
                    found["secret_folder"].append(entry.path)
                elif entry.is_dir() and not is_link(entry):
                    if name != ".git":
                        listing.folders[name] = entry.inode()
                elif not listing.is_in_package and is_secret(name):
                    found["secret_file"].append(entry.path)
                elif not is_link(entry) and (kind := _kind_of(entry, listing)):
                    found[kind].append(entry.path)
        # git takes such a folder for a repository whatever its name, and runs what its `config` names.
        git_parts = {name.lower(): name for name in entries if name.lower() in _GIT_PARTS}
        if git_parts.keys() >= {"head", "objects", "refs"} or git_parts.keys() >= {"head", "commondir"}:
            found["guarded"].append(os.path.join(folder, git_parts["head"]))
        return listing

    def _new_listing(self, folder: str, entries: dict[str, os.DirEntry[str]]) -> _Listing:
        if folder in self._roots:
            return _Listing()
        above = self._listings[os.path.dirname(folder)]
        since = above.tool_made_since
        if tool_made.has_tool_name(folder):
            since = 0
        elif since is None and (marks := entries.keys() & tool_made.MARKS) and tool_made.has_mark(set(entries)):
            since = min(entries[mark].stat(follow_symlinks=False).st_ctime_ns for mark in marks)
        return _Listing(None, {}, since, above.is_in_package or os.path.basename(folder) in tool_made.PACKAGE_FOLDERS)

    def _forget(self, top: str) -> None:
        waiting = [top]
        while waiting:
            folder = waiting.pop()
            self.watch.remove(folder)
            for by_folder in self._found.values():
                by_folder.pop(folder, None)
            waiting += (os.path.join(folder, name) for name in self._listings.pop(folder, _Listing()).folders)


def _is_tools(entry: os.DirEntry[str], listing: _Listing) -> bool:
    since = listing.tool_made_since
    return since is not None and entry.stat(follow_symlinks=False).st_ctime_ns >= since


def _kind_of(entry: os.DirEntry[str], listing: _Listing) -> EntryKind | None:
    status = entry.stat(follow_symlinks=False)
    if stat.S_ISREG(status.st_mode) and status.st_nlink > 1:
        return "hard_linked" if listing.tool_made_since is None else "tool_linked"
    return "pipe" if stat.S_ISFIFO(status.st_mode) else "socket" if stat.S_ISSOCK(status.st_mode) else None
