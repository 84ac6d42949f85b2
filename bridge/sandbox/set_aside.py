"""Taking new guarded files out of the workspace, and putting them back. No mount can cover a name before it exists."""

import os
import shutil
import stat
import tempfile
from collections.abc import Collection
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

from bridge.host.files import make_private_folder
from bridge.host.no_follow import open_parent, set_folder_mode
from bridge.sandbox.journal import Journal
from bridge.sandbox.view import outermost, parents
from bridge.workspace.paths import is_below

_PASSING_NAME = ".rpi-acp-set-aside-"  # What a file is called while it is being moved out.


@dataclass(frozen=True)
class SetAside:
    path: Path  # Where it was made.
    kept_at: Path  # The same as `path` if it could not be moved.


@dataclass(frozen=True)
class _Known:
    inode: int
    link: str = ""  # A link's text.
    target: str = ""  # Where a link ends, if something is there.


def _look_at(path: str) -> _Known:
    status = os.lstat(path)
    if not stat.S_ISLNK(status.st_mode):
        return _Known(status.st_ino)
    return _Known(0, os.readlink(path), os.path.realpath(path) if os.path.exists(path) else "")


def open_up(folder: str, roots: Collection[str]) -> None:
    """Give back the owner's rights to a folder and its parents, which a command can take away to hide its work."""
    for step in reversed([folder, *parents(folder)]):
        with suppress(OSError):
            mode = os.lstat(step).st_mode
            if is_below(step, roots) and stat.S_ISDIR(mode) and mode & stat.S_IRWXU != stat.S_IRWXU:
                set_folder_mode(step, stat.S_IMODE(mode) | stat.S_IRWXU)


class Guard:
    """Owns the list of guarded names that are the user's, and the folder in which others are kept. It blocks."""

    def __init__(self, roots: Collection[Path], folder: Path, shared: Path) -> None:
        self._spelled_roots = roots
        self._folder = folder
        self._journal = Journal(folder, shared)
        self._known: dict[str, _Known] = {}
        self._expected: set[str] = set()

    @cached_property
    def _roots(self) -> list[str]:
        return outermost(map(os.path.realpath, self._spelled_roots))

    def undecided(self) -> list[SetAside]:
        """What earlier bridges set aside in this session, and the user has not answered about."""
        return [SetAside(*places) for places in self._journal.waiting(self._roots)]

    def note_decided(self, item: SetAside) -> None:
        self._journal.note_decided(item.kept_at.parent)

    def note_running(self, writable: Collection[str]) -> None:
        self._journal.note_running(writable, {path: known.link for path, known in self._known.items()})

    def note_all_swept(self) -> None:
        self._journal.note_all_swept()

    def is_behind(self) -> bool:
        """Whether a bridge was killed, in any thread, while its confined commands could write this workspace."""
        return self._journal.has_killed_runs(self._roots)

    def catch_up(self, paths: Collection[str]) -> list[SetAside]:
        """Set aside those of the guarded `paths` that such commands may have made."""
        moved = []
        for run in self._journal.killed_runs(self._roots):
            for path in filter(run.may_have_made, paths):
                with suppress(OSError):  # It is gone again.
                    self._known.pop(path, None)
                    moved.append(self._take_out(path))
        return moved

    def protected(self) -> list[str]:
        """The real paths of the user's guarded files."""
        return [known.target or path for path, known in self._known.items() if known.target or not known.link]

    def accept(self, paths: Collection[str]) -> None:
        """These, and no others, are the user's."""
        self._known.clear()
        self._expected.clear()
        for path in paths:
            with suppress(OSError):
                self._known[path] = _look_at(path)

    def expect(self, path: str) -> None:
        """The user has agreed to this file, and so to the folders that it needs."""
        self._expected.update(step for step in (path, *parents(path)) if not os.path.lexists(step))

    def sweep(self, paths: Collection[str]) -> list[SetAside]:
        """Set aside those of the guarded `paths` that are not the user's, and mend the user's links."""
        inodes = {known.inode for known in self._known.values() if not known.link}
        moved = []
        for path in paths:
            with suppress(OSError):  # It is gone again.
                now, known = _look_at(path), self._known.get(path)
                # Mounts protect what is known, except for links. So only the user can have replaced or renamed it.
                replaced = known and not known.link and not now.link
                renamed = not known and now.inode in inodes
                if now == known or replaced or renamed or self._was_expected(path):
                    self._known[path] = now
                else:
                    moved.append(self._take_out(path))
        for path, known in list(self._known.items()):
            self._mend_or_forget(path, known)
        return moved

    def _was_expected(self, path: str) -> bool:
        expected = path in self._expected
        self._expected.discard(path)
        return expected

    def _mend_or_forget(self, path: str, known: _Known) -> None:
        if os.path.lexists(path):
            return
        folder, name = os.path.split(path)
        if known.link:
            target = os.path.join(folder, known.link)
            if (os.path.realpath(target) if os.path.exists(target) else "") == known.target:
                with suppress(OSError), open_parent(path) as (descriptor, _):
                    os.symlink(known.link, name, dir_fd=descriptor)
                    return
        if os.access(folder, os.X_OK):  # Otherwise it may only be out of sight.
            del self._known[path]

    def _take_out(self, path: str) -> SetAside:
        """It first loses its name in one step, because moving it to another disk takes a while and may fail."""
        folder, name = os.path.split(path)
        passing = os.path.join(folder, _PASSING_NAME + os.urandom(6).hex())
        kept_at = path
        open_up(path, self._roots)
        with suppress(OSError):
            with open_parent(path) as (descriptor, _):
                os.rename(name, os.path.basename(passing), src_dir_fd=descriptor, dst_dir_fd=descriptor)
            kept_at = passing
            make_private_folder(self._folder)
            holder = tempfile.mkdtemp(dir=self._folder)
            self._journal.note_waiting(path, holder)
            kept_at = shutil.move(passing, os.path.join(holder, name))
        if kept_at == path:
            self._known[path] = _look_at(path)  # Report it once. If it is gone, this raises, and it is not reported.
        return SetAside(Path(path), Path(kept_at))

    def put_back(self, item: SetAside) -> None:
        """Raises `OSError`, and then the file stays where it is kept."""
        if item.kept_at == item.path:
            return
        path, folder = str(item.path), str(item.path.parent)
        if os.path.realpath(folder) != folder:
            raise OSError(f"{folder} has become a link")
        mended = path in self._known and self._known[path].link and item.path.is_symlink()
        if os.path.lexists(path) and not mended:
            raise FileExistsError(f"{path} exists again")
        os.makedirs(folder, exist_ok=True)
        if mended:
            os.unlink(path)
        shutil.move(item.kept_at, path)
        self._known[path] = _look_at(path)
