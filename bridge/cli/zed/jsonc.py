"""JSON with comments and trailing commas, parsed into positions so that an edit can leave the rest untouched."""

import json
import re
from dataclasses import dataclass, field
from functools import lru_cache
from typing import Any

_MAX_DEPTH = 32
_GAP = re.compile(r"(?:[ \t\r\n]++|//[^\r\n]*+|/\*.*?\*/)*+", re.DOTALL)
_SCALAR = re.compile(r'"(?:[^"\\\r\n]|\\.)*+"|-?(?:0|[1-9][0-9]*+)(?:\.[0-9]++)?(?:[eE][+-]?[0-9]++)?|true|false|null')
_decode_scalar = json.JSONDecoder(strict=False).decode


class BrokenSettings(Exception):
    @classmethod
    def at(cls, text: str, place: int, problem: str) -> "BrokenSettings":
        column = place - text.rfind("\n", 0, place)
        return cls(f"line {text.count(chr(10), 0, place) + 1}, column {column}: {problem}")


@dataclass
class Node:
    """A value, and where it stands in the text."""

    start: int
    end: int
    value: Any
    members: list["Member"] = field(default_factory=list)

    def member(self, key: str) -> "Member | None":
        """Of two with one key, the last counts."""
        return next((member for member in reversed(self.members) if member.key == key), None)


@dataclass
class Member:
    """A member of an object, or an item of a list, whose key is empty."""

    key: str
    start: int
    node: Node
    comma: int | None  # The place of the comma after it.


@lru_cache(maxsize=4)  # The steps of one edit each look at the same text.
def parse(text: str) -> Node | None:
    """None for a text with only comments and space. Callers share the nodes, so none may change them."""
    start = _skip(text, int(text.startswith("\ufeff")))
    if start == len(text):
        return None
    root = _value(text, start, 0)
    if (rest := _skip(text, root.end)) < len(text):
        raise BrokenSettings.at(text, rest, "there is more after the settings' closing brace")
    return root


def _skip(text: str, place: int) -> int:
    gap = _GAP.match(text, place)
    assert gap
    return gap.end()


def _value(text: str, start: int, depth: int) -> Node:
    if text.startswith(("{", "["), start):
        return _container(text, start, depth + 1)
    if not (scalar := _SCALAR.match(text, start)):
        raise BrokenSettings.at(text, start, "expected a value")
    try:
        return Node(start, scalar.end(), _decode_scalar(scalar[0]))
    except ValueError:
        raise BrokenSettings.at(
            text, start, "this value is not valid; a backslash in a string must be doubled"
        ) from None


def _container(text: str, start: int, depth: int) -> Node:
    if depth > _MAX_DEPTH:
        raise BrokenSettings.at(text, start, f"values are nested more than {_MAX_DEPTH} deep")
    closing, members = "}" if text[start] == "{" else "]", []
    place = _skip(text, start + 1)
    while not text.startswith(closing, place):
        key, value_start = _key(text, place) if closing == "}" else ("", place)
        node = _value(text, value_start, depth)
        after = _skip(text, node.end)
        comma = after if text.startswith(",", after) else None
        if comma is None and not text.startswith(closing, after):
            raise BrokenSettings.at(text, after, f"expected a comma or {closing}")
        members.append(Member(key, place, node, comma))
        place = after if comma is None else _skip(text, comma + 1)
    value = {each.key: each.node.value for each in members} if closing == "}" else [each.node.value for each in members]
    return Node(start, place + 1, value, members)


def _key(text: str, start: int) -> tuple[str, int]:
    if not text.startswith('"', start):
        raise BrokenSettings.at(text, start, "expected a name in double quotes, or }")
    key = _value(text, start, 0)
    colon = _skip(text, key.end)
    if not text.startswith(":", colon):
        raise BrokenSettings.at(text, colon, "expected a colon")
    return key.value, _skip(text, colon + 1)
