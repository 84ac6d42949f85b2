"""`find`, whose arguments are an expression and not flags."""

import re
from dataclasses import replace
from itertools import dropwhile, takewhile

from bridge.permissions.shell.call_paths import add_paths
from bridge.permissions.shell.catalogue import FORMS, is_installed
from bridge.permissions.shell.description import Form, fit
from bridge.permissions.shell.parts import Argument, Part, Search, Site

_SWITCHES = frozenset(
    "( ) ! -not -o -or -a -and -print -print0 -prune -quit -empty -ls -depth -xdev -executable -readable -true".split()
)
_BSD_OPTIONS = ("-E", "-s", "-x")  # They come before the folders.
# Each takes one value.
_TESTS = frozenset(
    "-name -iname -path -ipath -wholename -regex -iregex -regextype -type -maxdepth -mindepth -size -mtime -mmin "
    "-ctime -cmin -atime -amin -newermt -perm -user -group -links -printf".split()
)


def _split(arguments: list[Argument]) -> tuple[list[str], list[Argument]]:
    """The folders that it starts from, and its expression."""
    arguments = list(dropwhile(lambda each: each.kind == "literal" and each.text in _BSD_OPTIONS, arguments))
    starts = list(takewhile(lambda a: a.is_known and not a.may_be_flag and a.text[:1] not in "-(!", arguments))
    return [start.text for start in starts] or ["."], arguments[len(starts) :]


def judge_find(arguments: list[Argument], part: Part, site: Site) -> bool:
    """False, with the part as it was, unless it only reads."""
    starts, expression = _split(arguments)
    if any(argument.kind != "literal" for argument in expression):
        return False
    words = [argument.text for argument in reversed(expression)]
    inner = Part(part.text)
    names: list[str] = []
    search, all_must_hold = Search(), True
    while words:
        word = words.pop()
        if word in _SWITCHES:
            all_must_hold = all_must_hold and word not in ("!", "-not", "-o", "-or")
        elif word in _TESTS and words:
            value = words.pop()
            if word == "-name" and not search.opens_files and not re.search(r"[\[\\]", value):
                names.append(value)
        elif word == "-newer" and words:
            inner.readings.append(site.reading(words.pop()))
        elif word == "-exec" and (command := _take_command(words)) and _judge_executed(command, inner, site):
            search = Search(opens_files=True, follows_links=True)
        else:
            return False
    search = replace(search, only_names=tuple(names) if all_must_hold else ())
    part.readings += inner.readings + [site.reading(start, search) for start in starts]
    return True


def _take_command(ahead: list[str]) -> list[str]:
    """Take the command of `-exec` from `ahead`, without its `{}`. It is empty unless `{}` comes last and only there."""
    words: list[str] = []
    while ahead and ahead[-1] != ";" and words[-1:] != ["{}"]:
        words.append(ahead.pop())
    if len(words) < 2 or words.pop() != "{}" or not ahead or ahead.pop() not in (";", "+") or "{}" in "".join(words):
        return []
    return words


def _judge_executed(words: list[str], part: Part, site: Site) -> bool:
    """The command of `-exec` must be a plain reader, which takes what is found for one more file to read."""
    form, found = FORMS.get(words[0], (Form("runs"),))[0], Argument("/dev/null")
    call = fit(form, [*map(Argument, words[1:]), found])
    if not call or not form.no_flag_acts or call.operands[-1:] != [("path", found)] or call.has(form.searches_with):
        return False
    if form.searches and not form.searches_with:
        return False
    add_paths(form, call, part, site)
    return is_installed(words[0], site)
