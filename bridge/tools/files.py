"""A session's files, each of which may have one text on the disk and another in the editor."""

import os
import re
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass, replace
from pathlib import Path, PurePath

import anyio
from anyio.to_thread import run_sync

from bridge.editor.client import Habits
from bridge.editor.protocol import EditorFiles, EditorRefused
from bridge.tools import disk
from bridge.tools.disk import Stamp
from bridge.tools.file_calls import failing_for
from bridge.tools.text import forms
from bridge.tools.tool import CallFailed
from bridge.tools.versions import History, Standing
from bridge.workspace.paths import Place, Workspace, is_below, locate

MAX_FILE_BYTES = 64 * 1024 * 1024  # For changing a file or looking at a picture. Text of any size can be read.
MAX_EDITOR_BYTES = 8 * 1024 * 1024
CATCH_UP_S = 1.5  # How long after a change on disk an editor may take to reload a buffer with no unsaved text.
_ASK_AGAIN_S = 0.05
_EDITOR_DEADLINE_S = 30
_CLOCK_SLACK_NS = 20_000_000  # File times come from a coarser clock than ours.
_MAX_REMEMBERED_CHARS = 32 * 1024 * 1024
_NOT_ASCII = re.compile(r"[^\x00-\x7f]+")


@dataclass(frozen=True)
class Snapshot:
    """A file at one moment. `text` and `on_disk` are in the stored form, and None if there is no file."""

    place: Place
    text: str | None  # The text to work on: the disk's, with the editor's unsaved work if there is any.
    on_disk: str | None
    stamp: Stamp | None
    standing: Standing = Standing.DISK_ONLY
    in_editor: str | None = None  # Just as the editor gave it.

    @property
    def includes_unsaved(self) -> bool:
        return self.standing in (Standing.UNSAVED, Standing.MERGED)


class Files:
    """Owns what is known of each file's text in the editor and on the disk. One call uses it at a time.

    The editor is always given a file's real path. Zed keeps a second buffer for a link, and never reloads that one.
    """

    def __init__(
        self,
        workspace: Workspace,
        roots: Callable[[], Sequence[str]],
        editor: Callable[[], EditorFiles | None],
        habits: Habits,
        as_confined: Callable[[Path], Path] = lambda path: path,
    ) -> None:
        """`as_confined` gives the file that a confined command knows by a path."""
        self.workspace = workspace
        self._roots = roots
        self._editor = editor
        self._habits = habits
        self._as_confined = as_confined
        self._histories: dict[str, History] = {}  # The one used last comes last.
        self._past_commands: list[tuple[int, int]] = []  # When each started and ended.
        self._running_commands: list[int] = []

    @contextmanager
    def command_running(self) -> Iterator[None]:
        """Wrap whatever may write files behind the editor's back: a command, a job, another tool, an undo."""
        start = time.time_ns()
        self._running_commands.append(start)
        try:
            yield
        finally:
            self._running_commands.remove(start)
            self._past_commands.append((start, time.time_ns()))

    async def has_unsaved_text(self, path: str) -> bool:
        """Whether the editor holds text for this path that the disk has never had, or may do so."""
        try:
            place = await self.locate(path, existing=False)
            if self.workspace.is_remote(place.real):
                return False
            snapshot = await self.look(place)
        except CallFailed:  # It is not a file that the editor will tell us about.
            return False
        return snapshot.standing not in (Standing.DISK_ONLY, Standing.SAME, Standing.BEHIND)

    async def locate(self, path: str, *, existing: bool) -> Place:
        """Resolve a model's path. With `existing`, a name that differs only as models mistype names will do."""

        def find() -> Place:
            place = locate(path, self.workspace, existing=existing)
            # A command's /tmp/x is the model's too. Any other path under /tmp means what it says.
            private = self._as_confined(Path(place.spelled))
            is_private = private != Path(place.spelled) and os.path.lexists(private)
            return locate(str(private), self.workspace) if is_private else place

        try:
            with failing_for(path):
                return await run_sync(find)
        except ValueError as error:
            raise CallFailed(f"invalid: {error}") from None

    async def look(self, place: Place, *, to_change: bool = False) -> Snapshot:
        """The file as it is now. Just after a change on disk this may wait, to see whether the editor reloads it."""
        give_up = time.monotonic() + CATCH_UP_S
        while True:
            snapshot = await run_sync(_load, place)
            in_editor = await self._ask_editor(snapshot)
            if in_editor is None:
                return snapshot
            history, text = self._history(place), forms.plain(in_editor)
            if time.monotonic() >= give_up or not self._worth_waiting(snapshot, history, text, to_change):
                by_command = snapshot.stamp is not None and self._changed_by_command(snapshot.stamp)
                return await run_sync(_judged, replace(snapshot, in_editor=in_editor), history, by_command)
            await anyio.sleep(_ASK_AGAIN_S)

    def mark_read(self, snapshot: Snapshot) -> None:
        if snapshot.includes_unsaved:
            self._history(snapshot.place).read_by_model = hash(snapshot.in_editor)

    def has_unread_work(self, snapshot: Snapshot) -> bool:
        """Whether the snapshot includes unsaved text that the model has not read."""
        history = self._histories.get(snapshot.place.real, History())
        return snapshot.includes_unsaved and history.read_by_model != hash(snapshot.in_editor)

    async def save(self, before: Snapshot, text: str) -> Snapshot:
        """Give the file this stored text, and return what it then holds. Raises `disk.ChangedMeanwhile`."""
        path = before.place.real
        created = []
        if before.stamp is None:
            created = await run_sync(disk.make_folders, path, [self.workspace.real_cwd, *self._roots()])
        try:
            if await self._write_through_editor(before, text):
                return await self._read_back(before, text)
            return await self._write_to_disk(before, text)
        except BaseException:
            with anyio.CancelScope(shield=True):
                await run_sync(disk.remove_empty, created)
            raise

    def _history(self, place: Place) -> History:
        history = self._histories[place.real] = self._histories.pop(place.real, History())
        size = sum(len(each.base or "") for each in self._histories.values())
        while size > _MAX_REMEMBERED_CHARS and len(self._histories) > 1:
            size -= len(self._histories.pop(next(iter(self._histories))).base or "")
        return history

    def _changed_by_command(self, stamp: Stamp) -> bool:
        spans = [*self._past_commands, *((start, time.time_ns()) for start in self._running_commands)]
        moments = (stamp.modified_ns, stamp.changed_ns)
        return any(start - _CLOCK_SLACK_NS <= moment <= end for start, end in spans for moment in moments)

    def _worth_waiting(self, snapshot: Snapshot, history: History, in_editor: str, to_change: bool) -> bool:
        stamp = snapshot.stamp
        if stamp is None or stamp == history.base_stamp or _same(snapshot.on_disk or "", in_editor):
            return False
        if hash(in_editor) == history.unsaved:  # A buffer with unsaved text is never reloaded.
            return False
        # The editor is plainly behind. A read can use the disk, but a change should reach the review panel.
        if hash(in_editor) in history.saved and not to_change:
            return False
        # A command can swap a folder, which leaves the times of its files as they were.
        last_change = max(stamp.modified_ns, stamp.changed_ns, *(end for _, end in self._past_commands[-1:]))
        return abs(time.time_ns() - last_change) < CATCH_UP_S * 1e9

    def _editor_for(self, snapshot: Snapshot) -> EditorFiles | None:
        # Zed does not watch `.git`, so its buffers there would pass for unsaved work for ever.
        if self._habits.hides_unsaved_text or ".git" in PurePath(snapshot.place.real).parts:
            return None
        text = snapshot.on_disk or ""
        if (snapshot.stamp and snapshot.stamp.size > MAX_EDITOR_BYTES) or "\0" in text:
            return None
        return self._editor() if self._habits.keeps_file_format or forms.is_utf8(text) else None

    def _in_project(self, place: Place) -> bool:
        return is_below(place.real, [self.workspace.real_cwd, *self._roots()])

    async def _ask_editor(self, snapshot: Snapshot) -> str | None:
        editor = self._editor_for(snapshot)
        if editor is None:
            return None
        try:
            with anyio.fail_after(_EDITOR_DEADLINE_S):
                return await editor.read(self.workspace.for_editor(snapshot.place.real))
        except TimeoutError:
            raise CallFailed(f"The editor did not give the file within {_EDITOR_DEADLINE_S} s. Try again.") from None
        except EditorRefused as refusal:
            # For a file that is missing or outside the project, each editor has its own way of saying so.
            if snapshot.stamp and self._in_project(snapshot.place):
                raise _refused(refusal) from None
            return None

    def _text_for_editor(self, before: Snapshot, text: str) -> str | None:
        """What to send so that the editor saves `text`. None if the disk is the better way."""
        old, plain = before.text or "", forms.plain(text)
        given = before.in_editor or ""
        gives_stored_form = given != forms.plain(given)
        if before.includes_unsaved:  # Any other way would leave the user with two versions to join.
            return text if gives_stored_form else plain
        is_new = before.stamp is None and before.standing is Standing.DISK_ONLY and self._in_project(before.place)
        # Zed applies the difference from the text that it last gave. If it is behind and then reloads, lines double.
        if not (before.standing is Standing.SAME or is_new):
            return None
        if len(text) > MAX_EDITOR_BYTES or "\0" in text or not forms.is_utf8(old):
            return None
        if gives_stored_form:
            return text
        saved_as = forms.evenly_like(old, plain) if self._habits.keeps_file_format else plain
        return plain if saved_as == text else None

    async def _write_through_editor(self, before: Snapshot, text: str) -> bool:
        editor = self._editor_for(before)
        sent = await run_sync(self._text_for_editor, before, text) if editor else None
        if editor is None or sent is None:
            return False
        await run_sync(disk.check_unchanged, before.place.real, before.stamp)
        try:
            return await editor.write(self.workspace.for_editor(before.place.real), sent)
        except EditorRefused as refusal:  # Going to the disk now would go behind its back.
            raise _refused(refusal) from None

    async def _read_back(self, before: Snapshot, text: str) -> Snapshot:
        after = await run_sync(_load, before.place)
        # An editor may keep the text in its buffer. A new file is made all the same, or it could not be read.
        if after.on_disk is not None and after.stamp is not None:
            if after.on_disk == before.on_disk:
                return await self.look(before.place)
            saved = forms.plain(after.on_disk)
            self._history(before.place).start_from(saved, after.stamp)
            # What is left to put right is a save that lost only line ends or the byte-order mark.
            if after.on_disk == text or saved != forms.plain(text):
                return after
        with suppress(disk.ChangedMeanwhile):  # The change has been made, so it must not be tried again.
            return await self._write_to_disk(after, text)
        return after

    async def _write_to_disk(self, before: Snapshot, text: str) -> Snapshot:
        with self.command_running():  # To the editor, this is no different.
            await run_sync(lambda: disk.replace(before.place.real, forms.encode(text), before.stamp))
        if before.in_editor is not None:
            self._history(before.place).saved.add(hash(forms.plain(text)))
        return Snapshot(before.place, text, text, None)


def _refused(refusal: EditorRefused) -> CallFailed:
    return CallFailed(f"The editor did not do it: {str(refusal)[:2000]}")


def _load(place: Place) -> Snapshot:
    with failing_for(place.spelled):
        try:
            with disk.opened(place.real) as file:
                stamp = disk.stamp_of(file.fileno())
                if stamp.size > MAX_FILE_BYTES:
                    raise CallFailed(f"{place.spelled} is over {MAX_FILE_BYTES >> 20} MiB. Use bash for this file.")
                text = forms.decode(file.read())
        except FileNotFoundError:
            return Snapshot(place, None, None, None)
    return Snapshot(place, text, text, stamp)


def _same(stored: str, in_editor: str) -> bool:
    if forms.is_utf8(stored):
        return forms.plain(stored) == in_editor
    # The editor has guessed an encoding, and we do not know which. The rest of the text can still be compared.
    return _NOT_ASCII.sub("", forms.plain(stored)) == _NOT_ASCII.sub("", in_editor)


def _judged(snapshot: Snapshot, history: History, by_command: bool) -> Snapshot:
    stored, in_editor = snapshot.on_disk, forms.printable(forms.plain(snapshot.in_editor or ""))
    if stored is None or snapshot.stamp is None:
        return replace(snapshot, standing=history.judge_missing(in_editor))
    if not forms.is_utf8(stored):
        return replace(snapshot, standing=Standing.SAME if _same(stored, in_editor) else Standing.UNCLEAR)
    standing, text = history.judge(forms.plain(stored), snapshot.stamp, in_editor, by_command=by_command)
    judged = replace(snapshot, standing=standing)
    return replace(judged, text=forms.stored_like(stored, text)) if judged.includes_unsaved else judged
