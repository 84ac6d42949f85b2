"""The one writer of the user's files. A kill or a full disk costs neither the old bytes nor the new. It all blocks.

Each path is a real one. A link on the way to it was put there since, perhaps by a running job, so none is followed.
"""

import errno
import os
import re
import stat
import sys
from contextlib import ExitStack, closing, suppress
from io import FileIO
from typing import BinaryIO, NamedTuple

from bridge.host.files import patiently
from bridge.host.no_follow import FILE_FLAGS, open_parent

# While a draft exists, its file is still whole, so any draft may be deleted. A rescue copy may be the only whole text.
_DRAFT, _RESCUE = ".rpi-draft-", ".rpi-rescue-"
_DRAFT_NAME = re.compile(re.escape(_DRAFT) + "[0-9a-f]{16}")
_COPIED_AT_ONCE = 1024 * 1024
_OPEN_FILES = "/proc/self/fd"


class Stamp(NamedTuple):
    """Differs after a file has been written or replaced."""

    inode: int
    size: int
    modified_ns: int
    changed_ns: int


class ChangedMeanwhile(Exception):
    """The file is no longer as it was when the change was worked out. Nothing was written."""


def stamp_of(status: os.stat_result) -> Stamp:
    return Stamp(status.st_ino, status.st_size, status.st_mtime_ns, status.st_ctime_ns)


def stamp_at(path: str) -> Stamp | None:
    with suppress(FileNotFoundError), open_parent(path) as (folder, name):
        return stamp_of(os.lstat(name, dir_fd=folder))
    return None


def check_unchanged(path: str, expected: Stamp | None) -> None:
    if stamp_at(path) != expected:
        raise ChangedMeanwhile


def replace(path: str, data: bytes, expected: Stamp | None) -> None:
    """Give the file these bytes, if it still has that stamp; None stands for no file. Raises `ChangedMeanwhile`."""
    if expected:
        check_unchanged(path, expected)
        _open(path, os.O_WRONLY).close()  # This refuses a read-only file, which renaming would not.
    with closing(FileDraft(path)) as draft:
        draft.write(data)
        draft.put_in_place(expected)


def remove_drafts(folder: str) -> None:
    """Those that a killed bridge has left. If one is a running bridge's, that bridge makes another."""
    with suppress(OSError):
        for name in filter(_DRAFT_NAME.fullmatch, os.listdir(folder)):
            _unlink(os.path.join(folder, name))


class FileDraft:
    """Owns the file in which a path's next content waits. Closing removes it, unless it is in place or a rescue.

    A finished draft takes the file's place in one step. Where that would part the file from its hard links, its owner
    or its attributes, the file is overwritten instead. No descriptor stays open, so there can be thousands of drafts.
    """

    def __init__(self, path: str, folder: str | None = None) -> None:
        """The draft lies in `folder`, for a path whose own folder has yet to be made."""
        self._path = path
        self._folder = folder or os.path.dirname(path)
        self._draft: str | None = None
        self._to_overwrite: bytes | None = None
        self._mode: int | None = None

    def write(self, data: bytes, *, mode: int | None = None, keep_links: bool = True) -> None:
        """Without a `mode`, the file keeps its own. On Linux the draft has no name until it is whole."""
        self._mode = mode
        with ExitStack() as cleanup:
            old = _status(self._path)
            try:
                file = cleanup.enter_context(self._create(0o600 if old or mode is not None else 0o666))
            except PermissionError:  # The file may be ours to write although its folder is not.
                if not old:
                    raise
                self._to_overwrite = data
                return
            _write_at(file, 0, data)
            if old and ((keep_links and old.st_nlink > 1) or not _copy_identity(self._path, old, file.fileno())):
                self._to_overwrite = data
            if mode is not None:
                os.chmod(self._draft or "" if sys.platform == "win32" else file.fileno(), mode)
            self._name(file)

    def copy(self, source: BinaryIO, status: os.stat_result) -> None:
        """The path is to stay as it is, but as a file of its own. `status` is that of `source`."""
        with self._create(0o600) as file:
            while data := source.read(_COPIED_AT_ONCE):
                _write_at(file, file.tell(), data)
            if not _copy_identity(self._path, status, file.fileno()):
                raise PermissionError(errno.EPERM, "it belongs to somebody else")
            if sys.platform != "win32":
                os.utime(file.fileno(), ns=(status.st_atime_ns, status.st_mtime_ns))
            self._name(file)

    def link_to(self, target: str) -> None:
        """The path is to become a symbolic link."""
        with open_parent(draft := self._new_path(_DRAFT)) as (folder, name):
            os.symlink(target, name, dir_fd=folder)
        self._draft = draft

    def put_in_place(self, expected: Stamp | None) -> None:
        """Raises `ChangedMeanwhile` unless the file still has that stamp."""

        def attempt() -> None:
            check_unchanged(self._path, expected)  # The program that had it open may have been saving it.
            if self._to_overwrite is not None:
                self._overwrite(self._to_overwrite)
            else:
                unprotect(self._path)
                self._move_to(self._path)
                self._draft = None

        patiently(attempt)

    def rescue(self) -> str:
        """Leave the content beside the file for good. Gives its name."""
        self._move_to(path := self._new_path(_RESCUE))
        self._draft = None
        return os.path.basename(path)

    def close(self) -> None:
        if self._draft:
            with suppress(FileNotFoundError):
                unprotect(self._draft)
                _unlink(self._draft)

    def _new_path(self, prefix: str) -> str:
        return os.path.join(self._folder, prefix + os.urandom(8).hex())

    def _create(self, mode: int) -> FileIO:
        with open_parent(draft := self._new_path(_DRAFT)) as (folder, name):
            descriptor = _open_nameless(folder, mode)
            if descriptor is None:
                descriptor = os.open(name, os.O_WRONLY | os.O_CREAT | os.O_EXCL | FILE_FLAGS, mode, dir_fd=folder)
                self._draft = draft
        return FileIO(descriptor, "w")

    def _name(self, file: FileIO) -> None:
        if not self._draft:
            with open_parent(draft := self._new_path(_DRAFT)) as (folder, name):
                os.link(f"{_OPEN_FILES}/{file.fileno()}", name, dst_dir_fd=folder)
            self._draft = draft

    def _move_to(self, path: str) -> None:
        assert self._draft
        with open_parent(self._draft) as (old_folder, old_name), open_parent(path) as (folder, name):
            try:
                os.replace(old_name, name, src_dir_fd=old_folder, dst_dir_fd=folder)
            except FileNotFoundError:  # Another bridge has removed the draft.
                raise ChangedMeanwhile from None
        self._draft = path

    def _overwrite(self, data: bytes) -> None:
        with _open(self._path, os.O_WRONLY) as file:
            if self._draft:
                self._move_to(self._new_path(_RESCUE))
            _make_room(file, data)
            try:
                _write_over(file, data)
            except OSError as error:
                kept, self._draft = self._draft, None
                whole = f". Its whole new text is beside it, in {os.path.basename(kept)}" if kept else ""
                raise OSError(error.errno, f"It is only partly written: {error.strerror}{whole}") from None
            if self._mode is not None and sys.platform != "win32":
                with suppress(PermissionError):  # Only its owner may change the mode, so it has not been changed.
                    os.fchmod(file.fileno(), self._mode)


def unprotect(path: str) -> None:
    """Windows neither removes nor replaces a read-only file."""
    if sys.platform == "win32" and os.path.isfile(path) and not os.path.islink(path):
        os.chmod(path, stat.S_IWRITE)


def _unlink(path: str) -> None:
    with open_parent(path) as (folder, name):
        patiently(lambda: os.unlink(name, dir_fd=folder))


def _open(path: str, flags: int) -> FileIO:
    with open_parent(path) as (folder, name):
        return FileIO(os.open(name, flags | FILE_FLAGS, dir_fd=folder), "w" if flags & os.O_WRONLY else "r")


def _status(path: str) -> os.stat_result | None:
    """None unless it is a regular file."""
    with suppress(FileNotFoundError, NotADirectoryError), open_parent(path) as (folder, name):
        if stat.S_ISREG((status := os.lstat(name, dir_fd=folder)).st_mode):
            return status
    return None


def _open_nameless(folder: int | None, mode: int) -> int | None:
    """None where the system or the file system has no such files."""
    if sys.platform == "linux" and os.path.isdir(_OPEN_FILES):
        with suppress(OSError):
            return os.open(os.curdir, os.O_WRONLY | os.O_TMPFILE, mode, dir_fd=folder)
    return None


def _copy_identity(path: str, status: os.stat_result, draft: int) -> bool:
    """Give the draft the file's owner, mode and attributes. False if it cannot be made to pass for the file."""
    try:
        if sys.platform != "win32":
            own = os.fstat(draft)
            if own.st_dev != status.st_dev:  # The file alone is mounted here, as containers do.
                return False
            if (own.st_uid, own.st_gid) != (status.st_uid, status.st_gid):
                os.fchown(draft, status.st_uid, status.st_gid)
            _copy_attributes(path, draft)  # First, because a read-only file takes none.
            os.fchmod(draft, stat.S_IMODE(status.st_mode))
    except OSError as error:
        if error.errno == errno.ENOSPC:
            raise
        return False
    return True


def _copy_attributes(path: str, draft: int) -> None:
    if sys.platform == "linux":
        try:
            attributes = os.listxattr(path, follow_symlinks=False)
        except OSError as error:
            if error.errno == errno.ENOTSUP:  # The file system has none, so none can be lost.
                return
            raise
        for attribute in attributes:
            os.setxattr(draft, attribute, os.getxattr(path, attribute, follow_symlinks=False))


def _make_room(file: FileIO, data: bytes) -> None:
    """Write the part past the old end, so that a full disk shows before any old byte is touched."""
    size = os.fstat(file.fileno()).st_size
    try:
        _write_at(file, size, data[size:])
    except OSError:
        file.truncate(size)
        raise


def _write_over(file: FileIO, data: bytes) -> None:
    _write_at(file, 0, data)
    file.truncate(len(data))


def _write_at(file: FileIO, offset: int, data: bytes) -> None:
    file.seek(offset)
    rest = memoryview(data)
    while rest:
        rest = rest[file.write(rest) :]
