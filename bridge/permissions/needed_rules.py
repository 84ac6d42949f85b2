"""A command that the mode does not let through: which rules would, and what "always" offers if they are missing."""

from dataclasses import dataclass

from bridge.permissions import places
from bridge.permissions.actions import RunCommand
from bridge.permissions.effects import Effects
from bridge.permissions.labels import offer
from bridge.permissions.ruling import Offer, Reach, Rule, Ruling
from bridge.permissions.shell.parts import Part
from bridge.permissions.situation import Situation
from bridge.workspace.access import Access

ASKS_TO_LEAVE = "it asks to run outside the sandbox"
NO_STANDING_WAY_OUT = (
    " It may run code that the model can change, so no button allows it for good. /permissions allow --outside can,"
    " and whatever that code becomes then runs with all your rights."
)


@dataclass
class _Need:
    """Why a part cannot run unasked, and the rules that would let it. None if only the whole command would do."""

    part: Part
    why: str
    rules: list[Rule] | None


class NeededRules:
    """Owns the question of which rules a command needs to run with this access, and whether they are given."""

    def __init__(self, action: RunCommand, effects: Effects, situation: Situation, *, access: Access | None) -> None:
        self._action = action
        self._effects = effects
        self._situation = situation
        self._access = access
        # In `auto`, only a rule that was given for leaving the sandbox lets a command out.
        self._leaving = situation.mode == "auto" and situation.has_sandbox and access is None

    def for_everything(self, why: str = "") -> Ruling:
        """Rules must cover all that the command does besides reading freely."""
        effects, whole = self._effects, Part(self._action.command)
        if effects.opaque:
            return self._ruling([_Need(whole, effects.opaque, None)], why)
        if self._action.outside_sandbox and self._situation.has_sandbox and effects.reads_freely(confined=True):
            return self._ruling([_Need(whole, ASKS_TO_LEAVE, None)], why)
        return self._ruling([need for part in effects.parts if (need := self._need(part))], why)

    def _ruling(self, needs: list[_Need], why: str = "") -> Ruling:
        access, changes_files = self._access, not self._effects.only_reads
        if not needs or self._allows("command", self._action.command, self._effects.parts):
            why = "Rules allow all that the command does."
            return Ruling("allow", why, access=access, changes_files=changes_files)
        may_offer = not self._leaving or self._may_leave([need.part for need in needs])
        return Ruling(
            "ask",
            f"The command needs approval because {why or needs[0].why}.{'' if may_offer else NO_STANDING_WAY_OUT}",
            access=access,
            changes_files=changes_files,
            always_allow=self._always_allow(needs) if may_offer else None,
            always_reject=self._always_reject(needs),
        )

    def _always_allow(self, needs: list[_Need]) -> Offer | None:
        has_sandbox = self._situation.has_sandbox
        if all(need.rules is not None for need in needs):
            rules = [rule for need in needs for rule in need.rules or ()]
            if by_parts := offer(rules, has_sandbox=has_sandbox):
                return by_parts
        if self._leaving and not self._may_leave(self._effects.parts):
            return None
        return offer([self._allowing("command", self._action.command, self._effects.parts)], has_sandbox=has_sandbox)

    def _always_reject(self, needs: list[_Need]) -> Offer | None:
        by_parts = offer(rule for need in needs for rule in _rejecting(need))
        return by_parts or offer([Rule("command", self._action.command, allow=False)])

    def _need(self, part: Part) -> _Need | None:
        situation, effects, bounds = self._situation, self._effects, self._situation.bounds
        if part.exact and self._allows("command", part.exact, [part]):
            return None
        asking = effects.readings_that_ask(part, confined=False)
        why = effects.does_more(part) or (effects.why_it_asks(asking[0]) if asking else "")
        # A rule about reading a folder does not reach below it, and a rule about a program does not reach the files
        # that the program is told to write.
        if any(reading.search for reading in asking) or effects.changes(part):
            return self._word_for_word(part, why)
        if not part.does_more:
            reaches = [places.reading_reach(each.file, situation, is_folder=each.is_folder) for each in asking]
            rules = [situation.allowing(*reach) for reach in reaches if not situation.allows(*reach)]
            return _Need(part, why, rules) if rules else None
        # `pytest …` is about the project's code, and not about what the model wrote unasked in the scratch folder.
        if asking or not all(places.in_workspace(each.file.real, bounds) for each in part.readings):
            return self._word_for_word(part, why)
        if any(self._allows("prefix", prefix, [part]) for prefix in part.covered_by):
            return None
        if not part.prefix:
            return self._word_for_word(part, why)
        return _Need(part, why, [self._allowing("prefix", part.prefix, [part])])

    def _word_for_word(self, part: Part, why: str) -> _Need | None:
        if part.exact is None or self._effects.opaque:
            return _Need(part, why, None)
        if self._allows("command", part.exact, [part]):
            return None
        return _Need(part, why, [self._allowing("command", part.exact, [part])])

    def _allows(self, reach: Reach, value: str, parts: list[Part]) -> bool:
        self_contained = all(map(self._effects.is_self_contained, parts))
        return self._situation.allows(reach, value, leaving=self._leaving, self_contained=self_contained)

    def _may_leave(self, parts: list[Part]) -> bool:
        """Whether a new rule may let these parts out. No button gives that to code that the model can change."""
        return self._situation.is_by_hand or all(map(self._effects.is_self_contained, parts))

    def _allowing(self, reach: Reach, value: str, parts: list[Part]) -> Rule:
        """A rule for what cannot work in the sandbox, such as `git push`, is one for leaving it in every mode."""
        leaving = (self._leaving or any(part.leaves for part in parts)) and self._may_leave(parts)
        return self._situation.allowing(reach, value, leaving=leaving)


def _rejecting(need: _Need) -> list[Rule]:
    if need.rules and not any(rule.lasts for rule in need.rules):  # They are about reading files.
        return [Rule(rule.reach, rule.value, allow=False) for rule in need.rules]
    if need.part.family and need.part.does_more:
        return [Rule("prefix", need.part.family, allow=False)]
    return [Rule("command", need.part.text, allow=False)]
