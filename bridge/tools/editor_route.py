"""Reading and writing a file through the editor, when the editor can be trusted with its bytes."""

from collections.abc import Callable
from pathlib import PurePath

import anyio
from anyio.to_thread import run_sync

from bridge.editor.client import Habits
from bridge.editor.protocol import EditorFiles, EditorRefused
from bridge.tools.buffer_history import BufferState
from bridge.tools.file_calls import failing_for
from bridge.tools.file_state import FileState
from bridge.tools.text import forms
from bridge.tools.tool import CallFailed
from bridge.workspace.paths import Place, Workspace
from bridge.workspace.replacing import check_unchanged

MAX_EDITOR_BYTES = 8 * 1024 * 1024
_READ_DEADLINE_S = 30


class EditorRoute:
    """Owns the choice of which files and texts go through the editor.

    The editor is always given a file's real path. Zed keeps a second buffer for a link, and never reloads that one.
    """

    def __init__(
        self,
        editor: Callable[[], EditorFiles | None],
        habits: Habits,
        workspace: Workspace,
        in_project: Callable[[Place], bool],
    ) -> None:
        self._editor = editor
        self._habits = habits
        self._workspace = workspace
        self._in_project = in_project

    def reviews(self, place: Place) -> bool:
        """Whether the user expects to find a change of this file in the editor's review."""
        return self._habits.reviews_edits and self._editor() is not None and self._in_project(place)

    async def read(self, state: FileState) -> str | None:
        """None if the editor has no say about this file."""
        editor = self._editor_for(state)
        if editor is None:
            return None
        try:
            with anyio.fail_after(_READ_DEADLINE_S):
                return await editor.read(self._workspace.for_editor(state.place.real))
        except TimeoutError:
            raise CallFailed(f"The editor did not give the file within {_READ_DEADLINE_S} s. Try again.") from None
        except EditorRefused as refusal:
            # For a file that is missing or outside the project, each editor has its own way of saying so.
            if state.stamp and self._in_project(state.place):
                raise _refused(refusal) from None
            return None

    async def write(self, before: FileState, text: str) -> bool:
        """False if this stored text must go to the disk instead. Raises `ChangedMeanwhile`."""
        editor = self._editor_for(before)
        sent = await run_sync(self._text_to_send, before, text) if editor else None
        if editor is None or sent is None:
            return False
        with failing_for(before.place.real):
            await run_sync(check_unchanged, before.place.real, before.stamp)
        try:
            return await editor.write(self._workspace.for_editor(before.place.real), sent)
        except EditorRefused as refusal:  # Going to the disk now would go behind its back.
            raise _refused(refusal) from None

    def _editor_for(self, state: FileState) -> EditorFiles | None:
        # Zed does not watch `.git`, so its buffers there would pass for unsaved work for ever.
        if self._habits.hides_unsaved_text or ".git" in PurePath(state.place.real).parts:
            return None
        text = state.on_disk or ""
        if (state.stamp and state.stamp.size > MAX_EDITOR_BYTES) or "\0" in text or state.encoding != forms.UTF_8:
            return None
        return self._editor() if self._habits.keeps_file_format or forms.is_utf8(text) else None

    def _text_to_send(self, before: FileState, text: str) -> str | None:
        """What to send so that the editor saves `text`. None if the disk is the better way."""
        old, plain = before.text or "", forms.plain(text)
        given = before.in_editor or ""
        # An editor that hides the mark or the line ends may add them as it saves, so it must not be sent them.
        as_given = forms.mark_of(given) + (text.removeprefix(forms.BOM) if "\r" in given else plain)
        if before.includes_unsaved:  # Any other way would leave the user with two versions to join.
            return as_given
        is_new = before.stamp is None and before.buffer is BufferState.DISK_ONLY and self._in_project(before.place)
        # Zed applies the difference from the text that it last gave. If it is behind and then reloads, lines double.
        if not (before.buffer is BufferState.SAME or is_new):
            return None
        saved_as = forms.evenly_like(old, plain) if self._habits.keeps_file_format else as_given
        if len(text) > MAX_EDITOR_BYTES or "\0" in text or saved_as != text:
            return None
        return as_given if forms.is_utf8(old) else forms.as_shown(old, given, text)


def _refused(refusal: EditorRefused) -> CallFailed:
    return CallFailed(f"The editor did not do it: {str(refusal)[:2000]}")
