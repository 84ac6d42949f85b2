"""The files that running commands are known to overwrite, where no snapshot holds them, as in an ignored folder."""

import os
import stat
from collections.abc import Collection, Iterable
from contextlib import suppress
from pathlib import Path

from bridge.checkpoints.objects import Objects
from bridge.checkpoints.scanner import SNAPSHOT_BYTES, room_for_copies
from bridge.checkpoints.state import Change, State, blob_of, look
from bridge.workspace.named_paths import FILE_BYTES


class NamedFiles:
    """Owns the state in which each was last seen. It is to them what a scanner is to a root."""

    def __init__(self, repository: Path, objects: Objects) -> None:
        self.states: dict[str, State | None] = {}
        self.of_jobs: set[str] = set()  # Each is followed only to its next change, since it is often a growing log.
        self._repository = repository
        self._objects = objects

    def keep(self, paths: Iterable[str]) -> list[str]:
        """Copy these files, and follow them from now on. Gives those of which there is no copy."""
        files = sorted((size, path) for path in paths if path not in self.states and (size := _size(path)) is not None)
        room = min(room_for_copies(self._repository), SNAPSHOT_BYTES) if files else 0
        for size, path in files:
            room -= size
            if room >= 0 and size <= FILE_BYTES and blob_of(state := look(path, self._objects.add).state):
                self.states[path] = state
        return [path for _, path in files if path not in self.states]

    def scan(self) -> list[Change]:
        """What has changed since they were last seen."""
        sights = {path: look(path, self._objects.add) for path in self.states}
        changes = [
            Change(path, was, sights[path].state) for path, was in self.states.items() if sights[path].state != was
        ]
        for change in changes:
            self.states[change.path] = change.after
            self.of_jobs.discard(change.path)
        return changes

    def follow_only(self, of_commands: Collection[str]) -> None:
        self.states = {path: was for path, was in self.states.items() if path in of_commands or path in self.of_jobs}


def _size(path: str) -> int | None:
    """None unless it is a regular file."""
    with suppress(OSError):
        if stat.S_ISREG((status := os.lstat(path)).st_mode):
            return status.st_size
    return None
