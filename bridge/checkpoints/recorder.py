"""Writing down what the agent changes, as turns and calls begin and end. It blocks, and runs on one thread."""

import os
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import replace
from pathlib import Path

from bridge.checkpoints import git_state, snapshot
from bridge.checkpoints import journal as events
from bridge.checkpoints.coverage import Coverage
from bridge.checkpoints.databases import databases_among
from bridge.checkpoints.journal import Journal
from bridge.checkpoints.objects import Objects, blob_id, make_repository
from bridge.checkpoints.recording import CommandRecording, Recording, WriteRecording, attribute, doubt_about
from bridge.checkpoints.scanner import Scanner, Uncovered
from bridge.checkpoints.snapshot import Snapshot
from bridge.checkpoints.state import Change, Doubt, State, blob_of, blobs_in, look
from bridge.checkpoints.store import Lease, Store
from bridge.checkpoints.words import WHY_UNKEPT, cause
from bridge.markdown import code
from bridge.workspace.git import Repository, head_of, repository_of
from bridge.workspace.neighbours import STILL, Neighbours
from bridge.workspace.paths import as_on_disk

_MAX_REPOSITORIES = 20
_MAX_CLAIMS = 200  # How many of its latest changes a thread tells the others of.


class Recorder:
    """Owns the journal, the thread's repository and the lease."""

    def __init__(
        self,
        coverage: Coverage,
        store: Store,
        session_folder: Path,
        neighbours: Neighbours,
        notice: Callable[[str], None],
    ) -> None:
        self.coverage = coverage
        self.journal = Journal(session_folder)
        self.unheld: dict[str, str] = {}  # As of the latest command's start.
        self._store = store
        self._repository = store.thread(self.journal.thread)
        self.objects = Objects(self._repository)
        self._neighbours = neighbours
        self._notice = notice
        self._lease: Lease | None = None
        self._attached: set[Scanner] = set()  # Those checked against pruning since the lease was taken.
        self._in_turn = False
        self._is_judged = True  # Whether the folders have been judged for this turn.
        self._unlisted: events.Began | None = None  # The running turn, until it is in the journal.
        self._followed: Sequence[Recording] = ()  # The work that has been running since the latest snapshot.
        self._unchecked: list[CommandRecording] = []  # Those that have ended since the latest full pass.
        self._scanned_at = 0.0
        self._git_values: dict[Repository, git_state.Values] = {}  # While a command can write the repositories.
        self._saved_git: dict[Repository, git_state.Values] = {}
        self._saved: dict[str, Snapshot] = {}  # Each root's baseline, as it is on the disk.

    @property
    def is_busy(self) -> bool:
        return any(isinstance(each, WriteRecording) or not each.is_job for each in self._followed)

    @property
    def _commands(self) -> list[CommandRecording]:
        """Those to which a change may belong."""
        commands = (each for each in self._followed if isinstance(each, CommandRecording))
        return [each for each in commands if self._in_turn or not each.is_job]

    @property
    def _writes(self) -> list[WriteRecording]:
        return [each for each in self._followed if isinstance(each, WriteRecording)]

    def begin_turn(self, title: str) -> None:
        self._unlisted = events.Began(title, time.time())
        self._is_judged = not self.coverage.scanners  # The first snapshot is about to judge them.
        if self._followed:
            with self._working():
                self._scan(in_full=True)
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
        if self._commands or self._unchecked:
            with self._working():
                self._scan(in_full=True)
                self._in_turn = False
        self._in_turn, self._unlisted = False, None
        self._flush()
        self._release_if_idle()

    def follow(self, running: Sequence[Recording]) -> None:
        """Take note that this is the work that runs from now on."""
        begun = [each for each in running if each not in self._followed]
        starts_command = any(isinstance(each, CommandRecording) for each in begun)
        with self._working():
            for write in self._writes:
                if write not in running:
                    changes = self.changed_from(write.before | self._replaced_in_editor(write))
                    self.record(changes)
                    self._claim(changes)
            if self._commands or starts_command:
                self._scan(in_full=not self._in_turn)
                self._note_commands()  # This snapshot may have failed.
            self._follow_git(running)
            if self._in_turn and any(scanner.is_hinted for scanner in self.coverage.scanners.values()):
                ended = (each for each in self._commands if each not in running)
                self._unchecked += (replace(each, ended=self._scanned_at, changes=[]) for each in ended)
            self._followed = running
            for each in begun:
                if isinstance(each, WriteRecording):
                    self._begin_write(each)
                else:
                    self._expect_changes()
                    self._note_commands()
                    each.began = time.time()
            if starts_command:
                self.unheld = self.coverage.unheld(self._made_in_turn())

    def _follow_git(self, running: Sequence[Recording]) -> None:
        """Record what has changed in the repositories, and note how they stand while a command can write them.

        A job that runs on is left out, because the user is far more likely to commit meanwhile.
        """
        earlier, self._git_values = self._git_values, {}
        goes_on = any(isinstance(each, CommandRecording) and each.writes_git and not each.is_job for each in running)
        if not (earlier or goes_on):
            return
        commands = [each for each in self._commands if each.writes_git and not each.is_job]
        doubt = doubt_about(commands, time.time(), with_others=False)
        now = {}
        for repository in sorted(self.coverage.repositories())[:_MAX_REPOSITORIES] if goes_on else earlier:
            with suppress(OSError):  # Without git, nothing in a repository is taken back.
                now[repository] = git_state.read(self.coverage.git, repository)
        if changes := git_state.differences(earlier, now, doubt):
            self.journal.add(events.GitChanged(changes))
        self._git_values = now if goes_on else {}

    def look_ahead(self) -> None:
        """For a moment at which the model thinks. A full pass then spares the next command one."""
        scanners = self.coverage.scanners.values()
        is_due = any(each.is_full_pass_due if self._is_judged else each.is_hinted for each in scanners)
        if is_due and self._in_turn and not self.is_busy:
            self.look_again()

    def add_root(self, root: str) -> None:
        self.coverage.add(root)
        if old := self._lease:
            self._lease = Lease(self._store, self.journal.thread, self.coverage.roots)
            old.release()

    def look_again(self) -> None:
        with self._working():
            self._scan(in_full=True)
            self.unheld = self.coverage.unheld(self._made_in_turn())

    def _made_in_turn(self) -> set[str]:
        changes = self.journal.turns[-1].changes if self.journal.turns and self._in_turn and not self._unlisted else []
        first = {change.path: change for change in reversed(changes)}
        return {path for path, change in first.items() if not change.before and change.doubt != "only_copy"}

    def _begin_write(self, write: WriteRecording) -> None:
        if not _can_exist(write.path):
            return
        path = write.path = as_on_disk(os.path.realpath(write.path), self.coverage.roots)
        before, write.stamp, _ = look(path, self.objects.add)
        write.before[path] = before
        if blob_of(before) and (status := os.lstat(path)).st_nlink > 1:
            self.journal.add(events.Linked(path, status.st_ino))
        if before and before.unkept:
            where = code(self.coverage.spell(path))
            self._notice(f"This change to {where} cannot be undone: {WHY_UNKEPT[before.unkept]}.")
        while not os.path.lexists(path := os.path.dirname(path)) and path not in write.before:
            write.before[path] = None
        self._expect_changes(write.path)

    def _replaced_in_editor(self, write: WriteRecording) -> dict[str, State | None]:
        """The unsaved text that the write has replaced, which is what an undo must bring back.

        That holds even if the write has only put back what was on the disk. So the stamp says whether it happened.
        """
        if write.unsaved is not None and write.before:
            now = look(write.path, blob_id)
            was = write.before[write.path]
            if (now.stamp != write.stamp or not now.matches(was)) and (file := was or now.state):
                try:
                    return {write.path: State("file", file.mode, self.objects.add(write.unsaved))}
                except OSError as error:
                    self._warn(error)
        return {}

    @contextmanager
    def leased(self, *, changes_files: bool = False) -> Iterator[None]:
        """For an undo, which other threads must know of like any other change, and for a recovery."""
        with self._working():
            if changes_files:
                self._report(busy=True, unconfined=True)
            yield

    @contextmanager
    def _working(self) -> Iterator[None]:
        """Holds the lease, and afterwards puts on the disk what the next bridge would need if we were killed."""
        try:
            self._lease = self._lease or Lease(self._store, self.journal.thread, self.coverage.roots)
            make_repository(self._repository)
        except OSError as error:
            self._warn(error)
        try:
            yield
        finally:
            self._save_watch()
            commands = self._commands
            self._report(busy=bool(commands), unconfined=any(not each.is_confined for each in commands))
            if not self._in_turn:
                self._release_if_idle()

    def _report(self, *, busy: bool, unconfined: bool) -> None:
        own, now = self._neighbours.own, time.time()
        self._neighbours.report(
            busy_until=STILL if busy else min(own.busy_until, now),
            unconfined_until=STILL if unconfined else min(own.unconfined_until, now),
        )

    def _claim(self, changes: Sequence[Change]) -> None:
        """Tell the other threads which changes are ours for sure, so that they do not take them for their own."""
        sure = {each.path: (time.time(), blob_of(each.after) or "") for each in changes}
        if sure and len(sure) <= _MAX_CLAIMS:
            self._neighbours.report(made=dict([*self._neighbours.own.made.items(), *sure.items()][-_MAX_CLAIMS:]))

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
        scanners = self.coverage.scanners if self._commands or self._unchecked else {}
        for root, scanner in scanners.items():
            if self._saved.get(root) is not scanner.latest:
                try:
                    snapshot.save(scanner.latest, self.baseline(root))
                    self._saved[root] = scanner.latest
                except OSError as error:
                    self._warn(error)
        roots = [root for root, scanner in scanners.items() if self._saved.get(root) is scanner.latest]
        files = {path: was for write in self._writes for path, was in write.before.items()}
        watching = events.Watching(roots, files, git=bool(self._git_values) and self._save_git())
        if watching != self.journal.watching:
            self.journal.add(watching)
        self._flush()

    def _save_git(self) -> bool:
        if self._git_values != self._saved_git:
            try:
                git_state.save(self._git_values, self.git_baseline)
                self._saved_git = self._git_values
            except OSError as error:
                self._warn(error)
        return self._git_values == self._saved_git

    @property
    def git_baseline(self) -> Path:
        """Where the repositories' values from before the running commands are saved."""
        return self._repository / "git-before.json"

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

    def _scan(self, *, in_full: bool) -> None:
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
        since, commands, unchecked = self._scanned_at, self._commands, self._unchecked
        self._scanned_at = time.time()
        found = self.coverage.scan(judge_all=not (commands or self._is_judged), in_full=in_full)
        self._is_judged |= not commands
        self._unchecked = [] if in_full else unchecked
        if not found or not (commands or unchecked):
            return

        def is_a_commands(change: Change, scanner: Scanner) -> bool:
            if change.before and change.after and scanner.hints and scanner.hints.was_unheard(change.path):
                return any(each.ran_as_it_changed(change.path) for each in (*commands, *unchecked))
            return bool(commands)

        others = self._neighbours.others()
        theirs = {(path, blob) for each in others for path, (when, blob) in each.made.items() if when >= since}
        # A write accounts for its own file.
        taken = {path for write in self._writes for path in write.before}
        taken.update(path for each in others for path, until in each.approved.items() if until == STILL)
        ours: dict[str, Change] = {}
        for scanner, changes in found:  # One root may lie in another.
            new = [each for each in changes if each.path not in taken and each.path not in ours]
            new = [each for each in new if is_a_commands(each, scanner)]
            new = _with_care(scanner, [each for each in new if (each.path, blob_of(each.after) or "") not in theirs])
            self.take_copies(new, scanner)
            ours.update((change.path, change) for change in new)
        commands = commands or unchecked
        is_brief = not doubt_about(commands, self._scanned_at, with_others=False)
        doubt = doubt_about(commands, self._scanned_at, with_others=any(each.busy_until >= since for each in others))
        self.record(changes := attribute(list(ours.values()), commands, doubt))
        self._claim(changes if is_brief else ())

    def take_copies(self, changes: list[Change], scanner: Scanner) -> None:
        """Give the thread its own copies of the contents that a snapshot found."""
        for blob in sorted(blobs_in(changes), key=lambda blob: scanner.objects.bundles.homes.get(blob, "")):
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
        repositories = filter(None, [repository_of(os.path.dirname(path))]) if path else self.coverage.repositories()
        if heads := {each.top: head_of(each.top) for each in repositories if each.top not in known}:
            self.journal.add(events.Heads(heads))

    def _note_commands(self) -> None:
        if self.journal.turns and self._commands:
            known = self.journal.turns[-1].ran
            so_far = known or events.Ran(pushed=False, uncovered=[])
            uncovered = self.coverage.uncovered.union(so_far.uncovered)
            ran = events.Ran(so_far.pushed or any(each.pushes for each in self._commands), sorted(uncovered))
            if ran != known:
                self.journal.add(ran)


def _can_exist(path: str) -> bool:
    try:
        return b"\0" not in os.fsencode(path)
    except UnicodeEncodeError:
        return False


def _with_care(scanner: Scanner, changes: list[Change]) -> list[Change]:
    """Doubt the ignored files that have changed, and add the unchanged parts of each database that has.

    The user's own programs write such files at any moment, so not even a brief command can be sure of them.
    """
    rewritten = (each.path for each in changes if blob_of(each.before) and blob_of(each.after))
    in_use = scanner.scope.ignored_among([path for path in rewritten if not scanner.scope.is_tracked(path)])
    changed = {each.path for each in changes}
    parts = (path for database in databases_among(changed) for path in database if path not in changed)
    return [
        *(each._replace(doubt="in_use") if each.path in in_use else each for each in changes),
        *(Change(path, state, state) for path in parts if (state := scanner.state_of(path))),
    ]
