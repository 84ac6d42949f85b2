"""Finding the files that an undo must not remove unasked, because they may be all that is left of something."""

import os
import re
from collections.abc import Iterable, Mapping, Sequence
from functools import cache

from bridge.checkpoints.calls import Command
from bridge.checkpoints.journal import Turn
from bridge.checkpoints.state import Change, State, blob_of

_COARSEST_TICK_S = 2  # Of a file system's clock: FAT's.
# These make files that look old, and leave their sources in place.
_COPY = re.compile(r"\b(?:cp|rsync|tar|unzip|7z)\s")
_MOVE = re.compile(r"\b(?:mv|move|rename|remove)\b")


def doubt_moved(
    changes: list[Change], commands: Sequence[Command], earlier: Iterable[Change], turn_began: float
) -> list[Change]:
    """Doubt those of the running commands' files that may have come from a place to which no undo returns them.

    That is so for a new file if something that was not kept has gone, as after `gzip huge.csv`. It is also so for a
    file that is older than the turn, as after a script has moved it out of an ignored folder.
    """
    has_lost = any(change.before and change.before.unkept and not change.after for change in changes)
    may_move = any(_MOVE.search(command.text) or not _COPY.search(command.text) for command in commands)
    suspects = {
        change
        for change in changes
        if _is_file(change.after)
        and ((has_lost and not change.before) or (may_move and _is_older(change.path, turn_began)))
    }
    if not suspects:
        return changes
    # Content that an undo brings back under another name is safe, unless it had been moved to that name too.
    safe = {blob for change in changes if (blob := blob_of(change.before))}
    safe -= {blob_of(change.after) for change in earlier if change.doubt == "only_copy"}
    return [
        change._replace(doubt="only_copy") if change in suspects and blob_of(change.after) not in safe else change
        for change in changes
    ]


def doubt_copied(steps: Mapping[str, Change], turns: Iterable[Turn]) -> dict[str, Change]:
    """The steps that would take away a copy whose source has gone since, as after `cp ~/a .` and `rm ~/a`."""
    has_gone = cache(lambda source: not os.path.lexists(source))
    restored = {blob_of(step.after) for step in steps.values() if not step.doubt}
    return {
        step.path: step._replace(doubt="only_copy")
        for turn in turns
        for copying in turn.copyings
        if any(map(has_gone, copying.sources))
        for step in filter(None, map(steps.get, copying.files))
        if _is_file(step.before) and not step.doubt and blob_of(step.before) not in restored
    }


def _is_file(state: State | None) -> bool:
    return state is not None and state.kind == "file"


def _is_older(path: str, moment: float) -> bool:
    try:
        return os.lstat(path).st_mtime < moment - _COARSEST_TICK_S
    except OSError:
        return False
