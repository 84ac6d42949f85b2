"""Taking snapshots of one root. Only files whose stamp has changed are read, and git is asked only about new names."""

import os
import shutil
import stat
import sys
import threading
import time
from collections.abc import Collection
from pathlib import Path

from bridge.checkpoints import git, snapshot, state
from bridge.checkpoints.objects import Objects
from bridge.checkpoints.snapshot import Listing, Snapshot
from bridge.checkpoints.state import MB, State, Unkept, blob_of, capture, is_absence, is_settled, stamp, unkept
from bridge.checkpoints.store import SNAPSHOT, generation
from bridge.host import no_follow
from bridge.workspace.links import is_link
from bridge.workspace.named_paths import FILE_BYTES, MADE_AGAIN

MAX_ENTRIES = 100_000
IGNORED_FILE_BYTES = 1 * MB
SNAPSHOT_BYTES = 1024 * MB  # What one snapshot may add to the store.
RESERVE_BYTES = 128 * MB  # We never take the last of a disk.

_Entry = tuple[Listing, str, os.stat_result]


class Uncovered(Exception):
    """No snapshot can be taken. The message says why, as the end of a sentence."""


class TooMany(Uncovered):
    def __init__(self) -> None:
        super().__init__(f"it holds more than {MAX_ENTRIES:,} files that are not ignored")


def room_for_copies(repository: Path) -> int:
    return shutil.disk_usage(repository).free - RESERVE_BYTES


def _list(path: str) -> dict[str, os.stat_result]:
    if sys.platform == "win32":
        return _statuses(path)
    folder = os.open(path, no_follow.FOLDER_FLAGS)  # This saves walking the whole path for each entry.
    try:
        return _statuses(folder)
    finally:
        os.close(folder)


def _statuses(folder: str | int) -> dict[str, os.stat_result]:
    found = {}
    with os.scandir(folder) as entries:
        for entry in entries:
            try:
                found[entry.name] = entry.stat(follow_symlinks=False)
            except FileNotFoundError:
                continue
            if len(found) > MAX_ENTRIES:
                raise TooMany
    return found


class Scanner:
    """Owns the latest snapshot of one root, and the project's repository, which holds that snapshot's contents."""

    def __init__(self, root: str, repository: Path, program: str, ours: Collection[str], stop: threading.Event) -> None:
        self.root = root
        self.repository = repository
        self.objects = Objects(repository)
        self.latest: Snapshot = {}
        self.program = program
        self.ours = ours  # The store and the session's folder, in case they lie in the workspace.
        self.stop = stop
        self._generation = ""
        self._shared: Snapshot = {}  # As the repository's file has it.
        self._judged_by: dict[str, State] | None = None  # The `.gitignore` files that `latest` goes by.

    def attach(self) -> None:
        """Call under a new lease. While we had none the repository may have been pruned."""
        git.make_repository(self.repository)
        if not self.latest:
            self.latest = self._shared = snapshot.load(self.repository / SNAPSHOT)
        if (current := generation(self.repository)) == self._generation:
            return
        self._generation = current
        if missing := snapshot.blobs(self.latest) - {blob for blob, _ in self.objects.files()}:
            self.latest = {path: listing.copy() for path, listing in self.latest.items()}
            for listing in self.latest.values():
                listing.stamps.update({name: 0 for name, kept in listing.states.items() if blob_of(kept) in missing})

    def share(self) -> None:
        """Leave the latest snapshot for the project's next thread to start from."""
        if self.latest is not self._shared:
            snapshot.save(self.latest, self.repository / SNAPSHOT)
            self._shared = self.latest

    def scan(self, *, follow_rules: bool) -> list[state.Change]:
        """Take a snapshot, and give what differs from the one before.

        Without `follow_rules` what was covered stays so, and a command cannot hide its work by editing `.gitignore`.
        """
        old = self.latest
        new = self._walk(old, judge_all=False)
        if follow_rules and (rules := _rules(new)) != self._judged_by:
            if old:
                new = self._walk(new, judge_all=True)
            self._judged_by = rules
        if len(new) == len(old) and all(listing is old.get(path) for path, listing in new.items()):
            return []
        self.latest = new
        gone = [] if os.path.isdir(self.root) else [state.Change(self.root, state.NEW_FOLDER, None)]
        return [*gone, *snapshot.differences(old, new)] if old else []

    def _walk(self, old: Snapshot, *, judge_all: bool) -> Snapshot:
        try:
            return _Walk(self, old, judge_all, enter_new=True).run()
        except TooMany:
            if not old:
                raise
        # When a command has filled new folders past the limit, what it did to the known ones must still be seen.
        return _Walk(self, old, judge_all, enter_new=False).run()

    def unkept(self) -> dict[str, State]:
        return {path: found for listing in self.latest.values() for path, found in listing.unkept.items()}

    def holds(self, path: str) -> bool:
        """Whether the latest snapshot has a copy of all that is at this path, except what Python makes again."""
        parent, name = os.path.split(path)
        found = self.latest[parent].states.get(name) if parent in self.latest else None
        if not found:  # Where case does not count, a name that we do not know may still lead to a file.
            return not snapshot.is_hidden(self.latest, parent) and not os.path.lexists(path)
        if found.unkept:
            return name == MADE_AGAIN
        folders = [path] if state.is_folder(found) else []
        for folder in folders:
            if any(os.path.basename(each) != MADE_AGAIN for each in self.latest[folder].unkept):
                return False
            folders += self.latest[folder].subfolders
        return True


def _rules(taken: Snapshot) -> dict[str, State]:
    return {path: rules for path, listing in taken.items() if (rules := listing.states.get(".gitignore"))}


class _Walk:
    """One pass over a root. It goes level by level, so that one run of git judges all the new names of a level.

    With `judge_all`, git judges the known names again too. Without `enter_new`, new folders count as too crowded.
    """

    def __init__(self, scanner: Scanner, old: Snapshot, judge_all: bool, enter_new: bool) -> None:
        self._scanner = scanner
        self._old = old
        self._judge_all = judge_all
        self._enter_new = enter_new
        self._new: Snapshot = {}
        self._to_judge: list[_Entry] = []  # git is to say whether these are ignored.
        self._to_read: list[_Entry] = []
        self._entries = 0
        self._git_would_hang = False  # A `.gitignore` is a named pipe.
        self._now_ns = time.time_ns()

    def run(self) -> Snapshot:
        level = [self._scanner.root]
        while level:
            listings = [listing for path in level if (listing := self._visit(path))]
            self._judge()
            level = [path for listing in listings for path in listing.subfolders]
        self._read()
        return self._new

    def _check_stop(self) -> None:
        if self._scanner.stop.is_set():
            raise Uncovered("the session is closing")

    def _visit(self, path: str) -> Listing | None:
        self._check_stop()
        try:
            statuses = _list(path)
        except OSError as error:
            self._note_unlisted(path, error)
            return None
        self._entries += len(statuses)
        if self._entries > MAX_ENTRIES:
            raise TooMany
        if (rules := statuses.get(".gitignore")) and stat.S_ISFIFO(rules.st_mode):
            self._git_would_hang = True
        stamps = dict(zip(statuses, map(stamp, statuses.values()), strict=True))
        old = self._old.get(path) or Listing(path, {}, {})
        if stamps == old.stamps and not self._judge_all:
            self._new[path] = old
            return old
        listing = self._new[path] = Listing(path, {}, stamps)
        for name, status in statuses.items():
            self._place(listing, name, status, old.states.get(name), stamps[name] == old.stamps.get(name))
        return listing

    def _note_unlisted(self, path: str, error: OSError) -> None:
        """For a folder that its parent lists, but that has gone or cannot be read."""
        if path == self._scanner.root:
            if not self._old or not is_absence(error):
                raise Uncovered(f"it cannot be read ({error.strerror})")
            self._new[path] = Listing(path, {}, {})  # A command can remove the root itself.
            return
        parent, name = os.path.split(path)
        if self._new[parent] is self._old.get(parent):
            self._new[parent] = self._new[parent].copy()
        listing = self._new[parent]
        listing.stamps[name] = 0
        if is_absence(error):
            del listing.states[name]
        else:
            listing.states[name] = listing.states[name]._replace(unkept="unreadable")
        vars(listing).pop("subfolders", None)  # It was worked out before we knew this.

    def _place(self, listing: Listing, name: str, status: os.stat_result, was: State | None, same: bool) -> None:
        """Give the entry its state, or queue it to be judged or read. `same` says that its stamp is as it was."""
        entry = (listing, name, status)
        if name.lower() == ".git":
            listing.states[name] = State("special", 0, "", "git")
        elif stat.S_ISDIR(status.st_mode) and not is_link(status):
            if os.path.join(listing.path, name) in self._scanner.ours:
                listing.states[name] = State("folder", 0, "", "ignored")
            elif self._judge_all or not was or was.kind != "folder":
                self._to_judge.append(entry)
            elif was.unkept in ("ignored", "crowded"):
                listing.states[name] = unkept(status, was.unkept)
            else:
                listing.states[name] = State("folder", state.mode_of(status), "")
        elif same and was and not (self._judge_all and was.unkept == "ignored"):
            listing.states[name] = was
        elif status.st_size > FILE_BYTES:
            listing.states[name] = unkept(status, "large")
        elif status.st_size > IGNORED_FILE_BYTES:
            self._to_judge.append(entry)
        else:
            self._to_read.append(entry)

    def _judge(self) -> None:
        entries, self._to_judge = self._to_judge, []
        paths = [os.path.join(listing.path, name) for listing, name, _ in entries]
        ignored: set[str] = set()
        if paths and not self._git_would_hang:
            ignored = git.ignored(self._scanner.program, self._scanner.repository, self._scanner.root, paths)
        for path, (listing, name, status) in zip(paths, entries, strict=True):
            if path in ignored:
                listing.states[name] = unkept(status, "ignored")
            elif not stat.S_ISDIR(status.st_mode):
                self._to_read.append((listing, name, status))
            elif self._enter_new or path in self._old:
                listing.states[name] = State("folder", state.mode_of(status), "")
            else:
                listing.states[name] = unkept(status, "crowded")

    def _read(self) -> None:
        """Smallest first, so that what does not fit is as few files as can be."""
        if not self._to_read:
            return
        room = room_for_copies(self._scanner.repository)
        total = 0
        for listing, name, status in sorted(self._to_read, key=lambda entry: entry[2].st_size):
            self._check_stop()
            total += status.st_size
            why: Unkept = "unstored" if total > room else "large" if total > SNAPSHOT_BYTES else ""
            path = os.path.join(listing.path, name)
            found = unkept(status, why) if why else capture(path, status, self._scanner.objects.add)
            if found:
                listing.states[name] = found
            if not found or found.unkept == "unstored" or not is_settled(status, self._now_ns):
                listing.stamps[name] = 0
