"""Walking folders without following links, and reading a small file of settings. It blocks."""

import os
import stat
import sys
from collections.abc import Iterator
from itertools import islice

from bridge.workspace.paths import links_to_server, parents

_NAME_SURROGATE = 0x20000000  # This bit of a reparse tag says that the file stands for another one.


def small_text(path: str, limit: int = 1 << 20) -> str:
    """The start of a settings file, or nothing if it cannot be read."""
    if links_to_server(path) or not os.path.isfile(path):  # Opening a named pipe would wait for ever.
        return ""
    try:
        with open(path, "rb") as file:
            return file.read(limit).decode(errors="surrogateescape").replace("\0", "")
    except OSError:
        return ""


def is_link(file: os.DirEntry[str] | os.stat_result) -> bool:
    """Whether it leads elsewhere. On Windows a junction does too, but not every reparse point: OneDrive's do not."""
    if sys.platform == "win32":
        status = file if isinstance(file, os.stat_result) else file.stat(follow_symlinks=False)
        return bool(status.st_reparse_tag & _NAME_SURROGATE)
    return stat.S_ISLNK(file.st_mode) if isinstance(file, os.stat_result) else file.is_symlink()


def entries_in(folder: str) -> Iterator[os.DirEntry[str]]:
    try:
        with os.scandir(folder) as entries:
            yield from entries
    except (OSError, ValueError):
        return  # What we cannot list, a command of the same user cannot list either.


def entries_below(folder: str) -> Iterator[os.DirEntry[str]]:
    """At any depth. Links are given but not entered."""
    waiting = [] if links_to_server(folder) else [folder]
    while waiting:
        for entry in entries_in(waiting.pop()):
            yield entry
            if not is_link(entry) and entry.is_dir():
                waiting.append(entry.path)


def files_in(folder: str, most: int) -> list[str]:
    """At any depth. It is empty if there are more than `most`."""
    files = list(
        islice((each.path for each in entries_below(folder) if not each.is_dir(follow_symlinks=False)), most + 1)
    )
    return files if len(files) <= most else []


def links_in(path: str) -> dict[str, str]:
    """Where each link on the way to `path` really lies, and where it leads."""
    return {
        os.path.join(os.path.realpath(os.path.dirname(step)), os.path.basename(step)): os.path.realpath(step)
        for step in (path, *parents(path))
        if os.path.islink(step)
    }


def is_empty_folder(path: str) -> bool:
    return os.path.isdir(path) and not os.path.islink(path) and not any(entries_in(path))
