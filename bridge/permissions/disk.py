"""The real disk, as the policy asks about it. Every call may wait."""

import os
import re
import stat
import subprocess
from collections.abc import Mapping, Sequence
from contextlib import suppress
from itertools import islice

from bridge.permissions.situation import Repository, Survey
from bridge.workspace.guarded import is_guarded, is_secret, is_secret_folder
from bridge.workspace.links import entries_below, entries_in, files_run_through, is_link, small_text
from bridge.workspace.paths import is_below, links_to_server

MAX_ENTRIES = 200_000
_MAX_LINKS = 40
_MAX_REPOSITORIES = 20
_GIT_WAIT_S = 5
# These are large, and a key in a published package is a fixture for its tests.
_OTHER_PEOPLES = ("node_modules", "site-packages", ".git")


class LocalDisk:
    def real_path(self, path: str) -> str:
        if os.name == "nt":
            with suppress(OSError, ValueError):
                if not links_to_server(path):
                    return os.path.realpath(path)
            return f"\0{path}"  # It lies in no folder, and so outside all bounds.
        # `os.path.realpath` would follow /proc/self, which leads elsewhere for a command than it does for us.
        real, links = "/", 0
        names = path.split("/")[::-1]
        while names:
            real = os.path.normpath(os.path.join(real, names.pop()))
            if links > _MAX_LINKS:
                return f"\0{path}"
            if real in ("/proc", "/dev/fd"):
                return "/".join([real, *reversed(names)])
            if os.path.islink(real):
                target = os.readlink(real)
                names += target.split("/")[::-1]
                real, links = "/" if target.startswith("/") else os.path.dirname(real), links + 1
        return real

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

    def survey(self, folder: str) -> Survey | None:
        secrets, links, skipped = [], [], []
        for count, entry in enumerate(entries_below(folder, _OTHER_PEOPLES)):
            if count == MAX_ENTRIES:
                return None
            if is_link(entry):
                links.append(entry.path)
            elif entry.name in _OTHER_PEOPLES and entry.is_dir():
                skipped.append(entry.path)
            elif is_secret_folder(entry.name) if entry.is_dir() else is_secret(entry.name):
                secrets.append(entry.path)
        return Survey(secrets, links, skipped)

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
        """git itself is asked, in ways that run nothing, so that we cannot read its files differently."""

        def ask(folder: str, *arguments: str) -> str:
            answer = subprocess.run(
                [git, "-C", folder, "-c", "core.fsmonitor=", *arguments],
                env={**environment, "LC_ALL": "C", "GIT_NO_LAZY_FETCH": "1", "GIT_ALLOW_PROTOCOL": ""},
                stdin=subprocess.DEVNULL,
                capture_output=True,
                timeout=_GIT_WAIT_S,
                check=True,
                creationflags=getattr(subprocess, "CREATE_NO_WINDOW", 0),
            )
            return os.fsdecode(answer.stdout)

        tops: list[str] = []
        settings: set[str] = set()
        hooks: set[str] = set()
        waiting = [folder]
        try:
            while waiting:
                here = waiting.pop()
                found = ask(
                    here, "rev-parse", "--show-toplevel", "--git-dir", "--git-common-dir", "--git-path", "hooks"
                )
                top, own, common, hooks_folder = (self.real_path(os.path.join(here, p)) for p in found.splitlines())
                tops.append(top)
                listed = ask(here, "config", "--list", "--name-only", "--show-scope", "-z").split("\0")
                pairs = zip(listed[::2], listed[1::2], strict=False)
                keys = {key for scope, key in pairs if scope not in ("system", "global", "command")}
                # A `.git` file can lead to any repository of the user's. One that belongs here names this folder.
                belongs = is_below(common, tops) if is_below(own, tops) else "core.worktree" in keys or _names(own, top)
                if len(tops) > _MAX_REPOSITORIES or not is_below(here, [top]) or not belongs:
                    return None
                settings |= keys
                hooks.update(entry.name.casefold() for entry in entries_in(hooks_folder))
                # `git status` and `git diff` go into submodules, and obey the config of each.
                inner = re.findall(r"(?:^|\0)160000 \w+ \d\t([^\0]+)", ask(top, "ls-files", "--stage", "-z"))
                paths = (self.real_path(os.path.join(top, name)) for name in inner)
                waiting += [path for path in paths if os.path.lexists(os.path.join(path, ".git"))]
        except subprocess.CalledProcessError as error:
            return Repository("") if not tops and b"not a git repository (or any" in error.stderr else None
        except (OSError, ValueError, subprocess.TimeoutExpired):
            return None
        return Repository(tops[0], frozenset(settings), frozenset(hooks))


def _names(git_folder: str, worktree: str) -> bool:
    named = os.path.join(git_folder, small_text(os.path.join(git_folder, "gitdir")).strip())
    return os.path.realpath(os.path.dirname(named)) == worktree
