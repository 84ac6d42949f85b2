"""What each thread tells the others of its work, through one file of its own. It all blocks.

Threads in other bridges may work in the same project. Without this, each would take the others' changes for its own.
A thread holds a lock beside its file for as long as it lives, so the file of a killed one is known as such.
"""

import json
import os
import threading
import time
from collections.abc import Collection, Iterator
from contextlib import suppress
from io import FileIO
from pathlib import Path

import msgspec
from msgspec import Struct
from msgspec.structs import replace

from bridge.host.files import make_private_folder, write_atomically
from bridge.host.locks import is_locked, locked
from bridge.workspace.paths import is_below, overlap, parents

STILL = 1e18  # The end of what has not ended.
_DYING_S = 2  # A killed bridge's commands outlive its last report by a moment.
_MAX_APPROVED = 200
_KEPT_S = 3600  # How long the report of a thread that has gone may still matter to a command that runs on.


class ConfinedWriters(Struct, frozen=True):
    """The confined commands that are running, and may write."""

    writable: list[str]
    users_own: dict[str, str]  # The guarded paths that are the user's, each with its target if it is a link.
    since: float
    caught_up: list[str] = []  # After a kill: the folders in which another thread has looked at what they left.


class Report(Struct, frozen=True):
    """Times are seconds since 1970."""

    roots: list[str]
    busy_until: float = 0  # While it may be changing files.
    unconfined_until: float = 0  # While it may do so with all the user's rights.
    approved: dict[str, float] = {}  # Files that the user lets it write, each with the end of that work.
    made: dict[str, tuple[float, str]] = {}  # Its latest changes of which it is sure: when, and the file's blob.
    confined: ConfinedWriters | None = None
    placeholders: list[str] = []  # Empty folders that it has made, to cover guarded names while a job runs.


class KilledRun(Struct, frozen=True):
    confined: ConfinedWriters
    ended: float

    def may_have_made(self, path: str) -> bool:
        run = self.confined
        # Another thread's workspace can lie in a guarded folder, as worktrees do in `.claude`. That was read-only.
        is_ours = is_below(path, run.writable) and not is_below(path, run.caught_up)
        if not is_ours or any(run.users_own.get(folder) == "" for folder in parents(path)):
            return False
        with suppress(OSError):
            link = os.readlink(path) if os.path.islink(path) else ""
            # An older file came with a folder that the user moved. But a bare repository can grow around an old HEAD.
            parts = (path, os.path.dirname(path)) if path.lower().endswith("/head") else (path,)
            is_recent = any(os.lstat(part).st_ctime >= run.since for part in parts)
            return run.users_own.get(path) != link and is_recent and os.lstat(path).st_ctime <= self.ended
        return False


class Neighbours:
    """Owns this thread's report. Any of its threads may call it."""

    def __init__(self, folder: Path, roots: Collection[str]) -> None:
        self.own = Report(list(roots))
        self._folder = folder
        self._file = folder / f"{os.urandom(12).hex()}.json"
        self._held: FileIO | None = None
        self._writing = threading.RLock()

    def report(self, **changes: object) -> None:
        """The file's time also says how long the confined commands lived, so call it whenever they may have written."""
        with self._writing, suppress(OSError):  # A full disk must not stop the command that would free it.
            earlier, self.own = self.own, replace(self.own, **changes)
            if self.own != earlier:
                if not self._held:
                    make_private_folder(self._folder)
                    self._held = locked(self._file.with_suffix(".lock"), 1)
                _write(self._file, self.own)
            elif self.own.confined:
                os.utime(self._file)

    def report_approved(self, paths: Collection[str], until: float) -> None:
        with self._writing:
            recent = {path: end for path, end in self.own.approved.items() if end > time.time() - _KEPT_S}
            self.report(approved=dict([*recent.items(), *((path, until) for path in paths)][-_MAX_APPROVED:]))

    def others(self) -> list[Report]:
        """Those of the threads that share some of our workspace. What a killed one was doing ended with it."""
        reports = []
        for file, report, ended in self._read():
            if ended:
                ends = {name: min(getattr(report, name), ended) for name in ("busy_until", "unconfined_until")}
                report = replace(report, approved={}, placeholders=[], **ends)
                if time.time() - ended > _KEPT_S and not report.confined:
                    _remove(file)
            reports.append(report)
        return reports

    def killed_runs(self) -> list[KilledRun]:
        """The confined commands of killed bridges that we have not caught up with."""
        runs = (KilledRun(report.confined, ended) for _, report, ended in self._read() if report.confined and ended)
        return [run for run in runs if not all(is_below(root, run.confined.caught_up) for root in self.own.roots)]

    def note_caught_up(self) -> list[str]:
        """Gives the placeholders that those bridges left. A report stays if its commands could write beyond ours."""
        left = []
        for file, report, ended in self._read():
            if ended and (report.confined or report.placeholders):
                left += report.placeholders
                run = report.confined and replace(
                    report.confined, caught_up=[*{*report.confined.caught_up, *self.own.roots}]
                )
                is_done = not run or all(is_below(path, run.caught_up) for path in run.writable)
                _write(file, replace(report, confined=None if is_done else run, placeholders=[]))
                os.utime(file, (ended - _DYING_S,) * 2)
        return left

    def close(self) -> None:
        """Every thread reads every report, so ours stays only if another may need it."""
        if self._held:
            self._held.close()
            has_left_work = self.own.confined or self.own.placeholders
            if not has_left_work and all(ended and not report.confined for _, report, ended in self._read()):
                _remove(self._file)

    def _read(self) -> Iterator[tuple[Path, Report, float]]:
        """Each with the time at which its thread ended, or 0."""
        for file in self._folder.glob("*.json"):
            if file == self._file:
                continue
            with suppress(OSError, ValueError):
                report = msgspec.convert(json.loads(file.read_bytes()), Report)
                lock = file.with_suffix(".lock")
                if overlap(report.roots, self.own.roots):
                    yield file, report, 0 if is_locked(lock) else _end_of(file)
                elif not report.confined and time.time() - _end_of(file) > _KEPT_S and not is_locked(lock):
                    _remove(file)


def _end_of(file: Path) -> float:
    return file.stat().st_mtime + _DYING_S


def _write(file: Path, report: Report) -> None:
    write_atomically(file, json.dumps(msgspec.to_builtins(report)).encode())


def _remove(file: Path) -> None:
    for each in (file, file.with_suffix(".lock")):
        with suppress(OSError):
            each.unlink()
