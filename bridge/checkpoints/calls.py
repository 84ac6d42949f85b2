"""The calls that are changing files, and how sure we are that a change is theirs."""

import os
import re
from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cached_property

from bridge.checkpoints.state import Change, State, is_folder
from bridge.workspace.named_paths import NO_PATHS, NamedPaths

# Nothing says who wrote a file. A user is unlikely to save one within a shorter command.
BRIEF_S = 0.5
_PUSH = re.compile(r"\bgit(?:\s+-[cC]\s+\S+|\s+-\S+){0,8}+\s+push\b")


@dataclass(eq=False)
class Command:
    text: str
    named: NamedPaths = NO_PATHS
    sources: list[str] = field(default_factory=list)  # Its inputs that no snapshot holds.
    changes: list[Change] = field(default_factory=list)
    began: float = 0

    @cached_property
    def words(self) -> set[str]:
        return set(re.findall(r"[\w.+@-]+", self.text))

    @property
    def pushes(self) -> bool:
        return bool(_PUSH.search(self.text))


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
    brief = bool(commands) and all(now - command.began < BRIEF_S for command in commands)
    # The name decides only on which command's card the change is shown.
    for command in [each for each in commands if os.path.basename(change.path) in each.words] or commands:
        command.changes.append(change)
    if with_others:
        return change._replace(doubt="maybe_thread")
    if not brief and not is_folder(change.before or change.after):
        return change._replace(doubt="maybe_user")
    return change
