"""The ruling on a command. The principle: it may do unasked what the file tools may do unasked."""

import os
import shlex
from dataclasses import dataclass, field, replace
from functools import lru_cache

from bridge.permissions import places
from bridge.permissions.actions import ForeignCommand, RunCommand
from bridge.permissions.labels import BYPASSED, brief, offer, refused_by
from bridge.permissions.ruling import Confinement, Offer, Rule, Ruling
from bridge.permissions.shell.analysis import Analysis, analyse
from bridge.permissions.shell.parts import Part, Reading, Site
from bridge.permissions.shell.spellings import program_name, rough_spellings, starts_with
from bridge.permissions.situation import Situation
from bridge.workspace.paths import Place, is_below, relative_to

_MAX_SEARCHED_FOLDERS = 200


@dataclass
class _Need:
    """Why a part cannot run unasked, and the rules that would let it. None if only the whole command would do."""

    part: Part
    why: str
    rules: list[Rule] | None = field(default_factory=list)


def decide_command(action: RunCommand | ForeignCommand, situation: Situation) -> Ruling:
    if isinstance(action, ForeignCommand):
        return _decide_foreign(action.command, situation)
    analysis = analyse(action.command, situation)
    case = _Case(action, analysis, situation)
    if situation.mode == "bypass":
        return Ruling("allow", BYPASSED, changes_files=not case.only_reads)
    if rejection := _rejection(action.command, analysis.parts, situation) or case.rejected_file():
        return refused_by(rejection)
    ruling = case.ruling()
    if ruling.verdict == "ask" and situation.mode in ("ask", "acceptEdits") and situation.has_sandbox:
        in_auto = _Case(action, analysis, replace(situation, mode="auto")).ruling()
        return replace(ruling, auto_would_allow=in_auto.verdict == "allow")
    return ruling


def _decide_foreign(command: str, situation: Situation) -> Ruling:
    if situation.mode == "bypass":
        return Ruling("allow", BYPASSED, changes_files=True)
    parts = [*analyse(command, situation).parts, Part(command, spellings=list(rough_spellings(command)))]
    if rejection := _rejection(command, parts, situation):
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


@lru_cache(maxsize=4096)
def _words(value: str) -> tuple[str, ...]:
    try:
        words = shlex.split(value) if len(value) < 2000 else []
    except ValueError:
        return ()
    return (program_name(words[0]), *words[1:]) if words else ()


def _rejection(command: str, parts: list[Part], situation: Situation) -> Rule | None:
    for text in (command, *(text for part in parts for text in (part.text, part.exact) if text)):
        if rule := situation.rejection("command", text):
            return rule
    exact: dict[tuple[str, ...], Rule] = {}
    prefixes: dict[str, list[tuple[list[str], Rule]]] = {}
    for rule in situation.rules:
        if not rule.allow and rule.reach == "command":
            exact[_words(rule.value)] = rule
        elif not rule.allow and rule.reach == "prefix" and (prefix := rule.value.split()):
            prefixes.setdefault(program_name(prefix[0]), []).append((prefix, rule))
    if not exact and not prefixes:
        return None
    for words in (words for part in parts for words in part.spellings):
        name = program_name(words[0])
        if rule := exact.get((name, *words[1:])):
            return rule
        if rule := next((rule for prefix, rule in prefixes.get(name, ()) if starts_with(words, prefix)), None):
            return rule
    return None


class _Case:
    """Owns one analysed command in one mode. `ruling` is the table of docs/approvals.md, row by row."""

    def __init__(self, action: RunCommand, analysis: Analysis, situation: Situation) -> None:
        self._command = action.command
        self._wants_out = action.outside_sandbox and situation.has_sandbox
        self._analysis = analysis
        self._parts = analysis.parts
        self._situation = situation
        self._bounds = situation.bounds
        self._doubt = analysis.unclear or analysis.doubt
        self.only_reads = not self._doubt and not any(map(self._does_more, self._parts))

    def rejected_file(self) -> Rule | None:
        situation = self._situation
        for part in self._parts:
            closed = self._closed(part, confined=situation.has_sandbox)
            rejections = [places.reading_rejection(reading.file, situation) for reading in closed]
            rejections += [places.change_rejection(file, situation) for file in part.writes]
            if rejection := next(filter(None, rejections), None):
                return rejection
        return None

    def ruling(self) -> Ruling:
        situation = self._situation
        mode, has_sandbox = situation.mode, situation.has_sandbox
        if not self._wants_out and self._reads_freely(confined=has_sandbox):
            return Ruling("allow", "The command only reads.", confinement="read-only" if has_sandbox else None)
        if not has_sandbox or mode not in ("auto", "plan"):
            return self._by_rules(self._needs(leaving=False), None)
        if why := self._why_leave():
            return self._by_rules(self._needs(leaving=mode == "auto"), None, why)
        if mode == "plan":
            return Ruling("allow", "The command runs in the sandbox, which lets it change nothing.", None, "read-only")
        if not situation.has_snapshots:
            return self._by_rules(self._needs(leaving=False), "workspace", "no checkpoint could undo its changes")
        if situation.rejection("edits"):
            return self._by_rules(self._needs(leaving=False), "workspace", "it could edit, and a rule rejects edits")
        deletions = [self._exactly(part, why, False) for part in self._parts if (why := self._lost_for_good(part))]
        if deletions:
            return self._by_rules([need for need in deletions if need], "workspace")
        why = "The command runs in the sandbox, and a checkpoint can undo its changes."
        return Ruling("allow", why, confinement="workspace", changes_files=not self.only_reads)

    def _reads_freely(self, *, confined: bool) -> bool:
        return self.only_reads and not any(self._closed(part, confined=confined) for part in self._parts)

    def _by_rules(self, needs: list[_Need], confinement: Confinement | None, why: str = "") -> Ruling:
        situation = self._situation
        leaving = situation.mode == "auto" and situation.has_sandbox and confinement is None
        changes_files = not self.only_reads
        if not needs or situation.allows("command", self._command, leaving=leaving):
            return Ruling("allow", "Rules allow all that the command does.", None, confinement, changes_files)
        allow = None
        if all(need.rules is not None for need in needs):
            allow = self._offer([rule for need in needs for rule in need.rules or ()])
        is_for_leaving = leaving or any(part.leaves for part in self._parts)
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

    def _needs(self, *, leaving: bool) -> list[_Need]:
        """What rules must cover for the command to run unconfined."""
        whole = Part(self._command)
        if self._analysis.unclear:
            return [_Need(whole, self._analysis.unclear, None)]
        if self._doubt:
            return [_Need(whole, self._doubt, None)]
        needs = [need for part in self._parts if (need := self._need(part, leaving))]
        if self._wants_out and self._reads_freely(confined=True):
            return [_Need(whole, "it asks to run outside the sandbox", None)]
        return needs

    def _need(self, part: Part, leaving: bool) -> _Need | None:
        situation = self._situation
        if part.exact and situation.allows("command", part.exact, leaving=leaving):
            return None
        closed = self._closed(part, confined=False)
        why = self._does_more(part) or (self._why_closed(closed[0]) if closed else "")
        # No rule about reading reaches below a folder, and none about a program reaches the files that it is told
        # to write.
        if any(reading.search for reading in closed) or self._changes(part):
            return self._exactly(part, why, leaving)
        if not part.does_more:
            reaches = [places.reading_reach(r.file, self._bounds, is_folder=r.is_folder) for r in closed]
            rules = [situation.allowing(*reach) for reach in reaches if not situation.allows(*reach)]
            return _Need(part, why, rules) if rules else None
        # `pytest …` is about the project's code. The scratch folder holds what the model wrote without asking.
        if closed or not all(places.in_workspace(reading.file.real, self._bounds) for reading in part.readings):
            return self._exactly(part, why, leaving)
        if any(situation.allows("prefix", prefix, leaving=leaving) for prefix in part.covered_by):
            return None
        if not part.prefix:
            return self._exactly(part, why, leaving)
        return _Need(part, why, [situation.allowing("prefix", part.prefix, leaving=leaving or bool(part.leaves))])

    def _exactly(self, part: Part, why: str, leaving: bool) -> _Need | None:
        if part.exact is None or self._doubt:
            return _Need(part, why, None)
        if self._situation.allows("command", part.exact, leaving=leaving):
            return None
        return _Need(part, why, [self._situation.allowing("command", part.exact, leaving=leaving or bool(part.leaves))])

    def _changes(self, part: Part) -> list[Place]:
        return [file for file in part.writes if places.kind_of_change(file, self._situation) != "scratch"]

    def _does_more(self, part: Part) -> str:
        if part.does_more:
            return part.does_more
        return next((f"it writes {self._shown(file)}" for file in self._changes(part)), "")

    def _shown(self, file: Place) -> str:
        return brief(places.shown(file.real, self._bounds))

    def _why_closed(self, reading: Reading) -> str:
        if places.holds_secrets(reading.file):
            return f"it reads {self._shown(reading.file)}, which may hold secrets"
        if places.is_freely_readable(reading.file, self._bounds):
            return f"there is no telling what it finds below {self._shown(reading.file)}"
        return f"it reads {self._shown(reading.file)}, outside the workspace"

    def _why_leave(self) -> str:
        if self._wants_out:
            return "it asks to run outside the sandbox"
        if self._analysis.unclear:
            return self._analysis.unclear
        for part in self._parts:
            if part.leaves:
                return part.leaves
            for reading in self._closed(part, confined=True):
                if not self._is_in_private_tmp(reading.file):
                    return self._why_closed(reading)
            for file in part.writes:
                kind = places.kind_of_change(file, self._situation)
                if kind not in ("scratch", "ordinary") and not self._is_in_private_tmp(file):
                    where = "lies outside the workspace" if kind == "outside" else "the sandbox protects"
                    return f"it changes {self._shown(file)}, which {where}"
        return ""

    def _is_in_private_tmp(self, file: Place) -> bool:
        """Models keep their drafts in /tmp. A file that is really there is somebody else's."""
        if not self._situation.private_tmp or not is_below(file.real, ["/tmp"]):
            return False
        return file.real == "/tmp" or not self._situation.disk.exists("/".join(file.real.split("/")[:3]))

    def _lost_for_good(self, part: Part) -> str:
        if part.deletes_unseen:
            return "it deletes files that are only known when it runs"
        for file in part.deletes:
            if places.in_workspace(file.real, self._bounds) and not self._situation.checkpoint_holds(file.real):
                return f"it deletes {self._shown(file)}, which no checkpoint holds"
        return ""

    def _closed(self, part: Part, *, confined: bool) -> list[Reading]:
        """What the part reads that `read` would ask about."""
        closed: dict[Reading, None] = {}
        waiting, searched = list(dict.fromkeys(part.readings)), set[str]()
        for reading in waiting:
            if not places.is_freely_readable(reading.file, self._bounds):
                closed[reading] = None
            elif reading.search and reading.file.real not in searched:
                searched.add(reading.file.real)
                found = self._found_below(reading, confined) if len(searched) <= _MAX_SEARCHED_FOLDERS else None
                if found is None:
                    closed[reading] = None
                else:
                    waiting += found
        return list(closed)

    def _found_below(self, reading: Reading, confined: bool) -> list[Reading] | None:
        """The secrets and links that a search would come upon. The sandbox hides the secrets by itself."""
        search, folder = reading.search, reading.file.real
        assert search
        if not confined and places.holds_private(folder, self._bounds):
            return None
        sees_secrets = search.opens_files and not confined
        if not sees_secrets and not search.follows_links:
            return []
        survey = self._situation.survey(folder)
        if survey is None:
            return None
        site = Site(folder, self._situation)
        paths = list(survey.secrets) if sees_secrets else []
        if search.follows_links:
            paths += [*survey.links, *survey.skipped]
        if search.skips_hidden:
            paths = [path for path in paths if f"{os.sep}." not in os.sep + (relative_to(path, folder) or "")]
        found = (site.reading(path, search) for path in paths)
        return [each for each in found if each.is_folder or search.opens(os.path.basename(each.file.spelled))]
