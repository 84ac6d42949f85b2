"""Taking snapshots of one root. Only files whose stamp has changed are read, and only new folders are judged."""

import os
import shutil
import stat
import sys
import threading
import time
from collections.abc import Callable, Collection
from contextlib import suppress
from functools import cache
from pathlib import Path

from bridge.checkpoints import scope, snapshot, state
from bridge.checkpoints.bundles import BundleWriter
from bridge.checkpoints.hints import Hints
from bridge.checkpoints.objects import Objects, blob_id, make_repository
from bridge.checkpoints.scope import Scope
from bridge.checkpoints.snapshot import Listing, Snapshot
from bridge.checkpoints.state import MB, State, Unkept, blob_of, capture, is_absence, is_settled, stamp, unkept
from bridge.checkpoints.store import SNAPSHOT
from bridge.host import no_follow
from bridge.workspace.git import Git
from bridge.workspace.guarded import PLACEHOLDERS
from bridge.workspace.links import is_empty_folder, is_link

MAX_ENTRIES = 100_000  # Outside the ignored folders.
SNAPSHOT_BYTES = 1024 * MB  # What one snapshot may add to the store.
RESERVE_BYTES = 128 * MB  # We never take the last of a disk.
HINTED_ENTRIES = 2000  # Among fewer, a full pass is nearly as quick as a hint.
BUNDLED_FILES, _BUNDLED_BYTES = 64, MB
_HINTS_LAST_S = 30  # No snapshot relies on a full pass that is older.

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
                break
    return found


class Scanner:
    """Owns the latest snapshot of one root, and the project's repository, which holds that snapshot's contents."""

    def __init__(self, root: str, repository: Path, git: Git, ours: Collection[str], stop: threading.Event) -> None:
        self.root = root
        self.repository = repository
        self.objects = Objects(repository)
        self.latest: Snapshot = {}
        self.scope = Scope(root, git, repository, (), {})
        self.ours = ours  # The store and the session's folder, in case they lie in the workspace.
        self.stop = stop
        self.hints: Hints | None = None
        self.files_read = 0
        self._full_pass_began = self._full_pass_s = 0.0
        self._git = git
        self._shared: Snapshot = {}  # As the repository's file has it.
        self._has_scanned = False
        self._judged_by: dict[str, State] = {}  # The `.gitignore` files that the scope's answers of git go by.

    def attach(self) -> None:
        """Call under a new lease. While we had none, copies may have been pruned, or emptied by a power cut."""
        make_repository(self.repository)
        if not self.latest:
            self.latest = self._shared = snapshot.load(self.repository / SNAPSHOT)
        if missing := self.objects.missing(snapshot.blobs(self.latest)):
            self.latest = {path: listing.copy() for path, listing in self.latest.items()}
            for listing in self.latest.values():
                listing.stamps.update({name: 0 for name, kept in listing.states.items() if blob_of(kept) in missing})
            self._full_pass_began = 0

    def share(self) -> None:
        """Leave the latest snapshot for the project's next thread to start from."""
        if self.latest is not self._shared:
            snapshot.save(self.latest, self.repository / SNAPSHOT)
            self._shared = self.latest

    @property
    def is_hinted(self) -> bool:
        return bool(self.hints and self.hints.is_watching)

    @property
    def is_full_pass_due(self) -> bool:
        """Those that nobody waits for take at most a tenth of the time."""
        return self.is_hinted and time.time() - self._full_pass_began > 10 * self._full_pass_s

    def scan(self, *, judge_all: bool = False, in_full: bool = False) -> list[state.Change]:
        """Take a snapshot, and give what differs from the one before.

        Without `judge_all` what was kept stays so, and a command cannot hide its work by editing `.gitignore`.
        """
        old, began = self.latest, time.time()
        if not self.hints and sum(len(listing.states) for listing in old.values()) >= HINTED_ENTRIES:
            self.hints = Hints(self.root)
        unchanged = self.hints.unchanged(old) if self.hints else set()
        if judge_all or in_full or not 0 <= began - self._full_pass_began < _HINTS_LAST_S:
            unchanged = set()
        new = self._walk(old, judge_all, self.scope.answers, unchanged)
        if judge_all and (rules := _rules(new)) != self._judged_by:
            new = self._walk(new, judge_all, {}) if self._has_scanned else new
            self._judged_by = rules
        self._has_scanned = True
        if self.hints and not unchanged:
            self.hints.after_full_pass(new)
            self._full_pass_began, self._full_pass_s = began, time.time() - began
        if len(new) == len(old) and all(listing is old.get(path) for path, listing in new.items()):
            return []
        self.latest = new
        gone = [] if os.path.isdir(self.root) else [state.Change(self.root, state.NEW_FOLDER, None)]
        return [*gone, *snapshot.differences(old, new)] if old else []

    def _walk(
        self, old: Snapshot, judge_all: bool, answers: dict[str, bool], unchanged: Collection[str] = ()
    ) -> Snapshot:
        if judge_all:
            self.scope = Scope(self.root, self._git, self.repository, old.keys() if self._has_scanned else (), answers)
        try:
            return _Walk(self, old, unchanged, judge_all, enter_new=True).run()
        except TooMany:
            if not old or judge_all:
                raise
        # When a command has filled new folders past the limit, what it did to the known ones must still be seen.
        return _Walk(self, old, unchanged, judge_all, enter_new=False).run()

    def close(self) -> None:
        if self.hints:
            self.hints.close()

    def state_of(self, path: str) -> State | None:
        folder, name = os.path.split(path)
        return self.latest[folder].states.get(name) if folder in self.latest else None

    def unkept(self) -> dict[str, State]:
        return {path: found for listing in self.latest.values() for path, found in listing.unkept.items()}


def _still_holds(listing: Listing) -> bool:
    """For a folder whose watch has heard nothing. The folders that we leave out have no watch of their own."""
    if listing.is_partial or not listing.unkept:
        return not listing.is_partial
    try:
        left_out = (each for each in listing.unkept.items() if each[1].unkept != "git")
        return all(was.data == str(stamp(os.lstat(path))) for path, was in left_out)
    except OSError:
        return False


def _rules(taken: Snapshot) -> dict[str, State]:
    return {path: rules for path, listing in taken.items() if (rules := listing.states.get(".gitignore"))}


class _Walk:
    """One pass over a root. It goes level by level, so that one run of git judges all the new folders of a level.

    With `judge_all`, the known ones are judged again too. Without `enter_new`, new folders count as too crowded.
    """

    def __init__(
        self, scanner: Scanner, old: Snapshot, unchanged: Collection[str], judge_all: bool, enter_new: bool
    ) -> None:
        self._unchanged = unchanged
        self._scanner = scanner
        self._scope = scanner.scope
        self._old = old
        self._judge_all = judge_all
        self._enter_new = enter_new
        self._new: Snapshot = {}
        self._to_judge: list[_Entry] = []
        self._to_read: list[_Entry] = []
        self._entries = 0
        self._now_ns = time.time_ns()

    def run(self) -> Snapshot:
        level = [self._scanner.root]
        while level:
            listings = [listing for path in level if (listing := self._visit(path))]
            self._judge()
            level = [path for listing in listings for path in listing.subfolders]
        for folder in self._left_out():
            self._visit_tracked(folder)
        self._read()
        fresh = (listing for path, listing in self._new.items() if listing is not self._old.get(path))
        return self._new | {each.path: self._old[each.path] for each in fresh if each == self._old.get(each.path)}

    def _check_stop(self) -> None:
        if self._scanner.stop.is_set():
            raise Uncovered("the session is closing")

    def _visit(self, path: str) -> Listing | None:
        if path in self._unchanged and (known := self._old.get(path)) and _still_holds(known):
            self._entries += len(known.states)
            self._new[path] = known
            return known
        self._check_stop()
        if hints := self._scanner.hints:
            hints.before_listing(path)
        try:
            statuses = _list(path)
        except OSError as error:
            self._leave_out(path, None if is_absence(error) else "unreadable", error)
            return None
        for name in PLACEHOLDERS if path == self._scanner.root else ():
            if name in statuses and is_empty_folder(os.path.join(path, name)):
                del statuses[name]
        is_judged = self._judge_all or path not in self._old
        if is_judged and len(statuses) > scope.FOLDER_FILES and self._scope.is_crowded(path, list(statuses)):
            self._leave_out(path, "crowded")
            return None
        self._entries += len(statuses)
        if len(statuses) > MAX_ENTRIES or self._entries > MAX_ENTRIES + self._scope.ignored_files:
            raise TooMany
        if hints:
            hints.note(path, statuses)
        return self._add_listing(path, statuses, is_partial=False)

    def _add_listing(self, path: str, statuses: dict[str, os.stat_result], *, is_partial: bool) -> Listing:
        stamps = dict(zip(statuses, map(stamp, statuses.values()), strict=True))
        old = self._old.get(path) or Listing(path, {}, {}, is_partial)
        has_verdicts = self._judge_all and (old.subfolders or old.unkept)
        if stamps == old.stamps and old.is_partial == is_partial and not has_verdicts:
            self._new[path] = old
            return old
        listing = self._new[path] = Listing(path, {}, stamps, is_partial)
        for name, status in statuses.items():
            self._place(listing, name, status, old.states.get(name), stamps[name] == old.stamps.get(name))
        return listing

    def _left_out(self) -> list[str]:
        """The folders that are not kept. A listing that is not finished must not remember what it lacks."""
        return [
            path
            for listing in self._new.values()
            for path, found in (listing if listing is self._old.get(listing.path) else listing.copy()).unkept.items()
            if found.kind == "folder" and found.unkept in ("toolmade", "crowded")
        ]

    def _visit_tracked(self, top: str) -> None:
        """What git tracks is kept wherever it lies."""
        by_folder: dict[str, dict[str, os.stat_result]] = {}
        for path in self._scope.tracked_below(top):
            statuses = by_folder.setdefault(os.path.dirname(path), {})
            with suppress(OSError), no_follow.open_parent(path) as (folder, name):
                if not stat.S_ISDIR((status := os.lstat(name, dir_fd=folder)).st_mode):
                    statuses[os.path.basename(path)] = status
        for path, statuses in by_folder.items():
            self._add_listing(path, statuses, is_partial=True)

    def _leave_out(self, path: str, why: Unkept | None, error: OSError | None = None) -> None:
        """For a folder that its parent lists as kept. With no reason, it has gone."""
        if path == self._scanner.root:
            if not self._old or why:
                raise Uncovered(f"it cannot be read ({error and error.strerror})")
            self._new[path] = Listing(path, {}, {})  # A command can remove the root itself.
            return
        parent, name = os.path.split(path)
        listing = self._new[parent]
        if listing is self._old.get(parent):
            listing = self._new[parent] = listing.copy()
        if why:
            listing.states[name] = listing.states[name]._replace(data=str(listing.stamps[name]), unkept=why)
        else:
            del listing.states[name]
        if why != "crowded":
            listing.stamps[name] = 0
        vars(listing).pop("subfolders", None)  # It was worked out before we knew this.

    def _place(self, listing: Listing, name: str, status: os.stat_result, was: State | None, same: bool) -> None:
        """Give the entry its state, or queue it to be judged or read. `same` says that its stamp is as it was."""
        if name.lower() == ".git":
            listing.states[name] = State("special", 0, "", "git")
        elif stat.S_ISDIR(status.st_mode) and not is_link(status):
            if os.path.join(listing.path, name) in self._scanner.ours:
                listing.states[name] = State("folder", 0, "", "ignored")
            elif self._judge_all or not was or was.kind != "folder":
                self._to_judge.append((listing, name, status))
            elif was.unkept and was.unkept != "unreadable":
                listing.states[name] = was if same else unkept(status, was.unkept)
            else:
                listing.states[name] = State("folder", state.mode_of(status), "")
        elif same and was and not (self._judge_all and was.unkept):
            listing.states[name] = was
        elif status.st_size > scope.FILE_BYTES and not self._scope.is_tracked(os.path.join(listing.path, name)):
            listing.states[name] = unkept(status, "large")
        else:
            self._to_read.append((listing, name, status))

    def _judge(self) -> None:
        entries, self._to_judge = self._to_judge, []
        paths = [os.path.join(listing.path, name) for listing, name, _ in entries]
        verdicts = self._scope.judge(paths)
        for path, (listing, name, status) in zip(paths, entries, strict=True):
            why = verdicts.get(path) or ("" if self._enter_new or path in self._old else "crowded")
            listing.states[name] = unkept(status, why) if why else State("folder", state.mode_of(status), "")

    def _read(self) -> None:
        if not self._to_read:
            return None
        scanner, fitting = self._scanner, self._fitting()
        is_much = len(fitting) >= BUNDLED_FILES or sum(entry[2].st_size for entry in fitting) >= _BUNDLED_BYTES
        if not (is_much and self._judge_all):  # What a command changes goes to the thread too, as a link to its file.
            return self._capture(fitting, scanner.objects.add)
        writer = BundleWriter(scanner.objects.bundles)

        def keep(content: bytes) -> str:
            writer.add(blob := blob_id(content), content)
            return blob

        try:
            self._capture(fitting, keep)
        finally:
            lost = writer.close()
        scanner.objects.bytes_added += writer.bytes_added
        for listing, name, status in fitting if lost else ():
            if blob_of(listing.states.get(name)) in lost:
                listing.states[name], listing.stamps[name] = unkept(status, "unstored"), 0
        return None

    def _capture(self, entries: list[_Entry], keep: Callable[[bytes], str]) -> None:
        for listing, name, status in entries:
            self._check_stop()
            self._scanner.files_read += 1
            if found := capture(f"{listing.path}{os.sep}{name}", status, keep):
                listing.states[name] = found
            if not found or found.unkept == "unstored" or not is_settled(status, self._now_ns):
                listing.stamps[name] = 0

    def _fitting(self) -> list[_Entry]:
        """Those of the files to read for which there is room. The largest are left out, so that they are few."""
        room, total, ignored = room_for_copies(self._scanner.repository), 0, 0
        is_ignored = cache(self._scope.is_in_ignored)
        for listing, name, status in sorted(self._to_read, key=lambda entry: entry[2].st_size):
            size = status.st_size
            counts = is_ignored(listing.path) and not self._scope.is_tracked(os.path.join(listing.path, name))
            is_large = total + size > SNAPSHOT_BYTES or (counts and ignored + size > scope.IGNORED_BYTES)
            if is_large or size > state.MAX_FILE_BYTES:
                listing.states[name] = unkept(status, "large")
                continue
            total, ignored = total + size, ignored + (size if counts else 0)
            if total > room:
                listing.states[name], listing.stamps[name] = unkept(status, "unstored"), 0
        return [entry for entry in self._to_read if entry[1] not in entry[0].states]
