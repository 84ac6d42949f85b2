"""Working out what a confined command may see and change."""

import os
from collections.abc import Collection, Iterable, Mapping, Sequence
from contextlib import ExitStack, suppress
from functools import partial
from pathlib import Path

from msgspec.structs import replace

from bridge.host.files import make_private_folder
from bridge.host.inotify import FolderWatch
from bridge.host.programs import path_folders
from bridge.host.tree import Launch
from bridge.sandbox.backend import Backend, NoSandbox
from bridge.sandbox.copies import Copies
from bridge.sandbox.environment import confined_environment
from bridge.sandbox.git_index import assume_unchanged
from bridge.sandbox.hard_links import give_own_copy, linked_beyond
from bridge.sandbox.scratch import remove_if_unused, scratch_folder
from bridge.sandbox.toolchains import CACHED_PROGRAMS, find_settings, find_toolchains, user_cache
from bridge.sandbox.view import View
from bridge.workspace import survey
from bridge.workspace.access import Access
from bridge.workspace.git import Repository, repository_at, repository_of
from bridge.workspace.guarded import is_users_setting
from bridge.workspace.links import links_in
from bridge.workspace.paths import is_below, outermost, parents
from bridge.workspace.run_later import RunLater
from bridge.workspace.survey import Survey, TooManyFolders
from bridge.workspace.tokens import without_tokens
from bridge.workspace.undecided import open_up

_SYSTEM_SECRETS = "/etc/shadow /etc/shadow- /etc/gshadow /etc/gshadow- /etc/ssh /etc/ssl/private".split()
_MAX_OPENINGS = 64  # How many closed folders, one inside the other, a sweep opens.


class Sandbox:
    """Owns one session's survey of its workspace, and its scratch folder.

    `folder` is private to the session. `hidden` are folders that commands must not read even if they lie in the
    workspace, such as rpi's own. Raises `NoSandbox`.
    """

    def __init__(
        self,
        backend: Backend,
        env: Mapping[str, str],
        roots: Collection[str],
        folder: str,
        hidden: Collection[str],
        run_later: RunLater,
    ) -> None:
        home = env.get("HOME") or os.path.expanduser("~")
        self.backend = backend
        self.roots = outermost(map(os.path.realpath, roots))
        self._folder = os.path.realpath(folder)
        self._home = os.path.realpath(home)
        self._spelled_home = home
        if wide := next(filter(self._is_above_home, self.roots), None):
            raise NoSandbox(f"The workspace {wide} holds the home folder. Open a project's own folder instead.")
        self._hidden = {os.path.realpath(path) for path in (*hidden, folder)}
        if os.access("/etc/shadow", os.R_OK):  # Even with no capabilities, root can read the files that it owns.
            self._hidden.update(map(os.path.realpath, _SYSTEM_SECRETS))
        self._user_env = env
        self._run_later = run_later
        self._copies = Copies(f"{self._folder}/copies")
        self._links = {link: target for path in (home, *roots) for link, target in links_in(path).items()}
        self._toolchains = self._resolve_tools(
            [*filter(os.path.exists, backend.system_folders), *find_toolchains(env, home)]
        )
        # A folder on PATH may be one of scripts, with their keys. Elsewhere in a toolchain are only packages' samples.
        self._program_folders = self._resolve_tools(filter(os.path.isdir, path_folders(env)))
        self._readable: list[str] = []
        self._closed_by_user: set[str] = set()  # Folders that could not be listed before any command ran.
        self._run_by_others: set[str] = set()  # Ordinary names that are guarded too, such as linked hooks.
        self.scratch = scratch_folder(Path(self._folder, "tmp"), env)
        self._cache = self._make_cache()
        self.survey = Survey(self._is_left_out, FolderWatch())

    @property
    def project_roots(self) -> list[str]:
        return [root for root in self.roots if root != self._home]

    def _is_above_home(self, path: str) -> bool:
        return path == "/" or (path != self._home and is_below(self._home, [path]))

    def _is_left_out(self, path: str) -> bool:
        """A workspace that is the home folder does not include the settings and credentials in it."""
        folder, _, name = path.rpartition("/")
        return path in self._hidden or (folder == self._home and is_users_setting(name))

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
        return self._outermost([path for path in shown if not is_below(path, self.project_roots)])

    def _outermost(self, paths: list[str]) -> list[str]:
        """The home folder is hidden even if it lies in a system folder, so what is shown of it must stay listed."""
        at_home = {path for path in paths if is_below(path, [self._home])}
        return outermost(set(paths) - at_home) + outermost(at_home)

    def _make_cache(self) -> str:
        """The private cache starts with links to the programs in the user's own."""
        cache = Path(self._folder, "cache")
        if not cache.is_dir():
            make_private_folder(cache)
            for part in CACHED_PROGRAMS:
                if os.path.isdir(real := os.path.join(user_cache(self._user_env, self._spelled_home), part)):
                    (cache / part).parent.mkdir(parents=True, exist_ok=True)
                    (cache / part).symlink_to(real)
        return str(cache)

    def refresh(self, *, whole: bool = False) -> None:
        """Raises `NoSandbox` if there are too many folders, unless the survey must be `whole`."""
        folders = outermost([*self.roots, *self._readable, *self._program_folders])
        try:
            self.survey.refresh(folders, limit=None if whole else survey.MAX_FOLDERS)
        except TooManyFolders as error:
            raise NoSandbox(f"The workspace cannot be confined: {error}. Open a smaller folder.") from None

    def _guarded_names(self) -> list[str]:
        names = [*self.survey.paths("guarded"), *filter(os.path.lexists, self._run_by_others)]
        return outermost(path for path in names if is_below(path, self.roots))

    def guarded_before_commands(self) -> list[str]:
        """The user's guarded names. Call it when no command can have written the workspace since the last sweep.

        Only then are links and settings followed, since a command's new link could make any file guarded.
        """
        self.refresh()
        self._run_by_others = set()
        targets = [target for name in self._guarded_names() for target in self._run_later.through(name)]
        self._run_by_others = {*targets, *self._run_later.from_outside()}
        self._closed_by_user = set(self.survey.paths("closed"))
        return self._guarded_names()

    def guarded_after_commands(self) -> list[str]:
        """All guarded names, even if a command has hidden its work among many folders, or in one that it closed."""
        opened: set[str] = set()
        for _ in range(_MAX_OPENINGS):
            self.refresh(whole=True)
            if not (closed := set(self.survey.paths("closed")) - self._closed_by_user - opened):
                break
            for folder in closed:
                open_up(folder, self.roots)
            opened |= closed
        return self._guarded_names()

    def secrets(self) -> list[str]:
        """The real paths of the secret files and folders that the survey has found."""
        # A link called `.env` may well lead to a virtual environment, which is no secret.
        files = (path for path in map(_real, self.survey.paths("secret_file")) if not os.path.isdir(path))
        return [*filter(os.path.exists, files), *map(_real, self.survey.paths("secret_folder"))]

    def part_from_stores(self) -> list[str]:
        """Give the project its own copy of each package file that is linked from elsewhere.

        Gives the files that still have a name outside, and so must not be written.
        """
        packaged = {path for path in self.survey.paths("tool_linked") if is_below(path, self.roots)}
        others = [path for path in self.survey.paths("hard_linked") if is_below(path, self.roots)]
        return [path for path in linked_beyond([*packaged, *others]) if not (path in packaged and give_own_copy(path))]

    def wrap(self, launch: Launch, view: View, cleanup: ExitStack) -> Launch:
        env = confined_environment(launch.env, self.scratch, self._cache)
        gitconfig = os.path.realpath(f"{self._home}/.gitconfig")
        if gitconfig in view.copies and not view.has_private_tmp:  # git gives up on a file that it cannot open.
            env["GIT_CONFIG_GLOBAL"] = os.devnull
        return self.backend.wrap(replace(launch, cwd=Path(os.path.realpath(launch.cwd)), env=env), view, cleanup)

    def wrap_git(self, launch: Launch, cleanup: ExitStack) -> Launch:
        """It can start no program, so it may see every file as it is. Beside our covers it would commit a stand-in."""
        if not (repository := repository_at(os.path.realpath(launch.cwd))):
            raise NoSandbox("The workspace is no longer the top of a repository.")
        writable = outermost([repository.own, repository.shared])
        return self.backend.wrap(
            launch, View("/", self.scratch, False, ["/"], writable, starts_programs=False), cleanup
        )

    def view(self, access: Access, unheld: Collection[str] = ()) -> View:
        """`unheld` is what an undo could not bring back. The survey must be fresh, except for `access.folders`."""
        self.scratch = scratch_folder(Path(self._folder, "tmp"), self._user_env)
        self._allow_reading(access.folders)
        settings = self._resolve_tools(find_settings(self._user_env, self._spelled_home))
        workspace = self._visible_parts(self.roots)
        writable = workspace if access.writes_workspace else []
        names = self._guarded_names()
        repositories = self._repositories(names)
        git = [folder for each in repositories for folder in (each.own, each.shared)]
        read_only = [*self._toolchains, *settings, *git, *self._git_files_above(repositories)]
        shown = self._outermost([*read_only, *self._visible_parts(self._readable), *workspace])
        # No mount can lie on a link, so its target is covered. A bare repository is listed by its HEAD.
        guarded = [os.path.dirname(path) if path.lower().endswith("/head") else _real(path) for path in names]
        secrets = (*self.secrets(), *self._hidden, *self.survey.paths("closed"), *self.survey.paths("pipe"))
        unseen = {path for path in secrets if is_below(path, shown)}
        folders = outermost(filter(os.path.isdir, unseen))
        files = [path for path in unseen if not is_below(path, folders) and os.path.exists(path)]

        def to_protect(paths: Iterable[str]) -> list[str]:
            inside = (path for path in paths if is_below(path, writable) and not is_below(path, folders))
            return outermost(path for path in inside if os.path.exists(path) and not os.path.islink(path))

        # Of the home folder, only its entries can be mounted.
        unheld = [part for path in unheld for part in self._visible_parts([path])]
        return View(
            home=self._home,
            scratch=self.scratch,
            has_private_tmp=self.backend.has_private_tmp,
            readable=[path for path in shown if not is_below(path, writable)],
            writable=writable,
            guarded=to_protect([*guarded, *read_only]),
            unheld=to_protect(path for path in unheld if not is_below(path, access.beyond_undo)),
            secret_files=files,
            secret_folders=folders,
            caches=[self._cache],
            copies=self._copies_for(settings, repositories, shown, [*files, *folders]),
            links=self._links,
        )

    def _allow_reading(self, folders: Iterable[str]) -> None:
        real = (os.path.realpath(folder) for folder in folders if os.path.isdir(folder))
        if (readable := [path for path in real if not self._is_above_home(path) and path != "/tmp"]) != self._readable:
            self._readable = readable
            self.refresh()

    def _repositories(self, guarded: Iterable[str]) -> list[Repository]:
        """Those in the workspace and around it. One that holds the home folder stays hidden."""
        inside = (repository_at(os.path.dirname(path)) for path in guarded if path.endswith("/.git"))
        around = (each for each in map(repository_of, self.roots) if each and not is_below(self._home, [each.top]))
        return [each for each in {*filter(None, inside), *around} if not is_below(self._home, [each.own, each.shared])]

    def _git_files_above(self, repositories: Iterable[Repository]) -> list[str]:
        """What git reads in the folders between the roots and the tops of the worktrees that enclose them."""
        tops = [each.top for each in repositories]
        above = {folder for root in self.roots for folder in parents(root) if is_below(folder, tops)}
        files = (f"{folder}/{name}" for folder in above for name in (".git", ".gitignore", ".gitattributes"))
        return [path for path in files if os.path.isfile(path) and not os.path.islink(path)]

    def _copies_for(
        self, settings: Iterable[str], repositories: Sequence[Repository], shown: list[str], hidden: list[str]
    ) -> dict[str, str]:
        """Settings lose their tokens, and in an index the files that git cannot see count as unchanged."""
        own_settings = (f"{each.shared}/config" for each in repositories)
        copies = {
            path: self._copies.of(path, lambda text: os.fsencode(without_tokens(os.fsdecode(text))))
            for path in (*settings, *own_settings)
        }
        for top, own, _ in repositories:
            covered, parts = _names_below(top, hidden), (b"",) if is_below(top, shown) else _names_below(top, shown)
            if covered or parts != (b"",):
                with suppress(OSError):
                    alter = partial(assume_unchanged, is_unseen=partial(_is_unseen, covered, parts))
                    copies[f"{own}/index"] = self._copies.of(f"{own}/index", alter, (covered, parts))
        return {path: copy for path, copy in copies.items() if copy and not is_below(path, hidden)}

    def close(self) -> None:
        self.survey.watch.close()
        self.backend.close()
        remove_if_unused(self.scratch)


def _real(path: str) -> str:
    """For a path whose folder is known to have no link in it."""
    return os.path.realpath(path) if os.path.islink(path) else path


def _names_below(top: str, paths: Iterable[str]) -> tuple[bytes, ...]:
    """As git's index has them, with a slash at the end."""
    return tuple(sorted(os.fsencode(f"{path[len(top) + 1 :]}/") for path in paths if path.startswith(f"{top}/")))


def _is_unseen(covered: tuple[bytes, ...], shown: tuple[bytes, ...], name: bytes) -> bool:
    return (name + b"/").startswith(covered) or not name.startswith(shown)
