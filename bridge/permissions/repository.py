"""What git would obey in a folder. git itself is asked, so that we cannot read its files differently."""

import os
import re
import subprocess
from collections.abc import Callable, Mapping

from bridge.permissions.situation import Repository
from bridge.workspace.links import entries_in, small_text
from bridge.workspace.paths import is_below

_MAX_REPOSITORIES = 20
_GIT_WAIT_S = 5
_SUBMODULE_IN_INDEX = re.compile(r"(?:^|\0)160000 \w+ \d\t([^\0]+)")


def inspect_repository(
    folder: str, git: str, environment: Mapping[str, str], real_path: Callable[[str], str]
) -> Repository | None:
    """None if there is no telling. It blocks, and runs no program that the repository names."""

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
            found = ask(here, "rev-parse", "--show-toplevel", "--git-dir", "--git-common-dir", "--git-path", "hooks")
            top, own, common, hooks_folder = (real_path(os.path.join(here, path)) for path in found.splitlines())
            tops.append(top)
            keys = _own_keys(ask(here, "config", "--list", "--name-only", "--show-scope", "-z"))
            # A `.git` file can lead to any repository of the user's. A submodule's or a linked worktree's points back.
            points_back = "core.worktree" in keys or _linked_worktree(own) == top
            belongs_here = is_below(common, tops) if is_below(own, tops) else points_back
            if len(tops) > _MAX_REPOSITORIES or not is_below(here, [top]) or not belongs_here:
                return None
            settings |= keys
            hooks.update(entry.name.casefold() for entry in entries_in(hooks_folder))
            # `git status` and `git diff` go into submodules, and obey the config of each.
            submodules = _SUBMODULE_IN_INDEX.findall(ask(top, "ls-files", "--stage", "-z"))
            paths = (real_path(os.path.join(top, name)) for name in submodules)
            waiting += [path for path in paths if os.path.lexists(os.path.join(path, ".git"))]
    except subprocess.CalledProcessError as error:
        return Repository("") if not tops and b"not a git repository (or any" in error.stderr else None
    except (OSError, ValueError, subprocess.TimeoutExpired):
        return None
    return Repository(tops[0], frozenset(settings), frozenset(hooks))


def _own_keys(listing: str) -> set[str]:
    """The listing has a scope and a key for each setting. The user's own settings are trusted, and so left out."""
    fields = listing.split("\0")
    pairs = zip(fields[::2], fields[1::2], strict=False)
    return {key for scope, key in pairs if scope not in ("system", "global", "command")}


def _linked_worktree(git_folder: str) -> str:
    git_file = os.path.join(git_folder, small_text(os.path.join(git_folder, "gitdir")).strip())
    return os.path.realpath(os.path.dirname(git_file))
