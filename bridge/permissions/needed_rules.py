"""A command that the mode does not let through: which rules would, and what "always" offers if they are missing."""

from dataclasses import dataclass
from functools import partial
from itertools import takewhile

from bridge.permissions import other_projects, places
from bridge.permissions.actions import RunCommand
from bridge.permissions.effects import Effects
from bridge.permissions.labels import offer, plain_subject
from bridge.permissions.ruling import MAX_PREFIX_WORDS, Offer, Reach, Rule, Ruling
from bridge.permissions.shell.parts import Part, Reading
from bridge.permissions.situation import Situation
from bridge.workspace.access import Access

ASKS_TO_LEAVE = "it asks to run outside the sandbox"
NO_STANDING_WAY_OUT = (
    " There is no “Always allow”, because it may run code that the model can change."
    " To allow it always in spite of that, use /permissions allow --outside."
)


# How far each kind of rule goes.
_ABOUT_COMMANDS: dict[Reach, str] = {
    "prefix": "covers only the flags that are known to be safe, on files of the workspace",
    "anyArguments": "does not cover secrets, files that it may not change, or variables",
    "command": "holds only word for word",
}


def rule_that_sends_out(parts: list[Part], situation: Situation) -> Rule | None:
    rules = [rule for rule in situation.rules if rule.allow and rule.always_outside]
    for part in parts if rules else ():
        keys = _keys_of(part)
        if rule := next((rule for rule in rules if (rule.reach, rule.value) in keys), None):
            return rule
    return None


def _keys_of(part: Part) -> set[tuple[Reach, str | None]]:
    """What the rules that name the part look like."""
    return {("command", part.exact), *(("prefix", each) for each in part.covered_by), *_any_arguments(part)}


def _is_near(rule: Rule, part: Part) -> bool:
    start = rule.value.split(maxsplit=2)[:2] if rule.reach == "command" else rule.value.split()
    spellings = (part.text.split(maxsplit=len(start)), *part.spellings)
    return rule.value in part.covered_by or any(start and words[: len(start)] == start for words in spellings)


def _any_arguments(part: Part) -> list[tuple[Reach, str]]:
    words = list(takewhile(lambda word: word.split() == [word], part.words[:MAX_PREFIX_WORDS]))
    return [("anyArguments", " ".join(words[: count + 1])) for count in range(len(words))]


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
        adding = None if access else self._adding_a_project()
        may_offer = bool(adding) or not self._leaving or self._may_leave([need.part for need in needs])
        more = next(filter(None, (self._why_not_counted(need.part) for need in needs)), "")
        more += "" if may_offer else NO_STANDING_WAY_OUT
        return Ruling(
            "ask",
            f"The command needs approval because {why or needs[0].why}.{more}",
            access=access,
            changes_files=changes_files,
            always_allow=adding or (self._always_allow(needs) if may_offer else None),
            always_reject=self._always_reject(needs),
        )

    def _adding_a_project(self) -> Offer | None:
        effects, situation = self._effects, self._situation
        if situation.is_by_hand or any(part.leaves for part in effects.parts):
            return None
        files = [each.file for part in effects.parts for each in effects.readings_that_ask(part, confined=True)]
        files += (file for part in effects.parts for file in effects.changes(part))
        outside = [file for file in files if not places.in_workspace(file.real, situation.bounds)]
        return other_projects.offer_for(outside, situation)

    def _why_not_counted(self, part: Part) -> str:
        """A sentence about the rule that the user would expect to cover the part, if there is one."""
        situation, keys = self._situation, _keys_of(part)
        near = [
            rule for rule in situation.rules if rule.allow and rule.reach in _ABOUT_COMMANDS and _is_near(rule, part)
        ]
        if not (rule := max(near, key=lambda rule: (rule.reach, rule.value) in keys, default=None)):
            return ""
        if not situation.counts(rule):
            why = "was not given in plan mode"
        elif self._leaving and not rule.outside_sandbox:
            why = "holds only inside the sandbox"
        elif self._leaving and rule.while_self_contained and not self._effects.is_self_contained(part):
            why = "holds only while it runs none of the project's code"
        elif self._effects.opaque:
            why = "does not hold in a command that cannot be followed"
        else:
            why = _ABOUT_COMMANDS[rule.reach]
        return f" Your rule for {plain_subject(rule)} {why}."

    def _always_allow(self, needs: list[_Need]) -> Offer | None:
        offer_of = partial(offer, has_sandbox=self._situation.has_sandbox, command=self._action.command)
        if all(need.rules is not None for need in needs):
            rules = [rule for need in needs for rule in need.rules or ()]
            if by_parts := offer_of(rules):
                return by_parts
        if self._leaving and not self._may_leave(self._effects.parts):
            return None
        return offer_of([self._allowing("command", self._action.command, self._effects.parts)])

    def _always_reject(self, needs: list[_Need]) -> Offer | None:
        command = self._action.command
        by_parts = offer((rule for need in needs for rule in _rejecting(need)), command=command)
        return by_parts or offer([Rule("command", command, allow=False)], command=command)

    def _need(self, part: Part) -> _Need | None:
        situation, effects, bounds = self._situation, self._effects, self._situation.bounds
        if part.exact and self._allows("command", part.exact, [part]):
            return None
        asking = effects.readings_that_ask(part, confined=False)
        if any(self._allows(*key, [part]) for key in _any_arguments(part)) and self._is_ordinary(part, asking):
            return None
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

    def _is_ordinary(self, part: Part, asking: list[Reading]) -> bool:
        changes = (places.kind_of_change(file, self._situation) for file in self._effects.changes(part))
        reaches = (places.reading_reach(each.file, self._situation)[0] for each in asking)
        return set(changes) <= {"ordinary"} and "secret" not in reaches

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
