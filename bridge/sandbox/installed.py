"""What a confined command is shown of the machine, besides the workspace: programs, and their settings."""

import os
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence

from bridge.host.programs import path_folders
from bridge.sandbox import settings, toolchains
from bridge.sandbox.settings import Cleaner, Prefix
from bridge.workspace.git import Git, Repository, stamps
from bridge.workspace.links import links_in
from bridge.workspace.paths import is_below, outermost


class Installed:
    """Owns the lists, which are made again when a program or a file of settings has come or gone.

    `workspace` gives the folders that a confined command may write: the `projects`, or the home folder's entries.
    """

    def __init__(
        self,
        system_folders: Sequence[str],
        env: Mapping[str, str],
        home: str,
        git: Git,
        projects: Sequence[str],
        workspace: Callable[[], list[str]],
    ) -> None:
        self.toolchains: list[str] = []
        # Beside scripts may lie their keys. Elsewhere in a toolchain are only packages' samples.
        self.to_search: list[str] = []
        self.links: dict[str, str] = {}  # On the way to any of them.
        self.prefix = Prefix("", env, bool)
        self._system_folders = system_folders
        self._env = {"HOME": home, **env}
        self._home = os.path.realpath(home)
        self._git = git
        self._projects = projects
        self._workspace = workspace
        self._usual = toolchains.usual_toolchains(env, home)
        self._of_tools = settings.of_tools(env, home)
        self._seen: object = None
        self._settings: tuple[object, dict[str, Cleaner]] = (None, {})

    def add_project(self, root: str) -> None:
        self._projects, self._seen, self._settings = [*self._projects, root], None, (None, {})

    def refresh(self, prefix: str) -> None:
        if (prefix, self._look()) == self._seen:
            return
        workspace = self._workspace()
        self.prefix = Prefix(prefix, self._env, lambda path: not is_below(os.path.realpath(path), workspace))
        self._seen = (prefix, self._look())
        folders = list(filter(os.path.isdir, self._program_folders))
        libraries = (path for folder in folders for path in toolchains.with_libraries(os.path.normpath(folder)))
        found = self._resolve([*self._system_folders, *self._usual, *libraries, *toolchains.added_on()])
        # A link in the workspace may be a command's own.
        on_path = [folder for folder in self._resolve(folders) if not is_below(folder, workspace)]
        spelled = [*found, *self._system_folders]
        linked = self._resolve(path for folder in on_path for path in toolchains.linked_programs(folder, spelled))
        self.toolchains = self.outermost([*found, *linked])
        self.to_search = outermost([*on_path, *(path for path in linked if os.path.isdir(path))])

    @property
    def _program_folders(self) -> list[str]:
        return list(dict.fromkeys([*path_folders(self._env), *self.prefix.program_folders]))

    def _look(self) -> object:
        return [os.access(path, os.F_OK) for path in self._usual], stamps([*self._program_folders, *self.prefix.files])

    def settings(self, repositories: Collection[Repository]) -> dict[str, Cleaner]:
        """By their real paths."""
        spelled = {**settings.of_git(self._git, repositories or [None]), **self.prefix.files, **self._of_tools}
        if (seen := stamps(spelled)) != self._settings[0]:
            files = (path for path in spelled if os.path.isfile(path))
            self._settings = seen, {real: spelled[path] for path in files for real in self._resolve([path])}
        return self._settings[1]

    def _resolve(self, paths: Iterable[str]) -> list[str]:
        """The real paths of those that exist. The links on the way to them are noted.

        One that leads to the whole home folder, or through a link that a confined command could have made, is dropped.
        """
        shown, workspace = list[str](), self._workspace()
        for path in filter(os.path.exists, dict.fromkeys(paths)):
            real, links = os.path.realpath(path), links_in(path)
            too_wide = real == "/tmp" or (is_below(self._home, [real]) and path not in self._system_folders)
            if not (too_wide or any(is_below(link, workspace) for link in links)):
                self.links |= links
                # In a project, a toolchain is part of the project. In the home folder it is not.
                shown += () if is_below(real, self._projects) else [real]
        return list(dict.fromkeys(shown))

    def outermost(self, paths: list[str]) -> list[str]:
        """The home folder is hidden even if it lies in a system folder, so what is shown of it must stay listed."""
        at_home = {path for path in paths if is_below(path, [self._home])}
        return outermost(set(paths) - at_home) + outermost(at_home)
