"""Working out what a confined command may see and change."""

import os
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from contextlib import ExitStack
from pathlib import Path

from msgspec.structs import replace

from bridge.host.inotify import FolderWatch
from bridge.host.tree import Launch
from bridge.sandbox.backend import Backend, NoSandbox
from bridge.sandbox.caches import MANIFESTS, CacheUse, ProjectCaches
from bridge.sandbox.copies import Copies
from bridge.sandbox.environment import confined_environment
from bridge.sandbox.hard_links import give_own_copy, linked_beyond
from bridge.sandbox.installed import Installed
from bridge.sandbox.redirects import Redirects, may_lead_to_index, redirect
from bridge.sandbox.scratch import remove_if_unused, scratch_folder
from bridge.sandbox.settings import Cleaner
from bridge.sandbox.view import MAX_IN_SECRET_FOLDER, View
from bridge.workspace import survey
from bridge.workspace.access import Access
from bridge.workspace.git import Git, Repository, alternates_of, repository_at, repository_of
from bridge.workspace.guarded import is_users_setting
from bridge.workspace.links import files_in, links_in
from bridge.workspace.paths import is_below, outermost, parents, relative_to
from bridge.workspace.run_later import RunLater
from bridge.workspace.survey import Survey, TooManyFolders
from bridge.workspace.tokens import without_tokens
from bridge.workspace.undecided import open_up

_SYSTEM_SECRETS = "/etc/shadow /etc/shadow- /etc/gshadow /etc/gshadow- /etc/ssh /etc/ssl/private".split()
_MAX_OPENINGS = 64  # How many closed folders, one inside the other, a sweep opens.


class Sandbox:
    """Owns one session's survey of its workspace, and its scratch folder.

    `folder` is private to the session. `hidden` are folders that commands must not read even if they lie in the
    workspace, such as rpi's own. `caches` holds those of all projects, and `prefix` gives rpi's `shellCommandPrefix`.
    Raises `NoSandbox`.
    """

    def __init__(
        self,
        backend: Backend,
        env: Mapping[str, str],
        roots: Collection[str],
        folder: str,
        hidden: Collection[str],
        run_later: RunLater,
        git: Git,
        caches: Path,
        prefix: Callable[[], str] = str,
    ) -> None:
        home = env.get("HOME") or os.path.expanduser("~")
        self.backend = backend
        self.roots = outermost(map(os.path.realpath, roots))
        self._cwd = os.path.realpath(next(iter(roots)))
        self._folder = os.path.realpath(folder)
        self._home = os.path.realpath(home)
        if wide := next(filter(self._is_above_home, self.roots), None):
            raise NoSandbox(f"The workspace {wide} holds the home folder. Open a project's own folder instead.")
        self._hidden = {os.path.realpath(path) for path in (*hidden, folder, str(caches))}
        if os.access("/etc/shadow", os.R_OK):  # Even with no capabilities, root can read the files that it owns.
            self._hidden.update(map(os.path.realpath, _SYSTEM_SECRETS))
        self._user_env = env
        self._run_later = run_later
        self._copies = Copies(f"{self._folder}/copies")
        self._git = git
        self._prefix = prefix
        self.caches = ProjectCaches(caches, [os.path.realpath(root) for root in roots], env, home, backend.can_mount)
        spelled = (home, *roots, *self.caches.spelled.values())
        self._links = {link: target for path in spelled for link, target in links_in(path).items()}
        self.installed = Installed(
            backend.system_folders, env, home, git, self.project_roots, lambda: self._visible_parts(self.roots)
        )
        self.shows_whole_repositories = True  # Until they prove too large to search.
        self._shown_projects = self.roots
        self._readable: list[str] = []
        self._closed_by_user: set[str] = set()  # Folders that could not be listed before any command ran.
        self._run_by_others: set[str] = set()  # Ordinary names that are guarded too, such as linked hooks.
        self.scratch = scratch_folder(Path(self._folder, "tmp"), env)
        self.survey = Survey(self._is_left_out, FolderWatch(), MANIFESTS)

    @property
    def project_roots(self) -> list[str]:
        return [root for root in self.roots if root != self._home]

    def add_root(self, root: str) -> list[str]:
        """Gives the guarded names that come with it. Raises `NoSandbox`, and is then as it was."""
        old, self.roots = self.roots, outermost([*self.roots, root])
        try:
            self.refresh()
        except NoSandbox:
            self.roots = old
            self.refresh(whole=True)
            raise
        self.installed.add_project(root)

        def new(paths: Iterable[str]) -> list[str]:
            return [path for path in paths if is_below(path, [root]) and not is_below(path, old)]

        targets = (target for name in new(self._guarded_names()) for target in self._run_later.through(name))
        self._run_by_others |= {*targets, *new(self._run_later.from_outside())}
        self._closed_by_user.update(new(self.survey.paths("closed")))
        return new(self._guarded_names())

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

    def _around(self) -> list[Repository]:
        """The repositories that the roots lie in. One that holds the home folder stays hidden."""
        return [each for each in map(repository_of, self.roots) if each and not is_below(self._home, [each.top])]

    def _projects(self) -> list[str]:
        """Tools look for their settings and packages above the workspace too, as far as its repository goes."""
        tops = (each.top for each in self._around() if self.shows_whole_repositories and each.top != "/tmp")
        return outermost([*self.roots, *tops])

    def refresh(self, *, whole: bool = False) -> None:
        """Raises `NoSandbox` if there are too many folders, unless the survey must be `whole`."""
        self.installed.refresh(self._prefix())
        self._shown_projects = self._projects()
        folders = outermost([*self._shown_projects, *self._readable, *self.installed.to_search])
        try:
            self.survey.refresh(folders, limit=None if whole else survey.MAX_FOLDERS)
        except TooManyFolders as error:
            if self._shown_projects == self.roots:
                raise NoSandbox(f"The workspace cannot be confined: {error}. Open a smaller folder.") from None
            self.shows_whole_repositories = False
            self.refresh()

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

    def project_secrets(self) -> list[str]:
        """Those that the user may let programs read. A link can lead anywhere, but not to the home folder's logins."""
        found = (*self.survey.paths("secret_file"), *self.survey.paths("secret_folder"))
        real = {_real(path) for path in found if is_below(path, self._shown_projects)}.intersection(self.secrets())
        beyond = [path for path in real if not is_below(path, self._shown_projects)]
        private = (
            path
            for path in beyond
            if is_users_setting(relative_to(path, self._home) or "") or is_below(path, ("/proc", "/dev"))
        )
        return sorted(path for path in real.difference(private) if not is_below(path, self._hidden))

    def secrets_kept_from(self, access: Access) -> list[str]:
        secrets = [path for path in self.secrets() if path not in access.secrets]
        committed = self._git.committed_among(secrets) if access.committed_secrets and secrets else ()
        return [path for path in secrets if not (path in committed and is_below(path, self._shown_projects))]

    def users_sockets(self, shown: Collection[str]) -> list[str]:
        return self.backend.users_sockets(self.survey.paths("socket"), [*shown, self.scratch])

    def part_from_stores(self) -> list[str]:
        """Give the project its own copy of each package file that is linked from elsewhere.

        Gives the files that still have a name outside, and so must not be written.
        """
        packaged = {path for path in self.survey.paths("tool_linked") if is_below(path, self.roots)}
        others = [path for path in self.survey.paths("hard_linked") if is_below(path, self.roots)]
        return [path for path in linked_beyond([*packaged, *others]) if not (path in packaged and give_own_copy(path))]

    def wrap(self, launch: Launch, view: View, cleanup: ExitStack, opened: set[str]) -> Launch:
        env = confined_environment(launch.env, self.scratch, view.variables, view.git_settings)
        launch = replace(launch, cwd=Path(os.path.realpath(launch.cwd)), env=env)
        return self.backend.wrap(launch, view, cleanup, opened)

    def wrap_git(self, launch: Launch, cleanup: ExitStack) -> Launch:
        """It can start no program, so it may see every file as it is. Beside our covers it would commit a stand-in."""
        if not (repository := repository_at(os.path.realpath(launch.cwd))):
            raise NoSandbox("The workspace is no longer the top of a repository.")
        writable = outermost([repository.own, repository.shared])
        return self.backend.wrap(
            launch, View("/", self.scratch, False, ["/"], writable, starts_programs=False), cleanup, set()
        )

    def view(self, access: Access, unheld: Collection[str] = (), command: str | None = None) -> View:
        """`unheld` is what an undo could not bring back. The survey must be fresh, except for `access.folders`.

        With no `command`, the view is only for judging paths by.
        """
        self.scratch = scratch_folder(Path(self._folder, "tmp"), self._user_env)
        self._allow_reading(access.folders)
        workspace = self._visible_parts(self.roots)
        writable = workspace if access.writes_workspace else []
        names, around = self._guarded_names(), self._around()
        repositories = self._repositories(names, around)
        settings = self.installed.settings(around)
        git = [folder for each in repositories for folder in (each.own, each.shared, *alternates_of(each))]
        read_only = [*self.installed.toolchains, *settings, *git, *self._git_files_above(around)]
        askable = self.project_secrets()  # A link's target is shown, as itself or as a stand-in.
        further = self._visible_parts([*self._readable, *self._shown_projects])
        shown = self.installed.outermost([*read_only, *further, *askable])
        # No mount can lie on a link, so its target is covered. A bare repository is listed by its HEAD.
        guarded = [os.path.dirname(path) if path.lower().endswith("/head") else _real(path) for path in names]
        secrets = self.secrets_kept_from(access)
        others = (
            *self._hidden,
            *self._histories_of_programs(),
            *self.survey.paths("closed"),
            *self.survey.paths("pipe"),
        )
        unseen = {path for path in (*secrets, *others) if is_below(path, shown)}
        folders = outermost(filter(os.path.isdir, unseen))
        files = [path for path in unseen if not is_below(path, folders) and os.path.exists(path)]
        tops = [each.top for each in repositories]
        listed = [path for path in folders if path in askable and is_below(path, tops)]
        sockets = [] if command is None else self.users_sockets(shown)
        indexed = self._with_own_index(repositories, access, command)
        copies = self._copies_for(settings, repositories, indexed, shown, [*files, *folders])
        for path in files if access.network else ():  # With no settings, npm would turn to the public index.
            if os.path.basename(path) == ".npmrc" and (copy := self._copies.of_text(path, _hidden_settings)):
                copies[path] = copy
        caches = self._caches_for(command, shown, copies) if access.caches and command is not None else CacheUse()
        led, outlined = Redirects(), []
        if command is not None and not self.backend.can_mount:
            led = redirect(
                command, copies, self._user_env, self._home, self._cwd, self._git, repositories, self._copies
            )
            unshown = (each.top for each in around if not is_below(each.top, shown))
            outlined = [
                *self._outlined([path for path in files if path in askable], access, command),
                *listed,
                *unshown,
            ]
        uses_lfs = any(os.path.isdir(f"{each.shared}/lfs") for each in repositories)

        def to_protect(paths: Iterable[str]) -> list[str]:
            inside = (path for path in paths if is_below(path, writable) and not is_below(path, folders))
            return outermost(path for path in inside if os.path.exists(path) and not os.path.islink(path))

        # Of the home folder, only its entries can be mounted.
        unheld = [part for path in unheld for part in self._visible_parts([path])]
        return View(
            home=self._home,
            scratch=self.scratch,
            has_private_tmp=self.backend.can_mount,
            readable=[*(path for path in shown if not is_below(path, writable)), *led.ours],
            writable=writable,
            guarded=to_protect([*guarded, *read_only]),
            unheld=to_protect(path for path in unheld if not is_below(path, access.beyond_undo)),
            secret_files=files,
            secret_folders=folders,
            in_secret_folders=[file for folder in listed for file in files_in(folder, MAX_IN_SECRET_FOLDER)],
            shown_secrets=to_protect(path for path in access.secrets if path in askable),
            sockets=[path for path in sockets if not is_below(path, folders) or is_below(path, [self.scratch])],
            caches=caches.writable,
            all_caches=self.caches.mounted,
            lent=caches.lent,
            variables=caches.variables | led.variables,
            # To compare a file, LFS stores it.
            git_settings={"lfs.storage": f"{self.scratch}/.lfs"} if uses_lfs else {},
            copies=copies,
            outlined=outlined,
            refused=led.refused,
            links=self._links | self.installed.links,
        )

    def _outlined(self, secrets: list[str], access: Access, command: str) -> Iterable[str]:
        """Readers get a secret's size and times. A program, or git's diff of a changed one, would fail to open it."""
        return self._git.committed_among(secrets) if access.committed_secrets or "diff" in command else secrets

    def _allow_reading(self, folders: Iterable[str]) -> None:
        real = (os.path.realpath(folder) for folder in folders if os.path.isdir(folder))
        if (readable := [path for path in real if not self._is_above_home(path) and path != "/tmp"]) != self._readable:
            self._readable = readable
            self.refresh()

    def _repositories(self, guarded: Iterable[str], around: Iterable[Repository]) -> list[Repository]:
        """Those in the workspace and around it, and the others in those."""
        beside = (path for path in self.survey.paths("guarded") if is_below(path, self._shown_projects))
        inside = (repository_at(os.path.dirname(path)) for path in {*guarded, *beside} if path.endswith("/.git"))
        return [each for each in {*filter(None, inside), *around} if not is_below(self._home, [each.own, each.shared])]

    def _histories_of_programs(self) -> list[str]:
        """A program may be linked from another project of the user's."""
        found = (path for path in self.survey.paths("guarded") if path.endswith("/.git"))
        return [
            path
            for path in found
            if not is_below(path, [*self._shown_projects, *self._readable]) and not os.path.islink(path)
        ]

    def _caches_for(self, command: str, shown: list[str], copies: dict[str, str]) -> CacheUse:
        use = self.caches.prepare(command, self.survey.paths("sought"), [*shown, self.scratch])
        if use.pnpm_store:  # pnpm would take a store that it can link from, and the user's pnpm would then refuse.
            use.variables["pnpm_config_store_dir"] = use.pnpm_store
            file, line = self.caches.pnpm_settings, f"store-dir={use.pnpm_store}\n"
            if copy := self._copies.of_text(file, lambda text: line + without_tokens(text)):
                copies[file] = copy
        return use

    def _git_files_above(self, repositories: Iterable[Repository]) -> list[str]:
        """What git reads in the folders between the roots and the tops of the worktrees that enclose them."""
        tops = [each.top for each in repositories]
        above = {folder for root in self.roots for folder in parents(root) if is_below(folder, tops)}
        files = (f"{folder}/{name}" for folder in above for name in (".git", ".gitignore", ".gitattributes"))
        return [path for path in files if os.path.isfile(path) and not os.path.islink(path)]

    def _with_own_index(self, repositories: list[Repository], access: Access, command: str | None) -> list[Repository]:
        if command is None:
            return []
        if self.backend.can_mount:
            return repositories
        may_lead = may_lead_to_index(command, runs_programs=access.committed_secrets)
        return [each for each in repositories if may_lead and each == repository_of(self._cwd)]

    def _copies_for(
        self,
        settings: Mapping[str, Cleaner],
        repositories: Sequence[Repository],
        indexed: Sequence[Repository],
        shown: list[str],
        hidden: list[str],
    ) -> dict[str, str]:
        """Settings lose their tokens, and an index tells git of the files that it cannot see."""
        cleaners = {**settings, **{f"{each.shared}/config": without_tokens for each in repositories}}
        copies = {path: self._copies.of_text(path, cleaner) for path, cleaner in cleaners.items()}
        for each in indexed:
            copies[f"{each.own}/index"] = self._copies.of_index(each, shown, hidden)
        return {path: copy for path, copy in copies.items() if copy and not is_below(path, hidden)}

    def close(self) -> None:
        self.survey.watch.close()
        self.backend.close()
        remove_if_unused(self.scratch)


def _hidden_settings(text: str) -> str:
    return f"{without_tokens(text)}\n# The sandbox shows this file without its tokens.\n"


def _real(path: str) -> str:
    """For a path whose folder is known to have no link in it."""
    return os.path.realpath(path) if os.path.islink(path) else path
