"""What git would obey and print in a folder. It blocks."""

import os
import re
from collections.abc import Callable

from bridge.permissions.situation import GitFacts
from bridge.workspace.git import UNFINISHED, Git, Repository, worktree_of
from bridge.workspace.guarded import is_secret_path
from bridge.workspace.links import entries_in
from bridge.workspace.paths import is_below
from bridge.workspace.tokens import looks_secret

_MAX_REPOSITORIES = 20
_SIGNING, _OFF = ("commit.gpgsign", "tag.gpgsign", "tag.forcesignannotated"), ("false", "no", "off", "0")
_DRIVER = re.compile(r"filter\.(?!lfs\.).*\.(?:clean|smudge|process)|merge\..*\.driver")


def inspect_repository(folder: str, git: Git, real_path: Callable[[str], str]) -> GitFacts | None:
    """None if there is no telling."""
    found: list[Repository] = []
    waiting = [folder]
    try:
        for here in waiting:
            paths = git.ask(here, "rev-parse", "--show-toplevel", "--git-dir", "--git-common-dir").splitlines()
            found.append(repository := Repository(*(real_path(os.path.join(here, path)) for path in paths)))
            if len(found) > _MAX_REPOSITORIES or not is_below(here, [repository.top]) or not _belongs(git, found):
                return None
            # `git status` and `git diff` go into submodules, and obey the config of each.
            submodules = (real_path(os.path.join(repository.top, name)) for name in _submodules(git, repository))
            waiting += [path for path in submodules if os.path.lexists(os.path.join(path, ".git"))]
        settings = [setting for repository in found for setting in git.settings(repository)]
        hooks = (entry.name for repository in found for entry in entries_in(git.hook_folders(repository)[-1]))
        last = {setting.key: setting.value for setting in git.settings(found[0])}
        named_hooks = (setting.key for setting in settings if setting.key.startswith("hook."))
        secrets = [(repository, _tracked_secrets(git, repository)) for repository in found]
        return GitFacts(
            top=found[0].top,
            own_settings=frozenset(setting.key for setting in settings if not setting.is_users),
            hooks=frozenset([*(name.casefold() for name in hooks if not name.endswith(".sample")), *named_hooks]),
            has_drivers=any(_DRIVER.fullmatch(setting.key) for setting in settings),
            files_with_tokens=tuple({each.file for each in settings if looks_secret("", f"{each.key} {each.value}")}),
            changed_secrets=tuple(path for each, paths in secrets for path in {*paths} - git.as_committed(each, paths)),
            staged_secrets=tuple(path for each, paths in secrets for path in _staged(git, each, paths)),
            signs=frozenset(key.partition(".")[0] for key in _SIGNING if last.get(key, "no").lower() not in _OFF),
            has_submodules=bool(_submodules(git, found[0])),
            is_unfinished=any(os.path.lexists(os.path.join(found[0].own, name)) for name in UNFINISHED),
        )
    except (OSError, TypeError) as error:
        return GitFacts("") if not found and "not a git repository (or any" in str(error) else None


def _belongs(git: Git, found: list[Repository]) -> bool:
    """A `.git` file can lead to any repository of the user's. A submodule's or a linked worktree's points back."""
    last, tops = found[-1], [each.top for each in found]
    if is_below(last.own, tops):
        return is_below(last.shared, tops)
    return worktree_of(last.own) == last.top or any(each.key == "core.worktree" for each in git.settings(last))


def _submodules(git: Git, repository: Repository) -> list[str]:
    def ask() -> list[str]:
        entries = git.entries(repository.top, "ls-files", "--stage", "-z")
        return [entry.partition("\t")[2] for entry in entries if entry.startswith("160000 ")]

    return git.from_index("submodules", repository, ask)


def _tracked_secrets(git: Git, repository: Repository) -> list[str]:
    def ask() -> list[str]:
        names = (os.path.normpath(name) for name in git.tracked(repository))
        return [os.path.join(repository.top, name) for name in names if is_secret_path(name)]

    return git.from_index("secrets", repository, ask)


def _staged(git: Git, repository: Repository, paths: list[str]) -> list[str]:
    """Those whose text in the index is not the committed one."""
    if not paths:
        return []
    committed = git.committed_blobs(repository, paths)
    entries = git.entries(repository.top, "--literal-pathspecs", "ls-files", "--stage", "-z", "--", *paths)
    blobs = {
        os.path.normpath(os.path.join(repository.top, each.partition("\t")[2])): each.split()[1] for each in entries
    }
    return [path for path, blob in blobs.items() if committed.get(path) != blob]
