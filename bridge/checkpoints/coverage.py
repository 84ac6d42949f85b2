"""Which of a session's roots snapshots cover, and telling the user what they leave out."""

import os
import threading
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from pathlib import Path

from bridge.checkpoints import git
from bridge.checkpoints.scanner import Scanner, TooMany, Uncovered
from bridge.checkpoints.state import Change
from bridge.checkpoints.store import Lease, Store
from bridge.checkpoints.words import WHY_UNKEPT, cause, printable
from bridge.markdown import code
from bridge.workspace.paths import is_below

_NAMES_IN_NOTICE = 5


class Coverage:
    """Owns a scanner for each root that is covered. A root whose snapshot fails is dropped until the next `start`."""

    def __init__(
        self,
        roots: Sequence[str],
        store: Store,
        session_folder: Path,
        env: Mapping[str, str],
        notice: Callable[[str], None],
        stop: threading.Event,
    ) -> None:
        self._spelled = {os.path.realpath(root): root for root in reversed(roots)}
        self.roots = sorted(self._spelled, key=len, reverse=True)
        self.scanners: dict[str, Scanner] = {}
        self._store = store
        self._ours = {os.path.realpath(folder) for folder in (store.folder, session_folder)}
        self._env = env
        self._notice = notice
        self._stop = stop
        self._named: set[str] = set()  # The unkept paths of which the user has been told.
        self._too_large: set[str] = set()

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
        if not (program := git.find_git(self._env, self.roots)):
            raise Uncovered("git was not found on the PATH. Install git to have them")
        return Scanner(root, self._store.project(root), program, self._ours, self._stop)

    def worth_trying(self) -> list[str]:
        """The uncovered roots. A disk may have room again, or git may be there now, but a huge root stays huge."""
        return [root for root in self.roots if root not in self.scanners and root not in self._too_large]

    def start(self, thread: str) -> None:
        """Take the first snapshot of each root that has none."""
        for root in self.worth_trying():
            try:
                scanner = self.new_scanner(root)
                lease = Lease(self._store, thread, [root])
                try:
                    self._store.join(thread, root)
                    scanner.attach()
                    scanner.scan(follow_rules=True)
                    with suppress(OSError):
                        scanner.share()
                finally:
                    lease.release()
            except (Uncovered, OSError) as error:
                self.drop(root, error)
            else:
                self._name_unkept(scanner)
                self.scanners = self.scanners | {root: scanner}

    def drop(self, root: str, error: Exception) -> None:
        if isinstance(error, TooMany):
            self._too_large.add(root)
        self.scanners = {other: scanner for other, scanner in self.scanners.items() if other != root}
        self._notice(
            f"Checkpoints do not cover {code(self.spell(root))}: {cause(error)}. "
            "What commands change there cannot be undone, but what `write` and `edit` change still can."
        )

    def scan(self, *, follow_rules: bool) -> list[tuple[Scanner, list[Change]]]:
        found = []
        for root, scanner in self.scanners.items():
            try:
                if changes := scanner.scan(follow_rules=follow_rules):
                    found.append((scanner, changes))
                    self._name_unkept(scanner)
            except (Uncovered, OSError) as error:
                self.drop(root, error)
        return found

    def is_whole(self) -> bool:
        """Whether every root is covered, with nothing left out for lack of room."""
        gaps = (state.unkept for scanner in self.scanners.values() for state in scanner.unkept().values())
        return len(self.scanners) == len(self.roots) and not any(why in ("unstored", "crowded") for why in gaps)

    def projects(self) -> set[str]:
        """The git repositories that the roots lie in or hold."""
        unkept = (item for scanner in self.scanners.values() for item in scanner.unkept().items())
        nested = {os.path.dirname(path) for path, state in unkept if state.unkept == "git"}
        return git.enclosing_projects(self.roots) | nested

    def _name_unkept(self, scanner: Scanner) -> None:
        unkept = scanner.unkept()
        for why in ("large", "crowded", "unstored", "unreadable"):
            # With a full disk every new file would get a notice of its own.
            if why == "unstored" and any(unkept[path].unkept == why for path in self._named & unkept.keys()):
                continue
            if paths := sorted({path for path, state in unkept.items() if state.unkept == why} - self._named):
                self._named.update(paths)
                names = ", ".join(code(self.spell(path)) for path in paths[:_NAMES_IN_NOTICE])
                if len(paths) > _NAMES_IN_NOTICE:
                    names += f" and {len(paths) - _NAMES_IN_NOTICE:,} more"
                each = " in each case" if len(paths) > 1 else ""
                remedy = f" Make room on the disk of {code(str(self._store.folder))}." if why == "unstored" else ""
                self._notice(f"Checkpoints do not cover {names}, because{each} {WHY_UNKEPT[why]}.{remedy}")
