"""What we learn from git: which paths a project ignores, and where its HEAD is. Nothing here writes to a project."""

import os
import subprocess
import sys
from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress
from pathlib import Path

from bridge.checkpoints.state import MB, read_file
from bridge.host.files import make_private_folder, write_atomically
from bridge.host.programs import first_program, path_folders
from bridge.workspace.paths import is_below

_ANSWER_S = 20
_APPLE_TOOLS = ("/var/db/xcode_select_link", "/Library/Developer/CommandLineTools", "/Applications/Xcode.app")
# Tools make these folders again, and many a project has no `.gitignore` that says so.
_USUALLY_IGNORED = b"node_modules/\n__pycache__/\n.venv/\n"


def find_git(env: Mapping[str, str], roots: Sequence[str]) -> str | None:
    """A git that the project cannot have supplied."""
    name = "git.exe" if sys.platform == "win32" else "git"
    folders = (folder for folder in path_folders(env) if not is_below(os.path.realpath(folder), roots))
    programs = (os.path.realpath(os.path.join(folder, name)) for folder in folders)
    return first_program(path for path in programs if not (is_below(path, roots) or _is_apple_stub(path)))


def _is_apple_stub(program: str) -> bool:
    """Without the developer tools, macOS's git only opens a dialog that offers to install them."""
    return sys.platform == "darwin" and program == "/usr/bin/git" and not any(map(os.path.exists, _APPLE_TOOLS))


def make_repository(folder: Path) -> None:
    """What `git init --bare` makes, without needing git. HEAD comes last, as the sign that the rest is there."""
    if not (folder / "HEAD").exists():
        make_private_folder(folder / "objects")
        make_private_folder(folder / "refs")
        write_atomically(folder / "info" / "exclude", _USUALLY_IGNORED)
        write_atomically(folder / "HEAD", b"ref: refs/heads/main\n")


def ignored(git: str, repository: Path, root: str, paths: Sequence[str]) -> set[str]:
    """Those of `paths` that the `.gitignore` files below `root` ignore. If git fails, none: we then keep more.

    This git takes no lock, and ends at the end of its input, so a killed bridge leaves nothing behind.
    """
    env = {"GIT_DIR": str(repository), "GIT_WORK_TREE": root, "GIT_CONFIG_NOSYSTEM": "1", "HOME": str(repository)}
    flags = 0
    if sys.platform == "win32":
        env["SYSTEMROOT"] = os.environ.get("SYSTEMROOT", "")
        flags = subprocess.CREATE_NO_WINDOW
    # With "./" in front, a name that starts with a colon is not read as a pathspec's magic.
    asked = {os.fsencode("./" + path[len(root) :].lstrip(os.sep).replace(os.sep, "/")): path for path in paths}
    try:
        answer = subprocess.run(
            [git, "check-ignore", "--no-index", "--stdin", "-z"],
            input=b"".join(name + b"\0" for name in asked),
            capture_output=True,
            cwd=root,
            env=env,
            timeout=_ANSWER_S,
            creationflags=flags,
        )
    except (OSError, subprocess.TimeoutExpired):
        return set()
    return {asked[name] for name in answer.stdout.split(b"\0") if name in asked}


def _text(*parts: str) -> str:
    with suppress(OSError, ValueError):
        return os.fsdecode(read_file(os.path.join(*parts), 64 * MB)).strip()
    return ""


def head(project: str) -> str:
    """The branch and commit that `project` is on. The files are read, since git would obey the project's config."""
    own = os.path.join(project, ".git")
    if pointer := _text(own):  # A worktree or a submodule.
        own = os.path.join(project, pointer.removeprefix("gitdir: "))
    common = os.path.join(own, _text(own, "commondir"))
    name = _text(own, "HEAD")
    if not name.startswith("ref: "):
        return name
    branch = name.removeprefix("ref: ")
    if commit := _text(common, branch) or _text(own, "reftable", "tables.list"):
        return f"{branch} {commit}"
    packed = (line.partition(" ") for line in _text(common, "packed-refs").splitlines())
    return f"{branch} {next((commit for commit, _, ref in packed if ref == branch), '')}"


def enclosing_projects(paths: Iterable[str]) -> set[str]:
    """For each path, the nearest folder at or above it that has a `.git`."""
    found = set()
    for path in map(Path, paths):
        if project := next((up for up in (path, *path.parents) if os.path.lexists(up / ".git")), None):
            found.add(str(project))
    return found
