"""Where two sequences of lines or words differ, in close to linear time.

difflib alone can take minutes. So items that occur once on each side anchor the comparison, and difflib gets only
the small gaps between them. A gap that is too costly counts as replaced whole: a longer diff, but a true one.
"""

from bisect import bisect_left
from collections import Counter
from collections.abc import Sequence
from difflib import SequenceMatcher
from typing import NamedTuple

# A gap costs its length on one side times its length on the other. These are the limits for one, and for all.
_MAX_GAP_COST = 40_000
_MAX_COST = 400_000


class Hunk(NamedTuple):
    """`old[old_start:old_end]` became `new[new_start:new_end]`."""

    old_start: int
    old_end: int
    new_start: int
    new_end: int


def split_lines(text: str) -> list[str]:
    """With their ends. Only LF ends a line, whereas `str.splitlines` also splits at form feeds and others."""
    *lines, last = text.split("\n")
    ended = [line + "\n" for line in lines]
    return [*ended, last] if last else ended


def is_subsequence(items: Sequence[str], larger: Sequence[str]) -> bool:
    """Whether `larger` has all the items, in their order."""
    rest = iter(larger)
    return all(item in rest for item in items)


def hunks(old: Sequence[str], new: Sequence[str]) -> list[Hunk]:
    whole = _trimmed(old, new, 0, len(old), 0, len(new))
    found, budget = [], _MAX_COST
    i, j = whole.old_start, whole.new_start
    for next_i, next_j in [*_anchors(old, new, whole), (whole.old_end, whole.new_end)]:
        if i < next_i or j < next_j:
            i, old_end, j, new_end = gap = _trimmed(old, new, i, next_i, j, next_j)
            cost = (old_end - i) * (new_end - j)
            if 1 < cost <= min(_MAX_GAP_COST, budget):
                budget -= cost
                steps = SequenceMatcher(None, old[i:old_end], new[j:new_end], autojunk=False).get_opcodes()
                found += [Hunk(i + a, i + b, j + c, j + d) for tag, a, b, c, d in steps if tag != "equal"]
            elif i < old_end or j < new_end:
                found.append(gap)
        i, j = next_i + 1, next_j + 1
    return found


def _trimmed(old: Sequence[str], new: Sequence[str], i: int, old_end: int, j: int, new_end: int) -> Hunk:
    while i < old_end and j < new_end and old[i] == new[j]:
        i, j = i + 1, j + 1
    while i < old_end and j < new_end and old[old_end - 1] == new[new_end - 1]:
        old_end, new_end = old_end - 1, new_end - 1
    return Hunk(i, old_end, j, new_end)


def _anchors(old: Sequence[str], new: Sequence[str], span: Hunk) -> list[tuple[int, int]]:
    """The places of the longest series of items that occur once on each side, and in the same order."""
    before, after = old[span.old_start : span.old_end], new[span.new_start : span.new_end]
    in_old, in_new = Counter(before), Counter(after)
    places = {item: j for j, item in enumerate(after, span.new_start) if in_new[item] == 1 == in_old.get(item)}
    pairs = [(i, places[item]) for i, item in enumerate(before, span.old_start) if item in places]
    ends: list[int] = []  # ends[n] is the earliest place in `new` at which a series of n + 1 can end.
    lengths = []
    for _, j in pairs:
        length = bisect_left(ends, j)
        ends[length : length + 1] = [j]
        lengths.append(length)
    series: list[tuple[int, int]] = []
    for pair, length in zip(reversed(pairs), reversed(lengths), strict=True):
        if length == len(ends) - len(series) - 1:
            series.append(pair)
    return series[::-1]
