"""Asking the user about the guarded files that the sandbox has taken away from confined commands."""

import os
from collections.abc import Callable
from contextlib import AbstractAsyncContextManager
from itertools import islice
from pathlib import Path

from anyio.to_thread import run_sync

from bridge.editor.protocol import Choice, Editor, Topic
from bridge.markdown import code, fenced, unmistakable
from bridge.permissions.permissions import Permissions
from bridge.sandbox.sandbox import Sandbox
from bridge.sandbox.set_aside import SetAside
from bridge.workspace.paths import Workspace

_PUT_BACK = Choice("allow_once", "Put back", "allow_once")
_CHOICES = (_PUT_BACK, Choice("reject_once", "Leave out", "reject_once"))
_MOST_SHOWN = 20
_SHOWN_BYTES = 4096


class SetAsideFiles:
    """Owns the files about which the user has not been asked yet."""

    def __init__(self, sandbox: Sandbox, permissions: Permissions, editor: Editor, workspace: Workspace) -> None:
        self._sandbox = sandbox
        self._permissions = permissions
        self._editor = editor
        self._workspace = workspace
        self.waiting: list[SetAside] = []

    def report(self, files: list[SetAside]) -> None:
        """For those of a job or a cancelled command, when there is no call to ask in."""
        self.waiting += files
        names = ", ".join(self._label(file.path) for file in files[:_MOST_SHOWN])
        self._editor.notice(
            "A confined command made files that other programs would run, so they were set aside.",
            f"You will be asked about them when the agent next works: {names}",
        )

    async def settle(self, recording: Callable[[], AbstractAsyncContextManager[object]]) -> str:
        """Ask about all that wait, and give a sentence for the model. With no answer, they keep waiting."""
        files, self.waiting = self.waiting, []
        chosen = None
        try:
            topic = Topic("Keep the files that a confined command made?", await run_sync(self._describe, files))
            chosen = await self._permissions.choose(topic, _CHOICES)
        finally:
            if not chosen:
                self.waiting[:0] = files
        if not chosen:
            return "The user has not decided about the files that were set aside."
        for file in files:
            await self._sandbox.note_decided(file)
        if chosen != _PUT_BACK:
            self._say_where(files, "They were left out.")
            return "The user chose to leave out the files that were set aside."
        async with recording():
            failed = [file for file in files if not await self._put_back(file)]
        return f"The user agreed to what was set aside, and {len(files) - len(failed)} of {len(files)} are back."

    async def _put_back(self, file: SetAside) -> bool:
        try:
            await self._sandbox.put_back(file)
        except OSError as error:
            self._say_where([file], f"{self._label(file.path)} could not be put back: {error}.")
            return False
        return True

    def _say_where(self, files: list[SetAside], lead: str) -> None:
        places = ", ".join(str(file.kept_at) for file in files[:_MOST_SHOWN])
        self._editor.notice(lead, f"Until this thread is deleted, you find them here: {places}")

    def _label(self, path: Path) -> str:
        return self._workspace.label(str(path))

    def _describe(self, files: list[SetAside]) -> str:
        found = (
            (file.path / part.relative_to(file.kept_at), part) for file in files for part in _files_in(file.kept_at)
        )
        shown = list(islice(found, _MOST_SHOWN + 1))
        parts = ["Other programs run what such files say, outside the sandbox. So they were set aside."]
        if self._sandbox.has_writers:
            parts.append("A confined command that could change them is still running. Putting them back stops it.")
        parts += [f"{code(self._label(path))}{_preview(kept)}" for path, kept in shown[:_MOST_SHOWN]]
        if len(shown) > _MOST_SHOWN:
            parts.append("There are more, in " + ", ".join(code(str(file.kept_at)) for file in files[:_MOST_SHOWN]))
        return "\n\n".join(parts)


def _files_in(path: Path) -> list[Path]:
    if path.is_symlink() or not path.is_dir():
        return [path]
    # git's own samples would crowd out what matters.
    inside = (
        Path(folder, name) for folder, _, names in os.walk(path) for name in names if not name.endswith(".sample")
    )
    return sorted(islice(inside, 1000), key=lambda file: (len(file.parts), file)) or [path]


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
