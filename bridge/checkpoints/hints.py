"""Which folders of a large root a snapshot must list again. It blocks, and gives hints only on Linux.

A folder's watch hears nothing of a write through a mapping, or through a hard link that lies elsewhere. So the files
that are open or have several names are looked at every time. A link made since the last full pass escapes both.
"""

import os
import stat
from collections.abc import Mapping
from contextlib import suppress

from bridge.checkpoints.snapshot import Snapshot
from bridge.checkpoints.state import stamp
from bridge.host.inotify import FolderEvent, FolderWatch
from bridge.host.open_files import open_elsewhere
from bridge.workspace.paths import is_below, parents

_MAX_OPENED = 500  # Past this, it is worth asking the system which of them are still open.
_FOLDERS_PER_READ = 1000  # Our own listing of a folder is an event too, and the queue is short.


class Hints:
    """Owns a watch on each folder that the latest snapshot lists."""

    def __init__(self, root: str) -> None:
        self._root = root
        self._root_inode = 0
        self._watch = FolderWatch(contents=True)
        self._events: list[FolderEvent] = [FolderEvent(None)]
        self._listed = 0
        self._opened: set[tuple[str, str]] = set()
        self._knows_opened = False
        self._silent: dict[str, list[str]] = {}  # By folder, the names that can change without an event.
        self._heard: set[tuple[str, str]] | None = None

    @property
    def is_watching(self) -> bool:
        return bool(self._watch.watches)

    def unchanged(self, latest: Snapshot) -> set[str]:
        """The folders that are as `latest` has them. All the others must then be listed."""
        events, self._events = [*self._events, *self._watch.changes()], []
        was, self._root_inode = self._root_inode, _inode_of(self._root)
        if was != self._root_inode or any(event.folder is None for event in events):
            self._heard, self._knows_opened = None, False
            return set()
        self._opened.update((each.folder or "", each.name) for each in events if each.opened and each.is_file)
        self._heard = {(each.folder or "", each.name) for each in events if not each.opened}
        moved = {f"{each.folder}/{each.name}" for each in events if each.arrived and not each.is_file}
        if not moved.isdisjoint(self._watch.watches):  # What lay below such a name is now somewhere else.
            for folder in [each for each in self._watch.watches if not moved.isdisjoint((each, *parents(each)))]:
                self._watch.remove(folder)
        for folder, name in (*self._opened, *((each, name) for each, names in self._silent.items() for name in names)):
            if folder in latest and latest[folder].stamps.get(name) != _stamp_of(f"{folder}/{name}"):
                self._heard.add((folder, name))
        return self._watch.watches.keys() - {folder for folder, _ in self._heard}

    def was_unheard(self, path: str) -> bool:
        """For a change that the latest snapshot has found. If so, it may be older than the snapshot before."""
        folder, name = os.path.split(path)
        return self._heard is not None and folder in self._watch.watches and (folder, name) not in self._heard

    def before_listing(self, folder: str) -> None:
        self._listed += 1
        if self._listed % _FOLDERS_PER_READ == 0:
            self._events += self._watch.changes()
        with suppress(OSError):
            self._watch.add(folder, os.lstat(folder).st_dev)

    def note(self, folder: str, statuses: Mapping[str, os.stat_result]) -> None:
        self._silent.pop(folder, None)
        if linked := [name for name, each in statuses.items() if each.st_nlink > 1 and stat.S_ISREG(each.st_mode)]:
            self._silent[folder] = linked

    def after_full_pass(self, latest: Snapshot) -> None:
        for folder in self._watch.watches.keys() - latest.keys():
            self._watch.remove(folder)
        self._silent = {folder: names for folder, names in self._silent.items() if folder in latest}
        self._events += self._watch.changes()
        if not self._knows_opened or len(self._opened) > _MAX_OPENED:
            self._events = [each for each in self._events if not each.opened]
            self._opened = {os.path.split(path) for path in open_elsewhere() if is_below(path, [self._root])}
            self._knows_opened = True

    def close(self) -> None:
        self._watch.close()


def _stamp_of(path: str) -> int | None:
    try:
        return stamp(os.lstat(path))
    except OSError:
        return None


def _inode_of(path: str) -> int:
    with suppress(OSError):
        return os.lstat(path).st_ino
    return 0
