"""Reaching a file without following a link. Everything here blocks.

A command that is still running can swap a folder for a link at any moment, and so aim our write at any file.
"""

import errno
import os
import stat
import sys
from collections.abc import Iterator
from contextlib import contextmanager

if sys.platform == "win32":
    FILE_FLAGS, FOLDER_FLAGS = os.O_BINARY, 0
else:
    FILE_FLAGS = os.O_NOFOLLOW | os.O_NONBLOCK  # Opening a named pipe would otherwise wait for its other end.
    FOLDER_FLAGS = os.O_DIRECTORY | os.O_NOFOLLOW

if sys.platform == "darwin":

    def _open_folder(path: str) -> int:
        """In one step. Opening each folder on the way would count as reading it, which macOS may ask the user about."""
        return os.open(path, os.O_DIRECTORY | os.O_NOFOLLOW_ANY)

elif sys.platform != "win32":

    def _open_folder(path: str) -> int:
        flags = FOLDER_FLAGS | os.O_PATH  # With O_PATH, a folder need not be readable.
        folder = os.open("/", flags)
        for part in filter(None, path.split("/")):
            try:
                inner = os.open(part, flags, dir_fd=folder)
            finally:
                os.close(folder)
            folder = inner
        return folder


@contextmanager
def open_parent(path: str) -> Iterator[tuple[int | None, str]]:
    """The `dir_fd` and the name by which to reach an absolute path. Raises `OSError` if a link lies on the way.

    Windows has no `dir_fd`. There the way is only checked, and the name is the whole path.
    """
    parent, name = os.path.split(path)
    if sys.platform == "win32":
        if os.path.normcase(os.path.realpath(parent)) != os.path.normcase(parent):
            raise NotADirectoryError(errno.ENOTDIR, "a link lies on the way to it")
        yield None, path
    else:
        folder = _open_folder(parent)
        try:
            yield folder, name
        finally:
            os.close(folder)


def set_folder_mode(path: str, mode: int) -> None:
    """Windows' folders have no mode."""
    if sys.platform != "win32":
        with open_parent(path) as (parent, name):
            try:
                folder = os.open(name, FOLDER_FLAGS, dir_fd=parent)
            except PermissionError:  # A link fails in another way, so this is a folder that may not be read.
                os.chmod(name, mode, dir_fd=parent)
                return
            try:
                os.fchmod(folder, mode)
            finally:
                os.close(folder)


def read_file(name: str, limit: int, folder: int | None = None) -> bytes:
    """Raises `OSError` for anything but a regular file of at most `limit` bytes."""
    with open(name, "rb", 0, opener=lambda path, flags: os.open(path, flags | FILE_FLAGS, dir_fd=folder)) as file:
        status = os.fstat(file.fileno())
        if not stat.S_ISREG(status.st_mode) or status.st_size > limit:
            raise OSError(errno.EINVAL, "not a regular file of the expected size")
        return file.read()
