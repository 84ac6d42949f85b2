"""What can be told of a command that fits no description."""

import os
import re

from msgspec.structs import replace

from bridge.permissions import places
from bridge.permissions.labels import brief
from bridge.permissions.shell.catalogue import FORMS, family_of, why_it_leaves
from bridge.permissions.shell.description import ROLES, Form
from bridge.permissions.shell.parts import Argument, Part, Reading, Site
from bridge.permissions.shell.spellings import program_name, runs_others
from bridge.workspace.paths import is_below

_BUILTINS = frozenset("echo printf test [ type pwd true false : exit wait command cd".split())
_SYSTEM_FOLDERS = ("/usr", "/bin", "/sbin", "/lib", "/lib64", "/opt", "/dev", "/nix", "/System", "/Library")
_LOOPBACK = re.compile(r"(?:https?://)?(?:localhost|127\.0\.0\.1|0\.0\.0\.0|\[::1\])(?::\d+)?(?:[/?].*)?")
_MAX_PATH_CHARS = 4096


def judge_undescribed(arguments: list[Argument], part: Part, site: Site) -> None:
    """Nothing is allowed by what is found here. It only tells what should ask at once instead of failing first."""
    words = [argument.text for argument in arguments]
    name, family = program_name(words[0]), family_of(words)
    form = FORMS[" ".join(family)][-1] if family else Form("runs")
    label = brief(" ".join(family) or words[0])
    if form.flags is not None or name in _BUILTINS or name == "find":
        part.narrow(f"this use of {brief(' '.join(family) or name)} is not one that is known to be safe")
    else:
        part.narrow(f"{label} is not known only to read")
    if len(family) > 1:
        part.family = " ".join(family)
    stays = words[1:] in (["--version"], ["--help"]) or (name in ("curl", "wget") and _stays_on_loopback(words))
    if form.effect == "leaves" and not stays:
        part.leaves = why_it_leaves(" ".join(family))
    operands = [argument for argument in arguments[1:] if not argument.text.startswith("-") or not argument.is_known]
    if name == "sed" and operands:  # Its script comes first, and often starts with a slash.
        script = next((operand for operand in operands if operand.text), operands[0])
        arguments, operands = ([a for a in some if a is not script] for some in (arguments, operands))
    targets: list[Argument] = []
    if form.effect in ("writes", "deletes") or name == "tee":
        targets = operands if form.operands == "target*" else operands[-1:]
    elif name in ("sed", "perl") and any(re.match(r"-[a-zA-Z]*i|--in-place", word) for word in words):
        targets = [operand for operand in operands if _may_be_path(operand) and site.exists(site.locate(operand.text))]
    for target in targets:
        if _may_be_path(target) and target.text != "/dev/null":
            _add_target(target.text, form.effect == "deletes", part, site)
        elif form.effect == "deletes":
            part.deletes_unknown = True
    if name == "find" and "-delete" in words:
        part.deletes_unknown = True
    for argument in set(arguments[1:]).difference(targets):
        if _may_be_path(argument) and (reading := _mention(argument.text, site)):
            part.readings.append(reading)
    part.readings.sort(key=lambda reading: reading.file.real)
    # 1.0.0 stored a prefix for any program with a subcommand. We know none of its flags, so it covers none.
    is_plain = all(a.kind == "literal" and ROLES["word"](a.text) and ".." not in a.text for a in arguments[1:])
    if name == "git" and site.locate(".").real != site.situation.bounds.workspace[0].real:
        is_plain = False  # It may find another repository there.
    if form.flags is None and form.effect in ("runs", "leaves") and is_plain and not runs_others(words):
        part.covered_by = [" ".join(words[:n]) for n in (2, 3) if len(family) <= n <= len(words)]


def _may_be_path(argument: Argument) -> bool:
    return argument.is_known and 0 < len(argument.text) < _MAX_PATH_CHARS and "\n" not in argument.text


def _add_target(path: str, deletes: bool, part: Part, site: Site) -> None:
    file = site.locate(path)
    folder, name = os.path.split(path)
    if deletes and name not in ("", ".", ".."):  # A link is removed itself, and not what it leads to.
        file = replace(file, real=os.path.join(site.locate(folder).real, name))
    part.writes.append(file)
    if deletes and site.exists(file):
        part.deletes.append(file)


def _mention(text: str, site: Site) -> Reading | None:
    """The file that an argument seems to name, if the sandbox would hide it."""
    path = text.partition("=")[2] if text.startswith("-") else text
    if not path.strip("/") or path.startswith("//"):
        return None
    reading = site.reading(path)
    real, home = reading.file.real, site.situation.home
    if places.is_freely_readable(reading.file, site.situation.bounds) or is_below(real, _SYSTEM_FOLDERS):
        return None
    in_home = bool(home) and is_below(real, [home]) and not places.in_workspace(real, site.situation.bounds)
    return reading if in_home or site.exists(reading.file) else None


def _stays_on_loopback(words: list[str]) -> bool:
    """A session's confined commands share one loopback, on which its own servers listen."""
    addresses = [word for word in words[1:] if re.match(r"\w+://", word) or _LOOPBACK.fullmatch(word)]
    return bool(addresses) and all(map(_LOOPBACK.fullmatch, addresses))
