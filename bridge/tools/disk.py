"""Opening the very file that was judged. Everything here blocks.

Each path is a real one, with no link in it when it was judged. A link that is there now was put there since, perhaps
by a job that is running, so none is followed.
"""

import os
import stat
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import PurePath
from typing import BinaryIO

from bridge.host.no_follow import FILE_FLAGS, open_parent
from bridge.tools.file_calls import failing_for
from bridge.tools.tool import CallFailed
from bridge.workspace.paths import is_below


@contextmanager
def parent_of(path: str) -> Iterator[tuple[int | None, str]]:
    """`open_parent`, with a failure that tells the model of the link."""
    if os.path.normcase(os.path.realpath(path)) != os.path.normcase(path) or os.path.islink(path):
        raise CallFailed(f"{path} now leads through a link, or round in a circle. Check the path and call again.")
    with open_parent(path) as (folder, name):
        yield folder, name or os.curdir  # The root folder has no name.


def opened(path: str) -> BinaryIO:
    """Raises `OSError`, so that the caller can tell a missing file from other failures."""
    with parent_of(path) as (folder, name):
        mode = os.lstat(name, dir_fd=folder).st_mode
        if stat.S_ISDIR(mode):
            raise CallFailed(f"is_directory: {path} is a folder, not a file. List it with bash.")
        if not stat.S_ISREG(mode):
            raise CallFailed(f"invalid: {path} is a device, a pipe or a socket, not a file. Use bash for it.")
        return open(os.open(name, os.O_RDONLY | FILE_FLAGS, dir_fd=folder), "rb")


def make_folders(path: str, roots: Sequence[str]) -> list[str]:
    """Create the folders that the file lacks, and return them, outermost first."""
    missing = [str(parent) for parent in reversed(PurePath(path).parents) if not os.path.lexists(parent)]
    for root in roots:
        if is_below(os.path.realpath(root), missing) and is_below(path, [os.path.realpath(root)]):
            raise CallFailed(f"The project folder {root} has been moved or deleted. Ask the user where it is now.")
    with failing_for(path):
        for each in missing:
            with parent_of(each) as (folder, name), suppress(FileExistsError):
                os.mkdir(name, dir_fd=folder)
    return missing


def remove_empty(folders: list[str]) -> None:
    with suppress(OSError):
        for folder in reversed(folders):
            os.rmdir(folder)
