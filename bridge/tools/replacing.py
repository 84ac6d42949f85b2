"""Giving a file new bytes, so that a kill or a full disk costs neither the old text nor the new. All of it blocks."""

import errno
import os
import re
import stat
import sys
from contextlib import ExitStack, closing, suppress
from io import FileIO

from bridge.host.files import patiently
from bridge.host.no_follow import FILE_FLAGS
from bridge.tools import disk
from bridge.tools.disk import ChangedMeanwhile, Stamp
from bridge.tools.file_calls import failing_for
from bridge.tools.tool import CallFailed

# While a draft exists, its file is still whole, so any draft may be deleted. A rescue copy stands beside a file that is
# being overwritten, and may be the only whole text. So could the drafts of earlier versions, which have 12 digits.
_DRAFT, _RESCUE = ".rpi-draft-", ".rpi-rescue-"
_DRAFT_NAME = re.compile(re.escape(_DRAFT) + "[0-9a-f]{16}")
_OPEN_FILES = "/proc/self/fd"


def replace(path: str, data: bytes, expected: Stamp | None) -> None:
    """Give the file these bytes, if it still has that stamp; None stands for no file. Raises `ChangedMeanwhile`.

    A finished draft takes the file's place in one step. Where that would part the file from its hard links, its owner
    or its attributes, it is overwritten instead.
    """
    with failing_for(path), disk.parent_of(path) as (folder, name), ExitStack() as cleanup:
        target = None
        if expected:
            disk.check_unchanged(path, expected)
            # Opening it for writing is also what refuses a read-only file, which renaming would not.
            target = cleanup.enter_context(FileIO(disk.open_regular(path, os.O_WRONLY), "w"))
        try:
            draft = cleanup.enter_context(closing(_Draft(folder, name, 0o600 if target else 0o666)))
        except PermissionError:  # The file may be ours to write although its folder is not.
            if target is None:
                raise
            _make_room(target, data)
            _overwrite(target, data)
            return
        _write_at(draft.file, 0, data)
        if target and not _copy_identity(target.fileno(), draft.file.fileno()):
            disk.check_unchanged(path, expected)
            _overwrite_beside_rescue(path, target, data, draft)
            return
        if target:
            target.close()  # Windows does not replace a file that is open.

        def put_in_place() -> None:
            disk.check_unchanged(path, expected)  # The program that had it open may have been saving it.
            draft.take_place(of_existing=target is not None)

        patiently(put_in_place)


def remove_drafts_beside(path: str) -> None:
    """Those that a killed bridge has left. If one is a running bridge's, that bridge makes another."""
    with suppress(OSError, CallFailed), disk.parent_of(path) as (folder, name):
        for draft in filter(_DRAFT_NAME.fullmatch, os.listdir(os.path.dirname(path))):
            os.unlink(_beside(name, draft), dir_fd=folder)


class _Draft:
    """Owns the file to which the new bytes go first. Closing removes it, unless it is in place or has been kept.

    On Linux it has no name while it is written, so a kill leaves nothing of it.
    """

    def __init__(self, folder: int | None, target: str, mode: int) -> None:
        """`folder` and `target` are as `open_parent` gives them."""
        self._folder = folder
        self._target = target
        self._name: str | None = None
        descriptor = _open_nameless(folder, mode)
        if descriptor is None:
            self._name = self._new_name(_DRAFT)
            descriptor = os.open(self._name, os.O_WRONLY | os.O_CREAT | os.O_EXCL | FILE_FLAGS, mode, dir_fd=folder)
        self.file = FileIO(descriptor, "w")

    def take_place(self, *, of_existing: bool) -> None:
        if of_existing and self._name is None:  # Only a rename can replace a file, and a rename needs a name.
            self._move_to(self._new_name(_DRAFT))
        self._move_to(self._target)
        self.keep()

    def become_rescue(self) -> str:
        """Gives the new name."""
        self._move_to(name := self._new_name(_RESCUE))
        return os.path.basename(name)

    def keep(self) -> None:
        self._name = None

    def close(self) -> None:
        try:
            self.file.close()
        finally:
            if self._name:
                with suppress(FileNotFoundError):
                    os.unlink(self._name, dir_fd=self._folder)

    def _new_name(self, prefix: str) -> str:
        return _beside(self._target, prefix + os.urandom(8).hex())

    def _move_to(self, name: str) -> None:
        try:
            if self._name is None:
                os.link(f"{_OPEN_FILES}/{self.file.fileno()}", name, dst_dir_fd=self._folder)
            else:
                self.file.close()  # Windows does not rename a file that is open.
                os.replace(self._name, name, src_dir_fd=self._folder, dst_dir_fd=self._folder)
        except (FileExistsError, FileNotFoundError):  # Another program has made the file, or removed the draft.
            raise ChangedMeanwhile from None
        self._name = name


def _beside(name: str, other: str) -> str:
    """On Windows, a name that `open_parent` gives is a whole path."""
    return os.path.join(os.path.dirname(name), other)


def _open_nameless(folder: int | None, mode: int) -> int | None:
    """None where the system or the file system has no such files."""
    if sys.platform == "linux" and os.path.isdir(_OPEN_FILES):
        with suppress(OSError):
            return os.open(os.curdir, os.O_WRONLY | os.O_TMPFILE, mode, dir_fd=folder)
    return None


def _copy_identity(source: int, draft: int) -> bool:
    """Give the draft the file's owner, mode and attributes. False if it cannot be made to pass for the file."""
    status = os.fstat(source)
    if status.st_nlink > 1:
        return False
    try:
        if sys.platform != "win32":
            own = os.fstat(draft)
            if own.st_dev != status.st_dev:  # The file alone is mounted here, as containers do.
                return False
            if (own.st_uid, own.st_gid) != (status.st_uid, status.st_gid):
                os.fchown(draft, status.st_uid, status.st_gid)
            os.fchmod(draft, stat.S_IMODE(status.st_mode))
        _copy_attributes(source, draft)
    except OSError:
        return False
    return True


def _copy_attributes(source: int, draft: int) -> None:
    if sys.platform == "linux":
        try:
            attributes = os.listxattr(source)
        except OSError as error:
            if error.errno == errno.ENOTSUP:  # The file system has none, so none can be lost.
                return
            raise
        for attribute in attributes:
            os.setxattr(draft, attribute, os.getxattr(source, attribute))


def _overwrite_beside_rescue(path: str, target: FileIO, data: bytes, draft: _Draft) -> None:
    rescue = draft.become_rescue()
    _make_room(target, data)
    try:
        _overwrite(target, data)
    except OSError as error:
        draft.keep()
        raise CallFailed(
            f"{path} is only partly written: {error.strerror}. Its whole new text is beside it, in {rescue}. "
            "Tell the user."
        ) from None


def _make_room(file: FileIO, data: bytes) -> None:
    """Write the part past the old end, so that a full disk shows before any old byte is touched."""
    size = os.fstat(file.fileno()).st_size
    try:
        _write_at(file, size, data[size:])
    except OSError:
        file.truncate(size)
        raise


def _overwrite(file: FileIO, data: bytes) -> None:
    _write_at(file, 0, data)
    file.truncate(len(data))


def _write_at(file: FileIO, offset: int, data: bytes) -> None:
    file.seek(offset)
    rest = memoryview(data)
    while rest:
        rest = rest[file.write(rest) :]
