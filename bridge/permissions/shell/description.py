"""How a program is described, and matching a command's arguments against a description."""

import re
from collections.abc import Callable
from dataclasses import dataclass, field
from functools import cached_property
from typing import Literal

from bridge.permissions.shell import scripts
from bridge.permissions.shell.parts import Argument

Effect = Literal["reads", "runs", "writes", "deletes", "leaves"]


def _like(pattern: str) -> Callable[[str], object]:
    return re.compile(pattern, re.DOTALL).fullmatch


# What an operand or a flag's value may be. Those in PATH_ROLES are also judged as files.
ROLES: dict[str, Callable[[str], object]] = {
    "text": _like(".*"),
    "number": _like(r"[-+]?\d[\d.,]*[a-zA-Z]{0,2}"),
    "word": _like(r"[\w@][\w@:./+-]*"),
    "task": _like(r":?\w[\w:.-]*"),
    "path": _like(".*"),
    "target": _like(".*"),  # A file that is written.
    "revision": _like("[^-].*"),  # Some of git's subcommands drop `--` before they pass the rest on.
    "message": _like(".*"),  # It may be another command's output.
    "skipped": _like(".*"),  # A pattern for the names of the files that a search does not open.
    "input": _like(r"[^-@+][^=]*|[^-@+][^=]*::.*"),  # For a tool that takes settings or a file of flags as operands.
    "package": _like(r"\.|\./[\w./-]*"),
    "remote": _like(r"\w[\w-]*"),
    "branch": _like(r"\w[\w./-]*"),
    "refspec": _like(r"\w[\w./-]*(?::\w[\w./-]*)?"),
    "identity": _like(r"user\.(?:name|email)|remote\.[\w-]+\.url|init\.defaultBranch"),
    "setting": _like(r"\w[\w-]*\.[\w./-]+"),
    "report": _like(r"[\w-]+(?::skip-covered)?"),  # Any other word after the colon names a file to write.
    "format": _like(r"\+.*"),
    "names": _like(".*"),  # A pattern for the names of the files that a search opens.
    "pattern": _like(".*"),
    "pair": _like(r"\w+"),  # A name, which a value follows.
    "sed": scripts.sed_only_prints,
    "awk": scripts.awk_only_prints,
    "jq": scripts.jq_only_prints,
    "printf": scripts.printf_only_prints,
}
PATH_ROLES = ("path", "revision", "input", "package")
_SCRIPT_ROLES = ("pattern", "sed", "awk", "jq")
_VALUE_MARKS = {"=": "text", "#": "number", "<": "path", "?": "attached"}


@dataclass(frozen=True)
class Form:
    """One way to call a program.

    `flags` lists those that are safe. `-abc` is three switches, and `-NUM` allows such flags as `-20`. A flag that
    takes a value ends in `=` (text), `#` (a number), `<` (a file), `?` (only after `=`) or `:role`. If `flags` is
    None, the form only says what the program does, and no wider rule is offered for it.

    `operands` lists their roles, which are the keys of `ROLES`. The last one repeats if it ends in `*`.

    `effect` is `runs` for what works in the sandbox, such as a build, and `leaves` for what cannot.
    """

    effect: Effect
    flags: str | None = None
    operands: str = ""
    needs: str = ""  # One of these flags must be there.
    whole_flags: bool = False  # `-run` is one flag, and not three.
    names_task: bool = False  # The first operand belongs to the wider rule, as in `npm run test`.
    flags_before_task: str | None = None  # If it is given, only these of the flags may come before that operand.
    searches: Literal["", "names", "files", "links"] = ""  # What it takes from below a folder that it is given.
    searches_with: str = ""  # It does so only with one of these flags.
    follows_with: str = ""  # With one of these flags, its search follows links.
    skips_hidden_without: str = ""  # Its search passes over dot-files, unless it has one of these flags.
    lists_folder: bool = False  # With no path, it takes the current folder.
    opens_no_file: bool = False  # It tells no more about a file than a listing of its folder does.
    stays_with: str = ""  # It `leaves`, but with one of these words it only looks, which works in the sandbox.
    dry_run_with: str = ""  # With one of these flags, it only says what it would do.
    no_flag_acts: bool = False  # None of its flags, described or not, writes or runs anything.

    @cached_property
    def roles_of_flags(self) -> dict[str, str]:
        roles = {}
        for entry in (self.flags or "").split():
            flag, _, role = entry.partition(":")
            if flag[-1] in _VALUE_MARKS:
                flag, role = flag[:-1], _VALUE_MARKS[flag[-1]]
            is_one = self.whole_flags or flag.startswith("--") or flag == "-NUM"
            roles.update(dict.fromkeys([flag] if is_one else [f"-{letter}" for letter in flag[1:]], role))
        return roles


@dataclass
class Call:
    """Arguments that fit a form."""

    flags: set[str] = field(default_factory=set)
    values: list[tuple[str, Argument]] = field(default_factory=list)  # Each with its role.
    operands: list[tuple[str, Argument]] = field(default_factory=list)
    after_operand: list[Argument] = field(default_factory=list)  # The BSD tools take all of these for files.

    def has(self, flags: str) -> bool:
        return not self.flags.isdisjoint(flags.split())


def _take_flag(form: Form, ahead: list[Argument], call: Call) -> bool:
    """Move the next flag, with its value, to the call. False if it is not described. `ahead` is in reverse order."""
    argument = ahead.pop()
    text, roles = argument.text, form.roles_of_flags
    attached: str | None
    if "-NUM" in roles and re.fullmatch(r"-\d+", text):
        return argument.kind == "literal"
    if text.startswith("--") or form.whole_flags:
        flag, equals, rest = text.partition("=")
        attached = rest if equals else None
    else:
        at = 1
        while at < len(text) - 1 and roles.get(f"-{text[at]}") == "":
            call.flags.add(f"-{text[at]}")
            at += 1
        flag, attached = "-" + text[at : at + 1], text[at + 1 :] or None
    role = roles.get(flag)
    # A pattern is harmless in the value of `--include=*.py`: whatever it matches is still that flag.
    if role is None or (
        argument.kind == "match" and not (role in ("names", "skipped", "text") and text.startswith(f"{flag}="))
    ):
        return False
    call.flags.add(flag)
    if role in ("", "attached"):
        return attached is None or role == "attached"
    if attached is None and not ahead:
        return False
    value = ahead.pop() if attached is None else Argument(attached)
    call.values.append((role, value))
    if role == "pair" and (attached is not None or not ahead or ahead.pop().kind != "literal"):
        return False
    if role == "path" and value.text.startswith("="):  # Some programs take `-f=x` for `-f x`.
        return False
    # A program that hands its flags on to another can part one from its value, which must not then be a flag.
    if attached is None and re.match("-.", value.text) and role not in ("pattern", "number", "message"):
        return False
    return (value.kind == "literal" and bool(ROLES[role](value.text))) or (value.kind, role) == ("output", "message")


def take_leading_flags(form: Form, arguments: list[Argument], call: Call) -> list[Argument] | None:
    """What follows the flags at the start. None if one of those is not described."""
    ahead = arguments[::-1]
    while ahead and ahead[-1].text.startswith("-"):
        if ahead[-1].kind != "literal" or not _take_flag(form, ahead, call):
            return None
    return ahead[::-1]


def fit(form: Form, arguments: list[Argument]) -> Call | None:
    """None unless the form describes every argument."""
    if form.flags is None:
        return None
    call, operands = Call(), list[Argument]()
    ahead, flags_ended, has_early_script = arguments[::-1], False, True
    while ahead:
        argument = ahead[-1]
        if not argument.is_known or (argument.may_be_flag and not flags_ended and not form.no_flag_acts):
            return None
        if argument.text == "--" and not flags_ended:
            # A tool that runs another passes the rest on, and there they are flags again.
            flags_ended = form.effect != "runs"
            ahead.pop()
        elif flags_ended or not argument.text.startswith("-") or argument.text == "-":
            if not operands:
                if form.flags_before_task is not None and not call.flags <= set(form.flags_before_task.split()):
                    return None
                call.after_operand = ahead[-2::-1]
                has_early_script = any(role in _SCRIPT_ROLES for role, _ in call.values)
            operands.append(ahead.pop())
        elif argument.may_be_flag or not _take_flag(form, ahead, call):
            return None
    has_late_flag = len(call.after_operand) >= len(operands) > 0
    if has_late_flag and form.operands in ("path", "target*"):  # The BSD version would write a file of that name.
        return None
    roles = form.operands.split()
    if roles and roles[0] in _SCRIPT_ROLES and any(role == roles[0] for role, _ in call.values):
        if not has_early_script:  # The BSD version would take the first operand for the script.
            return None
        roles = roles[1:]  # A flag gave the script.
    if not _take_operands(operands, roles, call) or (form.needs and not call.has(form.needs)):
        return None
    return call


def _take_operands(operands: list[Argument], roles: list[str], call: Call) -> bool:
    """Give each operand its role. False if one has none, or does not suit it."""
    for place, operand in enumerate(operands):
        if place >= len(roles) and not (roles and roles[-1].endswith("*")):
            return False
        role = roles[min(place, len(roles) - 1)]
        # A pattern can match more files by the time that it runs, so it may only stand where any number can.
        if operand.kind == "match" and not (role.endswith("*") or role == "pattern"):
            return False
        role = role.rstrip("*")
        if not ROLES[role](operand.text) or (operand.kind == "match" and role not in (*PATH_ROLES, "pattern", "text")):
            return False
        if operand.may_be_flag and role == "revision":
            return False
        call.operands.append((role, operand))
    return True
