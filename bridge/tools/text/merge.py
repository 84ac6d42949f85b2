"""Joining two sets of changes to one text, line by line."""

from collections import Counter
from collections.abc import Iterator

from bridge.tools.text.differences import Hunk, hunks, is_subsequence, split_lines


def merge(base: str, one: str, other: str) -> str | None:
    """The text with the changes of both. None if they touch the same lines and neither includes the other."""
    lines, sides = split_lines(base), (split_lines(one), split_lines(other))
    merged: list[str] = []
    done = 0
    for start, end, group in _touching([hunks(lines, side) for side in sides]):
        before = lines[start:end]
        first, second = (
            _version(side, own, start, end) if own else before for side, own in zip(sides, group, strict=True)
        )
        if _includes(before, first, second):
            merged += lines[done:start] + first
        elif _includes(before, second, first):
            merged += lines[done:start] + second
        else:
            return None
        done = end
    return "".join(merged + lines[done:])


def _touching(sides: list[list[Hunk]]) -> Iterator[tuple[int, int, list[list[Hunk]]]]:
    """Each stretch of the base whose hunks overlap or meet, with the hunks that each side has in it."""
    start = end = -1
    group: list[list[Hunk]] = [[], []]
    for hunk, side in sorted((hunk, side) for side, own in enumerate(sides) for hunk in own):
        if hunk.old_start > end:
            if any(group):
                yield start, end, group
            start, group = hunk.old_start, [[], []]
        end = max(end, hunk.old_end)
        group[side].append(hunk)
    if any(group):
        yield start, end, group


def _version(side: list[str], own: list[Hunk], start: int, end: int) -> list[str]:
    """What one side has made of the base's lines from `start` to `end`, in which its hunks are `own`."""
    unchanged_above, unchanged_below = own[0].old_start - start, end - own[-1].old_end
    return side[own[0].new_start - unchanged_above : own[-1].new_end + unchanged_below]


def _includes(before: list[str], larger: list[str], smaller: list[str]) -> bool:
    """Whether `larger` already has all that `smaller` did to `before`: what it added, and none of what it removed."""
    if smaller == before:
        return True
    removed = Counter(before) - Counter(smaller)
    return is_subsequence(smaller, larger) and not removed & (Counter(larger) - Counter(smaller))
