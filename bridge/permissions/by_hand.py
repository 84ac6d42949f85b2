"""What `/permissions allow`, `reject` and `check` make of a command. Nothing here runs it."""

import re
from dataclasses import replace
from typing import NoReturn

from msgspec import structs

from bridge.errors import BridgeError
from bridge.markdown import literal
from bridge.permissions.actions import RunCommand
from bridge.permissions.labels import rule_line
from bridge.permissions.policy import decide
from bridge.permissions.ruling import Rule
from bridge.permissions.situation import Situation
from bridge.workspace.access import Access

_OPTIONS = ("--everywhere", "--outside")
_FLAGS = re.compile(rf"(?:\s*(?:{'|'.join(_OPTIONS)})(?:\s|$))*")


def _how(access: Access | None) -> str:
    if not access:
        return "unconfined"
    if access.git:
        return "in the sandbox, and may change only the repository"
    return "in the sandbox, and may change the workspace" if access.writes_workspace else "in the sandbox, read-only"


def _fail(message: str) -> NoReturn:
    raise BridgeError("command_failed", message)


def _command_in(text: str) -> str:
    """People paste a command from a button or a list, with the backquotes and the "…" that those show."""
    text = text.strip()
    if len(text) > 2 and text[0] == text[-1] == "`" and text.count("`") == 2:
        text = text[1:-1]
    return text.removesuffix("…").strip() or _fail("Name a command, as in: /permissions check cargo test")


def rules_for(arguments: str, *, allow: bool, situation: Situation) -> list[Rule]:
    """The rules for what follows `allow` or `reject`: `[--everywhere] [--outside] COMMAND`."""
    flags = _FLAGS.match(arguments)
    assert flags
    command, everywhere, outside = _command_in(arguments[flags.end() :]), *(name in flags[0] for name in _OPTIONS)
    if command.startswith("-"):
        _fail("The options are --everywhere and --outside, and they go before the command.")
    situation = replace(situation, is_by_hand=True)
    rules = _allowing(command, situation) if allow else _rejecting(command, situation)
    if (everywhere or outside) and not all(
        rule.lasts for rule in rules
    ):  # A rule about reading would end with the session.
        rules = [situation.allowing("command", command)]
    return [
        structs.replace(each, everywhere=everywhere, outside_sandbox=each.outside_sandbox or outside) for each in rules
    ]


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
