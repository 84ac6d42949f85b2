"""Finding text that the model copied imperfectly: other quotes, dashes, spaces or widths, or no trailing blanks.

The comparison is made on a folded copy. Only what the model meant to change is then carried back to the file, so
no character of the file is ever replaced by its folded form.
"""

import re
import unicodedata
from bisect import bisect_left
from itertools import accumulate
from typing import NamedTuple

from bridge.tools.text.differences import hunks
from bridge.tools.text.forms import printable

_LOOKALIKES = {
    **dict.fromkeys(range(0x2018, 0x201C), "'"),
    **dict.fromkeys(range(0x201C, 0x2020), '"'),
    **dict.fromkeys([*range(0x2010, 0x2016), 0x2212], "-"),
}
_WORD = re.compile(r"[A-Za-z]+|.", re.DOTALL)


class Splice(NamedTuple):
    start: int
    end: int
    text: str


def fold(text: str) -> str:
    *lines, last = text.split("\n")
    # In many short steps: one `translate` of a large file would keep every other thread waiting for seconds.
    folded = "\n".join([*(_decomposed(line.rstrip()) for line in lines), _decomposed(last)])
    for code, simple in _LOOKALIKES.items():
        folded = folded.replace(chr(code), simple)
    return printable(folded)  # As `read` shows bytes that are not UTF-8.


def _decomposed(text: str) -> str:
    """Unlike composing, this treats each character alone, so lengths add up."""
    return unicodedata.normalize("NFKD", text)


def unfold(text: str, folded: str, offset: int) -> int | None:
    """The place in `text` for a place in its folded copy. None within a character, or before its accent."""
    if offset < len(folded) and unicodedata.combining(folded[offset]):
        return None
    column = offset - (folded.rfind("\n", 0, offset) + 1)
    rest = text.split("\n", folded.count("\n", 0, offset))[-1]
    index = bisect_left(range(column), column, key=lambda count: len(_decomposed(rest[:count])))
    return len(text) - len(rest) + index if len(_decomposed(rest[:index])) == column else None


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
    *lines, last = text.split("\n")
    widths: list[int] = []
    for line in lines:
        kept = len(line.rstrip())
        widths += (len(_decomposed(char)) if index < kept else 0 for index, char in enumerate(line))
        widths.append(1)
    widths += (len(_decomposed(char)) for char in last)
    return [0, *accumulate(widths)]
