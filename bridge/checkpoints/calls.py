"""The calls that are changing files, and how sure we are that a change is theirs."""

import os
import re
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from functools import cached_property

from bridge.checkpoints.state import Change, State, blob_of, is_folder

# Nothing says who wrote a file. A user is unlikely to save one within a shorter command, or one that it names.
BRIEF_S = 0.5
_COARSEST_TICK_S = 2  # Of a file system's clock: FAT's.
_PUSH = re.compile(r"\bgit(?:\s+-[cC]\s+\S+|\s+-\S+){0,8}+\s+push\b")
_MOVE = re.compile(r"\b(?:mv|move|rename)\b")
_WORD = re.compile(r"""[^\s/\\'"`;&|<>()=,]+""")


@dataclass(eq=False)
class Command:
    text: str
    changes: list[Change] = field(default_factory=list)
    began: float = 0

    @cached_property
    def _words(self) -> frozenset[str]:
        return frozenset(_WORD.findall(self.text))

    @property
    def pushes(self) -> bool:
        return bool(_PUSH.search(self.text))

    def names(self, change: Change) -> bool:
        """Whether its text has the file's name, or the name of a folder that was removed with the file in it."""
        path, name = os.path.split(change.path)
        while not self._has(name):
            if change.after or os.path.lexists(path) or not name:
                return False
            path, name = os.path.split(path)
        return bool(name)

    def _has(self, name: str) -> bool:
        """A name with a space or a quote in it is no single word of the command."""
        return name in self._words if _WORD.fullmatch(name) else name in self.text


@dataclass(eq=False)
class Write:
    path: str
    unsaved: bytes | None  # The editor's unsaved text, which the call replaces.
    stamp: int = 0  # Of the file as the call began.
    before: dict[str, State | None] = field(default_factory=dict)  # The file, and the folders that it needs made.


def attribute(change: Change, commands: Sequence[Command], now: float, *, with_others: bool) -> Change:
    """Give the change to the running commands that may have made it, and return it with its doubt.

    `with_others` says that another thread was changing files in the workspace too.
    """
    naming = [command for command in commands if command.names(change)]
    brief = bool(commands) and all(now - command.began < BRIEF_S for command in commands)
    for command in naming or commands:
        command.changes.append(change)
    if with_others:
        return change._replace(doubt="maybe_thread")
    if not naming and not brief and not is_folder(change.before or change.after):
        return change._replace(doubt="maybe_user")
    return change


def doubt_only_copies(
    changes: list[Change], commands: Sequence[Command], earlier: Iterable[Change], turn_began: float
) -> Iterator[Change]:
    """Doubt those of one snapshot's files that may have come from a place to which an undo cannot return them.

    That is so for a new file if something that was not kept has gone, as after `gzip huge.csv`. It is also so for a
    file that is older than the turn if a command moves files, as after `mv ~/Downloads/a .`.
    """
    has_lost = any(change.before and change.before.unkept and not change.after for change in changes)
    has_moved = any(_MOVE.search(command.text) for command in commands)
    if not has_lost and not has_moved:
        yield from changes
        return
    # Content that an undo brings back under another name is safe, unless it had been moved to that name too.
    safe = {blob for change in changes if (blob := blob_of(change.before))}
    safe -= {blob_of(change.after) for change in earlier if change.doubt == "only_copy"}
    for change in changes:
        is_new_content = change.after and change.after.kind == "file" and blob_of(change.after) not in safe
        if is_new_content and ((has_lost and not change.before) or (has_moved and _is_older(change.path, turn_began))):
            yield change._replace(doubt="only_copy")
        else:
            yield change


def _is_older(path: str, moment: float) -> bool:
    try:
        return os.lstat(path).st_mtime < moment - _COARSEST_TICK_S
    except OSError:
        return False
