"""Putting our entry into the text of Zed's settings, and taking it out. Nothing else in the text changes."""

import json
import re
from contextlib import suppress
from typing import Any

from bridge.cli.zed.jsonc import BrokenSettings, Member, Node, parse
from bridge.rpi_flags import LONG_FORMS

SERVERS, NAME = "agent_servers", "rpi"
_STRING = r'("(?:[^"\\]++|\\.)*+")'
_STRING_OR_COMMENT = re.compile(rf"{_STRING}|//[^\r\n]*+|/\*.*?\*/", re.DOTALL)
_STRING_OR_TRAILING_COMMA = re.compile(rf"{_STRING}|,(?=\s*+[]}}])")
_REST_OF_LINE = re.compile(r"(?:[ \t]++|//[^\r\n]*+|/\*[^\r\n]*?\*/)*+(?=[\r\n])")


def new_entry(command: str, args: list[str]) -> dict[str, Any]:
    return {"type": "custom", "command": command, "args": args}


def entry_in(text: str) -> dict[str, Any] | None:
    objects = _path_to_entry(text)
    entry: dict[str, Any] | None = objects[2].value if len(objects) == 3 else None
    return entry


def with_entry(text: str, command: str, args: list[str]) -> str:
    objects, edited = _path_to_entry(text), text
    if not objects:
        newline = _newline(text)
        if text.strip("\ufeff") and not text.endswith(("\n", "\r")):
            edited += newline  # The last line may be a comment.
        edited += "{}" + newline
        objects = _path_to_entry(edited)
    if len(objects) < 3:
        entry = new_entry(command, args)
        key, value = (SERVERS, {NAME: entry}) if len(objects) == 1 else (NAME, entry)
        edited = _insert(edited, objects[-1], key, value)
    else:
        present = objects[2].value
        wanted = new_entry(command, _merged(present.get("args"), args))
        entry = present | wanted
        for key, value in wanted.items():
            edited = _set(edited, _path_to_entry(edited)[2], key, value)
    return _checked(text, edited, entry)


def without_entry(text: str, original: str | None = None) -> str:
    """`original` is the file as it was before an install. It is given back if nothing else has changed since.

    That restores what the text cannot tell: whether `{}` was on one line, or an empty `agent_servers` was there.
    """
    edited = _checked(text, _stripped(text), None)
    if original is not None and edited != text:
        with suppress(BrokenSettings):
            if entry_in(original) is None and _stripped(with_entry(original, "", [])) == edited:
                return original
    return edited


def _stripped(text: str) -> str:
    """Without our entry, and without an `agent_servers` that held nothing else, not even a comment."""
    edited = text
    while len(objects := _path_to_entry(edited)) == 3:
        member = objects[1].member(NAME)
        assert member
        edited = _remove(edited, objects[1], member)
    if edited != text:
        servers, *repeated = (member for member in objects[0].members if member.key == SERVERS)
        if not repeated and "".join(edited[servers.start : servers.node.end].split()) == f'"{SERVERS}":{{}}':
            edited = _remove(edited, objects[0], servers)
    return edited


def _path_to_entry(text: str) -> list[Node]:
    """The root, `agent_servers` and our entry, as far as they exist."""
    node, objects = parse(text), []
    for label, key in (("the settings", SERVERS), (SERVERS, NAME), (f"{SERVERS}.{NAME}", "")):
        if node is None:
            break
        if not isinstance(node.value, dict):
            raise BrokenSettings.at(text, node.start, f"{label} must be an object")
        objects.append(node)
        node = member.node if (member := node.member(key)) else None
    return objects


def _merged(present: object, given: list[str]) -> list[str]:
    """The user's own arguments stay, unless the same flag is given again."""
    if not isinstance(present, list) or not all(isinstance(word, str) for word in present):
        return given
    sides = []  # The words before `--`, and those after it.
    for old, new in zip(_flag_groups(present), _flag_groups(given), strict=True):
        again = {_setting(group) for group in new}
        kept = [group for group in old if group in new or _setting(group) not in again]
        sides.append([word for group in (*kept, *(group for group in new if group not in kept)) for word in group])
    return sides[0] + (["--", *sides[1]] if sides[1] or "--" in present else [])


def _setting(group: list[str]) -> str:
    """What a flag sets, so that it replaces another that sets the same. The bridge refuses two start modes at once."""
    flag = group[0].partition("=")[0]
    return "--start-mode" if flag in ("--bypass", "--permission-gate") else LONG_FORMS.get(flag, flag)


def _flag_groups(words: list[str]) -> tuple[list[list[str]], list[list[str]]]:
    """Each flag with its values, before `--` and after it."""
    groups: list[list[str]] = []
    for word in words:
        if word.startswith("-") or not groups or groups[-1] == ["--"]:
            groups.append([])
        groups[-1].append(word)
    dashes = groups.index(["--"]) if ["--"] in groups else len(groups)
    return groups[:dashes], groups[dashes + 1 :]


def _newline(text: str) -> str:
    found = re.search(r"\r\n?|\n", text)
    return found[0] if found else "\n"


def _line_start(text: str, place: int) -> int:
    return max(text.rfind("\n", 0, place), text.rfind("\r", 0, place)) + 1


def _indent_at(text: str, place: int) -> str:
    line = text[_line_start(text, place) : place]
    return line[: len(line) - len(line.lstrip(" \t"))]


def _written(value: object, indent: str, step: str, newline: str) -> str:
    """As JSON, with an object's members on lines of their own and a list on one line."""
    if not isinstance(value, dict):
        return json.dumps(value, ensure_ascii=False)
    inner = indent + step
    members = (f'{newline}{inner}"{key}": {_written(each, inner, step, newline)}' for key, each in value.items())
    return f"{{{','.join(members)}{newline}{indent}}}"


def _insert(text: str, into: Node, key: str, value: object) -> str:
    """As the first member, where no other member's comma or comment is in the way."""
    root, newline, outer = _path_to_entry(text)[0], _newline(text), _indent_at(text, into.start)
    step = (root.members and _indent_at(text, root.members[0].start)) or "  "
    line_end = _REST_OF_LINE.match(text, into.start + 1)
    indent = _indent_at(text, into.members[0].start) if into.members and line_end else outer + step
    member = f'{newline}{indent}"{key}": {_written(value, indent, step, newline)}'
    if into.members:
        member += ","
    if line_end:
        return text[: line_end.end()] + member + text[line_end.end() :]
    return text[: into.start + 1] + member + newline + (indent if into.members else outer) + text[into.start + 1 :]


def _set(text: str, entry: Node, key: str, value: object) -> str:
    if not (member := entry.member(key)):
        return _insert(text, entry, key, value)
    if member.node.value == value:
        return text
    return text[: member.node.start] + _written(value, "", "", "") + text[member.node.end :]


def _remove(text: str, owner: Node, member: Member) -> str:
    start, end = member.start, member.node.end
    if member.comma is not None:
        text = text[: member.comma] + text[member.comma + 1 :]
    line_start = _line_start(text, start)
    if not text[line_start:start].strip() and (blank := re.compile(r"[ \t]*(?:\r\n?|\n)").match(text, end)):
        start, end = line_start, blank.end()
    text = text[:start] + text[end:]
    if member.comma is None and len(owner.members) > 1 and (comma := owner.members[-2].comma) is not None:
        text = text[:comma] + text[comma + 1 :]
    return text


def _meaning(text: str) -> tuple[dict[str, Any], object]:
    """The settings without our entry, and that entry. Python's JSON parser reads them, as a check on ours."""
    uncommented = _STRING_OR_COMMENT.sub(r"\1 ", text.removeprefix("\ufeff"))
    plain = _STRING_OR_TRAILING_COMMA.sub(r"\1", uncommented)
    settings = json.loads(plain.strip() or "{}", strict=False)
    servers = settings.setdefault(SERVERS, {})
    return settings, servers.pop(NAME, None)


def _checked(before: str, after: str, entry: dict[str, Any] | None) -> str:
    """Gives `after`, if it differs from `before` only in that our entry is now `entry`."""
    if after == before:
        return before
    try:
        (old, _), (new, written) = _meaning(before), _meaning(after)
    except (ValueError, RecursionError) as error:
        raise BrokenSettings(f"it could not be checked: {error}") from None
    if old != new or written != entry:
        raise BrokenSettings("the edit would have changed more than the rpi entry")
    return after
