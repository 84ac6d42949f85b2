"""Applying a plan. The journal has every step before any file changes, so a kill leaves both ways open."""

from collections.abc import Collection
from dataclasses import dataclass

from bridge.checkpoints import git
from bridge.checkpoints import journal as events
from bridge.checkpoints.planner import Plan, Remark
from bridge.checkpoints.recorder import Recorder
from bridge.checkpoints.restore import restore
from bridge.checkpoints.state import Change, blob_of
from bridge.checkpoints.words import cause
from bridge.errors import BridgeError

_RENAMED = "it holds the content of a file that was not restored"


@dataclass(frozen=True)
class Outcome:
    restored: list[str]
    removed: list[str]
    failed: list[Remark]  # Besides those that the plan already knew it cannot restore.


def restore_files(recorder: Recorder, plan: Plan, leaf_id: str | None, leave: Collection[str]) -> Outcome:
    journal, spell = recorder.journal, recorder.coverage.spell
    if recorder.is_busy or plan.revision != journal.revision:
        raise BridgeError(
            "invalid_request", f"The thread has moved on since this {plan.action} was planned. Try again."
        )
    chosen = {step.path: step._replace(doubt="") for step in plan.steps if spell(step.path) not in leave}
    # After `mv a b`, `b` must stay unless `a` comes back.
    needed = {blob for path, blob in plan.missing.items() if path not in chosen}
    spared = {path: _RENAMED for path, step in chosen.items() if not step.after and blob_of(step.before) in needed}
    steps = [step for path, step in chosen.items() if path not in spared]
    with recorder.leased():
        try:
            journal.commit(_opening_event(journal, plan, steps, leaf_id))
        except OSError as error:
            message = f"Nothing was changed, because the {plan.action} could not be recorded: {cause(error)}."
            raise BridgeError("storage_error", message) from error
        failed = restore(steps, recorder.objects, journal.thread)
    done = [step for step in steps if step.path not in failed]
    return Outcome(
        restored=[spell(step.path) for step in done if step.after],
        removed=[spell(step.path) for step in done if not step.after],
        failed=[Remark(spell(path), why) for path, why in sorted((failed | spared).items())],
    )


def _opening_event(journal: events.Journal, plan: Plan, steps: list[Change], leaf_id: str | None) -> events.Event:
    if plan.action == "undo" and not plan.resumes:
        projects = {project for turn in journal.turns[plan.keep :] for project in turn.heads}
        return events.Undoing(plan.keep, steps, leaf_id, {project: git.head(project) for project in projects})
    # This plan replaces files that others have changed since the undo. The undo's steps must now name those
    # versions, or reversing it later would not bring them back.
    known = journal.undos[-1].steps
    doubted = {step.path for step in plan.steps if step.doubt}
    updated = [step for step in steps if step.path in doubted or step.path not in known]
    if plan.action == "redo":
        updated = [Change(step.path, step.after, step.before) for step in updated]
    return events.Resuming(updated)


def finish(recorder: Recorder, plan: Plan) -> None:
    with recorder.leased():
        recorder.journal.add(events.Undone() if plan.action == "undo" else events.Redone())
