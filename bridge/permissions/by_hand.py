"""What `/permissions allow`, `reject` and `check` make of their arguments. Nothing here runs a command."""

import os
import re
from dataclasses import replace
from typing import NoReturn

from msgspec import structs

from bridge.errors import BridgeError
from bridge.markdown import literal
from bridge.permissions import other_projects, places
from bridge.permissions.actions import RunCommand
from bridge.permissions.labels import rule_line
from bridge.permissions.policy import decide
from bridge.permissions.ruling import MAX_PREFIX_WORDS, Reach, Rule
from bridge.permissions.situation import Situation
from bridge.workspace.access import Access

_KINDS: dict[str, Reach] = {"--host": "host", "--fetch": "fetch", "--folder": "workspace"}
_OPTIONS = ("--everywhere", "--outside", *_KINDS)
_FLAGS = re.compile(rf"(?:\s*(?:{'|'.join(_OPTIONS)})(?:\s|$))*")
_PLAIN_WORD = r"[\w./@-][\w./:@+=-]*"
_WITH_ANY_ARGUMENTS = re.compile(rf"({_PLAIN_WORD}(?: +{_PLAIN_WORD}){{0,{MAX_PREFIX_WORDS - 1}}})(?: +|:)\*")


def _how(access: Access | None) -> str:
    if not access:
        return "unconfined"
    if access.git:
        return "in the sandbox, and may change only the repository"
    return "in the sandbox, and may change the workspace" if access.writes_workspace else "in the sandbox, read-only"


def _fail(message: str) -> NoReturn:
    raise BridgeError("invalid_params", message)


def _command_in(text: str) -> str:
    """People paste a command from a button or a list, with the backquotes and the "…" that those show."""
    text = text.strip()
    if len(text) > 2 and text[0] == text[-1] == "`" and text.count("`") == 2:
        text = text[1:-1]
    return text.removesuffix("…").strip() or _fail("Name a command, as in: /permissions check cargo test")


def rules_for(arguments: str, *, allow: bool, situation: Situation) -> list[Rule]:
    """The rules for what follows `allow` or `reject`: options, and then a command, hosts or a folder."""
    found = _FLAGS.match(arguments)
    assert found
    flags, text = set(found[0].split()), arguments[found.end() :].strip()
    everywhere, outside = "--everywhere" in flags, "--outside" in flags and allow
    if text.startswith("-") or len(flags - {"--everywhere"}) > 1:
        _fail(f"The options are --everywhere, and one of {', '.join(_OPTIONS[1:])}. They go first.")
    situation = replace(situation, is_by_hand=True)
    match next((_KINDS[flag] for flag in flags & _KINDS.keys()), None):
        case "workspace":
            rules = [Rule("workspace", _folder_in(text, situation, is_added=allow), allow)]
        case "host" | "fetch" as reach:
            rules = [structs.replace(situation.allowing(reach, name), allow=allow) for name in _hosts_in(text)]
        case _:
            rules = _about_command(command := _command_in(text), situation, allow=allow)
            if (everywhere or outside) and not all(rule.lasts for rule in rules):  # They would end with the session.
                rules = [situation.allowing("command", command)]
    if outside:
        rules = [structs.replace(each, outside_sandbox=True, always_outside=True) for each in rules]
    return [structs.replace(each, everywhere=everywhere) for each in rules]


def _hosts_in(text: str) -> list[str]:
    from bridge.network.destinations import as_address, named_destination

    names = []
    for word in text.replace(",", " ").replace("`", " ").split() or _fail("Name a host, as in: --host example.test"):
        try:
            to = named_destination(word.removeprefix("*."))
        except ValueError as error:
            _fail(f"That is no host: {error}.")
        if word.startswith("*.") and ("." not in to.host or as_address(to.host)):
            _fail("A star must stand before a whole domain, as in *.example.test.")
        names.append(f"*.{to.name}" if word.startswith("*.") else to.name)
    return names


def _folder_in(text: str, situation: Situation, *, is_added: bool) -> str:
    bounds = situation.bounds
    path = text[1:-1] if len(text) > 2 and text[0] == text[-1] in "'\"`" else text
    if not path:
        _fail("Name a folder, as in: /add-dir ../other-project")
    path = bounds.home + path[1:] if re.match(r"~(?:[/\\]|$)", path) else path
    folder = places.locate(os.path.join(bounds.workspace[0].real, path), situation).real
    if is_added and (why := other_projects.why_not_added(folder, situation)):
        _fail(f"{places.shown(folder, bounds)} cannot be added, because {why}.")
    if places.in_workspace(folder, bounds) and not (is_added and situation.allows("workspace", folder)):
        _fail("That folder is part of the workspace already.")
    return folder


def _about_command(command: str, situation: Situation, *, allow: bool) -> list[Rule]:
    if start := _WITH_ANY_ARGUMENTS.fullmatch(command):
        words = " ".join(start[1].split())
        return [situation.allowing("anyArguments", words) if allow else Rule("prefix", words, allow=False)]
    return _allowing(command, situation) if allow else _rejecting(command, situation)


def _allowing(command: str, situation: Situation) -> list[Rule]:
    """What "always allow" would add, if there were no rules yet.

    `auto` and `plan` run most commands unasked, but the user wants a rule. So the second try is one that does ask.
    """
    for mode in (situation.mode, "plan" if situation.mode == "plan" else "ask"):
        without_rules = replace(
            situation, mode=mode, rules=(), view=situation.view if mode == "auto" else None, unheld={}
        )
        ruling = decide(RunCommand(command), without_rules)
        if ruling.verdict == "ask":
            return list((ruling.always_allow or _fail("That command is too long to remember.")).rules)
    _fail("That command only reads, so it needs no rule.")


def _rejecting(command: str, situation: Situation) -> list[Rule]:
    from bridge.permissions.shell.analysis import analyse  # Only a command needs the shell parser.

    analysis = analyse(command, situation)
    parts = analysis.parts
    if not analysis.opaque and len(parts) == 1 and parts[0].family and " " in parts[0].family:
        return [Rule("prefix", parts[0].family, allow=False)]
    if re.fullmatch(r"[\w./][\w./:+-]*(?: +\w[\w:-]*)*", command):  # A program, and perhaps its subcommands.
        return [Rule("prefix", " ".join(command.split()), allow=False)]
    return [Rule("command", parts[0].text if len(parts) == 1 else command, allow=False)]


def explain(arguments: str, situation: Situation) -> str:
    """Markdown for `check COMMAND`."""
    ruling = decide(RunCommand(_command_in(arguments)), situation)
    verdict = {
        "allow": f"Runs without asking, {_how(ruling.access)}.",
        "ask": f"Asks, and if you allow it, runs {_how(ruling.access)}.",
        "refuse": "Is refused.",
    }[ruling.verdict]
    lines = [f"**{verdict}** {literal(ruling.why)}"]
    if ruling.always_allow:
        lines += ["", '"Always allow" would add:', "", *(f"- {rule_line(rule)}" for rule in ruling.always_allow.rules)]
    if ruling.auto_would_allow:
        lines += ["", "In `auto` it would run without asking."]
    return "\n".join(lines)
