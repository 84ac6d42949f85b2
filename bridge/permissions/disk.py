"""The real disk, as the policy asks about it. Every call may wait."""

import errno
import os
import re
import stat
from collections.abc import Mapping, Sequence
from contextlib import suppress
from itertools import islice
from pathlib import Path

from bridge.host.inotify import FolderWatch
from bridge.host.no_follow import open_parent, read_file
from bridge.permissions.places import unresolved
from bridge.permissions.repository import inspect_repository
from bridge.permissions.situation import FoundBelow, GitFacts
from bridge.workspace.git import Git, repository_at
from bridge.workspace.guarded import is_guarded
from bridge.workspace.links import entries_in, small_text
from bridge.workspace.paths import links_to_server
from bridge.workspace.run_later import RunLater
from bridge.workspace.survey import Survey, TooManyFolders
from bridge.workspace.tokens import without_tokens

MAX_ENTRIES, MAX_FOLDERS = 200_000, 30_000
_MAX_LINKS = 40
_MAX_TEXT_BYTES = 100_000
_IGNORE_FILES = (".gitignore", ".ignore", ".rgignore", ".git/info/exclude")
_UNIGNORED_NAME = re.compile(r"^\ufeff?!(?:.*/)?([^/\s][^/\n]*)", re.MULTILINE)


class LocalDisk:
    def __init__(self, git: Git, run_later: RunLater) -> None:
        self._git = git
        self._run_later = run_later

    @classmethod
    def of(cls, env: Mapping[str, str], roots: Sequence[str]) -> "LocalDisk":
        git = Git(env, roots)
        return cls(git, RunLater(git, env, roots))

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

    def found_below(self, folder: str) -> FoundBelow | None:
        survey = Survey(lambda path: False, FolderWatch(wanted=False))
        try:
            survey.refresh([] if links_to_server(folder) else [folder], limit=MAX_FOLDERS)
        except TooManyFolders:
            return None
        settings = (os.path.join(path, "config") for path in survey.paths("guarded") if path.endswith(".git"))
        secrets = [*survey.paths("secret_file"), *survey.paths("secret_folder"), *filter(self.holds_token, settings)]
        return FoundBelow(secrets, survey.paths("link"))

    def holds_token(self, path: str) -> bool:
        return without_tokens(text := small_text(path)) != text

    def unignored(self, folder: str) -> list[str]:
        files = (above / name for above in (Path(folder), *Path(folder).parents) for name in _IGNORE_FILES)
        names = (name.strip() for file in files for name in _UNIGNORED_NAME.findall(small_text(str(file))))
        # Braces, brackets and escapes do not mean the same to every program, so such a pattern may match anything.
        return ["*" if re.search(r"[{}\[\]\\]", name) else name for name in names]

    def run_through(self, folder: str) -> list[str]:
        guarded = (entry.path for entry in entries_in(folder) if is_guarded(entry.name))
        return [path for name in guarded for path in self._run_later.through(name)]

    def run_from_outside(self) -> list[str]:
        return self._run_later.from_outside()

    def repository(self, folder: str) -> GitFacts | None:
        return inspect_repository(folder, self._git, self.real_path)

    def committed(self, paths: Sequence[str]) -> set[str]:
        return self._git.committed_among(paths)

    def has_filtered_files(self, top: str) -> bool:
        with suppress(OSError):
            keys = (each.key for each in self._git.settings(repository_at(top)) if each.key.startswith("filter."))
            specs = [f":(attr:filter={name})" for name in {key[len("filter.") : key.rindex(".")] for key in keys}]
            return bool(specs and self._git.entries(top, "ls-files", "-coz", "--exclude-standard", "--", *specs))
        return True

    def unstaged(self, top: str, paths: Sequence[str], *, with_new: bool) -> list[str] | None:
        with suppress(OSError):
            return self._git.entries(top, "ls-files", "-moz" if with_new else "-mz", "--exclude-standard", "--", *paths)
        return None

    def text(self, path: str) -> str | None:
        with suppress(OSError), open_parent(path) as (folder, name):
            return os.fsdecode(read_file(name, _MAX_TEXT_BYTES, folder))
        return None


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
