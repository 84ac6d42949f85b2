"""Writing down what the agent changes, as turns and calls begin and end. It blocks, and runs on one thread."""

import os
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path

from bridge.checkpoints import git, snapshot
from bridge.checkpoints import journal as events
from bridge.checkpoints.calls import Command, Write, attribute
from bridge.checkpoints.coverage import Coverage
from bridge.checkpoints.journal import Journal
from bridge.checkpoints.named_files import NamedFiles
from bridge.checkpoints.objects import Objects, blob_id
from bridge.checkpoints.only_copies import doubt_moved
from bridge.checkpoints.scanner import Scanner, Uncovered
from bridge.checkpoints.snapshot import Snapshot
from bridge.checkpoints.state import Change, Doubt, State, blob_of, blobs_in, look
from bridge.checkpoints.store import Lease, Store
from bridge.checkpoints.words import WHY_UNKEPT, cause
from bridge.markdown import code


class Recorder:
    """Owns the journal, the thread's repository and the lease, and knows which calls are changing files now."""

    def __init__(self, coverage: Coverage, store: Store, session_folder: Path, notice: Callable[[str], None]) -> None:
        self.coverage = coverage
        self.journal = Journal(session_folder)
        self._store = store
        self._repository = store.thread(self.journal.thread)
        self.objects = Objects(self._repository)
        self._named = NamedFiles(self._repository, self.objects)
        self._notice = notice
        self._lease: Lease | None = None
        self._attached: set[Scanner] = set()  # Those checked against pruning since the lease was taken.
        self._in_turn = False
        self._turn_began = 0.0
        self._unlisted: events.Began | None = None  # The running turn, until it is in the journal.
        self._commands: list[Command] = []
        self._writes: list[Write] = []
        self._jobs = 0
        self._scanned_at = 0.0
        self._saved: dict[str, Snapshot] = {}  # Each root's baseline, as it is on the disk.

    @property
    def is_busy(self) -> bool:
        return bool(self._commands or self._writes)

    @property
    def _is_watching(self) -> bool:
        """Whether a change counts as the agent's. Between turns it is far more likely the user's than a job's."""
        return bool(self._commands) or (self._in_turn and self._jobs > 0)

    def begin_turn(self, title: str) -> None:
        self._turn_began = time.time()
        self._unlisted = events.Began(title, self._turn_began)
        if self._jobs:
            with self._working():
                self._scan()
                self._in_turn = True
                self._expect_changes()
        self._in_turn = True

    def place_turn(self, entry_id: str, parent_id: str | None) -> None:
        if self._in_turn:
            self._list_turn()
            self.journal.add(events.Placed(entry_id, parent_id))
            self._flush()

    def _list_turn(self) -> None:
        """A turn is listed once it reaches the conversation or touches a file. Until then, a redo stays possible."""
        if self._unlisted:
            self.journal.add(self._unlisted)
            self._unlisted = None

    def end_turn(self) -> None:
        if self._is_watching:
            with self._working():
                self._scan()
                self._in_turn = False
        self._in_turn, self._unlisted = False, None
        self._flush()
        self._release_if_idle()

    def begin_command(self, command: Command) -> None:
        with self._working():
            self._scan()
            self._expect_changes()
            self._note_command(command)
            self._keep_overwritten(command)
            inputs = (path for path in command.named.inputs if path not in self.coverage.roots)
            command.sources = [path for path in inputs if os.path.lexists(path) and not self._has(path)]
            command.began = time.monotonic()
            self._commands.append(command)

    def _keep_overwritten(self, command: Command) -> None:
        try:
            if missed := self._named.keep(path for path in command.named.overwritten if not self._has(path)):
                more = f" and {len(missed) - 1:,} more files" if missed[1:] else ""
                where = code(self.coverage.spell(missed[0]))
                self._notice(f"No copy could be kept of {where}{more}, so overwriting that cannot be undone.")
        except OSError as error:
            self._warn(error)

    def end_command(self, command: Command) -> None:
        if command in self._commands:
            with self._working():
                self._scan()
                self._commands.remove(command)
                self._note_command(command)  # The snapshot after it may have failed.
                if command.sources and (files := [each.path for each in command.changes if each.after]):
                    self.journal.add(events.Copied(command.sources, files))

    def begin_job(self, command: Command) -> None:
        """Call it before the command that became the job is ended."""
        with self._working():
            self._scan()
            self._expect_changes()
            self._note_command(command)
            self._named.follow_for_job(command.named.overwritten)
            self._jobs += 1

    def end_job(self) -> None:
        if not self._in_turn:
            self._jobs -= 1
            return
        with self._working():
            self._scan()
            self._jobs -= 1

    def begin_write(self, write: Write) -> None:
        if not _can_exist(write.path):
            return
        with self._working():
            if self._is_watching:
                self._scan()
            path = write.path = os.path.realpath(write.path)
            before, write.stamp, _ = look(path, self.objects.add)
            write.before[path] = before
            if blob_of(before) and (status := os.lstat(path)).st_nlink > 1:
                self.journal.add(events.Linked(path, status.st_ino))
            if before and before.unkept:
                self._notice(
                    f"This change to {code(self.coverage.spell(path))} cannot be undone: {WHY_UNKEPT[before.unkept]}."
                )
            while not os.path.lexists(path := os.path.dirname(path)) and path not in write.before:
                write.before[path] = None
            self._expect_changes(write.path)
            self._writes.append(write)

    def end_write(self, write: Write) -> None:
        if write in self._writes:
            with self._working():
                self.record(self.changed_from(write.before | self._replaced_in_editor(write)))
                if self._is_watching:
                    self._scan()
                self._writes.remove(write)

    def _replaced_in_editor(self, write: Write) -> dict[str, State | None]:
        """The unsaved text that the write has replaced, which is what an undo must bring back.

        That holds even if the write has only put back what was on the disk. So the stamp says whether it happened.
        """
        if write.unsaved is not None:
            now = look(write.path, blob_id)
            was = write.before[write.path]
            if (now.stamp != write.stamp or not now.matches(was)) and (file := was or now.state):
                try:
                    return {write.path: State("file", file.mode, self.objects.add(write.unsaved))}
                except OSError as error:
                    self._warn(error)
        return {}

    def holds(self, paths: Sequence[str]) -> bool:
        with self._working():
            self._scan()
        return all(_can_exist(path) and self._has(_entry(path)) for path in paths)

    def _has(self, path: str) -> bool:
        """Whether the latest snapshots have a copy of all that is at this real path."""
        return any(scanner.holds(path) for scanner in self.coverage.scanners.values())

    @contextmanager
    def leased(self) -> Iterator[None]:
        """For an undo, which other threads must know of like any other change, and for a recovery."""
        with self._working():
            if self._lease:
                self._lease.set_busy(True)
            yield

    @contextmanager
    def _working(self) -> Iterator[None]:
        """Holds the lease, and afterwards puts on the disk what the next bridge would need if we were killed."""
        try:
            self._lease = self._lease or Lease(self._store, self.journal.thread, self.coverage.roots)
            git.make_repository(self._repository)
        except OSError as error:
            self._warn(error)
        try:
            yield
        finally:
            overwritten = {path for command in self._commands for path in command.named.overwritten}
            self._named.follow_only(overwritten, has_jobs=self._jobs > 0)
            self._save_watch()
            if self._lease:
                self._lease.set_busy(self.is_busy or self._is_watching)
            if not self._in_turn:
                self._release_if_idle()

    def _release_if_idle(self) -> None:
        if self._lease and not self.is_busy:
            for scanner in self._attached:
                with suppress(OSError):
                    scanner.share()
            for root in self._saved:
                with suppress(OSError):
                    self.baseline(root).unlink()
            self._attached.clear()
            self._saved.clear()
            self._lease.release()
            self._lease = None

    def _save_watch(self) -> None:
        """Store how things stood before the running calls, for `recovery` to compare with after a kill."""
        scanners = self.coverage.scanners if self._is_watching else {}
        for root, scanner in scanners.items():
            if self._saved.get(root) is not scanner.latest:
                try:
                    snapshot.save(scanner.latest, self.baseline(root))
                    self._saved[root] = scanner.latest
                except OSError as error:
                    self._warn(error)
        roots = [root for root, scanner in scanners.items() if self._saved.get(root) is scanner.latest]
        files = {path: was for write in self._writes for path, was in write.before.items()}
        watching = events.Watching(roots, (self._named.states if self._is_watching else {}) | files)
        if watching != self.journal.watching:
            self.journal.add(watching)
        self._flush()

    def baseline(self, root: str) -> Path:
        """Where the snapshot from before the running commands is saved."""
        return self._store.baseline(self.journal.thread, self._store.project(root))

    def _flush(self) -> None:
        try:
            self.journal.flush()
        except OSError as error:
            self._warn(error)

    def _warn(self, error: OSError) -> None:
        self._notice(f"Checkpoints cannot be saved ({cause(error)}), so some changes may be impossible to undo.")

    def _scan(self) -> None:
        """Take a snapshot. What changed since the last is the agent's only if a command or job ran meanwhile."""
        for root, scanner in self.coverage.scanners.items():
            try:
                if not self._lease:
                    raise Uncovered("their store cannot be written")
                if scanner not in self._attached:
                    scanner.attach()
                    self._attached.add(scanner)
            except (Uncovered, OSError) as error:
                self.coverage.drop(root, error)
        since, self._scanned_at = self._scanned_at, time.time()
        now = time.monotonic()
        named, found = self._named.scan(), self.coverage.scan(follow_rules=not self._is_watching)
        if not (named or found) or not self._is_watching:
            return
        with_others = self._lease is not None and self._lease.others_were_busy(since)
        taken = {path for write in self._writes for path in write.before}  # A write accounts for its own.
        ours = {change.path: change for change in named if change.path not in taken}
        for scanner, changes in found:
            # One root may lie in another, and a snapshot sees a named file change without having a copy of it.
            new = [change for change in changes if change.path not in taken and change.path not in ours]
            self.take_copies(new, scanner)
            ours.update((change.path, change) for change in new)
        changes = [attribute(change, self._commands, now, with_others=with_others) for change in ours.values()]
        self.record(doubt_moved(changes, self._commands, self.journal.all_changes(), self._turn_began))

    def take_copies(self, changes: list[Change], scanner: Scanner) -> None:
        """Give the thread its own copies of the contents that a snapshot found."""
        for blob in blobs_in(changes):
            try:
                self.objects.take(blob, scanner.objects)
            except OSError as error:
                self._warn(error)

    def record(self, changes: list[Change]) -> None:
        if changes:
            self.journal.add(events.Changed(changes))

    def changed_from(self, before: dict[str, State | None], doubt: Doubt = "") -> list[Change]:
        sights = {path: look(path, self.objects.add) for path in before}
        return [
            Change(path, was, sights[path].state, doubt)
            for path, was in before.items()
            if not sights[path].matches(was)
        ]

    def _expect_changes(self, path: str = "") -> None:
        """Note where git's HEADs are before this turn changes anything."""
        self._list_turn()
        if not self.journal.turns:
            return
        known = self.journal.turns[-1].heads
        projects = git.enclosing_projects([path]) if path else self.coverage.projects()
        if heads := {project: git.head(project) for project in projects if project not in known}:
            self.journal.add(events.Heads(heads))

    def _note_command(self, command: Command) -> None:
        if self.journal.turns:
            known = self.journal.turns[-1].ran
            so_far = known or events.Ran(pushed=False, uncovered=[])
            uncovered = set(self.coverage.roots).difference(self.coverage.scanners).union(so_far.uncovered)
            ran = events.Ran(so_far.pushed or command.pushes, sorted(uncovered))
            if ran != known:
                self.journal.add(ran)


def _can_exist(path: str) -> bool:
    try:
        return b"\0" not in os.fsencode(path)
    except UnicodeEncodeError:
        return False


def _entry(path: str) -> str:
    """The real path of what `rm` would remove: a link itself, unless the spelling leads into it."""
    parent, name = os.path.split(path)
    return os.path.realpath(path) if name in ("", ".", "..") else os.path.join(os.path.realpath(parent), name)
