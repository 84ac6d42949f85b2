"""Diffs of whole files, before a change from its arguments and after it from its patch."""

import re
from dataclasses import dataclass, field

from bridge.acp.updates import Diff
from bridge.rpi.tool_names import as_object, text_argument

_HUNK_START = re.compile(r"@@ -(\d+)(?:,(\d+))? ")


@dataclass
class _Hunk:
    start: int
    old: list[str] = field(default_factory=list)
    new: list[str] = field(default_factory=list)


def normalised(text: str) -> str:
    """The form in which rpi matches edits and writes patches."""
    return text.removeprefix("\ufeff").replace("\r\n", "\n").replace("\r", "\n")


def _replacements(arguments: object) -> list[tuple[str, str]]:
    edits = as_object(arguments).get("edits")
    pairs = edits if isinstance(edits, list) else [arguments]
    return [(text_argument(pair, "oldText"), text_argument(pair, "newText")) for pair in pairs]


def fragments(path: str, arguments: object) -> list[Diff]:
    return [Diff(path, old, new) for old, new in _replacements(arguments) if old or new]


def preview_edit(path: str, before: str | None, arguments: object) -> tuple[list[Diff], int | None]:
    """The diff and its first line. Without an exact match for every edit, only their fragments can be shown."""
    text = normalised(before or "")
    found = []
    for old, new in _replacements(arguments):
        old = normalised(old)
        start = text.find(old)
        if not old or start < 0 or text.find(old, start + 1) >= 0:
            return fragments(path, arguments), None
        found.append((start, start + len(old), normalised(new)))
    pieces, done = [], 0
    for start, end, new in sorted(found):
        if start < done:
            return fragments(path, arguments), None
        pieces += [text[done:start], new]
        done = end
    line = text.count("\n", 0, min(found)[0]) + 1 if found else None
    return [Diff(path, text, "".join(pieces) + text[done:])], line


def _lines(text: str) -> list[str]:
    *whole, last = text.split("\n")  # Not `splitlines`: a form feed does not end a line in a patch.
    return [line + "\n" for line in whole] + [last] * bool(last)


def _hunks(patch: str) -> list[_Hunk]:
    hunks: list[_Hunk] = []
    sides: list[list[str]] = []
    for line in _lines(patch):
        if start := _HUNK_START.match(line):
            hunks.append(_Hunk(int(start[1]) - (start[2] != "0")))
        elif hunks and line[0] == "\\":  # "No newline at end of file", about the line before.
            for side in sides:
                side[-1] = side[-1].removesuffix("\n")
        elif hunks:
            sides = {"-": [hunks[-1].old], "+": [hunks[-1].new]}.get(line[0], [hunks[-1].old, hunks[-1].new])
            for side in sides:
                side.append(line[1:])
    return hunks


def apply_patch(before: str, patch: str) -> str | None:
    """None if the patch was made from another text."""
    lines, result, done = _lines(before), [], 0
    for hunk in _hunks(patch):
        end = hunk.start + len(hunk.old)
        if lines[hunk.start : end] != hunk.old:
            return None
        result += lines[done : hunk.start] + hunk.new
        done = end
    return "".join(result + lines[done:])


def finished_edit(path: str, patch: str, candidates: list[str | None]) -> tuple[list[Diff], str | None]:
    """The whole file if the patch fits a text that we saw before it, and the new text; otherwise its hunks."""
    for before in (normalised(text) for text in candidates if text is not None):
        if (after := apply_patch(before, patch)) is not None:
            return [Diff(path, before, after)], after
    return [Diff(path, "".join(hunk.old), "".join(hunk.new)) for hunk in _hunks(patch)], None
