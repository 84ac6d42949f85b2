"""What must still be known of guarded files if the bridge is killed. Everything here blocks."""

import json
import os
import sys
from collections.abc import Collection, Iterator, Mapping
from contextlib import suppress
from pathlib import Path
from typing import BinaryIO, NamedTuple

import msgspec

from bridge.host.files import make_private_folder, write_atomically
from bridge.sandbox.view import parents
from bridge.workspace.paths import is_below, overlap

_DYING_S = 2  # A killed bridge's commands outlive its last note by a moment.


class KilledRun(NamedTuple):
    """Confined commands that were running, and could write, when their bridge was killed."""

    roots: list[str]  # What they could write.
    accepted: dict[str, str]  # The guarded paths that were the user's, each with its text if it was a link.
    started: float
    ended: float

    def may_have_made(self, path: str) -> bool:
        # Another thread's workspace can lie in a guarded folder, as worktrees do in `.claude`. That was read-only.
        if any(self.accepted.get(folder) == "" for folder in parents(path)):
            return False
        with suppress(OSError):
            link = os.readlink(path) if os.path.islink(path) else ""
            is_new = is_below(path, self.roots) and self.accepted.get(path) != link
            return is_new and not self._is_older(path) and os.lstat(path).st_ctime <= self.ended
        return False

    def _is_older(self, path: str) -> bool:
        """Such a file has come with a folder that the user moved. But a bare repository can grow around an old HEAD."""
        folder, name = os.path.split(path)
        parts = (path, folder) if name.lower() == "head" else (path,)
        return all(os.lstat(part).st_ctime < self.started for part in parts)


class _Line(msgspec.Struct, array_like=True):
    roots: list[str]
    accepted: dict[str, str]
    started: float = 0


def _lock(file: BinaryIO, *, wait: bool) -> None:
    """The system frees it when its holder dies. Raises `BlockingIOError` if another holds it."""
    if sys.platform != "win32":
        import fcntl

        fcntl.flock(file, fcntl.LOCK_EX | (0 if wait else fcntl.LOCK_NB))


def _read_run(note: BinaryIO) -> KilledRun:
    """Raises `ValueError`. The last whole line counts, as a kill or a full disk can cut one short."""
    for line in reversed(note.read().splitlines()):
        with suppress(ValueError):
            run = msgspec.convert(json.loads(line), _Line)
            return KilledRun(run.roots, run.accepted, run.started, os.fstat(note.fileno()).st_mtime + _DYING_S)
    raise ValueError("the note is empty")


class Journal:
    """Owns a session's two kinds of note.

    One says that its commands may be writing. It lies in `shared`, where every thread looks, and is locked for as
    long as its bridge lives. The others lie in `folder`, each beside a file that awaits the user's answer.
    """

    def __init__(self, folder: Path, shared: Path) -> None:
        self._folder = folder
        self._shared = shared
        self._running: BinaryIO | None = None
        self._started = 0.0
        self._last_line = b""
        self._caught_up: set[Path] = set()

    def note_running(self, roots: Collection[str], accepted: Mapping[str, str]) -> None:
        """Call it after each change in the workspace, because the note's time says how long the commands lived."""
        with suppress(OSError):  # A full disk must not stop a sweep, or the command that would free it.
            if not self._running:
                make_private_folder(self._shared)
                path = self._shared / f"{os.urandom(12).hex()}.jsonl"
                self._running = open(path, "xb", 0, opener=lambda name, flags: os.open(name, flags, 0o600))  # noqa: SIM115
                _lock(self._running, wait=True)
                self._started = os.fstat(self._running.fileno()).st_mtime  # By the coarse clock that files have.
            line = b"\n" + json.dumps([list(roots), accepted, self._started]).encode()
            if line != self._last_line and self._running.write(line) == len(line):
                self._last_line = line
            os.utime(self._running.name)

    def note_all_swept(self) -> None:
        note, self._running, self._last_line = self._running, None, b""
        if note:
            with suppress(OSError), note:
                os.unlink(note.name)

    def _unlocked_notes(self, roots: Collection[str]) -> Iterator[tuple[Path, KilledRun]]:
        """Those about a part of `roots`. Each is locked until the next is asked for."""
        # Sessions used to keep this note in their own folder.
        for path in {*self._shared.glob("*.jsonl"), self._folder / "running.json"} - self._caught_up:
            try:
                with path.open("r+b") as note:
                    _lock(note, wait=False)
                    run = _read_run(note)
                    is_removed = not os.fstat(note.fileno()).st_nlink  # Its bridge has finished with it just now.
                    if overlap(roots, run.roots) and not is_removed:
                        yield path, run
            except (OSError, ValueError):
                continue

    def has_killed_runs(self, roots: Collection[str]) -> bool:
        return any(self._unlocked_notes(roots))

    def killed_runs(self, roots: Collection[str]) -> Iterator[KilledRun]:
        """Each is given once. Its note stays for other threads if its commands could write beyond `roots`."""
        for path, run in self._unlocked_notes(roots):
            yield run
            self._caught_up.add(path)
            if all(is_below(root, roots) for root in run.roots):
                with suppress(OSError):
                    path.unlink()

    def note_waiting(self, path: str, holder: str) -> None:
        """`holder` is the folder in which that one file is kept."""
        write_atomically(Path(f"{holder}.waiting"), os.fsencode(path))

    def note_decided(self, holder: Path) -> None:
        with suppress(OSError):
            (self._folder / f"{holder.name}.waiting").unlink()

    def waiting(self, roots: Collection[str]) -> list[tuple[Path, Path]]:
        """Where each file was made, and where it is kept."""
        found = []
        for note in sorted(self._folder.glob("*.waiting")):
            path = Path(os.fsdecode(note.read_bytes()))
            if is_below(str(path), roots) and os.path.lexists(kept_at := note.with_suffix("") / path.name):
                found.append((path, kept_at))
        return found
