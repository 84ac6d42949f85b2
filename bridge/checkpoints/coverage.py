"""Which of a session's roots snapshots cover, and what they leave out."""

import os
import threading
from collections.abc import Callable, Collection, Mapping, Sequence
from contextlib import suppress
from pathlib import Path

from bridge.checkpoints.scanner import Scanner, TooMany, Uncovered, room_for_copies
from bridge.checkpoints.state import Change
from bridge.checkpoints.store import Lease, Store
from bridge.checkpoints.words import WHY_UNKEPT, cause, printable
from bridge.markdown import code
from bridge.workspace.git import Git, Repository, repository_at, repository_of
from bridge.workspace.paths import is_below

_MAX_UNHELD = 200  # Each needs a mount.


class Coverage:
    """Owns a scanner for each root that is covered. A root whose snapshot fails is dropped until the next `start`."""

    def __init__(
        self,
        roots: Sequence[str],
        store: Store,
        session_folder: Path,
        env: Mapping[str, str],
        git: Git,
        notice: Callable[[str], None],
        stop: threading.Event,
    ) -> None:
        self._spelled = {os.path.realpath(root): root for root in reversed(roots)}
        self.roots = sorted(self._spelled, key=len, reverse=True)
        self.scanners: dict[str, Scanner] = {}
        self.starting: Scanner | None = None  # The latest to have begun its first snapshot.
        self._store = store
        self._ours = {os.path.realpath(folder) for folder in (store.folder, session_folder)}
        self._env = env
        self.git = git
        self._notice = notice
        self._stop = stop
        self._why_uncovered: dict[str, str] = {}
        self._too_large: set[str] = set()

    def add(self, root: str) -> None:
        """A real path. The next `start` takes its first snapshot."""
        self._spelled = {root: root} | self._spelled
        self.roots = sorted(self._spelled, key=len, reverse=True)

    def spell(self, path: str) -> str:
        """A real path as the editor knows it."""
        for root in self.roots:
            if is_below(path, [root]):
                return printable(self._spelled[root].rstrip(os.sep) + path[len(root) :] or os.sep)
        return printable(path)

    def new_scanner(self, root: str) -> Scanner:
        home = self._env.get("HOME") or self._env.get("USERPROFILE") or os.path.expanduser("~")
        if is_below(os.path.realpath(home), [root]):
            raise Uncovered("it is your home folder, or holds it. Open a project's own folder instead")
        if not self.git.program:
            raise Uncovered("git was not found on the PATH. Install git to have them")
        return Scanner(root, self._store.project(root), self.git, self._ours, self._stop)

    @property
    def uncovered(self) -> set[str]:
        """Not a root whose first snapshot is still being taken, since no command gets it until then."""
        return self._why_uncovered.keys() - self.scanners.keys()

    def worth_trying(self) -> list[str]:
        """The uncovered roots. A disk may have room again, or git may be there now, but a huge root stays huge."""
        return [root for root in self.roots if root not in self.scanners and root not in self._too_large]

    def start(self, thread: str) -> None:
        """Take the first snapshot of each root that has none."""
        for root in self.worth_trying():
            try:
                scanner = self.starting = self.new_scanner(root)
                lease = Lease(self._store, thread, [root])
                try:
                    self._store.join(thread, root)
                    scanner.attach()
                    scanner.scan(judge_all=True)
                    with suppress(OSError):
                        scanner.share()
                finally:
                    lease.release()
            except (Uncovered, OSError) as error:
                self.drop(root, error)
            else:
                self.scanners = self.scanners | {root: scanner}

    def drop(self, root: str, error: Exception) -> None:
        if isinstance(error, TooMany):
            self._too_large.add(root)
        if root in self.scanners:
            self.scanners[root].close()
        self.scanners = {other: scanner for other, scanner in self.scanners.items() if other != root}
        self._why_uncovered[root] = cause(error)
        self._notice(
            f"Checkpoints do not cover {code(self.spell(root))}: {cause(error)}. "
            "What commands change there cannot be undone, but what `write` and `edit` change still can."
        )

    def scan(self, *, judge_all: bool, in_full: bool) -> list[tuple[Scanner, list[Change]]]:
        found = []
        for root, scanner in self.scanners.items():
            try:
                if changes := scanner.scan(judge_all=judge_all, in_full=in_full):
                    found.append((scanner, changes))
            except (Uncovered, OSError) as error:
                self.drop(root, error)
        return found

    def close(self) -> None:
        for scanner in filter(None, (self.starting, *self.scanners.values())):
            scanner.close()

    def unheld(self, made_now: Collection[str]) -> dict[str, str]:
        """What no copy holds and no tool makes again, with the reason. What the turn has made needs no copy."""
        unheld = {root: self._why_uncovered.get(root, "") for root in self.roots if root not in self.scanners}
        for root, scanner in self.scanners.items():
            found = {
                path: WHY_UNKEPT[state.unkept]
                for path, state in scanner.unkept().items()
                if state.unkept in ("large", "crowded", "unstored", "unreadable") and path not in made_now
            }
            with suppress(OSError):
                if room_for_copies(scanner.repository) < 0:  # Not even the journal could be written for sure.
                    found = {root: f"the disk of {self._store.folder} is nearly full"}
                    self._notice(
                        f"Changes cannot be undone for now. Make room on the disk of {code(str(self._store.folder))}."
                    )
            unheld |= few_enough(found)
        return unheld

    def repositories(self) -> set[Repository]:
        """Those that the roots lie in or hold."""
        unkept = (item for scanner in self.scanners.values() for item in scanner.unkept().items())
        nested = (repository_at(os.path.dirname(path)) for path, state in unkept if state.unkept == "git")
        return set(filter(None, (*map(repository_of, self.roots), *nested)))


def few_enough(unheld: dict[str, str]) -> dict[str, str]:
    """Where there are too many paths, their folders stand for them."""
    depth = max((path.count(os.sep) for path in unheld), default=0)
    while len(unheld) > _MAX_UNHELD:
        unheld = {os.sep.join(path.split(os.sep)[:depth]): why for path, why in unheld.items()}
        depth -= 1
    return unheld
