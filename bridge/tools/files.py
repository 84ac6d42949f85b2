"""A session's files, each of which may have one text on the disk and another in the editor."""

import dataclasses
import os
import time
from collections.abc import AsyncIterator, Callable, Sequence
from contextlib import asynccontextmanager, suppress
from weakref import WeakValueDictionary

import anyio
from anyio.to_thread import run_sync

from bridge.editor.client import Habits
from bridge.editor.protocol import EditorFiles
from bridge.host.tasks import background
from bridge.tools import disk
from bridge.tools.buffer_history import BufferHistory, BufferState
from bridge.tools.editor_route import EditorRoute
from bridge.tools.file_calls import failing_for
from bridge.tools.file_state import FileState, is_same_text, load, with_editors_text
from bridge.tools.running import RunningWork, Work
from bridge.tools.text import forms
from bridge.tools.tool import CallFailed
from bridge.workspace.paths import Place, Workspace, is_below, locate
from bridge.workspace.replacing import ChangedMeanwhile, remove_drafts, replace

CATCH_UP_S = 1.5  # How long after a change on disk an editor may take to reload a buffer with no unsaved text.
SAVE_AFTER_CANCEL_S = 5  # Enough for an editor to format a file as it saves it.
_ASK_AGAIN_S = 0.05
_MAX_REMEMBERED_CHARS = 32 * 1024 * 1024


class Files:
    """Owns what is known of each file's text in the editor and on the disk."""

    def __init__(
        self,
        workspace: Workspace,
        roots: Sequence[str],
        editor: Callable[[], EditorFiles | None],
        habits: Habits,
        running: RunningWork,
        file_meant: Callable[[str], str] = str,
    ) -> None:
        """`file_meant` says which file a path in /tmp stands for."""
        self.workspace = workspace
        self._roots = roots
        self._running = running
        self._editor = EditorRoute(editor, habits, workspace, self.in_project)
        self._file_meant = file_meant
        self._histories: dict[str, BufferHistory] = {}  # The one used last comes last.
        self._cleared_of_drafts: set[str] = set()
        self._turns: WeakValueDictionary[str, anyio.Lock] = WeakValueDictionary()

    def turn_to_change(self, place: Place) -> anyio.Lock:
        """Held from the first look to the write, so that agents build on each other's changes of one file."""
        return self._turns.setdefault(place.real, anyio.Lock(fast_acquire=True))

    async def look_for_unsaved(self, path: str) -> FileState | None:
        """The file's state, if the editor holds text for it that the disk has not been seen to hold."""
        try:
            place = await self.locate(path, existing=False)
            if self.workspace.is_remote(place.real):
                return None
            state = await self.look(place)
        except CallFailed:  # It is not a file that the editor will tell us about.
            return None
        return None if state.buffer in (BufferState.DISK_ONLY, BufferState.SAME, BufferState.BEHIND) else state

    def has_used(self, path: str) -> bool:
        return self.workspace.resolve(self.workspace.label(path)) in self._histories

    async def locate(self, path: str, *, existing: bool) -> Place:
        """Resolve a model's path. With `existing`, a name that is not there may stand for one that looks the same."""

        def find() -> Place:
            place = locate(path, self.workspace, self._roots, existing=existing)
            meant = self._file_meant(place.spelled)
            return place if meant == place.spelled else locate(meant, self.workspace, self._roots)

        try:
            with failing_for(path):
                return await run_sync(find)
        except ValueError as error:
            raise CallFailed(f"invalid: {error}") from None

    async def look(self, place: Place, *, to_change: bool = False) -> FileState:
        """The file as it is now. Just after a change on disk this may wait, to see whether the editor reloads it."""
        give_up = time.monotonic() + CATCH_UP_S
        while True:
            state = await run_sync(load, place)
            in_editor = await self._editor.read(state)
            if in_editor is None:
                return state
            history, text = self._history(place), forms.plain(in_editor)
            if time.monotonic() >= give_up or not self._worth_waiting(state, history, text, to_change):
                by_command = any(
                    map(self._running.ran_at, (stamp.modified_ns, stamp.changed_ns) if (stamp := state.stamp) else ())
                )
                return await run_sync(with_editors_text, state, in_editor, history, by_command)
            await anyio.sleep(_ASK_AGAIN_S)

    async def save(self, before: FileState, text: str) -> FileState:
        """Give the file this stored text, and return what it then holds. Raises `ChangedMeanwhile`."""
        path = before.place.real
        if (folder := os.path.dirname(path)) not in self._cleared_of_drafts:
            self._cleared_of_drafts.add(folder)
            await run_sync(remove_drafts, folder)
        created = []
        if before.stamp is None:
            created = await run_sync(disk.make_folders, path, self._project_folders())
        try:
            if before.stamp is None and before.in_editor and before.buffer is BufferState.SAME:
                before = await self._start_empty(before)
            # An editor saves the file even after a cancel. Unless we wait for that, no checkpoint has the change.
            async with _outlasting_cancel(SAVE_AFTER_CANCEL_S):
                if await self._editor.write(before, text):
                    return await self._read_back(before, text)
            after = await self._write_to_disk(before, text)
            return dataclasses.replace(after, missed_review=self._editor.reviews(before.place))
        except BaseException:
            with anyio.CancelScope(shield=True):
                await run_sync(disk.remove_empty, created)
            raise

    async def _start_empty(self, gone: FileState) -> FileState:
        """Zed still holds a removed file's text, which Reject would bring back. An empty file makes it reload."""
        await self._write_to_disk(gone, "")
        now = await self.look(gone.place, to_change=True)
        if now.text:
            raise ChangedMeanwhile
        return now

    def _history(self, place: Place) -> BufferHistory:
        """It also forgets the files that were used longest ago, if too much text is remembered."""
        history = self._histories[place.real] = self._histories.pop(place.real, BufferHistory())
        size = sum(len(each.base or "") for each in self._histories.values())
        while size > _MAX_REMEMBERED_CHARS and len(self._histories) > 1:
            size -= len(self._histories.pop(next(iter(self._histories))).base or "")
        return history

    def _worth_waiting(self, state: FileState, history: BufferHistory, in_editor: str, to_change: bool) -> bool:
        """Whether the editor may be about to reload the file."""
        stamp = state.stamp
        if stamp is None or stamp == history.base_stamp or is_same_text(state.on_disk or "", in_editor):
            return False
        if hash(in_editor) == history.unsaved:  # A buffer with unsaved text is never reloaded.
            return False
        # The editor is plainly behind. A read can use the disk, but a change should reach the review panel.
        if hash(in_editor) in history.saved and not to_change:
            return False
        # A command can swap a folder, which leaves the times of its files as they were.
        last_change = max(stamp.modified_ns, stamp.changed_ns, self._running.last_ended_ns)
        return abs(time.time_ns() - last_change) < CATCH_UP_S * 1e9

    def _project_folders(self) -> list[str]:
        return [self.workspace.real_cwd, *self._roots]

    def in_project(self, place: Place) -> bool:
        return is_below(place.real, self._project_folders())

    async def _read_back(self, before: FileState, text: str) -> FileState:
        """See what the editor has made of `text`, and put right what it has only lost or left out."""
        after = await run_sync(load, before.place)
        if after.on_disk is not None and after.stamp is not None:
            if after.on_disk == before.on_disk:  # The editor has kept the text in its buffer.
                return await self.look(before.place)
            saved = forms.plain(after.on_disk)
            self._history(before.place).start_from(saved, after.stamp)
            is_reformatted = saved != forms.plain(text) and forms.odd_bytes(saved) == forms.odd_bytes(text)
            if after.on_disk == text or is_reformatted:
                return after
        # The save has lost line ends, the byte-order mark or the encoding. Or the editor has not made a new file, and a
        # file that is not on disk could not be read.
        with suppress(ChangedMeanwhile):  # The change has been made, so it must not be tried again.
            return await self._write_to_disk(after, text)
        return after

    async def _write_to_disk(self, before: FileState, text: str) -> FileState:
        data = await run_sync(forms.encode, text, before.encoding)
        # This too changes the file behind the editor's back.
        with self._running.listing(Work(changes_files=True)), failing_for(before.place.real):
            await run_sync(replace, before.place.real, data, before.stamp)
        if before.in_editor is not None:
            self._history(before.place).saved.add(hash(forms.plain(text)))
        return FileState(before.place, text, text, None)


@asynccontextmanager
async def _outlasting_cancel(seconds: float) -> AsyncIterator[None]:
    """The block may go on for that long after a cancel."""
    scope = anyio.CancelScope(shield=True)

    async def wait_for_cancel() -> None:
        try:
            await anyio.sleep_forever()
        finally:
            scope.deadline = anyio.current_time() + seconds

    async with background() as tasks:
        tasks.start_soon(wait_for_cancel)
        with scope:
            yield
