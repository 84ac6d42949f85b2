"""Files with ordinary names that another program runs or obeys, because a link or a setting leads to them.

They are guarded like the names in `guarded.py`, whether or not they exist yet. It all blocks.
"""

import os
from collections.abc import Callable, Iterable, Mapping, Sequence
from contextlib import suppress
from itertools import islice

from bridge.host.programs import path_folders
from bridge.workspace.git import Git, Repository, repository_at, repository_of
from bridge.workspace.links import entries_below, is_link
from bridge.workspace.paths import is_below, links_to_server

_MAX_GUARDED_ENTRIES = 2_000
# The editor, the bridge or a hook starts these by name, with nobody having typed it.
_STARTED_BY_NAME = ("rpi", "rpi-acp-bridge", "git", "sh", "bash", "zsh", "env", "bwrap", "nsenter")


class RunLater:
    """Knows where to look. `named` gives what rpi's settings name, such as its folders of extensions."""

    def __init__(
        self, git: Git, env: Mapping[str, str], roots: Sequence[str], named: Callable[[], Iterable[str]] = tuple
    ) -> None:
        self._git = git
        self._env = env
        self._roots = roots
        self._named = named

    def through(self, guarded: str) -> list[str]:
        """The real paths to which a guarded file or folder leads."""
        folder, name = os.path.split(guarded)
        paths = self._of_git(repository_at(folder)) if name == ".git" else _links_below(guarded)
        return self._inside([guarded, *paths] if os.path.islink(guarded) else paths, folder)

    def from_outside(self) -> list[str]:
        """Those that are named by an enclosing repository, the user's own git settings, PATH or rpi."""
        roots, paths = [os.path.realpath(root) for root in self._roots], list(self._named())
        for root in roots:
            repository = repository_of(root)
            paths += self._of_git(repository) if not repository or repository.top != root else ()
        endings = ("", ".exe", ".cmd", ".bat") if os.name == "nt" else ("",)
        for folder in path_folders(self._env):
            if is_below(os.path.realpath(folder), roots):
                paths += (os.path.join(folder, name + ending) for name in _STARTED_BY_NAME for ending in endings)
        return [path for path in self._inside(paths, roots[0]) if is_below(path, roots)]

    def _of_git(self, repository: Repository | None) -> list[str]:
        settings_files, hooks = set[str](), [os.path.join(repository.shared, "hooks")] if repository else []
        with suppress(OSError):  # With no git, or with one that refuses the repository, no setting is obeyed.
            settings_files = self._git.settings_files(self._git.settings(repository))
            hooks = self._git.hook_folders(repository) if repository else []
        return [*settings_files, *hooks, *(link for folder in hooks for link in _links_below(folder))]

    def _inside(self, paths: Iterable[str], folder: str) -> list[str]:
        """A link back to the folder itself, as direnv's caches hold, must not make the whole project guarded."""
        real = (os.path.realpath(path) for path in paths if not links_to_server(path) and "\0" not in path)
        return [path for path in real if not is_below(folder, [path])]


def _links_below(folder: str) -> list[str]:
    return [entry.path for entry in islice(entries_below(folder), _MAX_GUARDED_ENTRIES) if is_link(entry)]
