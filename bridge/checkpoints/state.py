"""What lies at a path, and how to look at it without following a link."""

import errno
import os
import stat
import sys
import time
from collections.abc import Callable, Iterable
from typing import Literal, NamedTuple

from bridge.host.no_follow import open_parent, read_file
from bridge.workspace.links import is_link

MB = 1024 * 1024
MAX_FILE_BYTES = 256 * MB  # The limit for a tracked file, and for one that `write`, `edit` or an undo replaces.

Unkept = Literal["", "toolmade", "ignored", "large", "crowded", "git", "special", "unreadable", "unstored"]
Doubt = Literal["", "changed_since", "maybe_user", "maybe_thread", "interrupted", "only_copy", "in_use"]


class State(NamedTuple):
    """What a path holds. Where there is nothing, None stands in its place."""

    kind: Literal["file", "link", "folder", "special"]
    mode: int
    data: str  # A file's blob, a link's target, or the stamp of what is not kept.
    unkept: Unkept = ""  # Why we have no copy of it, or for a folder of what is in it.


NEW_FOLDER = State("folder", 0o755, "")


class Change(NamedTuple):
    path: str
    before: State | None
    after: State | None
    doubt: Doubt = ""  # Why taking it back may lose something of the user's.

    @property
    def is_of_a_file(self) -> bool:
        """False if it only makes, removes or changes a folder."""
        return any(state and not is_folder(state) for state in (self.before, self.after))


def is_folder(state: State | None) -> bool:
    return state is not None and state.kind == "folder"


def blob_of(state: State | None) -> str | None:
    return state.data if state and state.kind == "file" and not state.unkept else None


def blobs_in(changes: Iterable[Change]) -> set[str]:
    return {blob for change in changes for state in (change.before, change.after) if (blob := blob_of(state))}


def combine(changes: Iterable[Change], *, with_unchanged: bool = False) -> list[Change]:
    """One change for each path, from its first state to its last. A path that ended as it began has none."""
    net: dict[str, Change] = {}
    for change in changes:
        first = net.get(change.path)
        if first is None or change.before == first.before:
            net[change.path] = change
        else:
            gap: Doubt = "" if change.before == first.after else "changed_since"
            net[change.path] = Change(change.path, first.before, change.after, gap or first.doubt or change.doubt)
    return [net[path] for path in sorted(net) if with_unchanged or net[path].before != net[path].after]


def stamp(status: os.stat_result) -> int:
    """A number that changes whenever the file does. No program can set the time of the last status change back."""
    inode = 0 if sys.platform == "win32" else status.st_ino  # There, a folder's listing gives none.
    mode = stat.S_IFMT(status.st_mode) | mode_of(status)
    return hash((status.st_ctime_ns, status.st_mtime_ns, status.st_size, inode, mode))


def is_settled(status: os.stat_result, now_ns: int) -> bool:
    """Whether the stamp can be trusted. A file's times move in ticks, so a second change in the same tick hides."""
    latest = status.st_mtime_ns if sys.platform == "win32" else status.st_ctime_ns  # There, ctime is the birth.
    # A round time betrays a file system with a coarse clock, such as FAT's of two seconds.
    tick_ns = 50_000_000 if status.st_ctime_ns % 10_000_000 else 2_500_000_000
    return abs(now_ns - latest) > tick_ns if sys.platform == "win32" else now_ns - latest > tick_ns


def mode_of(status: os.stat_result) -> int:
    """On Windows some ways of asking make up execute bits from the file's name, and others do not."""
    return stat.S_IMODE(status.st_mode) & (0o666 if sys.platform == "win32" else 0o7777)


def unkept(status: os.stat_result, why: Unkept) -> State:
    """The state of something of which we have no copy."""
    mode, mark = mode_of(status), str(stamp(status))
    if stat.S_ISDIR(status.st_mode):
        return State("folder", mode, mark, why)
    return State("file" if stat.S_ISREG(status.st_mode) else "special", mode, mark, why)


def is_absence(error: OSError) -> bool:
    return error.errno in (errno.ENOENT, errno.ENOTDIR, errno.ELOOP)


def capture(name: str, status: os.stat_result, keep: Callable[[bytes], str], folder: int | None = None) -> State | None:
    """The state of what `status` describes. `keep` is given a file's content, and returns its blob."""
    mode = mode_of(status)
    try:
        if is_link(status):
            return State("link", 0, os.readlink(name, dir_fd=folder))
        if stat.S_ISDIR(status.st_mode):
            return State("folder", mode, "")
        if not stat.S_ISREG(status.st_mode):
            return unkept(status, "special")
        if status.st_size > MAX_FILE_BYTES:
            return unkept(status, "large")
        content = read_file(name, MAX_FILE_BYTES, folder)
    except OSError as error:
        return None if is_absence(error) else unkept(status, "unreadable")
    except ValueError:  # Windows has kinds of link that Python cannot read, such as those that WSL makes.
        return unkept(status, "special")
    try:
        return State("file", mode, keep(content))
    except OSError:
        return unkept(status, "unstored")


class Sight(NamedTuple):
    """A path's state as `look` found it, with what tells later whether it still holds."""

    state: State | None
    stamp: int = 0
    settled: bool = False

    def matches(self, expected: State | None) -> bool:
        if expected and expected.unkept:
            return expected.data == str(self.stamp)
        return self.state == expected


def look(path: str, keep: Callable[[bytes], str], earlier: Sight | None = None) -> Sight:
    """What is at `path` now. Whatever could be reached only through a link counts as absent."""
    now_ns = time.time_ns()
    try:
        if earlier and earlier.settled and stamp(os.lstat(path)) == earlier.stamp:
            return earlier
        with open_parent(path) as (folder, name):
            status = os.lstat(name, dir_fd=folder)
            return Sight(capture(name, status, keep, folder), stamp(status), is_settled(status, now_ns))
    except OSError as error:
        return Sight(None if is_absence(error) else State("special", 0, "", "unreadable"))
