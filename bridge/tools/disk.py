"""Reading and replacing the very file that was judged. Everything here blocks.

Each path is a real one, with no link in it when it was judged. A link that is there now was put there since, perhaps
by a command running beside this call, so none is followed.
"""

import os
import stat
import sys
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress
from pathlib import PurePath
from typing import BinaryIO, NamedTuple

from bridge.host.files import patiently
from bridge.tools.file_calls import failing_for
from bridge.tools.tool import CallFailed
from bridge.workspace.paths import is_below

if sys.platform == "win32":
    _FILE_FLAGS = os.O_BINARY
else:
    _FILE_FLAGS = os.O_NOFOLLOW | os.O_NONBLOCK  # Opening a named pipe would otherwise wait for its other end.


class Stamp(NamedTuple):
    """Differs after a file has been written or replaced."""

    inode: int
    size: int
    modified_ns: int
    changed_ns: int


class ChangedMeanwhile(Exception):
    """The file is no longer as it was when the change was worked out. Nothing was written."""


def stamp_of(descriptor: int) -> Stamp:
    status = os.fstat(descriptor)
    return Stamp(status.st_ino, status.st_size, status.st_mtime_ns, status.st_ctime_ns)


class _Folder(NamedTuple):
    """A folder held open, so that names are looked up in it wherever it is moved. Windows has only its path."""

    descriptor: int | None
    path: str

    def entry(self, name: str) -> str:
        return os.path.join(self.path, name) if self.descriptor is None else name

    def open(self, name: str, flags: int, mode: int = 0o666) -> int:
        return os.open(self.entry(name), flags | _FILE_FLAGS, mode, dir_fd=self.descriptor)


@contextmanager
def _folder_of(path: str) -> Iterator[_Folder]:
    if os.path.normcase(os.path.realpath(path)) != os.path.normcase(path) or os.path.islink(path):
        raise CallFailed(f"{path} now leads through a link, or round in a circle. Check the path and call again.")
    with ExitStack() as opened:
        folder = _Folder(None, os.path.dirname(path))
        if sys.platform != "win32":
            for name in PurePath(folder.path).parts:
                flags = getattr(os, "O_PATH", os.O_RDONLY) | os.O_DIRECTORY
                descriptor = folder.open(name, flags)
                opened.callback(os.close, descriptor)
                folder = _Folder(descriptor, folder.path)
        yield folder


def _open_regular(folder: _Folder, path: str, flags: int) -> int:
    name = os.path.basename(path) or os.curdir
    mode = os.lstat(folder.entry(name), dir_fd=folder.descriptor).st_mode
    if stat.S_ISDIR(mode):
        raise CallFailed(f"is_directory: {path} is a folder, not a file. List it with bash.")
    if not stat.S_ISREG(mode):
        raise CallFailed(f"invalid: {path} is a device, a pipe or a socket, not a file. Use bash for it.")
    return folder.open(name, flags)


@contextmanager
def opened(path: str) -> Iterator[BinaryIO]:
    """Raises `OSError`, so that the caller can tell a missing file from other failures."""
    with _folder_of(path) as folder, open(_open_regular(folder, path, os.O_RDONLY), "rb") as file:
        yield file


def make_folders(path: str, roots: Sequence[str]) -> list[str]:
    """Create the folders that the file lacks, and return them, outermost first."""
    missing = [str(folder) for folder in reversed(PurePath(path).parents) if not os.path.lexists(folder)]
    for root in roots:
        if is_below(os.path.realpath(root), missing) and is_below(path, [os.path.realpath(root)]):
            raise CallFailed(f"The project folder {root} has been moved or deleted. Ask the user where it is now.")
    with failing_for(path):
        for each in missing:
            with _folder_of(each) as parent, suppress(FileExistsError):
                os.mkdir(parent.entry(os.path.basename(each)), dir_fd=parent.descriptor)
    return missing


def remove_empty(folders: list[str]) -> None:
    with suppress(OSError):
        for folder in reversed(folders):
            os.rmdir(folder)


def check_unchanged(path: str, expected: Stamp | None) -> None:
    with failing_for(path):
        try:
            with opened(path) as file:
                found = stamp_of(file.fileno())
        except FileNotFoundError:
            found = None
    if found != expected:
        raise ChangedMeanwhile


def replace(path: str, data: bytes, expected: Stamp | None) -> None:
    """Give the file these bytes, if it still has that stamp; None stands for no file.

    A finished draft takes the file's place in one step. Where that would part it from its hard links, its owner or
    its attributes, the file is overwritten instead, and the draft stays beside it until that is done.
    """
    name, draft_name = os.path.basename(path), f".rpi-draft-{os.urandom(6).hex()}"
    with failing_for(path), _folder_of(path) as folder, ExitStack() as cleanup:
        target = None
        if expected:
            check_unchanged(path, expected)
            # Opening it for writing is also what refuses a read-only file, which renaming would not.
            target = cleanup.enter_context(open(_open_regular(folder, path, os.O_WRONLY), "wb", buffering=0))
        try:
            descriptor = folder.open(draft_name, os.O_WRONLY | os.O_CREAT | os.O_EXCL, 0o600 if target else 0o666)
        except PermissionError:  # The file may be ours to write although its folder is not.
            if target is None:
                raise
            _overwrite(target, data)
            return
        cleanup.callback(_discard, folder, draft_name)
        with open(descriptor, "wb") as draft:
            draft.write(data)
            draft.flush()
            can_stand_in = target is None or _copy_identity(target.fileno(), descriptor)
        if target and not can_stand_in:
            check_unchanged(path, expected)
            _overwrite(target, data)
            return
        if target:
            target.close()  # Windows does not replace a file that is open.

        def put_in_place() -> None:
            check_unchanged(path, expected)  # The program that had it open may have been saving it.
            inside = {"src_dir_fd": folder.descriptor, "dst_dir_fd": folder.descriptor}
            os.replace(folder.entry(draft_name), folder.entry(name), **inside)

        patiently(put_in_place)


def _discard(folder: _Folder, name: str) -> None:
    with suppress(FileNotFoundError):
        os.unlink(folder.entry(name), dir_fd=folder.descriptor)


def _copy_identity(source: int, draft: int) -> bool:
    """Give the draft the file's owner, mode and attributes. False if it cannot be made to pass for the file."""
    status = os.fstat(source)
    if status.st_nlink > 1:
        return False
    try:
        if sys.platform != "win32":
            own = os.fstat(draft)
            if (own.st_uid, own.st_gid, own.st_dev) != (status.st_uid, status.st_gid, status.st_dev):
                os.fchown(draft, status.st_uid, status.st_gid)
            os.fchmod(draft, stat.S_IMODE(status.st_mode))
            if own.st_dev != status.st_dev:  # The file alone is mounted here, as containers do.
                return False
        if sys.platform == "linux":
            for attribute in os.listxattr(source):
                os.setxattr(draft, attribute, os.getxattr(source, attribute))
    except OSError:
        return False
    return True


def _overwrite(file: BinaryIO, data: bytes) -> None:
    """The part past the old end goes first, so that a full disk shows before any old byte is touched."""

    def write_at(offset: int, rest: memoryview) -> None:
        file.seek(offset)
        while rest:
            rest = rest[file.write(rest) :]

    size = os.fstat(file.fileno()).st_size
    try:
        write_at(size, memoryview(data)[size:])
    except OSError:
        file.truncate(size)
        raise
    write_at(0, memoryview(data)[:size])
    file.truncate(len(data))
