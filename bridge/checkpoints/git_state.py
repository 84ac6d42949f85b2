"""A repository's HEAD, refs, index, stash and unfinished work, as named values that can be compared and set. It blocks.

The keys are `HEAD`, a ref's full name, `index/PATH`, `stash/COMMIT`, and `doing/NAME` for such work as a merge.
"""

import json
import os
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import NamedTuple

from bridge.checkpoints.state import Doubt
from bridge.host.files import write_atomically
from bridge.workspace.git import UNFINISHED, Git, GitFailed, Repository
from bridge.workspace.links import entries_below, small_text

HEAD, INDEX, STASH, DOING, BRANCH = "HEAD", "index/", "stash/", "doing/", "ref: "
_SHARED = ("refs/", STASH)
_SKIPPED = "S"  # How `git ls-files -t` marks a file that a sparse checkout leaves out.
_REASON = "undo or redo by rpi-acp-bridge"

Values = Mapping[str, str]


class GitChange(NamedTuple):
    top: str
    key: str
    before: str | None
    after: str | None
    doubt: Doubt = ""


def read(git: Git, repository: Repository) -> Values:
    """Raises `OSError`. git changes each of these files by a rename, so the times of their folders tell."""
    top, own, shared = repository

    def ask() -> Values:
        listed = git.ask(
            top, "for-each-ref", "--format=%(refname) %(objectname)", "refs/heads", "refs/tags", "refs/stash"
        )
        values = dict(line.split(" ") for line in listed.splitlines())
        if values.pop("refs/stash", None):
            entries = git.ask(top, "log", "-g", "--no-show-signature", "--format=%H %gs", "refs/stash", "--")
            values |= {STASH + line.partition(" ")[0]: line.partition(" ")[2] for line in entries.split("\n") if line}
        branch = git.ask(top, "symbolic-ref", "-q", HEAD).strip()
        values[HEAD] = BRANCH + branch if branch else git.ask(top, "rev-parse", HEAD).strip()
        for name, work in UNFINISHED.items():
            if os.path.lexists(path := os.path.join(own, name)):
                values[DOING + work] = small_text(path, 64).partition("\n")[0]
        return values | git.from_index("entries", repository, lambda: _index(git, top))

    def sources(_: object) -> list[str]:
        refs = (
            entry.path
            for part in ("heads", "tags")
            for entry in entries_below(f"{shared}/refs/{part}")
            if entry.is_dir()
        )
        folders = ("", "refs", "refs/heads", "refs/tags", "reftable", "logs/refs/stash")
        return [own, f"{own}/reftable", *(f"{shared}/{name}" for name in folders), *refs]

    return git.remembering(("values", repository), ask, sources)


def save(values: Mapping[Repository, Values], file: Path) -> None:
    write_atomically(file, json.dumps(list(values.items())).encode())


def load(file: Path) -> dict[Repository, Values]:
    """Raises `OSError` or `ValueError`."""
    return {Repository(*folders): values for folders, values in json.loads(file.read_bytes())}


def _index(git: Git, top: str) -> dict[str, str]:
    """A file with a conflict has a line for each side."""
    entries: dict[str, str] = {}
    for entry in git.entries(top, "ls-files", "--stage", "-t", "-z"):
        about, _, name = entry.partition("\t")
        key = INDEX + name
        entries[key] = f"{entries[key]}\n{about}" if key in entries else about
    return entries


def branch_of(head: str | None) -> str | None:
    return head.removeprefix(BRANCH) if head and head.startswith(BRANCH) else None


def differences(old: Mapping[Repository, Values], new: Mapping[Repository, Values], doubt: Doubt) -> list[GitChange]:
    """HEAD and its branch are always among them, because the index makes sense only beside those.

    What worktrees share is given once, and a branch belongs to the worktree that has it checked out.
    """
    both = [(each, old[each], now) for each, now in new.items() if old.get(each, now) is not now]
    owners = {(each.shared, branch_of(values[HEAD])): each for each, *sides in both for values in sides}
    changes = []
    for each, was, now in both:
        keys = {key for key, _ in was.items() ^ now.items()}
        keys -= {key for key in keys if key.startswith(_SHARED) and owners.setdefault((each.shared, key), each) != each}
        context = {HEAD, *filter(None, (branch_of(was[HEAD]), branch_of(now[HEAD])))} if keys else set()
        changes += [GitChange(each.top, key, was.get(key), now.get(key), doubt) for key in sorted(keys | context)]
    return changes


def write(git: Git, top: str, steps: Sequence[GitChange]) -> None:
    """Raises `OSError`. git itself refuses to set a ref that is no longer as a step expects."""
    if entries := [step for step in steps if step.key.startswith(INDEX)]:
        _write_index(git, top, entries)
    refs = [step for step in steps if step.key.startswith("refs/")]
    if refs:
        none = "0" * len(refs[0].before or refs[0].after or "")
        lines = "".join(f"update {step.key} {step.after or none} {step.before or none}\n" for step in refs)
        git.ask(top, "update-ref", "-m", _REASON, "--stdin", given=lines)
    for step in (step for step in steps if step.key == HEAD and step.after):
        if branch := branch_of(step.after):
            git.ask(top, "symbolic-ref", "-m", _REASON, HEAD, branch)
        else:
            git.ask(top, "update-ref", "-m", _REASON, "--no-deref", HEAD, step.after or "")


def _write_index(git: Git, top: str, steps: Sequence[GitChange]) -> None:
    wanted = [
        (step.key.removeprefix(INDEX), side.split()) for step in steps for side in (step.after or "").splitlines()
    ]
    blobs = "".join(f"{blob}\n" for _, (_, mode, blob, _) in wanted if mode != "160000")
    if " missing" in git.ask(top, "cat-file", "--batch-check", given=blobs):
        raise GitFailed("git no longer has a text that was staged")
    none = "0" * len((steps[0].before or steps[0].after or "").split()[2])
    removals = (f"0 {none}\t{step.key.removeprefix(INDEX)}" for step in steps)
    additions = (f"{' '.join(fields[1:])}\t{name}" for name, fields in wanted)
    git.entries(top, "update-index", "-z", "--index-info", given=[*removals, *additions])
    if skipped := [name for name, fields in wanted if fields[0] == _SKIPPED]:
        git.entries(top, "update-index", "-z", "--skip-worktree", "--stdin", given=skipped)
