"""The files that running commands are known to overwrite, where no snapshot holds them, as in an ignored folder."""

import os
import stat
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path

from bridge.checkpoints.objects import Objects
from bridge.checkpoints.scanner import SNAPSHOT_BYTES, room_for_copies
from bridge.checkpoints.state import Change, Sight, State, blob_of, look
from bridge.workspace.named_paths import FILE_BYTES


class NamedFiles:
    """Owns how each last looked. It is to them what a scanner is to a root."""

    def __init__(self, repository: Path, objects: Objects) -> None:
        self._sights: dict[str, Sight] = {}
        self._of_jobs: set[str] = set()
        self._repository = repository
        self._objects = objects

    @property
    def states(self) -> dict[str, State | None]:
        return {path: sight.state for path, sight in self._sights.items()}

    def keep(self, paths: Iterable[str]) -> list[str]:
        """Copy these files, and follow them from now on. Gives those of which there is no copy."""
        files = sorted((size, path) for path in paths if path not in self._sights and (size := _size(path)) is not None)
        room = min(room_for_copies(self._repository), SNAPSHOT_BYTES) if files else 0
        for size, path in files:
            room -= size
            if room >= 0 and size <= FILE_BYTES and blob_of((sight := look(path, self._objects.add)).state):
                self._sights[path] = sight
        return [path for _, path in files if path not in self._sights]

    def follow_for_job(self, paths: Iterable[str]) -> None:
        """Each is followed only to its next change, since it is often a growing log."""
        self._of_jobs.update(paths)

    def scan(self) -> list[Change]:
        """What has changed since they were last seen."""
        before = self.states
        self._sights = {path: self._look_again(path, sight) for path, sight in self._sights.items()}
        changes = [Change(path, before[path], now) for path, now in self.states.items() if now != before[path]]
        self._of_jobs.difference_update(change.path for change in changes)
        return changes

    def _look_again(self, path: str, earlier: Sight) -> Sight:
        """An unchanged file is not read again, unless its copy was pruned between two turns."""
        blob = blob_of(earlier.state)
        return look(path, self._objects.add, None if blob and not self._objects.has(blob) else earlier)

    def follow_only(self, of_commands: set[str], *, has_jobs: bool) -> None:
        if not has_jobs:
            self._of_jobs.clear()
        wanted = of_commands | self._of_jobs
        self._sights = {path: sight for path, sight in self._sights.items() if path in wanted}


def _size(path: str) -> int | None:
    """None unless it is a regular file."""
    with suppress(OSError):
        if stat.S_ISREG((status := os.lstat(path)).st_mode):
            return status.st_size
    return None
