"""Working out what a confined command may see and change. Everything here blocks."""

import os
from collections.abc import Collection, Iterable, Mapping
from contextlib import ExitStack, suppress
from pathlib import Path

from msgspec.structs import replace

from bridge.host.files import make_private_folder
from bridge.host.tree import Launch
from bridge.sandbox.environment import cache_folder, confined_environment
from bridge.sandbox.repositories import enclosing_worktree, git_files_above, git_folders
from bridge.sandbox.set_aside import open_up
from bridge.sandbox.survey import Survey
from bridge.sandbox.toolchains import CACHED_PROGRAMS, find_settings, find_toolchains, user_cache
from bridge.sandbox.view import Backend, Confinement, Unavailable, View, links_in, outermost
from bridge.workspace.guarded import is_secret
from bridge.workspace.links import files_run_through
from bridge.workspace.paths import is_below

MAX_FOLDERS = 100_000
_SYSTEM_SECRETS = "/etc/shadow /etc/shadow- /etc/gshadow /etc/gshadow- /etc/ssh /etc/ssl/private".split()
_PROGRAM_DATA = ("Library", "snap")  # In the home folder, these are like the names that start with a dot.
_MAX_OPENINGS = 64  # How many closed folders, one inside the other, a sweep opens.


class Confiner:
    """Owns one session's survey of its workspace, and its private temporary folder."""

    def __init__(
        self, backend: Backend, env: Mapping[str, str], roots: Collection[str], folder: str, hidden: Collection[str]
    ) -> None:
        home = env.get("HOME") or os.path.expanduser("~")
        self.backend = backend
        self.roots = outermost(map(os.path.realpath, roots))
        self.temp = os.path.join(os.path.realpath(folder), "tmp")
        self._home = os.path.realpath(home)
        self._spelled_home = home
        if wide := next(filter(self._is_above_home, self.roots), None):
            raise Unavailable(f"The workspace {wide} holds the home folder. Open a project's own folder instead.")
        self._hidden = {os.path.realpath(path) for path in (*hidden, folder)}
        if os.access("/etc/shadow", os.R_OK):  # Even with no capabilities, root can read the files that it owns.
            self._hidden.update(map(os.path.realpath, _SYSTEM_SECRETS))
        self._user_env = env
        self._env = confined_environment(env, self.temp)
        self._links = {link: target for path in (home, *roots) for link, target in links_in(path).items()}
        self._toolchains = self._resolve_tools(
            [*filter(os.path.exists, backend.system_folders), *find_toolchains(env, home)]
        )
        self._toolchain_secrets = [path for folder in self._toolchains for path in _secrets_in(folder)]
        self._enclosing = [top for root in self.roots if (top := enclosing_worktree(root, self._home))]
        self._git_files_above = git_files_above(self.roots, self._enclosing)
        self._readable: list[str] = []
        self._closed_by_user: set[str] = set()  # Folders that could not be listed before any command ran.
        self._run_by_others: set[str] = set()  # Ordinary names to which a guarded folder leads, such as linked hooks.
        self._make_temp()
        self.survey = Survey(self._is_left_out)

    def _is_above_home(self, path: str) -> bool:
        return path == "/" or (path != self._home and is_below(self._home, [path]))

    def _is_left_out(self, path: str) -> bool:
        """A workspace that is the home folder does not include the settings and credentials in it."""
        folder, _, name = path.rpartition("/")
        return path in self._hidden or (folder == self._home and (name.startswith(".") or name in _PROGRAM_DATA))

    def _visible_parts(self, roots: Iterable[str]) -> list[str]:
        """The roots themselves, but of the home folder only those entries that are not left out."""
        parts = [root for root in roots if root != self._home and os.path.exists(root)]
        if self._home in roots:
            with os.scandir(self._home) as entries:
                parts += [entry.path for entry in entries if not (entry.is_symlink() or self._is_left_out(entry.path))]
        return parts

    def _resolve_tools(self, paths: Iterable[str]) -> list[str]:
        """The real paths of toolchains or their settings. The links on the way to them are noted for the view.

        One that leads to the whole home folder, or through a link that a confined command could have made, is dropped.
        """
        shown, workspace = [], self._visible_parts(self.roots)
        for path in paths:
            real, links = os.path.realpath(path), links_in(path)
            too_wide = real == "/tmp" or (is_below(self._home, [real]) and path not in self.backend.system_folders)
            if not (too_wide or any(is_below(link, workspace) for link in links)):
                self._links |= links
                shown.append(real)
        # In a project, a toolchain is part of the project. In the home folder it is not.
        projects = [root for root in self.roots if root != self._home]
        return self._outermost([path for path in shown if not is_below(path, projects)])

    def _outermost(self, paths: list[str]) -> list[str]:
        """The home folder is hidden even if it lies in a system folder, so what is shown of it must stay listed."""
        at_home = {path for path in paths if is_below(path, [self._home])}
        return outermost(set(paths) - at_home) + outermost(at_home)

    def _make_temp(self) -> None:
        """The private cache starts with links to the programs in the user's own."""
        fresh = not os.path.isdir(self.temp)
        make_private_folder(Path(self.temp))
        for part in CACHED_PROGRAMS:
            if fresh and os.path.isdir(real := os.path.join(user_cache(self._user_env, self._spelled_home), part)):
                link = Path(cache_folder(self.temp), part)
                link.parent.mkdir(parents=True, exist_ok=True)
                link.symlink_to(real)

    def refresh(self, *, whole: bool = False) -> None:
        """Raises `Unavailable` if there are too many folders, unless the survey must be `whole`."""
        self.survey.refresh(outermost([*self.roots, *self._readable]), limit=None if whole else MAX_FOLDERS)

    def _guarded_names(self) -> list[str]:
        names = [*self.survey.paths("guarded"), *filter(os.path.lexists, self._run_by_others)]
        return outermost(path for path in names if is_below(path, self.roots))

    def _find_run_by_others(self) -> None:
        """Call it only while all guarded names are the user's. A command's new link could make any file guarded."""
        self._run_by_others = set()
        for name in self._guarded_names():
            targets = map(os.path.realpath, files_run_through(name))
            self._run_by_others.update(target for target in targets if not is_below(name, [target]))

    def guarded_before_commands(self) -> list[str]:
        """The user's guarded names. Call it when no command can have written the workspace since the last sweep."""
        self.refresh()
        self._find_run_by_others()
        self._closed_by_user = self.survey.closed
        return self._guarded_names()

    def guarded_after_commands(self) -> list[str]:
        """All guarded names, even if a command has hidden its work among many folders, or in one that it closed."""
        self.refresh(whole=True)
        for _ in range(_MAX_OPENINGS):
            if not (closed := self.survey.closed - self._closed_by_user):
                break
            for folder in closed:
                open_up(folder, self.roots)
            self.refresh(whole=True)
            if closed == self.survey.closed - self._closed_by_user:
                break
        return self._guarded_names()

    def secrets(self) -> list[str]:
        """The real paths of the secret files and folders that the survey has found."""
        # A link called `.env` may well lead to a virtual environment, which is no secret.
        files = (path for path in map(_real, self.survey.paths("secret_file")) if not os.path.isdir(path))
        return [*filter(os.path.exists, files), *map(_real, self.survey.paths("secret_folder"))]

    def allow_reading(self, folders: Collection[str]) -> None:
        """Replace the folders outside the workspace that commands may read."""
        real = (os.path.realpath(folder) for folder in folders if os.path.isdir(folder))
        self._readable = [path for path in real if not self._is_above_home(path) and path != "/tmp"]

    def shows(self, path: str) -> bool:
        """Whether a confined command finds the real file at this path."""
        return is_below(path, [self.temp, *self.roots, *self._readable, *self._toolchains])

    def wrap(self, launch: Launch, view: View, cleanup: ExitStack) -> Launch:
        self._make_temp()
        env, gitconfig = self._env, os.path.realpath(f"{self._home}/.gitconfig")
        if os.path.exists(gitconfig) and not is_below(gitconfig, [*view.readable, *view.guarded]):
            env = env | {"GIT_CONFIG_GLOBAL": os.devnull}  # git gives up on a file that it can see but not open.
        inside = replace(launch, cwd=Path(os.path.realpath(launch.cwd)), env=env)
        return self.backend.wrap(inside, view, cleanup)

    def view(self, confinement: Confinement) -> View:
        """The survey must be fresh."""
        settings = self._resolve_tools(find_settings(self._user_env, self._spelled_home))
        workspace = self._visible_parts(self.roots)
        writable = workspace if confinement == "workspace" else []
        names = self._guarded_names()
        worktrees = [os.path.dirname(path) for path in names if path.endswith("/.git")] + self._enclosing
        repositories = {worktree: git_folders(f"{worktree}/.git") for worktree in worktrees}
        git = [folder for folders in repositories.values() for folder in folders if not is_below(self._home, [folder])]
        read_only = [*self._toolchains, *settings, *git, *self._git_files_above]
        shown = self._outermost([*read_only, *self._visible_parts(self._readable), *workspace])
        # No mount can lie on a link, so its target is covered. A bare repository is listed by its HEAD.
        guarded = [os.path.dirname(path) if path.lower().endswith("/head") else _real(path) for path in names]
        secrets = (*self.secrets(), *self._toolchain_secrets, *self._hidden)
        unseen = {path for path in (*secrets, *self.survey.closed, *self.survey.paths("pipe")) if is_below(path, shown)}
        folders = outermost(filter(os.path.isdir, unseen))
        return View(
            home=self._home,
            temp=self.temp,
            readable=[path for path in shown if not is_below(path, writable)],
            writable=writable,
            guarded=outermost(
                path
                for path in (*guarded, *read_only)
                if is_below(path, writable) and os.path.exists(path) and not is_below(path, folders)
            ),
            secret_files=[path for path in unseen if not is_below(path, folders) and os.path.exists(path)],
            secret_folders=folders,
            links=self._links,
            repositories={worktree: found[0] for worktree, found in repositories.items() if found},
        )

    def close(self) -> None:
        self.survey.watch.close()
        self.backend.close()


def _real(path: str) -> str:
    """For a path whose folder is known to have no link in it."""
    return os.path.realpath(path) if os.path.islink(path) else path


def _secrets_in(folder: str) -> list[str]:
    """A folder on PATH may be one of scripts, with their `.env`. Deeper down are only packages' own samples."""
    with suppress(OSError), os.scandir(folder) as entries:
        return [
            entry.path
            for entry in entries
            if entry.name.startswith(".") and is_secret(entry.name) and entry.is_file(follow_symlinks=False)
        ]
    return []
