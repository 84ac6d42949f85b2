"""Applying a plan. The journal has every step before any file changes, so a kill leaves both ways open."""

import os
from collections import Counter
from collections.abc import Callable, Collection
from dataclasses import dataclass

from bridge.checkpoints import git_plan, git_state
from bridge.checkpoints import journal as events
from bridge.checkpoints.git_state import GitChange
from bridge.checkpoints.planner import Remark, UndoPlan
from bridge.checkpoints.recorder import Recorder
from bridge.checkpoints.restore import NotWritten, Restoration
from bridge.checkpoints.state import Change, blob_of, is_folder
from bridge.checkpoints.words import HOLDS_CONTENT, cause
from bridge.errors import BridgeError
from bridge.markdown import one_line
from bridge.workspace.git import head_of

_MAX_NAMED = 20
_TRY_AGAIN = "Mend that, and give the command again."


@dataclass(frozen=True)
class UndoOutcome:
    restored: list[str]
    removed: list[str]
    in_git: list[str]  # What was set there, in words.
    failed: list[Remark]  # Besides those that the plan already knew it cannot restore.


def restore_files(recorder: Recorder, plan: UndoPlan, leaf_id: str | None, leave: Collection[str]) -> UndoOutcome:
    journal, spell = recorder.journal, recorder.coverage.spell
    if recorder.is_busy or plan.revision != journal.revision:
        raise BridgeError(
            "invalid_request", f"The thread has moved on since this {plan.action} was planned. Try again."
        )
    steps, spared = _without(plan, leave, spell)
    in_git = [step._replace(doubt="") for step in plan.git if spell(os.path.join(step.top, ".git")) not in leave]
    restoration = Restoration(steps, recorder.objects, journal.linked)
    with recorder.leased(changes_files=True):
        try:
            journal.commit(_opening_event(journal, plan, steps, in_git, leaf_id))
            restoration.run()
        except OSError as error:
            message = f"Nothing was changed, because the {plan.action} could not be recorded: {cause(error)}."
            raise BridgeError("storage_error", f"{message} {_TRY_AGAIN}") from error
        except NotWritten as error:
            if not plan.resumes:
                journal.add(events.Redone() if plan.action == "undo" else events.Undone())
            message = f"Nothing was changed, because {spell(error.path)} could not be written: {error}."
            raise BridgeError("storage_error", f"{message} {_TRY_AGAIN}") from error
    if restoration.lacked_room:
        raise BridgeError("storage_error", f"The disk is full, so the {plan.action} is not finished. {_TRY_AGAIN}")
    done = [step for step in steps if step.path not in restoration.failed]
    keys: list[str] = []
    for top, changes in git_plan.combine(in_git).items():
        moving = [each for each in changes if each.before != each.after]
        try:
            git_state.write(recorder.coverage.git, top, moving)
            keys += (each.key for each in moving)
        except OSError as error:
            restoration.failed[os.path.join(top, ".git")] = one_line(cause(error), 300)
    left = [Remark(path, "you chose to leave it") for path in sorted(leave)]
    return UndoOutcome(
        restored=[spell(step.path) for step in done if step.after],
        removed=[spell(step.path) for step in done if not step.after],
        in_git=_spoken(keys),
        failed=[*left, *(Remark(spell(path), why) for path, why in sorted((restoration.failed | spared).items()))],
    )


def _without(
    plan: UndoPlan, leave: Collection[str], spell: Callable[[str], str]
) -> tuple[list[Change], dict[str, str]]:
    """The steps that remain, and the files that must stay too: after `mv a b`, `b` stays unless `a` comes back."""
    steps = {step.path: step._replace(doubt="") for step in plan.steps if spell(step.path) not in leave}
    to_be_made = {step.path for step in plan.steps if not is_folder(step.before)}
    for step in plan.steps:  # In the order of their paths. What lies in a folder that is not made cannot come back.
        folder = os.path.dirname(step.path)
        if step.after and folder in to_be_made and folder not in steps:
            steps.pop(step.path, None)
    holders: dict[str | None, list[str]] = {}
    for step in steps.values():
        holders.setdefault(blob_of(step.before), []).append(step.path)
    placed = Counter(blob_of(step.after) for step in steps.values())
    needed = [blob for path, blob in plan.wanted.items() if path not in steps]
    spared = {}
    for blob in needed:
        for path in () if placed[blob] else holders.pop(blob, ()):
            spared[path] = HOLDS_CONTENT
            if now_needed := blob_of(steps.pop(path).after):
                placed[now_needed] -= 1
                needed.append(now_needed)
    return list(steps.values()), spared


def _opening_event(
    journal: events.Journal, plan: UndoPlan, steps: list[Change], in_git: list[GitChange], leaf_id: str | None
) -> events.Event:
    if plan.action == "undo" and not plan.resumes:
        projects = {project for turn in journal.turns[plan.keep :] for project in turn.heads}
        heads = {project: head_of(project) for project in projects}
        return events.Undoing(plan.keep, steps, leaf_id, heads, in_git, plan.only)
    # This plan replaces files that others have changed since the undo. The undo's steps must now name those
    # versions, or reversing it later would not bring them back.
    known = journal.undos[-1].steps
    doubted = {step.path for step in plan.steps if step.doubt}
    updated = [step for step in steps if step.path in doubted or step.path not in known]
    if plan.action == "redo":
        updated = [Change(step.path, step.after, step.before) for step in updated]
    return events.Resuming(updated)


def finish(recorder: Recorder, plan: UndoPlan, outcome: UndoOutcome) -> None:
    with recorder.leased():
        recorder.journal.add(events.Undone(_note(plan, outcome)) if plan.action == "undo" else events.Redone())


def _spoken(keys: list[str]) -> list[str]:
    refs = [git_plan.spoken(key) for key in keys if not key.startswith(git_state.INDEX)]
    return [*refs, *(["the index"] if len(refs) < len(keys) else [])]


def _note(plan: UndoPlan, outcome: UndoOutcome) -> str:
    """The model must hear of whatever makes the files differ from what its conversation says."""
    if plan.only == "chat":
        return "The user has taken a turn out of this conversation. Its changes to files and to git stay."
    stays = [f"\n- {each.path!r}: {each.reason}" for each in (*plan.warnings, *plan.cannot, *outcome.failed)]
    lead = "The user has taken back the changes of your last turn that made any, to files and to git."
    if not plan.only:
        lead = "The user has undone a turn that you no longer see." if stays else ""
    return f"{lead} This stays:{''.join(stays[:_MAX_NAMED])}" if stays else lead
