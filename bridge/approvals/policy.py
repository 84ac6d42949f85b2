"""Whether a tool call runs, is refused, or is put to the user. `docs/approvals.md` is this module in words."""

import os
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Literal

from msgspec import Struct

from bridge.approvals.modes import Mode
from bridge.approvals.shell import prefix_of
from bridge.workspace.paths import Place, is_below, relative_to

Verdict = Literal["allow", "ask", "refuse"]
Reach = Literal["prefix", "command", "extensions", "edits", "file", "folder", "tool"]
PROJECT_REACHES = ("prefix", "command", "extensions")  # The others end with the session.

_GUARDED = frozenset({".git", ".rpi"})


class Scope(Struct, frozen=True):
    reach: Reach
    value: str = ""


class Rule(Struct, frozen=True, rename="camel"):
    reach: Reach
    value: str
    allow: bool
    in_plan_mode: bool = False


@dataclass(frozen=True)
class Bounds:
    workspace: tuple[Place, ...]
    skill_folders: tuple[str, ...] = ()
    spilled: frozenset[str] = frozenset()  # Files, or folders of them.
    private: tuple[str, ...] = ()  # rpi's folders and ours, which hold credentials and these very rules.


@dataclass(frozen=True)
class Action:
    kind: Literal["harmless", "read", "edit", "bash", "command", "other"]
    subject: str = ""  # The command, or the tool's name.
    file: Place | None = None


def _in_workspace(file: Place, bounds: Bounds) -> bool:
    roots = [root.real for root in bounds.workspace]
    # Opening your home folder must not open rpi's credentials. Opening rpi's folder itself is a choice.
    hidden = [folder for folder in bounds.private if not any(is_below(root, [folder]) for root in roots)]
    return is_below(file.real, roots) and not is_below(file.real, hidden)


def _freely_readable(file: Place, bounds: Bounds) -> bool:
    # Skill folders are judged by spelling too: a link in one is the user's own doing.
    in_skills = is_below(file.spelled, bounds.skill_folders) or is_below(file.real, bounds.skill_folders)
    return _in_workspace(file, bounds) or in_skills or is_below(file.real, bounds.spilled)


def _ordinary_edit(file: Place, bounds: Bounds) -> bool:
    if not _in_workspace(file, bounds) or is_below(file.real, bounds.private):
        return False
    roots = [folder for root in bounds.workspace for folder in (root.spelled, root.real)]
    rests = (relative_to(path, root) or "" for path in (file.spelled, file.real) for root in roots)
    # macOS and Windows ignore case, and Windows also a trailing dot or space and a stream's name.
    names = (name.casefold().partition(":")[0].rstrip(". ") for rest in rests for name in rest.split(os.sep))
    return _GUARDED.isdisjoint(names)


def scope_of(action: Action, bounds: Bounds) -> Scope:
    """What an "always" about this call covers."""
    match action:
        case Action(kind="bash") if prefix := prefix_of(action.subject):
            return Scope("prefix", prefix)
        case Action(kind="bash" | "command"):
            return Scope("command", action.subject)
        case Action(kind="edit", file=Place() as file):
            return Scope("edits") if _ordinary_edit(file, bounds) else Scope("file", file.real)
        case Action(kind="read", file=Place() as file):
            return Scope("folder", os.path.dirname(file.real))
    return Scope("tool", action.subject)


def decide(action: Action, mode: Mode, bounds: Bounds, rules: Iterable[Rule]) -> Verdict:
    if mode == "bypass" or action.kind == "harmless":
        return "allow"
    if action.kind == "read" and action.file and _freely_readable(action.file, bounds):
        return "allow"
    if action.kind == "edit" and mode == "plan":
        return "refuse"
    scope = scope_of(action, bounds)
    if scope.reach == "edits" and mode == "acceptEdits":
        return "allow"
    answers = [rule for rule in rules if Scope(rule.reach, rule.value) == scope]
    if any(not rule.allow for rule in answers):
        return "refuse"
    return "allow" if any(mode != "plan" or rule.in_plan_mode for rule in answers) else "ask"
