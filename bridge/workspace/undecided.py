"""New guarded files that a confined command may have made, until the user says what becomes of them. It all blocks.

They belong to the project and not to a thread, so any thread can ask, and deleting one takes none of them along.
"""

import os
import shutil
import stat
import tempfile
from collections.abc import Collection
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from bridge.host.files import make_private_folder, write_atomically
from bridge.host.no_follow import open_parent, set_folder_mode
from bridge.workspace.paths import is_below, parents

_PASSING_NAME = ".rpi-acp-set-aside-"  # What a file is called while it is being moved out.


class UndecidedFile(NamedTuple):
    path: str  # Where it was made.
    holder: Path  # The folder in which it is kept if it has been set aside. A note beside that holds `path`.

    @property
    def kept_at(self) -> Path:
        return self.holder / os.path.basename(self.path)

    @property
    def is_set_aside(self) -> bool:
        return os.path.lexists(self.kept_at)

    @property
    def note(self) -> Path:
        return self.holder.with_suffix(".waiting")


def open_up(folder: str, roots: Collection[str]) -> None:
    """Give back the owner's rights to a folder and its parents, which a command can take away to hide its work."""
    for step in reversed([folder, *parents(folder)]):
        with suppress(OSError):
            mode = os.lstat(step).st_mode
            if is_below(step, roots) and stat.S_ISDIR(mode) and mode & stat.S_IRWXU != stat.S_IRWXU:
                set_folder_mode(step, stat.S_IMODE(mode) | stat.S_IRWXU)


class Undecided:
    """Owns the notes about those that lie in `roots`. All threads share `folder`."""

    def __init__(self, folder: Path, roots: Collection[str]) -> None:
        self._folder = folder
        self._roots = roots

    def files(self) -> list[UndecidedFile]:
        found = []
        for note in sorted(self._folder.glob("*.waiting")):
            with suppress(OSError):  # Another thread has just had its answer.
                file = UndecidedFile(os.fsdecode(note.read_bytes()), note.with_suffix(""))
                if not (file.is_set_aside or os.path.lexists(file.path)):
                    self.forget(file)
                elif is_below(file.path, self._roots):
                    found.append(file)
        return sorted(found)

    def add(self, path: str) -> UndecidedFile:
        """It stays where it is. Raises `OSError`."""
        if known := next((each for each in self.files() if each.path == path and not each.is_set_aside), None):
            return known
        make_private_folder(self._folder)
        file = UndecidedFile(path, Path(tempfile.mkdtemp(dir=self._folder)))
        write_atomically(file.note, os.fsencode(path))
        return file

    def set_aside(self, file: UndecidedFile) -> None:
        """Raises `OSError`. It first loses its name in one step, because moving it to another disk takes a while."""
        passing = os.path.join(os.path.dirname(file.path), _PASSING_NAME + os.urandom(6).hex())
        open_up(file.path, self._roots)
        with open_parent(file.path) as (folder, name):
            os.rename(name, os.path.basename(passing), src_dir_fd=folder, dst_dir_fd=folder)
            try:
                shutil.move(passing, file.kept_at)
            except OSError:
                os.rename(os.path.basename(passing), name, src_dir_fd=folder, dst_dir_fd=folder)
                shutil.rmtree(file.kept_at, ignore_errors=True)
                raise

    def put_back(self, file: UndecidedFile) -> None:
        """Raises `OSError`, and then the file stays where it is kept. Only a link, which we mended, is replaced."""
        folder = os.path.dirname(file.path)
        if os.path.realpath(folder) != folder:
            raise OSError(f"{folder} has become a link")
        if os.path.islink(file.path):
            os.unlink(file.path)
        elif os.path.lexists(file.path):
            raise FileExistsError(f"{file.path} exists again")
        os.makedirs(folder, exist_ok=True)
        shutil.move(file.kept_at, file.path)

    def forget(self, file: UndecidedFile) -> None:
        """What has been set aside stays in its holder."""
        with suppress(OSError):
            file.note.unlink()
            file.holder.rmdir()

    def take_over(self, session_folder: Path) -> None:
        """A stored session may have these in its own folder."""
        for note in (session_folder / ".sandbox" / "set-aside").glob("*.waiting"):
            make_private_folder(self._folder)
            for part in filter(os.path.lexists, (note.with_suffix(""), note)):
                shutil.move(part, self._folder)
