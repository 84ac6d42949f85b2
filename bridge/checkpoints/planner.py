"""Working out what an undo or a redo would do. Nothing here changes the workspace."""

import os
import stat
import sys
from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from typing import Literal, TypeVar

from bridge.checkpoints import git_plan
from bridge.checkpoints.coverage import Coverage
from bridge.checkpoints.databases import databases_among
from bridge.checkpoints.git_state import GitChange
from bridge.checkpoints.journal import Half, Journal, RecordedTurn
from bridge.checkpoints.objects import Objects, blob_id
from bridge.checkpoints.state import NEW_FOLDER, Change, Doubt, Sight, State, blob_of, combine, is_folder, look
from bridge.checkpoints.words import COPY_GONE, FILES_STAY, WHY_DOUBTED, WHY_UNKEPT, cause
from bridge.errors import BridgeError
from bridge.host.open_files import open_elsewhere
from bridge.workspace.git import head_of
from bridge.workspace.paths import folded, is_below

AnyChange = TypeVar("AnyChange", Change, GitChange)

_HEAD_HAS_MOVED = "HEAD has moved since, and stays where it is"


@dataclass(frozen=True)
class Remark:
    path: str  # As the editor spells it.
    reason: str  # Plain text that reads on from the path and a colon.


@dataclass(frozen=True)
class UndoPlan:
    """What applying it will do. Paths are as the editor spells them."""

    action: Literal["undo", "redo"]
    titles: list[str]  # Of the turns that go, or come back.
    navigates: bool  # False if none of those turns' prompts reached the conversation.
    navigate_to: str | None  # The entry that becomes the conversation's last. None empties the conversation.
    restores: list[str]
    removes: list[str]
    cannot: list[Remark]
    doubts: list[Remark]  # Files that are replaced only with the user's yes.
    warnings: list[Remark]  # What stays in a repository. The plan as a whole needs a yes.
    pushed: bool  # One of the turns ran `git push`, which nothing takes back.
    unrecorded: int  # How many of the turns have no checkpoints.
    resumes: bool  # It finishes or reverses an undo or redo that was cut short.
    only: Half | None
    # The rest is for `apply`.
    steps: list[Change]
    git: list[GitChange]
    wanted: dict[str, str]  # The blob that each file is to have again, whether or not there is a step for it.
    keep: int  # How many turns stay.
    revision: int  # The journal's, by which a plan is known to be out of date.

    @property
    def paths(self) -> list[str]:
        return [*self.restores, *self.removes]


class Planner:
    """Makes one plan. Whatever that would replace is kept first, so that a redo can bring it back."""

    def __init__(self, journal: Journal, objects: Objects, coverage: Coverage) -> None:
        self._journal = journal
        self._objects = objects
        self._roots, self._spell, self._git = coverage.roots, coverage.spell, coverage.git
        self._steps: dict[str, Change] = {}
        self._cannot: dict[str, str] = {}
        self._wanted: dict[str, str] = {}

    def undo(self, number: int | None, only: Half | None = None) -> UndoPlan:
        turns = self._journal.turns
        if begun := self._journal.cut_short:
            if number is not None or only:
                raise BridgeError("invalid_params", "An undo was cut short. Finish it with /undo, or use /redo.")
            self._find_steps(begun.steps.values(), midway=True)
            return self._plan("undo", begun.turns, begun.heads, begun.git, begun.keep, begun.only, resumes=True)
        if not (numbers := [at for at, turn in enumerate(turns, 1) if turn.has(only)]):
            raise BridgeError(
                "invalid_params", f"There is no turn{' with changes' if only == 'files' else ''} to undo."
            )
        if number is not None and not 1 <= number <= len(turns):
            raise BridgeError("invalid_params", f"There is no turn {number}. Choose one from 1 to {len(turns)}.")
        keep = (number or numbers[-1]) - 1
        going = [turn for turn in turns[keep:] if turn.has(only)]
        of_files = [] if only == "chat" else going
        changes = combine((change for turn in of_files for change in turn.changes), with_unchanged=True)
        self._find_steps(map(_reversed, changes), midway=False)
        heads = {project: head for turn in reversed(of_files) for project, head in turn.heads.items()}
        in_git = git_plan.combine(change for turn in of_files for change in turn.git).values()
        return self._plan("undo", going, heads, [_reversed(each) for some in in_git for each in some], keep, only)

    def redo(self) -> UndoPlan:
        if not self._journal.undos:
            raise BridgeError("invalid_params", "There is nothing to redo. An undo can be redone until the next turn.")
        undo = self._journal.undos[-1]
        self._find_steps(map(_reversed, undo.steps.values()), midway=undo.midway)
        turns, in_git = [turn for turn in undo.turns if turn.has(undo.only)], list(map(_reversed, undo.git))
        return self._plan("redo", turns, undo.heads, in_git, undo.keep, undo.only, resumes=undo.midway)

    def _find_steps(self, changes: Iterable[Change], *, midway: bool) -> None:
        """Each change leads from the state that we expect to find to the one that is wanted."""
        known = {change.path: change for change in changes}
        wanted = {path: change for path, change in known.items() if change.before != change.after or midway}
        databases = databases_among(wanted)
        for main, *parts in databases:  # A part that has come since would spoil the restored database.
            wanted |= {path: known.get(path, Change(path, None, None)) for path in parts}
            wanted |= {main: known[main]} if main in known else {}
        for root in self._roots:
            if root not in wanted and not os.path.isdir(root) and any(is_below(path, [root]) for path in wanted):
                moved = f"{self._spell(root)} has been moved or removed. Open it where it is now, and load this thread."
                raise BridgeError("invalid_cwd", moved)
        going = {folded(path): path for path, change in wanted.items() if change.after is None}
        is_any_lost = False
        # What goes is kept first, because a renamed file has the content that its old name needs, even after pruning.
        for path, expected, target, doubt in sorted(wanted.values(), key=lambda change: change.after is not None):
            if expected and expected.unkept == "git":
                self._cannot[path] = WHY_UNKEPT["git"]
                continue
            if target and target.unkept:
                if target != expected or not look(path, blob_id).matches(target):
                    self._cannot[path] = WHY_UNKEPT[target.unkept]
                is_any_lost |= not expected and target.unkept != "toolmade"
                continue
            sight = Sight(None) if _is_alias(path, going.get(folded(path), path)) else look(path, self._objects.add)
            now = sight.state
            if now == target:
                continue
            if blob := blob_of(target):
                self._wanted[path] = blob
            if now and now.unkept:
                self._cannot[path] = WHY_UNKEPT[now.unkept]
            elif expected and expected.unkept and is_folder(now) and not is_folder(target):
                self._cannot[path] = WHY_UNKEPT[expected.unkept]
            elif blob and not self._objects.is_whole(blob):
                self._cannot[path] = COPY_GONE
                is_any_lost |= not now
            elif _is_out_of_reach(path):
                self._cannot[path] = "you may not change its folder"
            elif (
                sight.matches(expected)
                or (midway and _is_half_done(now, expected, target))
                or (not target and blob_of(now) == blob_id(b""))  # As Zed's Reject leaves a new file.
            ):
                self._steps[path] = Change(path, now, target, doubt)
            else:
                self._steps[path] = Change(path, now, target, "changed_since")
        if is_any_lost:  # As after `gzip huge.csv`.
            self._doubt((path for path, step in self._steps.items() if not step.after), "only_copy")
        in_use = open_elsewhere() if self._steps else set()
        self._doubt(in_use, "in_use")
        for database in databases:
            self._keep_together(database, in_use)
        self._add_folder_steps()

    def _doubt(self, paths: Iterable[str], doubt: Doubt) -> None:
        for step in [self._steps[path] for path in paths if path in self._steps]:
            if step.is_of_a_file:
                self._steps[step.path] = step._replace(doubt=step.doubt or doubt)

    def _keep_together(self, paths: list[str], in_use: set[str]) -> None:
        steps = [self._steps[path] for path in paths if path in self._steps]
        if not self._cannot.keys().isdisjoint(paths):
            for step in steps:
                self._give_up(step.path, "another part of its database cannot be restored")
        elif any(step.doubt for step in steps) or not in_use.isdisjoint(paths):
            self._doubt(paths, "in_use")

    def _add_folder_steps(self) -> None:
        """Make the folders that restored files need, and spare those that other files still need."""
        for step in sorted(self._steps.values()):
            if step.after and step.path in self._steps and not self._ensure_folder(os.path.dirname(step.path)):
                self._give_up(step.path, "a file or a link has taken the place of its folder")
        for step in sorted(self._steps.values(), reverse=True):
            if is_folder(step.before) and not is_folder(step.after) and not self._will_be_empty(step.path):
                self._give_up(step.path, FILES_STAY)
        # A read-only folder must be opened up for a moment. As a step, it gets its mode back even after a kill.
        for folder in {os.path.dirname(path) for path in self._steps} - self._steps.keys():
            now = look(folder, blob_id).state
            if now and is_folder(now) and not now.mode & stat.S_IWUSR:
                self._steps[folder] = Change(folder, now, now)

    def _give_up(self, path: str, why: str) -> None:
        del self._steps[path]
        self._cannot[path] = why

    def _ensure_folder(self, folder: str) -> bool:
        """Add the steps after which `folder` is a real folder. False if a file or a link that stays is in the way."""
        if step := self._steps.get(folder):
            if step.after is None and is_folder(step.before):
                del self._steps[folder]
                return True
            if step.after is None:
                self._steps[folder] = step._replace(after=NEW_FOLDER)
            return is_folder(self._steps[folder].after)
        if os.path.dirname(folder) == folder:
            return True
        if now := look(folder, blob_id).state:
            return is_folder(now)
        if not self._ensure_folder(os.path.dirname(folder)):
            return False
        self._steps[folder] = Change(folder, None, NEW_FOLDER)
        return True

    def _will_be_empty(self, folder: str) -> bool:
        with suppress(OSError):
            names = os.listdir(folder)
            return all((step := self._steps.get(os.path.join(folder, name))) and not step.after for name in names)
        return False

    def _plan(
        self,
        action: Literal["undo", "redo"],
        turns: list[RecordedTurn],
        heads: Mapping[str, str],
        in_git: Sequence[GitChange],
        keep: int,
        only: Half | None,
        *,
        resumes: bool = False,
    ) -> UndoPlan:
        steps = sorted(self._steps.values())
        doubts = [Remark(self._spell(step.path), WHY_DOUBTED[step.doubt]) for step in steps if step.doubt]
        cannot = [Remark(self._spell(path), why) for path, why in sorted(self._cannot.items())]
        runs = [turn.ran for turn in turns if turn.ran and action == "undo" and only != "chat"]
        for root in sorted({root for run in runs for root in run.uncovered}):
            cannot.append(Remark(self._spell(root), "no snapshot covered it, so what commands changed there stays"))
        warnings: list[Remark] = []
        git_steps: list[GitChange] = []
        by_top = git_plan.combine(in_git)
        for top, changes in by_top.items():
            where = self._spell(os.path.join(top, ".git"))
            try:
                made = git_plan.plan(
                    self._git, changes, is_undo=action == "undo", has_pushed=any(run.pushed for run in runs)
                )
            except OSError as error:
                made = git_plan.GitPlan(stays=[f"What git has done stays, because git fails: {cause(error)}"])
            warnings += (Remark(where, words) for words in made.stays)
            # HEAD and its branch go in the journal too, so that a redo sees whether they have moved.
            git_steps += [*made.steps, *(each for each in changes if made.steps and each.before == each.after)]
            if doubt := next(filter(None, (step.doubt for step in made.steps)), None):
                doubts.append(Remark(where, WHY_DOUBTED[doubt]))
        for top in [top for top, head in heads.items() if top not in by_top and head_of(top) != head]:
            if any(is_below(step.path, [top]) for step in steps):
                warnings.append(Remark(self._spell(os.path.join(top, ".git")), _HEAD_HAS_MOVED))
        placed = next((turn for turn in turns if turn.entry_id and only != "files"), None)
        back_to = placed.parent_id if placed else None
        return UndoPlan(
            action=action,
            titles=[turn.title for turn in turns],
            navigates=placed is not None,
            navigate_to=back_to if action == "undo" else self._journal.undos[-1].leaf_id,
            restores=[self._spell(step.path) for step in steps if step.after],
            removes=[self._spell(step.path) for step in steps if not step.after],
            cannot=cannot,
            doubts=doubts,
            warnings=warnings,
            pushed=any(run.pushed for run in runs),
            unrecorded=sum(not turn.is_recorded for turn in turns if only != "chat"),
            resumes=resumes,
            only=only,
            steps=steps,
            git=git_steps,
            wanted=self._wanted,
            keep=keep,
            revision=self._journal.revision,
        )


def _reversed(change: AnyChange) -> AnyChange:
    return change._replace(before=change.after, after=change.before)


def _is_half_done(now: State | None, one: State | None, other: State | None) -> bool:
    """Whether a step from one state to the other, killed half way, can have left `now`."""
    if now is None:  # A file is removed before a folder can take its place, and the other way round.
        return is_folder(one) != is_folder(other)
    return is_folder(now) and (is_folder(one) or is_folder(other))  # A folder gets its mode last.


def _is_alias(path: str, going: str) -> bool:
    """Where case does not count, after `mv a A` the name `a` still finds the file that an undo is going to remove."""
    with suppress(OSError):
        if path != going and os.path.samestat(status := os.lstat(path), os.lstat(going)):
            return status.st_nlink == 1 or os.path.isdir(path)
    return False


def _is_out_of_reach(path: str) -> bool:
    """A folder of the user's own can be opened up, and a file can be overwritten where it lies."""
    folder = os.path.dirname(path)
    if sys.platform == "win32" or os.access(folder, os.W_OK) or os.access(path, os.W_OK):
        return False
    return os.path.isdir(folder) and os.stat(folder).st_uid != os.geteuid()
