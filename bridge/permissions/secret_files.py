"""Which of the project's secret files a confined program may read, and when to ask about that."""

import os
from collections.abc import Iterable

from msgspec import structs

from bridge.permissions.ruling import Rule
from bridge.permissions.situation import Situation
from bridge.workspace.paths import is_below

_MAX_IN_QUESTION = 20  # An answer covers only the files that the question names.


def allowed(situation: Situation) -> tuple[str, ...]:
    paths = (rule.value for rule in situation.rules if rule.reach == "sandboxSecret" and rule.allow)
    return tuple(path for path in paths if situation.mode == "auto" and not situation.rejection("sandboxSecret", path))


def to_ask_about(situation: Situation) -> tuple[str, ...]:
    """The first question is about them all. After that, a new file is asked about once a program has opened it."""
    answered = {rule.value for rule in situation.rules if rule.reach == "sandboxSecret"}
    paths = [path for path in situation.secrets if path not in answered and (not answered or path in situation.missed)]
    uncommitted = set(paths) - situation.disk.committed(paths)
    return tuple(sorted(uncommitted, key=lambda path: (path.count(os.sep), path))[:_MAX_IN_QUESTION])


def in_the_way(folder: str, situation: Situation, *, is_moved: bool) -> list[str]:
    """Those that keep a confined command from removing or moving the folder."""
    below = [path for path in situation.secrets if is_below(os.path.dirname(path), [folder])]
    return sorted(set(below).difference(situation.disk.committed(below), allowed(situation) if is_moved else ()))


def answer(paths: tuple[str, ...], hosts: Iterable[Rule], *, allow: bool) -> tuple[Rule, ...]:
    """`hosts` are the rules that the question has named. A yes is a yes to the pair."""
    paired = (structs.replace(rule, with_secrets=True, everywhere=False) for rule in hosts if allow)
    return (*(Rule("sandboxSecret", path, allow) for path in paths), *paired)
