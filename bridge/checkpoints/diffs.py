"""Changes as the user is shown them, within limits."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass, field

from bridge.checkpoints.objects import Objects
from bridge.checkpoints.state import MB, Change, State, blob_of, combine, is_folder
from bridge.checkpoints.words import COPY_GONE, WHY_UNKEPT, printable
from bridge.conversation.file_change import FileChange
from bridge.workspace.guarded import is_secret_path

_WHOLE_CHARS = 64 * 1024  # Of a longer file, only the part that changed is shown.
_FILE_CHARS = 256 * 1024
_CONTEXT_LINES = 3


@dataclass(frozen=True)
class Limits:
    files: int
    chars: int


FOR_COMMAND = Limits(20, MB // 2)
FOR_THREAD = Limits(200, 4 * MB)


@dataclass
class Diff:
    files: list[FileChange] = field(default_factory=list)
    more: list[str] = field(default_factory=list)  # The paths of the changed files that did not fit.


class _NoText(Exception):
    """The message says why a file's text is not shown."""


def diff(changes: Iterable[Change], objects: Objects, spell: Callable[[str], str], limits: Limits) -> Diff:
    shown, room = Diff(), limits.chars
    for change in combine(changes):
        before, after = _as_file(change.before), _as_file(change.after)
        if before == after:
            continue
        if len(shown.files) < limits.files:
            file = _show(spell(change.path), change._replace(before=before, after=after), objects)
            if (size := len(file.old_text or "") + len(file.new_text)) <= room:
                shown.files.append(file)
                room -= size
                continue
        shown.more.append(spell(change.path))
    return shown


def _as_file(state: State | None) -> State | None:
    """Folders and `.git` have no diff, so they count as absent."""
    return None if is_folder(state) or (state and state.unkept == "git") else state


def _show(path: str, change: Change, objects: Objects) -> FileChange:
    _, before, after, doubt = change
    remarks, first_line = [], 1
    if not after:
        remarks.append("The file was deleted.")
    elif after.kind == "link":
        remarks.append(f"It is now a link to {printable(after.data)}.")
    elif before and before.kind == "file" and before.mode != after.mode:
        remarks.append(f"Its mode went from {before.mode:o} to {after.mode:o}.")
    if before and before.kind == "link":
        remarks.append(f"It was a link to {printable(before.data)}.")
    try:
        if is_secret_path(path) or is_secret_path(change.path):
            raise _NoText("it may hold secrets")
        old, new = _text(before, objects), _text(after, objects)
        if old == new and blob_of(before) and blob_of(after) not in (None, blob_of(before)):
            remarks.append("Only its line ends or byte-order mark changed.")
        if len(old) + len(new) > _WHOLE_CHARS:
            old, new, first_line = _changed_part(old, new)
            remarks.append("Only the part that changed is shown.")
    except _NoText as why:
        old = new = ""
        remarks.append(f"Its text is not shown: {why}.")
    if doubt not in ("", "only_copy"):
        remarks.append("Some of this change may not be the agent's.")
    return FileChange(path, old if before else None, new, first_line, " ".join(remarks))


def _text(state: State | None, objects: Objects) -> str:
    if state and state.unkept:
        raise _NoText(WHY_UNKEPT[state.unkept])
    if not (blob := blob_of(state)):
        return ""
    try:
        content = objects.read(blob)
        if b"\0" not in content:
            return content.decode("utf-8-sig").replace("\r\n", "\n")
    except OSError:
        raise _NoText(COPY_GONE) from None
    except UnicodeDecodeError:
        pass
    raise _NoText("it is not UTF-8 text")


def _changed_part(old_text: str, new_text: str) -> tuple[str, str, int]:
    old, new = old_text.split("\n"), new_text.split("\n")
    start = _common_lines(old, new)
    end = max(_common_lines(old[start:][::-1], new[start:][::-1]) - _CONTEXT_LINES, 0)
    start = max(start - _CONTEXT_LINES, 0)
    old_text, new_text = ("\n".join(lines[start : len(lines) - end]) for lines in (old, new))
    if len(old_text) + len(new_text) > _FILE_CHARS:
        raise _NoText("the change is too large")
    return old_text, new_text, start + 1


def _common_lines(old: list[str], new: list[str]) -> int:
    """How many lines at their start are the same."""
    differing = (number for number, (one, other) in enumerate(zip(old, new, strict=False)) if one != other)
    return next(differing, min(len(old), len(new)))
