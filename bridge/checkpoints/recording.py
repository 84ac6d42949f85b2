"""One piece of work as the checkpoints see it, and how sure we are that a change is its own."""

import math
import os
import re
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from functools import cached_property

from bridge.checkpoints.state import Change, Doubt, State, blob_of, is_folder

BRIEF_S = 0.5  # Nothing says who wrote a file, but a user is unlikely to save one within a shorter command.
_COARSEST_TICK_S = 2  # Of a file system's clock: FAT's.
_KERNEL_TICK_S = 0.01  # A file's time lags by up to this much.
_PUSH = re.compile(r"\bgit(?:\s+-[cC]\s+\S+|\s+-\S+){0,8}+\s+push\b")


@dataclass(eq=False)
class CommandRecording:
    """Of a command, or of any other work that may change any file."""

    text: str
    is_confined: bool = False
    writes_git: bool = True
    is_job: bool = False  # Then what changes between turns is the user's, who is far more likely at work.
    changes: list[Change] = field(default_factory=list)
    began: float = 0
    ended: float = math.inf

    @cached_property
    def words(self) -> set[str]:
        return set(re.findall(r"[\w.+@-]+", self.text))

    def ran_as_it_changed(self, path: str) -> bool:
        with suppress(OSError):
            return self.began - _KERNEL_TICK_S <= os.lstat(path).st_ctime <= self.ended
        return False

    @property
    def pushes(self) -> bool:
        return not self.is_confined and bool(_PUSH.search(self.text))


@dataclass(eq=False)
class WriteRecording:
    """Of a `write` or an `edit`, and the making of its folders. It needs no snapshot."""

    path: str
    unsaved: bytes | None = None  # The file as the editor would save it, if the call replaces unsaved text.
    stamp: int = 0  # Of the file as the call began.
    before: dict[str, State | None] = field(default_factory=dict)  # The file, and the folders that it needs made.


Recording = CommandRecording | WriteRecording


def doubt_about(commands: Sequence[CommandRecording], now: float, *, with_others: bool) -> Doubt:
    """For all that changed while these ran. `with_others`: another thread was changing files in the workspace too."""
    if with_others:
        return "maybe_thread"
    return "" if all(not each.is_job and now - each.began < BRIEF_S for each in commands) else "maybe_user"


def attribute(changes: Sequence[Change], commands: Sequence[CommandRecording], doubt: Doubt) -> list[Change]:
    """Give each change to the commands that may have made it, and return it with its doubt."""
    kept_elsewhere = {blob_of(change.before) for change in changes}
    reached_outside = min((each.began for each in commands if not each.is_confined), default=0)
    calls, doubted = [each for each in commands if not each.is_job], []
    for change in changes:
        # The name decides only on which command's card the change is shown.
        for command in [each for each in calls if os.path.basename(change.path) in each.words] or calls:
            command.changes.append(change)
        if reached_outside and blob_of(change.after) not in kept_elsewhere and _is_older(change, reached_outside):
            change = change._replace(doubt="only_copy")  # It was moved here from a place that no checkpoint holds.
        is_plain_folder = not change.is_of_a_file
        doubted.append(change if change.doubt or is_plain_folder else change._replace(doubt=doubt))
    return doubted


def _is_older(change: Change, moment: float) -> bool:
    with suppress(OSError):
        is_file = change.after is not None and not is_folder(change.after)
        return is_file and os.lstat(change.path).st_mtime < moment - _COARSEST_TICK_S
    return False
