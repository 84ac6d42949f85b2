"""Asking the user about new guarded files that a confined command may have made."""

import os
from collections.abc import Iterator, Mapping, Sequence
from itertools import islice
from pathlib import Path

from anyio.to_thread import run_sync

from bridge.editor.protocol import Choice, Editor, Topic
from bridge.markdown import code, fenced, one_line, unmistakable
from bridge.permissions.permissions import Permissions
from bridge.workspace.guarded import is_secret_path
from bridge.workspace.paths import Workspace
from bridge.workspace.undecided import UndecidedFile

_KEEP = Choice("allow_once", "Keep in the project", "allow_once")
_CHOICES = (_KEEP, Choice("reject_once", "Keep out of the project", "reject_once"))
_GITS_DATA = ("objects", "refs", "logs", "index", "packed-refs")
_MOST_SHOWN = 20
_SHOWN_BYTES = 4096


async def ask(
    files: Sequence[UndecidedFile], permissions: Permissions, workspace: Workspace, *, has_writers: bool
) -> bool | None:
    """Whether to keep them. None if there is no answer."""
    first = code(one_line(workspace.label(files[0].path), 80))
    more = f" and {len(files) - 1:,} more" if files[1:] else ""
    body = await run_sync(_describe, files, workspace, has_writers)
    chosen = await permissions.choose(
        Topic(f"Keep the new {first}{more}, which other programs will obey?", body), _CHOICES
    )
    return chosen == _KEEP if chosen else None


def outcome(files: Sequence[UndecidedFile], keep: bool | None, failed: Mapping[str, str]) -> str:
    """For the model."""
    names = ", ".join(repr(file.path) for file in files[:_MOST_SHOWN])
    answer = {None: "has not said whether to keep", True: "keeps", False: "has taken out"}[keep]
    trouble = "".join(f" That failed for {path!r}: {why}." for path, why in islice(failed.items(), _MOST_SHOWN))
    return (
        f"Other programs run what these new files say, so a confined command may not make them: {names}. "
        f"The user {answer} them.{trouble}{'' if keep else ' Do not make them again.'}"
    )


def say_where(
    editor: Editor, files: Sequence[UndecidedFile], keep: bool, failed: Mapping[str, str], workspace: Workspace
) -> None:
    for path, why in failed.items():
        editor.notice(f"{workspace.label(path)} could not be moved: {why}.")
    if out := [str(file.kept_at) for file in files if (file.path in failed) == keep]:
        editor.notice(
            "What was kept out of the project is not deleted.", f"You find it here: {', '.join(out[:_MOST_SHOWN])}"
        )


def _describe(files: Sequence[UndecidedFile], workspace: Workspace, has_writers: bool) -> str:
    places = {file: file.kept_at if file.is_set_aside else Path(file.path) for file in files}
    found = ((file, part.relative_to(place), part) for file, place in places.items() for part in _files_in(place))
    shown = list(islice(found, _MOST_SHOWN + 1))
    parts = ["Editors, shells, git or agents run what such files say, outside the sandbox."]
    if any(file.is_set_aside for file in files):
        parts.append("A confined command seems to have made them, so they are set aside until you answer.")
        parts += ["Keeping them stops the confined commands that are still running."] if has_writers else ()
    if not all(file.is_set_aside for file in files):
        parts.append("They appeared while a confined command ran, which has been stopped. Keep them if they are yours.")
    for file, rest, part in shown[:_MOST_SHOWN]:
        path = os.path.normpath(os.path.join(file.path, rest))
        is_private = is_secret_path(path) and not file.is_set_aside
        parts.append(code(workspace.label(path)) + ("" if is_private else _preview(part)))
    if len(shown) > _MOST_SHOWN:
        parts.append(
            "There are more, in " + ", ".join(code(str(place)) for place in islice(places.values(), _MOST_SHOWN))
        )
    return "\n\n".join(parts)


def _files_in(path: Path) -> list[Path]:
    if path.is_symlink() or not path.is_dir():
        return [path]
    return sorted(islice(_walk(path), 1000), key=lambda file: (len(file.parts), file)) or [path]


def _walk(top: Path) -> Iterator[Path]:
    """git's data and samples would crowd out the settings and hooks, which are what matters."""
    for folder, folders, names in os.walk(top):
        left_out = _GITS_DATA if "HEAD" in names and {"objects", "refs"} <= {*folders} else ()
        folders[:] = [name for name in folders if name not in left_out]
        yield from (Path(folder, name) for name in names if name not in left_out and not name.endswith(".sample"))


def _preview(path: Path) -> str:
    try:
        if path.is_symlink():
            return f" is a link to {code(os.readlink(path))}."
        if not path.is_file():
            return ""
        with path.open("rb") as file:
            start = file.read(_SHOWN_BYTES + 1)
    except OSError as error:
        return f" cannot be read: {error.strerror}."
    rest = f"\nThe rest is in {code(str(path))}." if len(start) > _SHOWN_BYTES else ""
    return f"\n{fenced(unmistakable(start[:_SHOWN_BYTES].decode(errors='backslashreplace')))}{rest}"
