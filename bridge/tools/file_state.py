"""A file at one moment: what the disk holds, what the editor holds, and which text counts."""

import os
import re
from dataclasses import dataclass, replace

from bridge.tools import disk
from bridge.tools.buffer_history import BufferHistory, BufferState
from bridge.tools.file_calls import failing_for
from bridge.tools.text import forms
from bridge.tools.text.differences import is_subsequence, split_lines
from bridge.tools.tool import CallFailed
from bridge.workspace.paths import Place
from bridge.workspace.replacing import Stamp, stamp_of

MAX_FILE_BYTES = 64 * 1024 * 1024  # For changing a file or looking at a picture. Text of any size can be read.
# In Shift JIS, Big5 and GBK, the second byte of a character can be one of ASCII's, from "@" to "~".
_NOT_ASCII = re.compile(r"[^\x00-\x7f][^\x00-\x3f]*")


@dataclass(frozen=True)
class FileState:
    """`text` and `on_disk` are in the stored form (see `text/forms.py`), and None if there is no file."""

    place: Place
    text: str | None  # The text to work on: the disk's, with the editor's unsaved work if there is any.
    on_disk: str | None
    stamp: Stamp | None
    buffer: BufferState = BufferState.DISK_ONLY
    in_editor: str | None = None  # Just as the editor gave it.
    may_drop_lines: bool = False  # `text` lacks lines of the disk's, and the editor may never have had them.
    encoding: str = forms.UTF_8
    missed_review: bool = False  # It has just been written past an editor that lists changes for review.

    @property
    def includes_unsaved(self) -> bool:
        return self.buffer in (BufferState.UNSAVED, BufferState.MERGED)


def load(place: Place) -> FileState:
    """From the disk alone. It blocks."""
    with failing_for(place.spelled):
        try:
            with disk.opened(place.real) as file:
                stamp = stamp_of(os.fstat(file.fileno()))
                if stamp.size > MAX_FILE_BYTES:
                    raise CallFailed(f"{place.spelled} is over {MAX_FILE_BYTES >> 20} MiB. Use bash for this file.")
                data = file.read()
        except FileNotFoundError:
            return FileState(place, None, None, None)
    try:
        text = data.decode(encoding := forms.marked_encoding(data))
    except UnicodeDecodeError:
        text, encoding = forms.decode(data), forms.UTF_8
    return FileState(place, text, text, stamp, encoding=encoding)


def with_editors_text(loaded: FileState, given: str, history: BufferHistory, by_command: bool) -> FileState:
    """Add what the editor has given. `by_command`: the file last changed while a command ran. It can take long."""
    state, stored, in_editor = replace(loaded, in_editor=given), loaded.on_disk, forms.printable(forms.plain(given))
    if stored is None or state.stamp is None:
        return replace(state, buffer=history.judge_missing(in_editor))
    if not forms.is_utf8(stored):
        return replace(state, buffer=BufferState.SAME if is_same_text(stored, in_editor) else BufferState.UNCLEAR)
    on_disk = forms.plain(stored)
    buffer, text = history.judge(on_disk, state.stamp, in_editor, by_command=by_command)
    state = replace(state, buffer=buffer)
    if not state.includes_unsaved:
        return state
    may_drop_lines = history.base_is_assumed and not is_subsequence(split_lines(on_disk), split_lines(text))
    return replace(state, text=forms.stored_like(stored, text), may_drop_lines=may_drop_lines)


def is_same_text(stored: str, in_editor: str) -> bool:
    if forms.is_utf8(stored):
        return forms.plain(stored) == in_editor
    # The editor has guessed an encoding, and we do not know which. The rest of the text can still be compared.
    return _NOT_ASCII.sub("", forms.plain(stored)) == _NOT_ASCII.sub("", in_editor)
