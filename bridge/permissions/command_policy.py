"""The ruling on a command. The principle: it may do unasked what the file tools may do unasked."""

import re
from dataclasses import replace

from msgspec import structs

from bridge.markdown import first_few
from bridge.permissions import git_writes, places, secret_files
from bridge.permissions.actions import ForeignCommand, RunCommand
from bridge.permissions.effects import Effects
from bridge.permissions.labels import BYPASSED, brief, offer, plain_subject, refused_by
from bridge.permissions.needed_rules import ASKS_TO_LEAVE, NeededRules, rule_that_sends_out
from bridge.permissions.rejections import rejection_of
from bridge.permissions.ruling import Rule, Ruling
from bridge.permissions.shell.analysis import analyse
from bridge.permissions.shell.parts import Part
from bridge.permissions.shell.spellings import rough_spellings
from bridge.permissions.situation import Situation
from bridge.workspace.access import Access
from bridge.workspace.paths import is_below

_MAX_NAMED = 5
# These lead to the scratch folder in the sandbox, and to other people's files outside it.
_TEMPORARY_FILES = re.compile("TMPDIR|/tmp|mktemp")


def decide_command(action: RunCommand | ForeignCommand, situation: Situation) -> Ruling:
    if isinstance(action, ForeignCommand):
        return _decide_foreign(action.command, situation)
    outside = inside = Effects(action.command, situation)
    if situation.mode == "bypass":
        return Ruling("allow", BYPASSED, changes_files=not outside.only_reads, only_reads=outside.writes_nothing)
    if situation.has_sandbox and (_TEMPORARY_FILES.search(action.command) or outside.reads_caches()):
        inside = Effects(action.command, situation.in_sandbox())
    if rejection := rejection_of(action.command, outside.parts, situation) or inside.rejected_file():
        return refused_by(rejection)
    ruling = _ruling(action, situation, inside, outside)
    ruling = structs.replace(
        ruling,
        only_reads=inside.writes_nothing,
        may_linger=inside.may_linger,
        shows_secrets=not ruling.access and outside.names_a_secret(),
    )
    if ruling.verdict == "ask" and situation.mode in ("ask", "acceptEdits") and situation.has_sandbox:
        in_auto = _ruling(action, replace(situation, mode="auto"), inside, outside)
        return structs.replace(ruling, auto_would_allow=in_auto.verdict == "allow")
    return ruling


def _ruling(action: RunCommand, situation: Situation, inside: Effects, outside: Effects) -> Ruling:
    """The table of spec/permissions.md, below its row for rejections.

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
    if mode_confines and situation.mode == "auto" and (rule := rule_that_sends_out(outside.parts, situation)):
        why = f"a rule runs {plain_subject(rule)} outside the sandbox, and the rest would run there too"
        return _unconfined(action, situation, outside, why)
    if not asks_to_leave and may_be_confined and inside.reads_freely(confined=has_sandbox):
        return Ruling("allow", "The command only reads.", access=_reading(situation, inside) if has_sandbox else None)
    if not mode_confines:
        return _unconfined(action, situation, outside)
    if why := ASKS_TO_LEAVE if asks_to_leave else inside.why_leave():
        # The model may not know that these need no leaving, so its asking to leave makes no difference.
        if situation.mode == "auto" and not inside.opaque and not action.is_job:
            ruling, why = _with_git_writes(action, situation, why)
            if ruling:
                return ruling
        return _unconfined(action, situation, outside, why)
    if situation.mode == "plan" or inside.only_reads:
        why = "The command runs in the sandbox, which lets it change nothing."
        return Ruling("allow", why, access=_reading(situation, inside) if inside.only_reads else _running(situation))
    return _confined_in_auto(action, situation, inside)


def _with_git_writes(action: RunCommand, situation: Situation, why: str) -> tuple[Ruling | None, str]:
    """The ruling, if git's writing is all that keeps the command from the sandbox. Otherwise the reason to ask."""
    steps = git_writes.steps_of(action.command, situation.in_sandbox())
    reasons = (git_writes.why_it_asks(step.write, situation) for step in steps if step.write)
    if reason := next(filter(None, reasons), ""):
        return None, reason

    def stays_confined(command: str) -> bool:
        if action.outside_sandbox:  # It may be this part for which the model wants to leave.
            return Effects(command, situation.in_sandbox()).reads_freely(confined=True)
        ruling = decide_command(structs.replace(action, command=command), situation)
        return ruling.verdict == "allow" and ruling.access is not None

    if (
        not steps
        or situation.rejection("edits")
        or not all(step.write or stays_confined(step.command) for step in steps)
    ):
        return None, why
    ruling = Ruling("allow", "git runs in the sandbox, and an undo takes back what it does.", changes_files=True)
    if len(steps) == 1 and steps[0].write:
        return structs.replace(ruling, access=Access(git=steps[0].write.arguments)), why
    one_by_one = tuple((step.command, step.needs_success) for step in steps)
    return structs.replace(ruling, access=Access(), steps=one_by_one), why


def _unconfined(action: RunCommand, situation: Situation, effects: Effects, why: str = "") -> Ruling:
    if rejection := effects.rejected_file():
        return refused_by(rejection)
    return NeededRules(action, effects, situation, access=None).for_everything(why)


def _reading(situation: Situation, effects: Effects) -> Access:
    return Access(folders=situation.bounds.readable, caches=effects.reads_only_projects_caches())


def _running(situation: Situation) -> Access:
    """For a command that does more than read."""
    secrets = secret_files.allowed(situation)
    return Access(folders=situation.bounds.readable, network=True, caches=True, committed_secrets=True, secrets=secrets)


def _confined_in_auto(action: RunCommand, situation: Situation, effects: Effects) -> Ruling:
    """The command may write the workspace unasked, as far as the file tools may and `/undo` can take it back."""
    allowed = [rule.value for rule in situation.rules if rule.reach == "beyondUndo" and rule.allow]
    uncovered = [root.real for root in situation.bounds.workspace if root.real in situation.unheld]
    wanted = [path for path in uncovered or effects.unheld_in_reach(action.beyond_undo) if not is_below(path, allowed)]
    access = structs.replace(_running(situation), writes_workspace=True, beyond_undo=(*allowed, *wanted))
    needed = NeededRules(action, effects, situation, access=access)
    if wanted and uncovered:
        return needed.for_everything(f"no checkpoint could undo its changes: {situation.unheld[wanted[0]]}")
    if wanted:
        names = first_few(wanted, _MAX_NAMED, lambda path: brief(places.shown(path, situation.bounds)))
        why = f"The command changes {names}, which /undo could not bring back: {situation.unheld[wanted[0]]}."
        always = offer(situation.allowing("beyondUndo", path) for path in wanted)
        return Ruling("ask", why, access=access, changes_files=True, always_allow=always)
    if situation.rejection("edits"):
        return needed.for_everything("it could edit, and a rule rejects edits")
    why = "The command runs in the sandbox, and a checkpoint can undo its changes."
    return Ruling(
        "allow", why, access=access, changes_files=True, secrets_in_question=secret_files.to_ask_about(situation)
    )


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
        "This runs with all your rights, because another program's tool runs it.",
        changes_files=True,
        always_allow=None if leaving else offer([situation.allowing("command", command)], command=command),
        always_reject=offer([Rule("command", command, allow=False)], command=command),
    )
