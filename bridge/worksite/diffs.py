"""Changes as the user is shown them, within limits. It blocks."""

from collections.abc import Iterable, Sequence
from contextlib import suppress
from typing import NamedTuple

from bridge.checkpoints.checkpoints import Checkpoints
from bridge.checkpoints.objects import blob_id
from bridge.checkpoints.state import MB, Change, State, blob_of, combine, is_folder
from bridge.checkpoints.words import COPY_GONE, WHY_UNKEPT, printable
from bridge.conversation.file_change import DELETED, FileChange
from bridge.tools.text import forms
from bridge.tools.text.comparison import Comparison
from bridge.tools.text.differences import hunks, split_lines
from bridge.workspace.guarded import is_secret_path

_WHOLE_CHARS = 32 * 1024  # Of a longer file, only the parts that changed are shown.
_EMPTY = blob_id(b"")
_MAX_COMPARED_BYTES = 8 * MB


class Room(NamedTuple):
    files: int
    chars: int


ON_CARD = Room(20, MB // 2)
IN_THREAD = Room(200, 4 * MB)


class Shown(NamedTuple):
    files: list[FileChange]
    more: list[str]  # The paths of the changed files that did not fit.


class _NoText(Exception):
    """The message says why a file's text is not shown."""


def of_files(changes: Iterable[Change]) -> list[Change]:
    """One for each file that differs."""
    files = (each._replace(before=_as_file(each.before), after=_as_file(each.after)) for each in combine(changes))
    return [each for each in files if each.before != each.after]


def renames_among(changes: Sequence[Change]) -> dict[str, str]:
    """The old path of each new file that has exactly the content of one that has gone."""
    gone: dict[State | None, list[str]] = {}
    for each in reversed(changes):
        if blob_of(each.before) not in (None, _EMPTY) and not each.after:
            gone.setdefault(each.before, []).append(each.path)
    return {each.path: gone[each.after].pop() for each in changes if not each.before and gone.get(each.after)}


def count_lines(change: Change, checkpoints: Checkpoints) -> tuple[int, int] | None:
    """How many were added, and how many removed. None if the file's text is not shown."""
    with suppress(_NoText):
        found = hunks(*(split_lines(forms.plain(text)) for text in _texts_of(change, checkpoints)))
        return sum(each.new_end - each.new_start for each in found), sum(
            each.old_end - each.old_start for each in found
        )
    return None


def show(changes: Iterable[Change], checkpoints: Checkpoints, room: Room) -> Shown:
    shown, chars = Shown([], []), room.chars
    for change in of_files(changes):
        if len(shown.files) < room.files:
            file = _show(change, checkpoints)
            if (size := len(file.old_text or "") + len(file.new_text)) <= chars:
                shown.files.append(file)
                chars -= size
                continue
        shown.more.append(checkpoints.spell(change.path))
    return shown


def for_card(changes: Iterable[Change], checkpoints: Checkpoints) -> list[FileChange]:
    """One last entry stands for the files that are too many to show."""
    files, more = show(changes, checkpoints, ON_CARD)
    others = f" So were {len(more) - 1:,} more files, which /diff names." if more[1:] else ""
    return [*files, *(FileChange(path, None, "", remark=f"It was changed too.{others}") for path in more[:1])]


def _as_file(state: State | None) -> State | None:
    """Folders and `.git` have no diff, so they count as absent."""
    return None if is_folder(state) or (state and state.unkept == "git") else state


def _show(change: Change, checkpoints: Checkpoints) -> FileChange:
    _, before, after, doubt = change
    path, remarks = checkpoints.spell(change.path), []
    if not after:
        remarks.append(DELETED)
    elif after.kind == "link":
        remarks.append(f"It is now a link to {printable(after.data)}.")
    elif before and before.kind == "file" and before.mode != after.mode:
        remarks.append(f"Its mode went from {before.mode:o} to {after.mode:o}.")
    if before and before.kind == "link":
        remarks.append(f"It was a link to {printable(before.data)}.")
    if doubt not in ("", "only_copy"):
        remarks.append("Some of this change may not be the agent's.")
    try:
        old, new = _texts_of(change, checkpoints)
    except _NoText as why:
        return FileChange(
            path, "" if before else None, "", remark=" ".join([*remarks, f"Its text is not shown: {why}."])
        )
    if old != new and forms.plain(old) == forms.plain(new) and before and after:
        remarks.append("Only its line ends or byte-order mark changed.")
    return Comparison(old if before else None, new).for_user(path, remarks, _WHOLE_CHARS)


def _texts_of(change: Change, checkpoints: Checkpoints) -> tuple[str, str]:
    """Raises `_NoText`."""
    if is_secret_path(checkpoints.spell(change.path)) or is_secret_path(change.path):
        raise _NoText("it may hold secrets")
    return _text(change.before, checkpoints), _text(change.after, checkpoints)


def _text(state: State | None, checkpoints: Checkpoints) -> str:
    if state and state.unkept:
        raise _NoText(WHY_UNKEPT[state.unkept])
    try:
        content = checkpoints.read(blob) if (blob := blob_of(state)) else b""
    except OSError:
        raise _NoText(COPY_GONE) from None
    if len(content) > _MAX_COMPARED_BYTES:
        raise _NoText("it is too large")
    with suppress(UnicodeDecodeError):
        if b"\0" not in content:
            return content.decode()
    raise _NoText("it is not UTF-8 text")
