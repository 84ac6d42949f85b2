"""Finding the rule that rejects a command, however the command is spelled."""

import shlex
from functools import lru_cache

from bridge.permissions.ruling import Rule
from bridge.permissions.shell.parts import Part
from bridge.permissions.shell.spellings import canonical, program_name, starts_with
from bridge.permissions.situation import Situation


@lru_cache(maxsize=4096)
def _words(value: str) -> tuple[str, ...]:
    """The words of a rejected command. `shlex` is slow, so a long command is only ever compared as text."""
    try:
        words = shlex.split(value) if len(value) < 2000 else []
    except ValueError:
        return ()
    return (program_name(words[0]), *words[1:]) if words else ()


def rejection_of(command: str, parts: list[Part], situation: Situation) -> Rule | None:
    for text in (command, *(text for part in parts for text in (part.text, part.exact) if text)):
        if rule := situation.rejection("command", text):
            return rule
    exact: dict[tuple[str, ...], Rule] = {}
    prefixes: dict[tuple[str, ...], list[Rule]] = {}  # By their program, and their first subcommand if they have one.
    for rule in situation.rules:
        if not rule.allow and rule.reach == "command":
            exact[_words(rule.value)] = rule
        elif not rule.allow and rule.reach == "prefix" and (prefix := rule.value.split()):
            name = program_name(prefix[0])
            prefixes.setdefault((name, *(canonical(name, word) for word in prefix[1:2])), []).append(rule)
    if not exact and not prefixes:
        return None
    for words in (words for part in parts for words in part.spellings):
        name = program_name(words[0])
        if rule := exact.get((name, *words[1:])):
            return rule
        for key in [(name,), *((name, canonical(name, word)) for word in dict.fromkeys(words[1:]))]:
            for rule in prefixes.get(key, ()):
                if starts_with(words, rule.value.split()):
                    return rule
    return None
