"""What the guard must still know if the bridge is killed. Everything here blocks."""

import json
import os
from collections.abc import Collection, Mapping
from contextlib import suppress
from pathlib import Path

from bridge.host.files import write_atomically
from bridge.workspace.paths import is_below

_DYING_S = 2  # Commands outlive the last entry by a moment.


class Journal:
    """Owns two notes in the folder of what is set aside: that commands may be writing, and what awaits an answer."""

    def __init__(self, folder: str, roots: Collection[str]) -> None:
        self._folder = Path(folder)
        self._running = self._folder / "running.json"
        self._roots = list(roots)

    def note_running(self, users: Mapping[str, str]) -> None:
        """`users` has the guarded paths that are the user's, each with its text if it is a link."""
        with suppress(OSError):  # A full disk must not stop a sweep, or the command that would free it.
            write_atomically(self._running, json.dumps([self._roots, users]).encode())

    def note_all_swept(self) -> None:
        with suppress(OSError):
            self._running.unlink()

    def left_behind(self, paths: Collection[str]) -> set[str]:
        """Those of the guarded paths that appeared while the commands of a killed bridge were running."""
        try:
            end = self._running.stat().st_mtime + _DYING_S
            roots, users = json.loads(self._running.read_bytes())
        except (OSError, ValueError):
            return set()
        found = set()
        for path in paths:
            with suppress(OSError):
                link = os.readlink(path) if os.path.islink(path) else ""
                if is_below(path, roots) and users.get(path) != link and os.lstat(path).st_ctime <= end:
                    found.add(path)
        return found

    def note_waiting(self, path: str, holder: str) -> None:
        """`holder` is the folder in which that one file is kept."""
        write_atomically(Path(f"{holder}.waiting"), os.fsencode(path))

    def note_decided(self, holder: Path) -> None:
        with suppress(OSError):
            (self._folder / f"{holder.name}.waiting").unlink()

    def waiting(self) -> list[tuple[Path, Path]]:
        """Where each file was made, and where it is kept."""
        found = []
        for note in sorted(self._folder.glob("*.waiting")):
            path = Path(os.fsdecode(note.read_bytes()))
            if is_below(str(path), self._roots) and os.path.lexists(kept_at := note.with_suffix("") / path.name):
                found.append((path, kept_at))
        return found
