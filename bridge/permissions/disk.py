"""The real disk, as the policy asks about it. Every call may wait."""

import errno
import fnmatch
import os
import re
import stat
from collections.abc import Mapping, Sequence
from contextlib import suppress
from itertools import islice
from pathlib import Path

from bridge.permissions.places import unresolved
from bridge.permissions.repository import inspect_repository
from bridge.permissions.situation import Repository, Survey
from bridge.workspace.guarded import PACKAGE_FOLDERS, is_guarded, is_secret, is_secret_folder
from bridge.workspace.links import entries_below, entries_in, files_run_through, is_link, small_text
from bridge.workspace.named_paths import MADE_AGAIN
from bridge.workspace.paths import is_below, links_to_server

MAX_ENTRIES = 200_000
_MAX_LINKS = 40
_NOT_SEARCHED = (*PACKAGE_FOLDERS, ".git")  # A search for secrets skips these, which are large.
_IGNORE_FILES = (".gitignore", ".ignore", ".rgignore", ".git/info/exclude")
_UNIGNORED_NAME = re.compile(r"^\ufeff?!(?:.*/)?([^/\s][^/\n]*)", re.MULTILINE)


class LocalDisk:
    def real_path(self, path: str) -> str:
        if os.name == "nt":
            with suppress(OSError, ValueError):
                if not links_to_server(path):
                    return os.path.realpath(path)
            return unresolved(path)
        return _posix_real_path(path)

    def exists(self, path: str) -> bool:
        return links_to_server(path) or os.path.lexists(path)

    def is_folder(self, path: str) -> bool:
        return not links_to_server(path) and os.path.isdir(path)

    def size(self, path: str) -> int:
        try:
            return os.lstat(path).st_size
        except (OSError, ValueError):
            return 0

    def has_other_names(self, path: str) -> bool:
        try:
            status = os.stat(path)
        except (OSError, ValueError):
            return False
        return stat.S_ISREG(status.st_mode) and status.st_nlink > 1

    def names_in(self, folder: str) -> list[str] | None:
        if links_to_server(folder):
            return None
        names = [entry.name for entry in islice(entries_in(folder), MAX_ENTRIES + 1)]
        return names if len(names) <= MAX_ENTRIES else None

    def find_program(self, name: str, folders: Sequence[str]) -> str | None:
        endings = ("", ".exe", ".com", ".cmd", ".bat") if os.name == "nt" else ("",)
        paths = (os.path.join(folder, name + ending) for folder in folders for ending in endings)
        return next((path for path in paths if os.path.isfile(path) and os.access(path, os.X_OK)), None)

    def survey(self, folder: str) -> Survey | None:
        secrets, links, skipped = [], [], []
        for count, entry in enumerate(entries_below(folder, _NOT_SEARCHED)):
            if count == MAX_ENTRIES:
                return None
            if is_link(entry):
                links.append(entry.path)
            elif entry.name in _NOT_SEARCHED and entry.is_dir():
                skipped.append(entry.path)
            elif is_secret_folder(entry.name) if entry.is_dir() else is_secret(entry.name):
                secrets.append(entry.path)
        return Survey(secrets, links, skipped)

    def found_below(self, folder: str, patterns: tuple[str, ...]) -> list[str] | None:
        wanted, found = re.compile("|".join(map(fnmatch.translate, patterns))), []
        for count, entry in enumerate(entries_below(folder, [MADE_AGAIN])):
            if count == MAX_ENTRIES:
                return None
            if entry.name != MADE_AGAIN and wanted.match(entry.name):
                found.append(entry.path)
        return found

    def unignored(self, folder: str) -> list[str]:
        files = (above / name for above in (Path(folder), *Path(folder).parents) for name in _IGNORE_FILES)
        names = (name.strip() for file in files for name in _UNIGNORED_NAME.findall(small_text(str(file))))
        # Braces, brackets and escapes do not mean the same to every program, so such a pattern may match anything.
        return ["*" if re.search(r"[{}\[\]\\]", name) else name for name in names]

    def toolchains(self, environment: Mapping[str, str], home: str) -> list[str]:
        from bridge.sandbox.toolchains import find_toolchains  # Only a machine with a sandbox gets here.

        # A folder on PATH can be the home folder itself, which the sandbox hides all the same.
        paths = map(self.real_path, find_toolchains(environment, home))
        return [path for path in paths if not is_below(self.real_path(home), [path])]

    def guarded_targets(self, folder: str) -> list[str]:
        targets = []
        for entry in entries_in(folder):
            if is_guarded(entry.name):
                targets += files_run_through(entry.path)
                if is_link(entry):
                    targets.append(entry.path)
        # A link back to the folder itself, as direnv's caches hold, must not make the whole project guarded.
        return [real for real in map(self.real_path, targets) if not is_below(folder, [real])]

    def repository(self, folder: str, git: str, environment: Mapping[str, str]) -> Repository | None:
        return inspect_repository(folder, git, environment, self.real_path)


def _posix_real_path(path: str) -> str:
    """`os.path.realpath` would follow /proc/self, which leads elsewhere for a command than it does for us."""
    ahead, names = path.split("/")[::-1], list[str]()
    existing = links = 0  # The first `existing` of the names are on the disk. Below a missing one there is no link.
    while ahead:
        name = ahead.pop()
        if name == "..":
            del names[-1:]
            existing = min(existing, len(names))
        elif name not in ("", "."):
            names.append(name)
        if len(names) != existing + 1:
            continue
        here = "/" + "/".join(names)
        if here in ("/proc", "/dev/fd"):
            return "/".join([here, *reversed(ahead)])
        try:
            target = os.readlink(here) if stat.S_ISLNK(os.lstat(here).st_mode) else None
        except (OSError, ValueError) as error:
            if isinstance(error, OSError) and error.errno == errno.ENAMETOOLONG:  # A command may get there by a link.
                return unresolved(path)
            continue
        if target is None:
            existing += 1
        elif (links := links + 1) > _MAX_LINKS:
            return unresolved(path)
        else:
            ahead += target.split("/")[::-1]
            names = [] if target.startswith("/") else names[:-1]
            existing = len(names)
    return "/" + "/".join(names)
