"""Working out what an undo or a redo can take back in one repository, and what the user must mend. It blocks."""

import shlex
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from functools import partial

from bridge.checkpoints import git_state
from bridge.checkpoints.git_state import DOING, HEAD, INDEX, STASH, GitChange, Values, branch_of
from bridge.workspace.git import Git, repository_at

_ENDS = {"merge": "--abort", "bisect": "reset"}  # For the others, `--abort` would move HEAD and the files again.


@dataclass
class GitPlan:
    steps: list[GitChange] = field(default_factory=list)
    stays: list[str] = field(default_factory=list)  # Plain text. Each names what stays, and the command that mends it.


def combine(changes: Iterable[GitChange]) -> dict[str, list[GitChange]]:
    """For each repository, one change for each key, from its first value to its last."""
    net: dict[str, dict[str, GitChange]] = {}
    for change in changes:
        known = net.setdefault(change.top, {})
        if first := known.get(change.key):
            doubt = (first.doubt or change.doubt) if first.after == change.before else "changed_since"
            change = change._replace(before=first.before, doubt=doubt)
        known[change.key] = change
    return {top: list(known.values()) for top, known in net.items()}


def plan(git: Git, wanted: Sequence[GitChange], *, is_undo: bool, has_pushed: bool) -> GitPlan:
    """Each of `wanted` leads from the value that we expect to find to the one that is wanted. Raises `OSError`."""
    top, made = wanted[0].top, GitPlan()
    if not (repository := repository_at(top)):
        return made
    now = git_state.read(git, repository)
    differing = [change for change in wanted if now.get(change.key) != change.after]
    if all(change.before == change.after for change in differing):
        return made
    target_head = next((change.after for change in wanted if change.key == HEAD), now[HEAD])
    ours = {branch_of(head) for change in wanted if change.key == HEAD for head in (change.before, change.after)}
    elsewhere = _checked_out_elsewhere(git, top, now)
    refs = [change for change in differing if is_undo and change.key.startswith("refs/") and change.before]
    # A push of a tag, or to an address that is no remote, leaves no trace in the repository.
    pushed = {change.key for change in refs} if has_pushed else _pushed(git, top, now, refs)
    is_stuck = False
    for change in differing:
        key, is_as_left = change.key, now.get(change.key) == change.before and change.doubt != "changed_since"
        if key.startswith((STASH, DOING)):
            made.stays += [_mend_by_hand(change)] if is_as_left else ()
        elif key.startswith(INDEX):
            made.steps += [change] if is_as_left else ()  # What has been staged since is the user's.
        elif why := _why_it_stays(
            change, is_as_left, key in pushed, key in elsewhere, is_ours=key in ours or key == HEAD
        ):
            made.stays.append(why)
            is_stuck |= key in (HEAD, branch_of(target_head))
        else:
            made.steps.append(change)
    if is_stuck:  # The index and the other refs would not fit the commit that stays checked out.
        made.steps.clear()
    return made


def _why_it_stays(change: GitChange, is_as_left: bool, is_pushed: bool, is_elsewhere: bool, *, is_ours: bool) -> str:
    name = spoken(change.key, "The")
    if is_pushed:
        remedy = f"git revert {_short(change.after)}..{_short(change.before)}" if change.after else _to_set(change)
        return f"{name} stays, because it may have been pushed. To take it back, run: {remedy}"
    if not is_as_left:
        anyway = "To set it back" if change.key == HEAD else "To set it back, and so drop any later commit from it"
        return f"{name} stays, because it has changed since. {anyway}, run: {_to_set(change)}"
    if is_elsewhere:
        why = "another worktree has it checked out"
    elif change.before and change.after and not is_ours:
        why = "it is not this worktree's"
    else:
        return ""
    return f"{name} stays, because {why}. To set it back, run: {_to_set(change)}"


def spoken(key: str, the: str = "the") -> str:
    return key.replace("refs/heads/", f"{the} branch ", 1).replace("refs/tags/", f"{the} tag ", 1)


def _short(value: str | None) -> str:
    return (value or "")[:12]


def _to_set(change: GitChange) -> str:
    if change.key != HEAD:
        return shlex.join(
            ["git", "update-ref", *([change.key, _short(change.after)] if change.after else ["-d", change.key])]
        )
    branch = (branch_of(change.after) or "").removeprefix("refs/heads/")
    return shlex.join(["git", "switch", *([branch] if branch else ["--detach", _short(change.after)])])


def _mend_by_hand(change: GitChange) -> str:
    name = change.key.partition("/")[2]
    if change.key.startswith(STASH) and change.after is not None:
        store = shlex.join(["git", "stash", "store", "-m", change.after, _short(name)])
        return f"An entry does not return to the stash, so its work may then be nowhere. To put it back, run: {store}"
    if change.key.startswith(STASH):
        return f"The stash keeps its entry {_short(name)}. If it is the latest, this removes it: git stash drop"
    if change.after is None:
        return f"The {name} stays in progress. To end it afterwards, run: git {name} {_ENDS.get(name, '--quit')}"
    again = f"git {name} {_short(change.after)}".strip()
    return f"The {name} that was in progress is not taken up again. To begin it anew, run: {again}"


def _checked_out_elsewhere(git: Git, top: str, now: Values) -> set[str]:
    lines = git.ask(top, "worktree", "list", "--porcelain").split("\n")
    return {line.removeprefix("branch ") for line in lines if line.startswith("branch ")} - {branch_of(now[HEAD])}


def _pushed(git: Git, top: str, now: Values, refs: Sequence[GitChange]) -> set[str]:
    """The branches that a remote is known to have, and the refs with which a commit would go that one has."""
    listed = git.ask(top, "for-each-ref", "--format=%(refname:lstrip=3)", "refs/remotes")
    remote = {f"refs/heads/{name}" for name in listed.split()}
    afterwards = {**now, **{step.key: step.after for step in refs}}
    staying = "".join(f"^{commit}\n" for key, commit in afterwards.items() if commit and key.startswith("refs/"))

    def drops_pushed_commit(step: GitChange) -> bool:
        given = f"{step.before}\n^{step.after}\n" if step.after else f"{step.before}\n{staying}"
        count = partial(git.ask, top, "rev-list", "--count", "--stdin", given=given)
        return count() != count("--not", "--remotes")

    made = {step.key for step in refs if not step.after}
    return made & remote | {step.key for step in refs if remote and drops_pushed_commit(step)}
