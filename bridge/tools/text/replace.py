"""Applying an `edit`'s replacements. No byte outside them changes. The messages are rpi's, which models know."""

import re
from collections.abc import Sequence
from functools import cached_property
from itertools import accumulate, islice, pairwise
from typing import NamedTuple

from bridge.tools.text import forms
from bridge.tools.text.differences import hunks
from bridge.tools.text.loose import Folded, Splice, carry_over

_MAX_SEARCHED_CHARS = 2**33  # In one call. Each replacement is looked for in the whole file.
_MAX_MATCHES_SHOWN = 5
_MAX_LINE_SHOWN = 200
_LINE_OR_END = re.compile(r"[^\n]+|\n")


class DoesNotApply(Exception):
    """The message says why, for the model. It may quote the file."""


class _Match(NamedTuple):
    start: int
    end: int
    number: int
    splices: list[Splice]


def apply_edits(stored: str, edits: Sequence[tuple[str, str]], path: str) -> str:
    """The stored text after the replacements, which are all looked for in the text as it is now."""
    search = _Search(forms.plain(stored), path, alone=len(edits) == 1)
    if len(edits) * len(stored) > _MAX_SEARCHED_CHARS:
        most = _MAX_SEARCHED_CHARS // len(stored)
        raise search.error(f"{path} is so large that one call can make at most {most} replacements. Split the call.")
    if "\0" in stored and not forms.is_utf8(stored):
        raise search.error(f"{path} is not UTF-8 text, and holds NUL bytes as UTF-16 does. Use bash for this change.")
    for number, (old, _) in enumerate(edits):
        if not old:
            field = "oldText" if search.alone else f"edits[{number}].oldText"
            raise search.error(f"{field} must not be empty in {path}.")
    matches = []
    for number, (old, new) in enumerate(edits):
        # `read` gives the byte-order mark, so a model may copy it with the first line.
        if stored.startswith(forms.BOM) and old.startswith(forms.BOM) and old != forms.BOM:
            old, new = old[1:], new.removeprefix(forms.BOM)
        matches.append(search.match(number, forms.with_lf(old), forms.with_lf(new)))
    matches.sort()
    for first, second in pairwise(matches):
        if first.end > second.start:
            raise search.error(
                f"edits[{first.number}] and edits[{second.number}] overlap in {path}. "
                "Merge them into one edit or target disjoint regions."
            )
    splices = [splice for match in matches for splice in match.splices]
    if not all(splice.text.isascii() for splice in splices) and not forms.is_utf8(stored):
        raise search.error(
            f"{path} is not UTF-8, so new text that is not ASCII would mix two encodings. Use bash for this change."
        )
    edited = _spliced(stored, splices)
    if forms.plain(edited) == search.text:
        reason = (
            "The replacement produced identical content. This might indicate an issue with special characters "
            "or the text not existing as expected."
            if search.alone
            else "The replacements produced identical content."
        )
        raise search.error(f"No changes made to {path}. {reason}")
    return edited


class _Search:
    """Looks for each replacement's old text in one plain text: exactly, or failing that loosely."""

    def __init__(self, text: str, path: str, *, alone: bool) -> None:
        self.text = text
        self.path = path
        self.alone = alone

    @cached_property
    def _folded(self) -> Folded:
        return Folded(self.text)

    def error(self, message: str, code: str = "invalid") -> DoesNotApply:
        return DoesNotApply(f"{code}: {message} (path: {self.path})")

    def match(self, number: int, old: str, new: str) -> _Match:
        name = f"edits[{number}]"
        if (start := self._only(self.text, old, name)) >= 0:
            return _Match(start, start + len(old), number, _changed_lines(start, old, new))
        needle = Folded(old).text
        if (start := self._only(self._folded.text, needle, name)) >= 0:
            first, last = self._folded.unfold(start), self._folded.unfold(start + len(needle))
            if first is not None and last is not None:
                splices = carry_over(old, new, self.text[first:last])
                return _Match(first, last, number, [Splice(first + a, first + b, text) for a, b, text in splices])
        raise self.error(
            f"Could not find {'the exact text' if self.alone else name} in {self.path}. "
            "The old text must match exactly including all whitespace and newlines.",
            "not_found",
        )

    def _only(self, text: str, needle: str, name: str) -> int:
        """Where the needle is, or -1. Raises if it is there more than once."""
        start = text.find(needle)
        if start >= 0 and text.find(needle, start + len(needle)) >= 0:
            count = text.count(needle)
            raise self.error(
                f"Found {count} occurrences of {'the text' if self.alone else name} in {self.path}. "
                "The text must be unique — include more surrounding context to disambiguate.\n"
                + self._locations(text, needle, count)
            )
        return start

    def _locations(self, text: str, needle: str, count: int) -> str:
        lines = self.text.split("\n")
        report = ["Matching locations (line labels are diagnostic; do not include them in oldText):"]
        for number, found in enumerate(islice(re.finditer(re.escape(needle), text), _MAX_MATCHES_SHOWN), 1):
            row = text.count("\n", 0, found.start())
            report.append(f"Match {number} at line {row + 1}:")
            for near in range(max(row - 1, 0), min(row + 2, len(lines))):
                cut = " [line truncated]" if len(lines[near]) > _MAX_LINE_SHOWN else ""
                report.append(f"{near + 1}: {forms.printable(lines[near][:_MAX_LINE_SHOWN])}{cut}")
        if count > _MAX_MATCHES_SHOWN:
            report.append("[More matches omitted; use read to inspect the intended region.]")
        report.append(
            "Read the intended region and include enough surrounding text to make oldText unique before retrying."
        )
        return "\n".join(report)


def _changed_lines(start: int, old: str, new: str) -> list[Splice]:
    """For `old`, which lies at `start`. The line ends that both texts have are left alone, as they may be mixed."""
    before, after = _LINE_OR_END.findall(old), _LINE_OR_END.findall(new)
    starts = list(accumulate(map(len, before), initial=start))
    return [Splice(starts[a], starts[b], "".join(after[c:d])) for a, b, c, d in hunks(before, after)]


def _spliced(stored: str, splices: list[Splice]) -> str:
    """The splices are in order, and count places in the plain form, where each CRLF is one character."""
    shift, line_end = len(forms.mark_of(stored)), forms.line_end_of(stored)
    next_pair = stored.find("\r\n")

    def stored_offset(offset: int) -> int:
        nonlocal shift, next_pair
        while 0 <= next_pair < offset + shift:
            shift += 1
            next_pair = stored.find("\r\n", next_pair + 2)
        return offset + shift

    pieces, done = [], 0
    for start, end, text in splices:
        pieces += [stored[done : stored_offset(start)], text.replace("\n", line_end)]
        done = stored_offset(end)
    return forms.join_stored([*pieces, stored[done:]])
