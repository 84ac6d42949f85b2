"""Filling a project's cache from the user's own, so that nothing is downloaded twice. It blocks.

Small files are copied, since a link takes as much room and tools rewrite them. Large ones become links to the user's
own, which a command can only read. Commands write the project's cache, so no link in it is ever followed here.
"""

import json
import os
import re
import shutil
import stat
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path

from bridge.host.files import write_atomically
from bridge.host.no_follow import FILE_FLAGS, FOLDER_FLAGS
from bridge.workspace.links import entries_in

_LARGEST_COPY = 32 * 1024
_MARK = ".lent"  # It goes with the rest when a tool empties its cache.
_LOCKS = (".lock", ".lck")


@dataclass(frozen=True)
class Loan:
    """What is lent of one cache. The patterns are for the whole of a path in it."""

    parts: str  # Of the entries at its top.
    linked: str = ""  # Folders that never change, so that one link will do.
    copied: str = ""  # Large files that the tool rewrites in place.
    left_out: str = ""
    most: int = 1_000_000  # With more entries, downloading is quicker.
    has_private_files: bool = False  # At its top, so that only the parts may be shown.


def parts_of(theirs: str, loan: Loan) -> list[str]:
    """The folders that a command must be shown for the links to work."""
    if not loan.has_private_files:
        return [theirs] if os.path.isdir(theirs) else []
    entries = (entry for entry in entries_in(theirs) if entry.is_dir(follow_symlinks=False))
    return [entry.path for entry in entries if re.fullmatch(loan.parts, entry.name)]


@contextmanager
def opened_folder(top: str, names: list[str]) -> Iterator[int]:
    """It is made if need be, and no link on the way is followed."""
    folder = os.open(top, FOLDER_FLAGS)
    try:
        for name in filter(None, names):
            with suppress(FileExistsError):
                os.mkdir(name, dir_fd=folder)
            outer, folder = folder, os.open(name, FOLDER_FLAGS, dir_fd=folder)
            os.close(outer)
        yield folder
    finally:
        os.close(folder)


def link(top: str, rest: str, target: str) -> None:
    """Make the path `rest` in `top` a link, whatever it is now."""
    *names, name = rest.split("/")
    with suppress(OSError), opened_folder(top, names) as folder:
        _link(folder, name, target)


def _link(folder: int, name: str, target: str) -> None:
    with suppress(OSError):
        if os.readlink(name, dir_fd=folder) == target:
            return
    shutil.rmtree(name, dir_fd=folder, ignore_errors=True)
    with suppress(FileNotFoundError):
        os.unlink(name, dir_fd=folder)
    os.symlink(target, name, dir_fd=folder)


def _copy(folder: int, entry: os.DirEntry[str]) -> None:
    status, draft = entry.stat(), f".{os.urandom(6).hex()}"
    with suppress(FileNotFoundError):
        if os.lstat(entry.name, dir_fd=folder).st_mtime_ns >= status.st_mtime_ns:
            return
    flags, mode = os.O_WRONLY | os.O_CREAT | os.O_EXCL | FILE_FLAGS, stat.S_IMODE(status.st_mode) | 0o600
    with open(entry.path, "rb") as source, open(os.open(draft, flags, mode, dir_fd=folder), "wb") as copy:
        shutil.copyfileobj(source, copy)
        copy.flush()
        os.utime(copy.fileno(), ns=(status.st_atime_ns, status.st_mtime_ns))
    os.replace(draft, entry.name, src_dir_fd=folder, dst_dir_fd=folder)


def _changed_at(folder: str) -> int:
    try:
        return os.stat(folder).st_mtime_ns
    except OSError:
        return 0


class Lending:
    """Owns the note of what `theirs` held when it was last lent to the path `rest` in `top`.

    A command finds the user's own at their path with `detour` in front.
    """

    def __init__(self, theirs: str, loan: Loan, top: str, rest: str, note: Path, detour: str) -> None:
        self._theirs = theirs
        self._loan = loan
        self._top = top
        self._names = rest.split("/")
        self._note = note
        self._detour = detour
        self._times: dict[str, int] = {}  # Of the user's folders, by their paths in the cache.

    def _is_as_noted(self) -> bool:
        is_marked = os.path.lexists(os.path.join(self._top, *self._names, _MARK))
        unchanged = (_changed_at(f"{self._theirs}/{path}") == time for path, time in self._times.items())
        return bool(self._times) and is_marked and all(unchanged)

    def is_up_to_date(self) -> bool:
        if self._is_as_noted():
            return True
        with suppress(OSError, ValueError):  # Another thread may have seen to it.
            self._times = json.loads(self._note.read_bytes())
        return self._is_as_noted()

    def bring_up_to_date(self) -> None:
        gone, listings = {path: list[os.DirEntry[str]]() for path in self._times}, self._list()
        for path, entries in (gone | listings).items():
            with suppress(OSError), opened_folder(self._top, [*self._names, *path.split("/")]) as folder:
                self._fill(folder, path, entries)
        link(self._top, "/".join([*self._names, _MARK]), ".")
        write_atomically(self._note, json.dumps(self._times).encode())

    def _list(self) -> dict[str, list[os.DirEntry[str]]]:
        """The files, links and linked folders in each folder."""
        loan, listings, count = self._loan, dict[str, list[os.DirEntry[str]]](), 0
        self._times, waiting = {}, [""]
        for path in waiting:
            self._times[path], listings[path] = _changed_at(f"{self._theirs}/{path}"), []
            for entry in entries_in(f"{self._theirs}/{path}".rstrip("/")):
                inner, count = f"{path}/{entry.name}".lstrip("/"), count + 1
                is_part = path or re.fullmatch(loan.parts, inner)
                if not is_part or entry.name.endswith(_LOCKS) or re.fullmatch(loan.left_out, inner):
                    continue
                if entry.is_dir(follow_symlinks=False) and not re.fullmatch(loan.linked, inner):
                    waiting.append(inner)
                else:
                    listings[path].append(entry)
            if count > loan.most:
                self._times = {"": self._times[""]}
                return {}
        return listings

    def _fill(self, folder: int, path: str, entries: list[os.DirEntry[str]]) -> None:
        with os.scandir(folder) as listed:
            ours = {entry.name: entry.is_symlink() for entry in listed}
        for name in ours.keys() - {entry.name for entry in entries}:  # The user may have pruned their cache.
            if ours[name] and os.readlink(name, dir_fd=folder).startswith(f"{self._detour}{self._theirs}/"):
                os.unlink(name, dir_fd=folder)
        for entry in entries:
            with suppress(OSError):
                if entry.is_file(follow_symlinks=False) and self._is_copied(path, entry):
                    _copy(folder, entry)
                elif entry.name not in ours:
                    target = os.readlink(entry.path) if entry.is_symlink() else self._detour + entry.path
                    os.symlink(target, entry.name, dir_fd=folder)

    def _is_copied(self, path: str, file: os.DirEntry[str]) -> bool:
        is_small = file.stat().st_size <= _LARGEST_COPY
        return is_small or not path or bool(re.fullmatch(self._loan.copied, f"{path}/{file.name}"))
