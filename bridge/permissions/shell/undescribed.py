"""What can be told of a command that fits no description."""

import os
import re

from bridge.permissions import places, secret_files
from bridge.permissions.labels import brief
from bridge.permissions.shell.catalogue import FORMS, family_of, runs_only_installed, why_it_leaves
from bridge.permissions.shell.description import ROLES, Call, Form, fit, take_leading_flags
from bridge.permissions.shell.git_commands import ASK_IN_ANY_FOLDER, BEFORE_SUBCOMMAND, CLONE, INIT
from bridge.permissions.shell.parts import Argument, Part, Reading, Site
from bridge.permissions.shell.spellings import program_name, runs_others
from bridge.workspace.paths import Place, is_below

_BUILTINS = frozenset("echo printf test [ type pwd true false : exit wait command cd".split())
_IN_PLACE = re.compile(r"-[a-zE\d]*i|--in-place")


def judge_undescribed(arguments: list[Argument], part: Part, site: Site) -> None:
    """Such a command never counts as only reading. What is found here makes it ask at once instead of failing first."""
    words = [argument.text for argument in arguments]
    name, family = program_name(words[0]), family_of(words)
    form = FORMS[" ".join(family)][-1] if family else Form("runs")
    if form.flags is not None or name in _BUILTINS or name == "find":
        part.narrow(f"this use of {brief(' '.join(family) or name)} is not one that is known to be safe")
    else:
        part.narrow(f"{brief(' '.join(family) or words[0])} is not known only to read")
    if len(family) > 1:
        part.family = " ".join(family)
    if form.effect == "leaves" and not _works_confined(arguments, family, form, site):
        part.leaves = why_it_leaves(" ".join(family))
    _add_files(name, arguments[1:], form, part, site)
    is_plain = (form.effect in ("writes", "deletes") and name != "install") or name in ("curl", "wget")
    is_plain = is_plain and all(argument.is_known for argument in arguments) and not {"-K", "--config"} & set(words)
    part.is_self_contained = is_plain and runs_only_installed(words[0], site)
    part.covered_by = _first_release_prefixes(arguments, family, form, site)


def _works_confined(arguments: list[Argument], family: list[str], form: Form, site: Site) -> bool:
    """For a program that usually needs to leave the sandbox. A wrong yes costs only a failed try."""
    rest = [argument.text for argument in arguments[len(family) :]]
    flags = {word.partition("=")[0] for word in rest}
    if rest in (["-h"], ["--version"]) or "--help" in rest or not flags.isdisjoint(form.stays_with.split()):
        return True
    return family[0] == "git" and _git_stays_in_scratch(arguments[1:], site)


def _git_stays_in_scratch(arguments: list[Argument], site: Site) -> bool:
    """In the scratch folder, `.git` can be written. git gets there by `cd`, by `-C`, or by the folder to make."""
    leading = Call()
    rest = take_leading_flags(BEFORE_SUBCOMMAND, arguments, leading)
    if not rest or rest[0].kind != "literal" or rest[0].text in ASK_IN_ANY_FOLDER:
        return False
    steps = leading.values
    if rest[0].text == "init":
        if not (init := fit(INIT, rest[1:])):
            return False
        steps += init.operands
    if rest[0].text == "clone":
        if not (clone := fit(CLONE, rest[1:])):
            return False
        steps += clone.operands
    folder = site.locate(".").real
    for role, step in steps:
        if role == "path":
            folder = Site(folder, site.situation).locate(step.text).real
    return places.in_scratch(folder, site.situation)


def _first_release_prefixes(arguments: list[Argument], family: list[str], form: Form, site: Site) -> list[str]:
    """1.0.0 stored a prefix for any program with a subcommand. We know none of its flags, so it covers none."""
    words = [argument.text for argument in arguments]
    if form.flags is not None or form.effect not in ("runs", "leaves") or runs_others(words):
        return []
    if not all(a.kind == "literal" and ROLES["word"](a.text) and ".." not in a.text for a in arguments[1:]):
        return []
    if program_name(words[0]) == "git" and site.locate(".").real != site.situation.bounds.workspace[0].real:
        return []  # It may find another repository there.
    return [" ".join(words[:n]) for n in (2, 3) if len(family) <= n <= len(words)]


def _add_files(name: str, arguments: list[Argument], form: Form, part: Part, site: Site) -> None:
    """The files that the program seems to change and read."""
    operands = _operands_in(arguments)
    if name == "sed" and operands:  # Its script comes first, and often starts with a slash.
        script = next((operand for operand in operands if operand.text), operands[0])
        arguments, operands = ([a for a in some if a is not script] for some in (arguments, operands))
    targets: list[Argument] = []
    if form.effect in ("writes", "deletes") or name == "tee":
        targets = operands if form.operands == "target*" else operands[-1:]
    elif name in ("sed", "perl") and any(_IN_PLACE.match(a.text) for a in arguments):
        targets = [operand for operand in operands if operand.may_be_path and site.exists(site.locate(operand.text))]
    for target in targets:
        if target.may_be_path and target.text != "/dev/null":
            is_removed = form.effect == "deletes" or (name == "mv" and target is not targets[-1])
            part.writes.append(_entry_at(target.text, site) if is_removed else site.locate(target.text))
            part.removes += part.writes[-1:] if is_removed else ()
    is_moved_out = name == "mv" and any(places.in_workspace(each.real, site.situation.bounds) for each in part.removes)
    if is_moved_out and "/tmp" in part.text and places.in_scratch(part.writes[-1].real, site.situation):
        part.leaves = "it moves your files to /tmp, and the sandbox has only a private one"
    for removed in part.removes:
        if held := secret_files.in_the_way(removed.real, site.situation, is_moved=name == "mv"):
            part.leaves = (
                f"it takes along {brief(places.shown(held[0], site.situation.bounds))}, which may hold secrets"
            )
    for argument in set(arguments).difference(targets):
        reading = _mention(argument.text, site) if argument.may_be_path else None
        if reading and _is_hidden_by_sandbox(reading.file, site):
            part.readings.append(reading)
    part.readings.sort(key=lambda reading: reading.file.real)


def _operands_in(arguments: list[Argument]) -> list[Argument]:
    end_of_flags = arguments.index(Argument("--")) if Argument("--") in arguments else len(arguments)
    before = [each for each in arguments[:end_of_flags] if each.kind != "literal" or each.text[:1] != "-"]
    return before + arguments[end_of_flags + 1 :]


def _entry_at(path: str, site: Site) -> Place:
    """A link is removed itself, and not what it leads to."""
    file = site.locate(path)
    folder, name = os.path.split(path)
    return file if name in ("", ".", "..") else Place(file.spelled, os.path.join(site.locate(folder).real, name))


def _mention(text: str, site: Site) -> Reading | None:
    """The file that an argument seems to name."""
    path = text.partition("=")[2] if text.startswith("-") else text
    return site.reading(path) if path.strip("/") and not path.startswith("//") else None


def _is_hidden_by_sandbox(file: Place, site: Site) -> bool:
    bounds, home = site.situation.bounds, site.situation.home
    if places.is_freely_readable(file, site.situation) or is_below(file.real, ["/dev"]):
        return False
    in_home = bool(home) and is_below(file.real, [home]) and not places.in_workspace(file.real, bounds)
    return in_home or site.exists(file)
