"""Whether an action runs, is refused, or is put to the user. `spec/permissions.md` is this module in words."""

from dataclasses import replace

from msgspec import structs

from bridge.permissions import other_projects, places
from bridge.permissions.actions import (
    Action,
    ChangeFile,
    Connect,
    ForeignCommand,
    Harmless,
    LoadProjectCode,
    ReadFile,
    RunCommand,
    UseTool,
)
from bridge.permissions.hosts import decide_connection
from bridge.permissions.labels import BYPASSED, offer, plain, refused_by
from bridge.permissions.ruling import Reach, Rule, Ruling
from bridge.permissions.situation import Situation
from bridge.workspace.paths import Place


def decide(action: Action, situation: Situation) -> Ruling:
    """It may wait for the situation's disk, so call it in a thread."""
    match action:
        case Harmless():
            return Ruling("allow", "This tool touches nothing.")
        case LoadProjectCode():
            # Trust is about the project, so the mode has no say, neither now nor in the rule.
            why = "The project brings code of its own, which would run with your rights."
            return _by_rule("extensions", "", why, replace(situation, mode="ask"))
        case RunCommand() | ForeignCommand():
            from bridge.permissions.command_policy import decide_command  # Only a command needs the shell parser.

            return decide_command(action, situation)
        case Connect():
            return decide_connection(action, situation)
        case _ if situation.mode == "bypass":
            return Ruling("allow", BYPASSED, changes_files=not isinstance(action, ReadFile))
        case ReadFile(file):
            return structs.replace(_decide_reading(file, situation), shows_secrets=places.holds_secrets(file))
        case ChangeFile(file):
            return structs.replace(_decide_change(file, situation), shows_secrets=places.holds_secrets(file))
        case UseTool(name, title):
            why = "This tool is another program's, and runs outside the sandbox."
            return structs.replace(_by_rule("tool", name, why, situation, title), changes_files=True)


def _by_rule(reach: Reach, value: str, why_ask: str, situation: Situation, title: str = "") -> Ruling:
    if rejection := situation.rejection(reach, value):
        return refused_by(rejection)
    allowing = situation.allowing(reach, value)
    if situation.allows(reach, value):
        return Ruling("allow", f"A rule allows {plain(allowing)}.")
    return Ruling(
        "ask",
        why_ask,
        always_allow=offer([allowing], title=title),
        always_reject=offer([Rule(reach, value, allow=False)], title=title),
    )


def _decide_reading(file: Place, situation: Situation) -> Ruling:
    if places.is_freely_readable(file, situation):
        return Ruling("allow", "The file is free to read.")
    if rejection := places.reading_rejection(file, situation):
        return refused_by(rejection)
    reach, value = places.reading_reach(file, situation)
    is_secret = places.holds_secrets(file) or places.holds_token(file, situation)
    why = "The file may hold secrets." if is_secret else "The file lies outside the workspace."
    ruling = _by_rule(reach, value, why, situation)
    adding = other_projects.offer_for([file], situation) if ruling.verdict == "ask" and not is_secret else None
    return structs.replace(ruling, always_allow=adding or ruling.always_allow)


def _decide_change(file: Place, situation: Situation) -> Ruling:
    kind = places.kind_of_change(file, situation)
    if kind == "scratch":
        return Ruling("allow", "The file lies in the session's scratch folder.")
    if situation.mode == "plan":
        return Ruling("refuse", "Plan mode changes nothing.", refusal="plan")
    if rejection := places.change_rejection(file, situation):
        return refused_by(rejection)
    if kind != "ordinary":  # No rule allows such an edit ahead of time.
        why = {
            "guarded": "Editors, shells, git or agents may run things from this file.",
            "secret": "The file may hold secrets.",
            "outside": "The file lies outside the workspace.",
        }[kind]
        adding, rejecting = other_projects.offer_for([file], situation), offer([Rule("file", file.real, allow=False)])
        return Ruling("ask", why, changes_files=True, always_allow=adding, always_reject=rejecting)
    if situation.mode != "ask":
        return Ruling("allow", "This mode accepts edits inside the workspace.", changes_files=True)
    ruling = _by_rule("edits", "", "This mode asks before edits.", situation)
    return structs.replace(ruling, changes_files=True, auto_would_allow=ruling.verdict == "ask")
