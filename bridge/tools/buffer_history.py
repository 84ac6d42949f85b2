"""Telling "the editor holds unsaved work" from "the editor is merely behind". Pure; all texts are plain.

ACP does not say whether a buffer has unsaved changes, so it is inferred from what the editor and the disk held before.
Where that does not settle it, neither text is written over the other.
"""

from dataclasses import dataclass, field
from enum import Enum, auto

from bridge.tools.text.merge import merge
from bridge.workspace.replacing import Stamp


class BufferState(Enum):
    """How the editor's text relates to the disk's."""

    DISK_ONLY = auto()  # The editor has no say about this file.
    SAME = auto()
    BEHIND = auto()  # The editor has nothing that the disk has not had.
    UNSAVED = auto()  # Only the editor's text has changed.
    MERGED = auto()  # Both have changed, in different lines.
    CONFLICT = auto()  # Both have changed the same lines.
    UNCLEAR = auto()  # They differ, and we never saw the text that the editor started from.


@dataclass
class BufferHistory:
    """What has been seen of one file since the editor and the disk last agreed."""

    base: str | None = None  # The disk's text that the editor's started from, if we know it.
    base_stamp: Stamp | None = None
    base_is_assumed: bool = False  # We never saw the editor hold it.
    saved: set[int] = field(default_factory=set)  # The hash of each text that the disk has had since.
    unsaved: int | None = None  # The hash of the editor's text, when it last held unsaved work.
    unclear: bool = False  # A command changed the file before we had seen the two agree.

    def start_from(self, text: str, stamp: Stamp, *, assumed: bool = False) -> None:
        self.base, self.base_stamp, self.base_is_assumed = text, stamp, assumed
        self.saved, self.unsaved, self.unclear = {hash(text)}, None, False

    def judge(self, on_disk: str, stamp: Stamp, in_editor: str, *, by_command: bool) -> tuple[BufferState, str]:
        """The buffer's state, and the text to work on. `by_command`: the file last changed while a command ran."""
        if in_editor == on_disk:
            self.start_from(on_disk, stamp)
            return BufferState.SAME, on_disk
        if not in_editor and self.base is None:  # Zed has not yet noticed that the file exists.
            return BufferState.BEHIND, on_disk
        if hash(on_disk) == self.unsaved:  # The user has saved, and typed on.
            self.start_from(on_disk, stamp)
        elif self.base is None and not self.unclear and not by_command:
            # With no command to blame, the likely reason for a difference that we meet for the first time is typing.
            self.start_from(on_disk, stamp, assumed=True)
        self.saved.add(hash(on_disk))
        if hash(in_editor) in self.saved:
            return BufferState.BEHIND, on_disk
        if self.base is None:
            self.unclear = True
            return BufferState.UNCLEAR, on_disk
        merged = in_editor if on_disk == self.base else merge(self.base, in_editor, on_disk)
        if merged == on_disk:
            return BufferState.BEHIND, on_disk
        self.unsaved = hash(in_editor)
        if merged is None:
            return BufferState.CONFLICT, on_disk
        return BufferState.UNSAVED if merged == in_editor else BufferState.MERGED, merged

    def judge_missing(self, in_editor: str) -> BufferState:
        """Editors give "" for a missing file, and Zed gives a deleted file's last text. Neither makes it exist."""
        self.saved.add(hash(""))
        return BufferState.SAME if hash(in_editor) in self.saved else BufferState.UNCLEAR
