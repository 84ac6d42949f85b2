"""Walking folders without following links, and finding the ordinary files that a guarded name leads to. It blocks."""

import os
import re
import stat
import sys
from collections.abc import Iterator, Sequence
from itertools import islice

from bridge.workspace.paths import links_to_server

_MAX_GUARDED_ENTRIES = 2_000
_NAME_SURROGATE = 0x20000000  # This bit of a reparse tag says that the file stands for another one.
_HOOKS_PATH = re.compile(r'^[ \t]*hookspath[ \t]*=[ \t]*"?([^"\r\n]+)', re.IGNORECASE | re.MULTILINE)


def files_run_through(guarded: str) -> list[str]:
    """The links inside a guarded folder, and for `.git` its folders of hooks. The caller resolves them."""
    inside, hooks = guarded, []
    if os.path.basename(guarded) == ".git":  # The rest of it is large, and nothing is run from there.
        inside = os.path.join(guarded, "hooks")
        hooks = [inside, *(os.path.join(os.path.dirname(guarded), path) for path in _hooks_paths(guarded))]
    return hooks + [entry.path for entry in islice(entries_below(inside), _MAX_GUARDED_ENTRIES) if is_link(entry)]


def _hooks_paths(git_folder: str) -> list[str]:
    return [path.strip() for path in _HOOKS_PATH.findall(small_text(os.path.join(git_folder, "config")))]


def small_text(path: str) -> str:
    """The start of a settings file, or nothing if it cannot be read."""
    if links_to_server(path) or not os.path.isfile(path):  # Opening a named pipe would wait for ever.
        return ""
    try:
        with open(path, "rb") as file:
            return file.read(1 << 20).decode(errors="replace").replace("\0", "")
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


def entries_below(folder: str, skipped: Sequence[str] = ()) -> Iterator[os.DirEntry[str]]:
    """At any depth. Links, and folders with a name in `skipped`, are given but not entered."""
    waiting = [] if links_to_server(folder) else [folder]
    while waiting:
        for entry in entries_in(waiting.pop()):
            yield entry
            if not is_link(entry) and entry.is_dir() and entry.name not in skipped:
                waiting.append(entry.path)
