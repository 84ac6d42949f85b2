"""Applying a plan. The journal has every step before any file changes, so a kill leaves both ways open."""

import os
from collections import Counter
from collections.abc import Callable, Collection
from dataclasses import dataclass

from bridge.checkpoints import journal as events
from bridge.checkpoints.planner import Remark, UndoPlan
from bridge.checkpoints.recorder import Recorder
from bridge.checkpoints.restore import NotWritten, Restoration
from bridge.checkpoints.state import Change, blob_of, is_folder
from bridge.checkpoints.words import HOLDS_CONTENT, cause
from bridge.errors import BridgeError
from bridge.workspace.git import head_of

_TRY_AGAIN = "Mend that, and give the command again."


@dataclass(frozen=True)
class UndoOutcome:
    restored: list[str]
    removed: list[str]
    failed: list[Remark]  # Besides those that the plan already knew it cannot restore.


def restore_files(recorder: Recorder, plan: UndoPlan, leaf_id: str | None, leave: Collection[str]) -> UndoOutcome:
    journal, spell = recorder.journal, recorder.coverage.spell
    if recorder.is_busy or plan.revision != journal.revision:
        raise BridgeError(
            "invalid_request", f"The thread has moved on since this {plan.action} was planned. Try again."
        )
    steps, spared = _without(plan, leave, spell)
    restoration = Restoration(steps, recorder.objects, journal.linked)
    with recorder.leased(changes_files=True):
        try:
            journal.commit(_opening_event(journal, plan, steps, leaf_id))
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
    return UndoOutcome(
        restored=[spell(step.path) for step in done if step.after],
        removed=[spell(step.path) for step in done if not step.after],
        failed=[Remark(spell(path), why) for path, why in sorted((restoration.failed | spared).items())],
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


def _opening_event(journal: events.Journal, plan: UndoPlan, steps: list[Change], leaf_id: str | None) -> events.Event:
    if plan.action == "undo" and not plan.resumes:
        projects = {project for turn in journal.turns[plan.keep :] for project in turn.heads}
        return events.Undoing(plan.keep, steps, leaf_id, {project: head_of(project) for project in projects})
    # This plan replaces files that others have changed since the undo. The undo's steps must now name those
    # versions, or reversing it later would not bring them back.
    known = journal.undos[-1].steps
    doubted = {step.path for step in plan.steps if step.doubt}
    updated = [step for step in steps if step.path in doubted or step.path not in known]
    if plan.action == "redo":
        updated = [Change(step.path, step.after, step.before) for step in updated]
    return events.Resuming(updated)


def finish(recorder: Recorder, plan: UndoPlan) -> None:
    with recorder.leased():
        recorder.journal.add(events.Undone() if plan.action == "undo" else events.Redone())
