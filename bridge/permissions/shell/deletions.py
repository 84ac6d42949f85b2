"""What a command that fits no description takes away from its place, so that an undo would need a copy of it."""

import os
import re
from itertools import zip_longest

from msgspec.structs import replace

from bridge.permissions.shell.find import add_deleted
from bridge.permissions.shell.parts import Argument, Part, Site
from bridge.permissions.shell.spellings import deletes, program_name, spellings
from bridge.workspace.paths import Place

# Here a word such as `unlink` is what is searched for, and not a program.
_SEARCH = re.compile(r"xargs(?: -[0r]+)* (?:[ef]?grep|rg) ")


def add_deletions(arguments: list[Argument], part: Part, site: Site) -> None:
    words, rest = [argument.text for argument in arguments], arguments[1:]
    name = program_name(words[0])
    if name == "mv":
        # An undo removes the new name, and cannot put back an old one that it has no copy of.
        # Files that are only known when it runs are not asked about, since that is how sources are renamed in bulk.
        part.deletes += _existing(sources_and_destination(rest)[0], site)
    elif (targets := _targets(name, words, rest)) is not None:
        part.deletes += _existing(targets, site)
        if any(not each.may_be_path or (site.is_guess and not os.path.isabs(each.text)) for each in targets):
            part.deletes_unknown = True
    elif not (name == "find" and add_deleted(rest, part, site)) and _deletes_unnamed_files(words, part):
        part.deletes_unknown = True


def _deletes_unnamed_files(words: list[str], part: Part) -> bool:
    """As `xargs rm` and `sh -c 'git clean -fx'` do. A plain `git clean` asks anyway, since it leaves the sandbox."""
    return part.family != "git clean" and not _SEARCH.match(" ".join(words)) and any(map(deletes, spellings(words)))


def _targets(name: str, words: list[str], arguments: list[Argument]) -> list[Argument] | None:
    """What the program deletes, or deletes in. None unless its arguments say so."""
    if name in ("rm", "unlink", "shred"):
        return operands_in(arguments)
    # rsync's last word is its destination, unless it is a flag or may be a flag's value.
    ends_plainly = not any(word.startswith("-") for word in words[-2:])
    if name == "rsync" and deletes(words) and ends_plainly and "--remove-source-files" not in words:
        return [Argument(f"{words[-1]}/", arguments[-1].kind)]
    return None


def sources_and_destination(arguments: list[Argument]) -> tuple[list[Argument], Argument]:
    """For `mv`, `cp` and the like. The destination comes last unless a flag gives it, and is empty if there is none."""
    operands = operands_in(arguments)
    for flag, after in zip_longest(arguments, arguments[1:], fillvalue=Argument("")):
        if flag.text == "--":
            break
        if found := re.fullmatch(r"(?:-[afinprRuv]*t|--target-directory=?)(.*)", flag.text):
            if found[1]:
                return operands, Argument(found[1], flag.kind)
            return [operand for operand in operands if operand is not after], after
    return operands[:-1], operands[-1] if operands else Argument("")


def _existing(targets: list[Argument], site: Site) -> list[Place]:
    return list(filter(site.exists, (entry_at(target.text, site) for target in targets if target.may_be_path)))


def entry_at(path: str, site: Site) -> Place:
    """A link is removed itself, and not what it leads to."""
    file = site.locate(path)
    folder, name = os.path.split(path)
    return file if name in ("", ".", "..") else replace(file, real=os.path.join(site.locate(folder).real, name))


def operands_in(arguments: list[Argument]) -> list[Argument]:
    end_of_flags = arguments.index(Argument("--")) if Argument("--") in arguments else len(arguments)
    before = [
        argument for argument in arguments[:end_of_flags] if argument.kind != "literal" or argument.text[:1] != "-"
    ]
    return before + arguments[end_of_flags + 1 :]
