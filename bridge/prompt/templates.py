"""Slash commands as text: recognising one, and expanding templates and skills as rpi's terminal does."""

import re
from collections.abc import Iterator

_COMMAND = re.compile(r"\s*/(\S+)\s*")
# Quotes group only whole words, so `don't` and `print("x")` stay as they were typed.
_WORD = re.compile(r""""([^"]*+)"(?!\S)|'([^']*+)'(?!\S)|(\S+)""")
_DOLLAR = re.compile(
    r"""
    (?P<backslashes>\\{0,2}) \$ (?:
        (?P<bare>[0-9]{1,9}+) (?P<amount>[.,]?[0-9] | [kKMB]\b)?
      | \{ (?P<braced>[0-9]{1,9} | @ | ARGUMENTS) (?: :- (?P<default>[^{}\n]*+) )? \}
      | \{ @: (?P<start>[0-9]{1,9}) (?: : (?P<length>[0-9]{1,9}) )? \}
      | ARGUMENTS | @
    )""",
    re.VERBOSE,
)
# A program for awk or perl, where `$1` is a field or a group. The options before it are the shell's.
_AWK_OR_PERL = re.compile(
    r"""
    \b (?: [gmn]?awk | perl )
    (?: [ \t]++ (?: -[Fv] [ \t]*+ (?: '[^'\n]*+' | "[^"\n]*+" | [^\s'"] )++ | -[\w.=-]++ ) ){0,16}+
    [ \t]++ ( '[^']*+' | "[^"\n]*+" )""",
    re.VERBOSE,
)


def split_command(text: str) -> tuple[str, str] | None:
    found = _COMMAND.match(text)
    return (found[1], text[found.end() :].rstrip()) if found else None


def split_words(text: str) -> list[str]:
    return ["".join(groups) for groups in _WORD.findall(text)]


def expand_template(body: str, arguments: str) -> str:
    """In one pass, so that a `$1` in an argument stays text. What cannot be an argument is left as it is."""
    words = split_words(arguments)
    everything = _WORD.sub(lambda word: "".join(word.groups("")), arguments)  # With a paste's lines and indentation.
    dollars = list(_dollars_in(body))
    highest = _highest_position(dollars)
    pieces, done, took_arguments = [], 0, False
    for found in dollars:
        text = found[0].lstrip("\\")
        if found["backslashes"] == "\\":
            replacement = text
        elif found["amount"] or not _is_placeholder(found, highest):
            continue
        else:
            replacement = found["backslashes"][:1] + (_value(found, words, everything) or found["default"] or "")
            took_arguments = True
        pieces += [body[done : found.start()], replacement]
        done = found.end()
    text = "".join([*pieces, body[done:]])
    return text if took_arguments or not arguments else f"{text}\n\n{arguments}"


def _dollars_in(body: str) -> Iterator[re.Match[str]]:
    """Each `$…` in the body, except a bare `$1` inside a program for awk or perl."""
    done = 0
    for program in _AWK_OR_PERL.finditer(body):
        start, end = program.span(1)
        yield from _DOLLAR.finditer(body, done, start)
        yield from (found for found in _DOLLAR.finditer(body, start, end) if not found["bare"])
        done = end
    yield from _DOLLAR.finditer(body, done)


def _number(found: re.Match[str]) -> int | None:
    digits = found["bare"] or found["braced"] or ""
    return int(digits) if digits.isdecimal() else None


def _highest_position(dollars: list[re.Match[str]]) -> int:
    """Positions count up from 1, and may skip one. A number far above the rest, as in `$200`, is a price."""
    highest = 0
    used = {_number(found) or 0 for found in dollars if not found["amount"] and found["backslashes"] != "\\"}
    for number in sorted(used):
        if number <= highest + 2:
            highest = number
    return highest


def _is_placeholder(found: re.Match[str], highest: int) -> bool:
    number = _number(found)
    return number is None or (number >= 1 and (number <= highest or not found["bare"]))


def _value(found: re.Match[str], words: list[str], everything: str) -> str:
    if number := _number(found):
        return words[number - 1] if number <= len(words) else ""
    if found["start"]:
        start = max(int(found["start"]) - 1, 0)
        return " ".join(words[start : start + int(found["length"]) if found["length"] else None])
    return everything


def expand_skill(name: str, location: str, folder: str, body: str, instructions: str) -> str:
    skill = f'<skill name="{name}" location="{location}">\nReferences are relative to {folder}.\n\n{body}\n</skill>'
    return f"{skill}\n\n{instructions}" if instructions else skill
