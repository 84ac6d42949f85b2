"""Which folders of a root a snapshot keeps, and which files git tracks there. It all blocks."""

import os
import stat
import sys
from bisect import bisect_left
from collections.abc import Collection, Iterator, Sequence
from contextlib import suppress
from itertools import takewhile
from pathlib import Path

from bridge.checkpoints.state import MB, Unkept
from bridge.workspace import tool_made
from bridge.workspace.git import Git, Repository, repository_at, repository_of
from bridge.workspace.links import entries_in, is_link
from bridge.workspace.paths import is_below, parents

FILE_BYTES = 32 * MB  # The limit for a file that git does not track.
# The budget for what git ignores and does not track: of one folder, and of all.
FOLDER_FILES, FOLDER_BYTES = 10_000, 256 * MB
IGNORED_FILES, IGNORED_BYTES = 50_000, 512 * MB


class Scope:
    """Owns one judgement of a root's folders. A new folder is added to it, but no known one is judged again."""

    def __init__(
        self, root: str, git: Git, repository: Path, kept_so_far: Collection[str], answers: dict[str, bool]
    ) -> None:
        """`repository` is ours. A folder in `kept_so_far` stays so despite a mark, which a command can plant."""
        self.root = root
        self.ignored: set[str] = set()  # The ignored folders that are kept.
        self.answers = answers  # Whether git ignores each folder that it has been asked about.
        self._git = git
        self._repository = repository
        self._kept_so_far = kept_so_far
        self.ignored_files = self._ignored_bytes = 0  # What those held when they were judged.
        self._repositories: dict[str, Repository | None] = {root: repository_of(root)}
        self._tracked: dict[Repository, list[str]] = {}
        self._tracked_below: dict[str, list[str]] = {}

    def judge(self, folders: Sequence[str]) -> dict[str, Unkept]:
        """Those that are not kept, with the reason. Their parents are kept."""
        verdicts: dict[str, Unkept] = {folder: "toolmade" for folder in folders if self._is_tool_made(folder)}
        inside = {each for each in set(map(os.path.dirname, folders)) if self.is_in_ignored(each)}
        rest = [folder for folder in folders if folder not in verdicts and os.path.dirname(folder) not in inside]
        new = [folder for folder in rest if folder not in self.answers]
        self.answers |= dict.fromkeys(new, False) | dict.fromkeys(self.ignored_among(new), True)
        for (files, size), folder in sorted((self._weigh(folder), folder) for folder in rest if self.answers[folder]):
            all_files, all_bytes = self.ignored_files + files, self._ignored_bytes + size
            if files > FOLDER_FILES or size > FOLDER_BYTES or all_files > IGNORED_FILES or all_bytes > IGNORED_BYTES:
                verdicts[folder] = "crowded"
            else:
                self.ignored.add(folder)
                self.ignored_files, self._ignored_bytes = all_files, all_bytes
        return verdicts

    def is_in_ignored(self, folder: str) -> bool:
        return bool(self.ignored) and not self.ignored.isdisjoint((folder, *parents(folder)))

    def is_crowded(self, folder: str, names: Sequence[str]) -> bool:
        """For a folder that is not ignored itself, but whose files may be, as by `data/*`."""
        paths = [path for name in names if not self.is_tracked(path := os.path.join(folder, name))]
        return folder != self.root and len(paths) > FOLDER_FILES and len(self.ignored_among(paths)) > FOLDER_FILES

    def ignored_among(self, paths: Sequence[str]) -> set[str]:
        """By the `.gitignore` files alone, so no repository is needed. If git fails, none: we then keep more."""
        folders = {folder for parent in set(map(os.path.dirname, paths)) for folder in (parent, *parents(parent))}
        kinds = {_kind_of(os.path.join(folder, ".gitignore")) for folder in folders if is_below(folder, [self.root])}
        if stat.S_IFREG not in kinds or stat.S_IFIFO in kinds:  # git would wait for ever to read a named pipe.
            return set()
        ours = str(self._repository)
        env = {"GIT_DIR": ours, "GIT_WORK_TREE": self.root, "GIT_CONFIG_NOSYSTEM": "1", "HOME": ours}
        if sys.platform == "win32":
            env["SYSTEMROOT"] = os.environ.get("SYSTEMROOT", "")
        # With "./" in front, a name that starts with a colon is not read as a pathspec's magic.
        asked = {"./" + _name_in(self.root, path): path for path in paths}
        with suppress(OSError):
            given = "".join(f"{name}\0" for name in asked)
            answer = self._git.ask(self.root, "check-ignore", "--no-index", "--stdin", "-z", given=given, env=env)
            return {asked[name] for name in answer.split("\0") if name in asked}
        return set()

    def is_tracked(self, path: str) -> bool:
        top, names = self._index_for(os.path.dirname(path))
        at = bisect_left(names, name := _name_in(top, path))
        return names[at : at + 1] == [name]

    def tracked_below(self, folder: str) -> list[str]:
        if folder not in self._tracked_below:
            self._tracked_below[folder] = list(self._find_tracked_below(folder))
        return self._tracked_below[folder]

    def _find_tracked_below(self, folder: str) -> Iterator[str]:
        top, names = self._index_for(folder)
        start = "" if top == folder else f"{_name_in(top, folder)}/"
        following = (names[at] for at in range(bisect_left(names, start), len(names)))
        for name in takewhile(lambda name: name.startswith(start), following):
            if is_below(path := os.path.normpath(os.path.join(top, name)), [folder]):
                yield path

    def _index_for(self, folder: str) -> tuple[str, list[str]]:
        """The top of the folder's repository, and the sorted names that it tracks."""
        if not (repository := self._repository_of(folder)):
            return self.root, []
        if repository not in self._tracked:
            self._tracked[repository] = []
            with suppress(OSError):
                self._tracked[repository] = sorted(self._git.tracked(repository))
        return repository.top, self._tracked[repository]

    def _repository_of(self, folder: str) -> Repository | None:
        if folder not in self._repositories:
            self._repositories[folder] = repository_at(folder) or self._repository_of(os.path.dirname(folder))
        return self._repositories[folder]

    def _is_tool_made(self, folder: str) -> bool:
        if tool_made.has_tool_name(folder):
            return True
        is_marked = any(os.access(f"{folder}{os.sep}{mark}", os.F_OK) for mark in tool_made.MARKS)
        if not is_marked or folder in self._kept_so_far:
            return False
        return tool_made.has_mark({entry.name for entry in entries_in(folder)})

    def _weigh(self, top: str) -> tuple[int, int]:
        """The number and size of the untracked files below a folder. It stops when either is past the budget."""
        files = size = 0
        waiting = [top]
        while waiting:
            for entry in entries_in(waiting.pop()):
                if entry.is_dir() and not is_link(entry):
                    files += 1
                    if entry.name != ".git" and not self._is_tool_made(entry.path):
                        waiting.append(entry.path)
                elif not self.is_tracked(entry.path):
                    with suppress(OSError):  # A file that is too large is left out by itself.
                        own = entry.stat(follow_symlinks=False).st_size
                        files, size = files + 1, size + (own if own <= FILE_BYTES else 0)
                if files > FOLDER_FILES or size > FOLDER_BYTES:
                    return files, size
        return files, size


def _name_in(top: str, path: str) -> str:
    return path[len(top) :].lstrip(os.sep).replace(os.sep, "/")


def _kind_of(path: str) -> int:
    with suppress(OSError):
        return stat.S_IFMT(os.lstat(path).st_mode)
    return 0
