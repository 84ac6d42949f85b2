"""Telling "the editor holds unsaved work" from "the editor is merely behind". Pure; all texts are plain.

ACP does not say whether a buffer has unsaved changes, so it is inferred from what the editor and the disk held before.
Where that does not settle it, neither text is written over the other.
"""

from dataclasses import dataclass, field
from enum import Enum, auto

from bridge.tools.disk import Stamp
from bridge.tools.text.merge import merge


class Standing(Enum):
    """How the editor's text stands to the disk's."""

    DISK_ONLY = auto()  # The editor has no say about this file.
    SAME = auto()
    BEHIND = auto()  # The editor has nothing that the disk has not had.
    UNSAVED = auto()  # Only the editor's text has changed.
    MERGED = auto()  # Both have changed, in different lines.
    CONFLICT = auto()  # Both have changed the same lines.
    UNCLEAR = auto()  # They differ, and we never saw the text that the editor started from.


@dataclass
class History:
    """What has been seen of one file since the editor and the disk last agreed."""

    base: str | None = None  # The disk's text that the editor's started from, if we know it.
    base_stamp: Stamp | None = None
    saved: set[int] = field(default_factory=set)  # The hash of each text that the disk has had since.
    unsaved: int | None = None  # The hash of the editor's text, when it last held unsaved work.
    read_by_model: int | None = None  # The same, when the model last read it.
    unclear: bool = False

    def start_from(self, text: str, stamp: Stamp) -> None:
        self.base, self.base_stamp, self.saved, self.unsaved, self.unclear = text, stamp, {hash(text)}, None, False

    def judge(self, on_disk: str, stamp: Stamp, in_editor: str, *, by_command: bool) -> tuple[Standing, str]:
        """The standing, and the text to work on. `by_command`: the file last changed while a command ran."""
        if in_editor == on_disk:
            self.start_from(on_disk, stamp)
            return Standing.SAME, on_disk
        if not in_editor and self.base is None:  # Zed has not yet noticed that the file exists.
            return Standing.BEHIND, on_disk
        user_saved = hash(on_disk) == self.unsaved
        # With no command to blame, the likely reason for a difference that we meet for the first time is typing.
        if user_saved or (self.base is None and not self.unclear and not by_command):
            self.start_from(on_disk, stamp)
        self.saved.add(hash(on_disk))
        if hash(in_editor) in self.saved:
            return Standing.BEHIND, on_disk
        if self.base is None:
            self.unclear = True
            return Standing.UNCLEAR, on_disk
        merged = in_editor if on_disk == self.base else merge(self.base, in_editor, on_disk)
        if merged == on_disk:
            return Standing.BEHIND, on_disk
        self.unsaved = hash(in_editor)
        if merged is None:
            return Standing.CONFLICT, on_disk
        return Standing.UNSAVED if merged == in_editor else Standing.MERGED, merged

    def judge_missing(self, in_editor: str) -> Standing:
        """Editors give "" for a missing file, and Zed gives a deleted file's last text. Neither makes it exist."""
        self.saved.add(hash(""))
        return Standing.SAME if hash(in_editor) in self.saved else Standing.UNCLEAR
