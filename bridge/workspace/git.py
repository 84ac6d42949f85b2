"""The one reader of `.git`: where a repository lies, and what the installed git says of it. It all blocks.

git is asked wherever it could read a file differently than we would. It never runs a program that a repository names.
"""

import os
import subprocess
import sys
import time
from collections.abc import Callable, Iterable, Mapping, Sequence
from contextlib import nullcontext, suppress
from functools import cached_property
from typing import Any, NamedTuple, TypeVar

from bridge.host.bash import nameless_file
from bridge.host.files import CLOCK_TICK_NS
from bridge.host.programs import first_program, path_folders
from bridge.workspace.links import files_in, small_text
from bridge.workspace.paths import is_below, parents

T = TypeVar("T")

_ANSWER_S = 20
_MAX_FILES_COMPARED, _MAX_ALTERNATES = 200, 20
_APPLE_TOOLS = ("/var/db/xcode_select_link", "/Library/Developer/CommandLineTools", "/Applications/Xcode.app")
_RUN_NOTHING = {"core.fsmonitor": "", "core.hooksPath": os.devnull}
_OFFLINE = {"LC_ALL": "C", "GIT_NO_LAZY_FETCH": "1", "GIT_ALLOW_PROTOCOL": "", "GIT_OPTIONAL_LOCKS": "0"}
# What lies in a git folder while such work is in progress.
UNFINISHED = {
    "MERGE_HEAD": "merge",
    "CHERRY_PICK_HEAD": "cherry-pick",
    "REVERT_HEAD": "revert",
    "rebase-merge": "rebase",
    "rebase-apply/rebasing": "rebase",
    "rebase-apply/applying": "am",
    "BISECT_START": "bisect",
}


class GitFailed(OSError):
    """The message is what git said."""


class Repository(NamedTuple):
    """Real paths. `own` and `shared` differ in a linked worktree."""

    top: str
    own: str
    shared: str


class Setting(NamedTuple):
    is_users: bool  # It is from the user's or the system's settings, and not from the repository's.
    file: str
    key: str
    value: str


def _named_in(file: str, prefix: str = "") -> str | None:
    """The real path in one of git's pointer files."""
    line = small_text(file).partition("\n")[0].rstrip("\r")
    is_pointer = line and line.startswith(prefix)
    return os.path.realpath(os.path.join(os.path.dirname(file), line.removeprefix(prefix))) if is_pointer else None


def repository_at(top: str) -> Repository | None:
    """A `.git` file can come in an archive and name any folder, so only a real repository counts."""
    dot_git = os.path.join(top, ".git")
    if not os.path.lexists(dot_git):
        return None
    own = _named_in(dot_git, "gitdir: ") or os.path.realpath(dot_git)
    shared = _named_in(os.path.join(own, "commondir")) or own
    has_heads = all(os.path.isfile(os.path.join(folder, "HEAD")) for folder in (own, shared))
    return Repository(top, own, shared) if has_heads and os.path.isdir(os.path.join(shared, "objects")) else None


def repository_of(folder: str) -> Repository | None:
    """The nearest one at or above the folder."""
    return next(filter(None, map(repository_at, (folder, *parents(folder)))), None)


def worktree_of(git_folder: str) -> str | None:
    """The linked worktree to which a git folder points back."""
    dot_git = _named_in(os.path.join(git_folder, "gitdir"))
    return dot_git and os.path.dirname(dot_git)


def alternates_of(repository: Repository) -> list[str]:
    """The real paths of the folders from which it borrows objects, as a clone made with `--shared` does."""
    folders = [os.path.join(repository.shared, "objects")]
    for folder in folders:
        lines = small_text(os.path.join(folder, "info", "alternates")).splitlines()
        named = (os.path.realpath(os.path.join(folder, line)) for line in lines if not line.startswith("#"))
        new = [path for path in named if path not in folders and os.path.isdir(os.path.join(path, "pack"))]
        folders += new[: _MAX_ALTERNATES - len(folders)]
    return folders[1:]


def stamps(paths: Iterable[str]) -> list[object]:
    """Differs once one of the files has changed, come or gone."""
    found: list[object] = []
    for path in paths:
        with suppress(OSError, ValueError):
            status = os.stat(path)
            found.append((path, status.st_ino, status.st_size, status.st_ctime_ns, status.st_mtime_ns))
            if abs(time.time_ns() - status.st_ctime_ns) < CLOCK_TICK_NS:  # It could change again and keep its stamp.
                found.append(object())
    return found


class Git:
    """Owns the choice of a git that the workspace cannot have supplied, and those of its answers that still hold."""

    def __init__(self, env: Mapping[str, str], roots: Sequence[str]) -> None:
        self._env = {name: value for name, value in env.items() if name not in ("GIT_DIR", "GIT_WORK_TREE")}
        self._roots = roots
        self._program: str | None = None
        self._answers: dict[object, tuple[list[str], list[object], Any]] = {}

    @property
    def program(self) -> str | None:
        if not self._program:
            name = "git.exe" if sys.platform == "win32" else "git"
            roots = [os.path.realpath(root) for root in self._roots]
            folders = (folder for folder in path_folders(self._env) if not is_below(os.path.realpath(folder), roots))
            paths = (os.path.realpath(os.path.join(folder, name)) for folder in folders)
            self._program = first_program(path for path in paths if not (is_below(path, roots) or _is_stub(path)))
        return self._program

    def ask(self, folder: str, *arguments: str, given: str = "", env: Mapping[str, str] | None = None) -> str:
        """Raises `OSError`. `given` is its input, and `env` replaces the user's variables."""
        if not self.program:
            raise GitFailed("git was not found on the PATH")
        overrides = [word for key, value in _RUN_NOTHING.items() for word in ("-c", f"{key}={value}")]
        try:
            # If we are killed, it still has all its input, and finishes. So it leaves no lock, and no half of an index.
            with nameless_file(os.fsencode(given)) if given else nullcontext(subprocess.DEVNULL) as stdin:
                answer = subprocess.run(
                    [self.program, *overrides, "-C", folder, *arguments],
                    env={**(env or self._env), **_OFFLINE},
                    stdin=stdin,
                    capture_output=True,
                    timeout=_ANSWER_S,
                    start_new_session=True,
                    creationflags=getattr(subprocess, "CREATE_NO_WINDOW", 0),
                )
        except (ValueError, subprocess.TimeoutExpired) as error:
            raise GitFailed(str(error)) from None
        if answer.returncode and answer.stderr:  # With no words, a status of 1 only says that nothing was found.
            raise GitFailed(os.fsdecode(answer.stderr).strip())
        return os.fsdecode(answer.stdout)

    def entries(self, folder: str, *arguments: str, given: Iterable[str] = ()) -> list[str]:
        """For a subcommand that was given `-z`."""
        return self.ask(folder, *arguments, given="".join(f"{each}\0" for each in given)).split("\0")[:-1]

    def remembering(self, question: object, ask: Callable[[], T], sources: Callable[[T | None], list[str]]) -> T:
        """Asks again only when one of the files has changed that `sources` names for the last answer."""
        known = self._answers.get(question)
        if not known or stamps(known[0]) != known[1]:
            early = sources(known[2] if known else None)
            before = stamps(early)  # First, so that a change in between is noticed next time.
            files = sources(answer := ask())
            known = self._answers[question] = (files, before if files == early else stamps(files), answer)
        return known[2]

    def settings(self, repository: Repository | None) -> list[Setting]:
        """All that git would obey there, or with None the user's own. Raises `OSError`."""
        folder = repository.top if repository else os.path.abspath(os.sep)

        def ask() -> list[Setting]:
            fields = self.entries(folder, "config", "--list", "--show-scope", "--show-origin", "-z")
            return [
                Setting(scope in ("system", "global"), _file_of(origin, folder), *entry.partition("\n")[::2])
                for scope, origin, entry in zip(fields[::3], fields[1::3], fields[2::3], strict=False)
                if scope != "command"
            ]

        def sources(settings: list[Setting] | None) -> list[str]:
            files = [*self._users_files, *self.settings_files(settings or [])]
            if repository:  # An `includeIf` can depend on the branch.
                files += (os.path.join(repository.own, name) for name in ("HEAD", "config.worktree"))
                files.append(os.path.join(repository.shared, "config"))
            return sorted(set(files))

        return self.remembering(("settings", repository), ask, sources)

    def settings_files(self, settings: Iterable[Setting]) -> set[str]:
        """Those that the settings come from, and those that they include, whether or not they exist or apply."""
        files = set()
        for _, file, key, value in settings:
            files.add(file)
            if key.startswith(("include.", "includeif.")) and key.endswith(".path"):
                files.add(self.path_in(value, os.path.dirname(file)))
        return files

    def hook_folders(self, repository: Repository) -> list[str]:
        """The one that counts comes last. Raises `OSError`."""
        named = (setting.value for setting in self.settings(repository) if setting.key == "core.hookspath")
        return [os.path.join(repository.shared, "hooks"), *(self.path_in(path, repository.top) for path in named)]

    def path_in(self, value: str, folder: str) -> str:
        """The path that a setting's value stands for."""
        home = self._env.get("HOME", "~")
        return os.path.normpath(os.path.join(folder, home + value[1:] if value.startswith("~/") else value))

    def tracked(self, repository: Repository) -> list[str]:
        """The sorted names in its index, with slashes. Raises `OSError`."""
        return self.from_index("names", repository, lambda: self.entries(repository.top, "ls-files", "-z"))

    def from_index(self, question: str, repository: Repository, ask: Callable[[], T]) -> T:
        return self.remembering((question, repository), ask, lambda _: [os.path.join(repository.own, "index")])

    def committed_blobs(self, repository: Repository, paths: Sequence[str]) -> dict[str, str]:
        """The blob that HEAD has for each file at or below these paths."""
        blobs = {}
        with suppress(OSError):
            names = [os.path.relpath(path, repository.top) for path in paths]
            for entry in self.entries(repository.top, "--literal-pathspecs", "ls-tree", "-rz", "HEAD", "--", *names):
                about, _, name = entry.partition("\t")
                blobs[os.path.normpath(os.path.join(repository.top, name))] = about.split()[2]
        return blobs

    def as_committed(self, repository: Repository, files: Sequence[str]) -> set[str]:
        """Those of the files that hold just what HEAD has for them. No filter is run, so a filtered one never does."""
        blobs = self.committed_blobs(repository, files) if files else {}
        known = [file for file in files if file in blobs and os.path.isfile(file) and not os.path.islink(file)]
        with suppress(OSError):
            now = self.ask(repository.top, "hash-object", "--no-filters", "--", *known).split() if known else []
            return {file for file, blob in zip(known, now, strict=False) if blob == blobs[file]}
        return set()

    def committed_among(self, paths: Sequence[str]) -> set[str]:
        """The files that hold just what HEAD has for them, and the folders in which every file does."""
        found: set[str] = set()
        by_repository: dict[Repository | None, dict[str, list[str]]] = {}
        for path in paths:
            files = files_in(path, _MAX_FILES_COMPARED) if os.path.isdir(path) else [path]
            by_repository.setdefault(repository_of(os.path.dirname(path)), {})[path] = files
        for repository, wholes in by_repository.items():
            if repository:
                committed = self._as_committed_now(
                    repository, sorted(file for each in wholes.values() for file in each)
                )
                found.update(path for path, files in wholes.items() if files and committed.issuperset(files))
        return found

    def _as_committed_now(self, repository: Repository, files: list[str]) -> set[str]:
        question = ("committed", repository, head_of(repository.top), *files)
        return self.remembering(question, lambda: self.as_committed(repository, files), lambda _: files)

    @cached_property
    def _users_files(self) -> list[str]:
        home = self._env.get("HOME") or os.path.expanduser("~")
        folder = self._env.get("XDG_CONFIG_HOME") or os.path.join(home, ".config")
        return [os.path.join(home, ".gitconfig"), os.path.join(folder, "git", "config")]


def _file_of(origin: str, folder: str) -> str:
    return os.path.normpath(os.path.join(folder, origin.removeprefix("file:")))


def _is_stub(program: str) -> bool:
    """Without the developer tools, macOS's git only opens a dialog that offers to install them."""
    return sys.platform == "darwin" and program == "/usr/bin/git" and not any(map(os.path.exists, _APPLE_TOOLS))


def head_of(top: str) -> str:
    """The branch and the commit that a worktree is on. The files are read, because this is asked for every turn."""
    if not (repository := repository_at(top)):
        return ""
    name = small_text(os.path.join(repository.own, "HEAD")).strip()
    if not name.startswith("ref: "):
        return name
    branch = name.removeprefix("ref: ")
    for file in (os.path.join(repository.shared, branch), os.path.join(repository.own, "reftable", "tables.list")):
        if commit := small_text(file).strip():
            return f"{branch} {commit}"
    packed = (line.partition(" ") for line in small_text(f"{repository.shared}/packed-refs", 64 << 20).splitlines())
    return f"{branch} {next((commit for commit, _, ref in packed if ref == branch), '')}"
