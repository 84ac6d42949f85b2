"""The ruling on a command. The principle: it may do unasked what the file tools may do unasked."""

from dataclasses import dataclass, field, replace

from msgspec import structs

from bridge.permissions import places
from bridge.permissions.actions import ForeignCommand, RunCommand
from bridge.permissions.effects import Effects
from bridge.permissions.labels import BYPASSED, offer, refused_by
from bridge.permissions.rejections import rejection_of
from bridge.permissions.ruling import Confinement, Offer, Rule, Ruling
from bridge.permissions.shell.analysis import analyse
from bridge.permissions.shell.parts import Part
from bridge.permissions.shell.spellings import rough_spellings
from bridge.permissions.situation import Situation

_ASKS_TO_LEAVE = "it asks to run outside the sandbox"


@dataclass
class _Need:
    """Why a part cannot run unasked, and the rules that would let it. None if only the whole command would do."""

    part: Part
    why: str
    rules: list[Rule] | None = field(default_factory=list)


def decide_command(action: RunCommand | ForeignCommand, situation: Situation) -> Ruling:
    if isinstance(action, ForeignCommand):
        return _decide_foreign(action.command, situation)
    outside = inside = Effects(action.command, situation)
    if situation.mode == "bypass":
        return Ruling("allow", BYPASSED, changes_files=not outside.only_reads)
    # These two names lead to the scratch folder in the sandbox, and to other people's files outside it.
    if situation.has_sandbox and ("TMPDIR" in action.command or "/tmp" in action.command):
        inside = Effects(action.command, situation.in_sandbox())
    if rejection := rejection_of(action.command, outside.parts, situation):
        return refused_by(rejection)
    ruling = _ruling(action, situation, inside, outside)
    if ruling.verdict == "ask" and situation.mode in ("ask", "acceptEdits") and situation.has_sandbox:
        in_auto = _ruling(action, replace(situation, mode="auto"), inside, outside)
        return structs.replace(ruling, auto_would_allow=in_auto.verdict == "allow")
    return ruling


def _ruling(action: RunCommand, situation: Situation, inside: Effects, outside: Effects) -> Ruling:
    """The table of docs/approvals.md, row by row."""
    mode, has_sandbox = situation.mode, situation.has_sandbox
    wants_out = action.outside_sandbox and has_sandbox
    confines = has_sandbox and mode in ("auto", "plan")
    if rejection := inside.rejected_file():
        return refused_by(rejection)
    # Where all other commands run unconfined, a temporary file must be looked for, and left, where they have it.
    fits = confines or inside.parts == outside.parts or (outside.only_reads and inside.finds_its_drafts())
    if not wants_out and fits and inside.reads_freely(confined=has_sandbox):
        return Ruling("allow", "The command only reads.", confinement="read-only" if has_sandbox else None)
    why = ""
    if not confines or (why := _ASKS_TO_LEAVE if wants_out else inside.why_leave()):
        if inside is not outside and (rejection := outside.rejected_file()):
            return refused_by(rejection)
        case = _Case(action, outside, situation)
        return case.by_rules(case.needs(leaving=confines and mode == "auto"), None, why)
    if mode == "plan":
        return Ruling("allow", "The command runs in the sandbox, which lets it change nothing.", None, "read-only")
    case = _Case(action, inside, situation)
    if not situation.has_snapshots:
        ruling = case.by_rules(case.needs(leaving=False), "workspace", "no checkpoint could undo its changes")
        return structs.replace(ruling, confinement=None) if ruling.verdict == "ask" else ruling  # As in `acceptEdits`.
    if situation.rejection("edits"):
        return case.by_rules(case.needs(leaving=False), "workspace", "it could edit, and a rule rejects edits")
    deletions = [case.exactly(part, why, False) for part in inside.parts if (why := inside.lost_for_good(part))]
    if deletions:
        return case.by_rules([need for need in deletions if need], "workspace")
    why = "The command runs in the sandbox, and a checkpoint can undo its changes."
    return Ruling("allow", why, confinement="workspace", changes_files=not inside.only_reads)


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
        always_reject=offer([Rule("command", command, False)]),
    )


class _Case:
    """Owns the question of which rules a command needs, and whether the user has given them."""

    def __init__(self, action: RunCommand, effects: Effects, situation: Situation) -> None:
        self._command = action.command
        self._wants_out = action.outside_sandbox and situation.has_sandbox
        self._effects = effects
        self._situation = situation
        self._bounds = situation.bounds

    def by_rules(self, needs: list[_Need], confinement: Confinement | None, why: str = "") -> Ruling:
        situation = self._situation
        leaving = situation.mode == "auto" and situation.has_sandbox and confinement is None
        changes_files = not self._effects.only_reads
        if not needs or situation.allows("command", self._command, leaving=leaving):
            return Ruling("allow", "Rules allow all that the command does.", None, confinement, changes_files)
        allow = None
        if all(need.rules is not None for need in needs):
            allow = self._offer([rule for need in needs for rule in need.rules or ()])
        is_for_leaving = leaving or any(part.leaves for part in self._effects.parts)
        allow = allow or self._offer([situation.allowing("command", self._command, leaving=is_for_leaving)])
        reject = offer(rule for need in needs for rule in self._rejecting(need))
        reject = reject or offer([Rule("command", self._command, False)])
        why = f"The command needs approval because {why or needs[0].why}."
        return Ruling("ask", why, None, confinement, changes_files, allow, reject)

    def _offer(self, rules: list[Rule]) -> Offer | None:
        return offer(rules, has_sandbox=self._situation.has_sandbox)

    def _rejecting(self, need: _Need) -> list[Rule]:
        if need.rules and all(not rule.lasts for rule in need.rules):
            return [Rule(rule.reach, rule.value, False) for rule in need.rules]
        if need.part.family and need.part.does_more:
            return [Rule("prefix", need.part.family, False)]
        return [Rule("command", need.part.text, False)]

    def needs(self, *, leaving: bool) -> list[_Need]:
        """What rules must cover for the command to run unconfined."""
        whole = Part(self._command)
        if self._effects.doubt:
            return [_Need(whole, self._effects.doubt, None)]
        needs = [need for part in self._effects.parts if (need := self._need(part, leaving))]
        if self._wants_out and self._effects.reads_freely(confined=True):
            return [_Need(whole, _ASKS_TO_LEAVE, None)]
        return needs

    def _need(self, part: Part, leaving: bool) -> _Need | None:
        situation = self._situation
        if part.exact and situation.allows("command", part.exact, leaving=leaving):
            return None
        closed = self._effects.closed(part, confined=False)
        why = self._effects.does_more(part) or (self._effects.why_closed(closed[0]) if closed else "")
        # No rule about reading reaches below a folder, and none about a program reaches the files that it is told
        # to write.
        if any(reading.search for reading in closed) or self._effects.changes(part):
            return self.exactly(part, why, leaving)
        if not part.does_more:
            reaches = [places.reading_reach(r.file, self._bounds, is_folder=r.is_folder) for r in closed]
            rules = [situation.allowing(*reach) for reach in reaches if not situation.allows(*reach)]
            return _Need(part, why, rules) if rules else None
        # `pytest …` is about the project's code. The scratch folder holds what the model wrote without asking.
        if closed or not all(places.in_workspace(reading.file.real, self._bounds) for reading in part.readings):
            return self.exactly(part, why, leaving)
        if any(situation.allows("prefix", prefix, leaving=leaving) for prefix in part.covered_by):
            return None
        if not part.prefix:
            return self.exactly(part, why, leaving)
        return _Need(part, why, [situation.allowing("prefix", part.prefix, leaving=leaving or bool(part.leaves))])

    def exactly(self, part: Part, why: str, leaving: bool) -> _Need | None:
        if part.exact is None or self._effects.doubt:
            return _Need(part, why, None)
        if self._situation.allows("command", part.exact, leaving=leaving):
            return None
        return _Need(part, why, [self._situation.allowing("command", part.exact, leaving=leaving or bool(part.leaves))])
