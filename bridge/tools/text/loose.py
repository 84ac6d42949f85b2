"""Finding text that the model copied imperfectly: other quotes, dashes, spaces or widths, or no trailing blanks.

The comparison is made on a folded copy. Only what the model meant to change is then carried back to the file, so
no character of the file is ever replaced by its folded form.
"""

import re
import unicodedata
from bisect import bisect_left, bisect_right
from collections.abc import Iterator
from itertools import accumulate
from typing import NamedTuple

from bridge.tools.text.differences import hunks, split_lines
from bridge.tools.text.forms import printable

_LOOKALIKES = {
    **dict.fromkeys(range(0x2018, 0x201C), "'"),
    **dict.fromkeys(range(0x201C, 0x2020), '"'),
    **dict.fromkeys([*range(0x2010, 0x2016), 0x2212], "-"),
}
_WORD = re.compile(r"[A-Za-z]+|.", re.DOTALL)
_PIECE_CHARS = 256  # Normalising sorts each run of accents, in a time that grows with the square of its length.


class Splice(NamedTuple):
    """`text` takes the place of what lies between `start` and `end`."""

    start: int
    end: int
    text: str


class Folded:
    """A text's folded copy, and the way back from a place in the copy to the place in the text."""

    def __init__(self, original: str) -> None:
        self._original = original
        self._starts: list[int] = []  # Of each piece, in the original.
        pieces = []
        for start, piece in _pieces(original):
            self._starts.append(start)
            pieces.append(_decomposed(piece))
        self._folded_starts = [0, *accumulate(map(len, pieces[:-1]))]
        folded = "".join(pieces)
        # Not `translate`, which on a large file would keep every other thread waiting for seconds.
        for code, simple in _LOOKALIKES.items():
            folded = folded.replace(chr(code), simple)
        self.text = printable(folded)  # As `read` shows bytes that are not UTF-8.

    def unfold(self, offset: int) -> int | None:
        """None for a place within a character, or between a letter and its accent."""
        if offset < len(self.text) and unicodedata.combining(self.text[offset]):
            return None
        number = bisect_right(self._folded_starts, offset) - 1
        start, column = self._starts[number], offset - self._folded_starts[number]
        piece = self._original[start : start + _PIECE_CHARS]
        index = bisect_left(range(len(piece)), column, key=lambda count: len(_decomposed(piece[:count])))
        return start + index if len(_decomposed(piece[:index])) == column else None


def _pieces(text: str) -> Iterator[tuple[int, str]]:
    """The text without the blanks before its line ends, in short pieces, each with the place where it starts."""
    start = 0
    for line in split_lines(text):
        kept = line.rstrip() + "\n" if line.endswith("\n") else line
        for column in range(0, len(kept), _PIECE_CHARS):
            yield start + column, kept[column : column + _PIECE_CHARS]
        start += len(line)
    yield start, ""


def _decomposed(text: str) -> str:
    """Unlike composing, this treats each character alone, so lengths add up."""
    return unicodedata.normalize("NFKD", text)


def carry_over(old: str, new: str, found: str) -> list[Splice]:
    """The changes from `old` to `new`, as splices of `found`, which folds to the same text as `old`."""
    old_words, new_words = _WORD.findall(old), _WORD.findall(new)
    word_starts = [0, *accumulate(map(len, old_words))]
    in_old, in_found = _folded_offsets(old), _folded_offsets(found)
    splices = []
    for hunk in hunks(old_words, new_words):
        wanted = [in_old[word_starts[word]] for word in (hunk.old_start, hunk.old_end)]
        start, end = (bisect_left(in_found, offset) for offset in wanted)
        if [in_found[start], in_found[end]] != wanted:  # It changes part of one character, such as a ligature.
            return [Splice(0, len(found), new)]
        splices.append(Splice(start, end, "".join(new_words[hunk.new_start : hunk.new_end])))
    return splices


def _folded_offsets(text: str) -> list[int]:
    """For each place in the text, the place in its folded copy."""
    *lines, last = text.split("\n")
    widths: list[int] = []
    for line in lines:
        kept = len(line.rstrip())
        widths += (len(_decomposed(char)) if index < kept else 0 for index, char in enumerate(line))
        widths.append(1)
    widths += (len(_decomposed(char)) for char in last)
    return [0, *accumulate(widths)]
