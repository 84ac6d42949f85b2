"""The ruling on a command. The principle: it may do unasked what the file tools may do unasked."""

import re
from dataclasses import replace

from msgspec import structs

from bridge.permissions.actions import ForeignCommand, RunCommand
from bridge.permissions.effects import Effects
from bridge.permissions.labels import BYPASSED, offer, refused_by
from bridge.permissions.needed_rules import ASKS_TO_LEAVE, NeededRules
from bridge.permissions.rejections import rejection_of
from bridge.permissions.ruling import Rule, Ruling
from bridge.permissions.shell.analysis import analyse
from bridge.permissions.shell.parts import Part
from bridge.permissions.shell.spellings import rough_spellings
from bridge.permissions.situation import Situation

# These lead to the scratch folder in the sandbox, and to other people's files outside it.
_TEMPORARY_FILES = re.compile("TMPDIR|/tmp|mktemp")


def decide_command(action: RunCommand | ForeignCommand, situation: Situation) -> Ruling:
    if isinstance(action, ForeignCommand):
        return _decide_foreign(action.command, situation)
    outside = inside = Effects(action.command, situation)
    if situation.mode == "bypass":
        return Ruling("allow", BYPASSED, changes_files=not outside.only_reads, named=outside.named_paths())
    if situation.has_sandbox and _TEMPORARY_FILES.search(action.command):
        inside = Effects(action.command, situation.in_sandbox())
    if rejection := rejection_of(action.command, outside.parts, situation) or inside.rejected_file():
        return refused_by(rejection)
    ruling = _ruling(action, situation, inside, outside)
    if ruling.changes_files:
        ruling = structs.replace(ruling, named=(inside if ruling.confinement else outside).named_paths())
    if ruling.verdict == "ask" and situation.mode in ("ask", "acceptEdits") and situation.has_sandbox:
        in_auto = _ruling(action, replace(situation, mode="auto"), inside, outside)
        return structs.replace(ruling, auto_would_allow=in_auto.verdict == "allow")
    return ruling


def _ruling(action: RunCommand, situation: Situation, inside: Effects, outside: Effects) -> Ruling:
    """The table of docs/approvals.md, below its row for rejections.

    `inside` is what the command would do in the sandbox, and `outside` what it would do unconfined.
    """
    has_sandbox = situation.has_sandbox
    asks_to_leave = action.outside_sandbox and has_sandbox
    mode_confines = has_sandbox and situation.mode in ("auto", "plan")
    # In the other modes, the commands before and after this one run unconfined, and so have the real /tmp.
    # This one may be confined only if it neither misses a file of theirs, nor leaves one where they will not look.
    may_be_confined = (
        mode_confines or inside.parts == outside.parts or (outside.only_reads and inside.scratch_files_exist())
    )
    if not asks_to_leave and may_be_confined and inside.reads_freely(confined=has_sandbox):
        return Ruling("allow", "The command only reads.", confinement="read-only" if has_sandbox else None)
    if not mode_confines:
        return _unconfined(action, situation, outside)
    if why := ASKS_TO_LEAVE if asks_to_leave else inside.why_leave():
        return _unconfined(action, situation, outside, why)
    if situation.mode == "plan" or inside.only_reads:
        why = "The command runs in the sandbox, which lets it change nothing."
        return Ruling("allow", why, confinement="read-only")
    return _confined_in_auto(action, situation, inside)


def _unconfined(action: RunCommand, situation: Situation, effects: Effects, why: str = "") -> Ruling:
    if rejection := effects.rejected_file():
        return refused_by(rejection)
    return NeededRules(action, effects, situation, confinement=None).for_everything(why)


def _confined_in_auto(action: RunCommand, situation: Situation, effects: Effects) -> Ruling:
    """The command may write the workspace unasked, as long as the file tools may and `/undo` can take it back."""
    needed = NeededRules(action, effects, situation, confinement="workspace")
    if not situation.has_snapshots:
        ruling = needed.for_everything("no checkpoint could undo its changes")
        # What the user allows then runs unconfined, as it does in `acceptEdits`.
        return structs.replace(ruling, confinement=None) if ruling.verdict == "ask" else ruling
    if situation.rejection("edits"):
        return needed.for_everything("it could edit, and a rule rejects edits")
    if deletions := [(part, why) for part in effects.parts if (why := effects.why_not_undoable(part))]:
        return needed.for_parts(deletions)
    why = "The command runs in the sandbox, and a checkpoint can undo its changes."
    return Ruling("allow", why, confinement="workspace", changes_files=True)


def _decide_foreign(command: str, situation: Situation) -> Ruling:
    if situation.mode == "bypass":
        return Ruling("allow", BYPASSED, changes_files=True)
    parts = [*analyse(command, situation).parts, Part(command, spellings=list(rough_spellings(command)))]
    if rejection := rejection_of(command, parts, situation):
        return refused_by(rejection)
    leaving = situation.mode == "auto" and situation.has_sandbox
    if situation.allows("command", command, leaving=leaving):
        return Ruling("allow", "A rule allows exactly this command.", changes_files=True)
    return Ruling(
        "ask",
        "Another program's tool would run this command, so there is no telling what it does.",
        changes_files=True,
        always_allow=offer([situation.allowing("command", command, leaving=leaving)], has_sandbox=leaving),
        always_reject=offer([Rule("command", command, allow=False)]),
    )
