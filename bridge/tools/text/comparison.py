"""A change as it is shown: to the user in the editor, and in the `details` that rpi's terminal draws."""

from collections.abc import Iterator
from itertools import chain
from typing import Any

from bridge.conversation.file_change import FileChange
from bridge.tools.text import forms
from bridge.tools.text.differences import Hunk, hunks, split_lines

_MAX_WHOLE_CHARS = 8 * 1024 * 1024
_MAX_EXCERPT_CHARS = 256 * 1024
_CONTEXT = 4
_CUT = "[The rest is left out.]\n"

_Row = tuple[str, int, str]  # A sign, a line's number and the line.


class Comparison:
    """Two stored texts of one file, compared once. `old` is None for a new file."""

    def __init__(self, old: str | None, new: str) -> None:
        self._stored = old or ""
        self._is_new = old is None
        self._texts = [forms.printable(forms.plain(text)) for text in (self._stored, new)]
        self._old, self._new = map(split_lines, self._texts)
        self._groups: list[list[Hunk]] = []  # Hunks that are near enough to share their context.
        for hunk in hunks(self._old, self._new):
            if not self._groups or hunk.old_start - self._groups[-1][-1].old_end > 2 * _CONTEXT:
                self._groups.append([])
            self._groups[-1].append(hunk)
        self._first_line = self._groups[0][0].new_start + 1 if self._groups else 1

    def for_user(self, path: str, remarks: list[str], whole_chars: int = _MAX_WHOLE_CHARS) -> FileChange:
        old, new = self._texts
        if "\0" in old:
            old, remarks = "", [*remarks, "The file is not text, so what it holds now is not shown."]
        elif not forms.is_utf8(self._stored):
            remarks = [*remarks, "The file is not UTF-8, so some of its characters are shown as \ufffd."]
        if max(len(old), len(new)) > whole_chars:
            old, new = self._excerpt(without="+") if old else "", self._excerpt(without="-")
            remarks = [*remarks, "The file is too large to show whole. These are the parts that change."]
        return FileChange(path, None if self._is_new else old, new, self._first_line, " ".join(remarks))

    def for_rpi(self, path: str) -> dict[str, Any]:
        diff, patch = _bounded(self._numbered()).removesuffix("\n"), _bounded(self._patch(path))
        return {"diff": diff, "patch": patch, "first_changed_line": self._first_line}

    def _span(self, group: list[Hunk]) -> Hunk:
        """The lines that the group covers, with their context."""
        first, last = group[0], group[-1]
        above, below = min(_CONTEXT, first.old_start), min(_CONTEXT, len(self._old) - last.old_end)
        return Hunk(first.old_start - above, last.old_end + below, first.new_start - above, last.new_end + below)

    def _rows(self, group: list[Hunk]) -> Iterator[_Row]:
        span = self._span(group)
        done = span.old_start
        for hunk in group:
            yield from _signed(" ", self._old, done, hunk.old_start)
            yield from _signed("-", self._old, hunk.old_start, hunk.old_end)
            yield from _signed("+", self._new, hunk.new_start, hunk.new_end)
            done = hunk.old_end
        yield from _signed(" ", self._old, done, span.old_end)

    def _excerpt(self, without: str) -> str:
        """The changed parts of one text: the old one if the rows with "+" are left out, and the new one for "-"."""

        def lines(group: list[Hunk]) -> Iterator[str]:
            yield f"[From line {self._span(group).old_start + 1}]\n"
            yield from (line for sign, _, line in self._rows(group) if sign != without)

        return _bounded(chain.from_iterable(map(lines, self._groups)))

    def _numbered(self) -> Iterator[str]:
        width = len(str(max(text.count("\n") for text in self._texts) + 1))
        gap = f" {'':{width}} ...\n"
        for group in self._groups:
            if self._span(group).old_start:
                yield gap
            for sign, number, line in self._rows(group):
                yield f"{sign}{number:{width}} " + line.removesuffix("\n") + "\n"
        if self._groups and self._span(self._groups[-1]).old_end < len(self._old):
            yield gap

    def _patch(self, path: str) -> Iterator[str]:
        yield f"--- {path}\n+++ {path}\n"
        for group in self._groups:
            span = self._span(group)
            yield f"@@ -{_range(span.old_start, span.old_end)} +{_range(span.new_start, span.new_end)} @@\n"
            for sign, _, line in self._rows(group):
                yield sign + (line if line.endswith("\n") else line + "\n\\ No newline at end of file\n")


def _signed(sign: str, lines: list[str], start: int, end: int) -> Iterator[_Row]:
    return ((sign, index + 1, lines[index]) for index in range(start, end))


def _range(start: int, end: int) -> str:
    if end - start == 1:
        return str(end)
    return f"{start + 1 if end > start else start},{end - start}"


def _bounded(lines: Iterator[str]) -> str:
    kept, room = [], _MAX_EXCERPT_CHARS
    for line in lines:
        if len(line) > room:
            kept.append(f"{line[:room]}\n{_CUT}")
            break
        kept.append(line)
        room -= len(line)
    return "".join(kept)
