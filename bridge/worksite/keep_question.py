"""Asking the user about new guarded files that a confined command may have made."""

import os
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import suppress
from itertools import islice
from pathlib import Path

import anyio
from anyio.to_thread import run_sync

from bridge.checkpoints.recording import CommandRecording
from bridge.editor.protocol import Choice, Editor, Topic
from bridge.markdown import code, fenced, first_few, one_line, unmistakable
from bridge.permissions.permissions import Expired, Permissions
from bridge.tools.running import RunningWork, Work
from bridge.worksite.confinement import Confinement
from bridge.worksite.jobs import Job
from bridge.worksite.tracker import Tracker
from bridge.workspace.guarded import is_secret_path
from bridge.workspace.paths import Workspace
from bridge.workspace.undecided import UndecidedFile

_KEEP = Choice("allow_once", "Keep in the project", "allow_once")
_CHOICES = (_KEEP, Choice("reject_once", "Keep out of the project", "reject_once"))
_GITS_DATA = ("objects", "refs", "logs", "index", "packed-refs")
_MOST_SHOWN = 20
_SHOWN_BYTES = 4096


class KeepQuestion:
    """Owns the one open question, and what the model has yet to hear of the answers."""

    def __init__(
        self,
        running: RunningWork,
        confinement: Confinement,
        tracker: Tracker,
        permissions: Permissions,
        editor: Editor,
        workspace: Workspace,
        in_turn: Callable[[], bool],
    ) -> None:
        self._running = running
        self._confinement = confinement
        self._tracker = tracker
        self._permissions = permissions
        self._editor = editor
        self._workspace = workspace
        self._in_turn = in_turn
        self._asking = anyio.Lock(fast_acquire=True)
        self._asking_aside = anyio.CancelScope()  # Of a question that no call is waiting for.
        self._news: list[str] = []  # For whichever model hears from us next.

    async def settle(self) -> bool:
        """Ask about the undecided guarded files, if there are any. False if some still lie in the project."""
        async with self._asking:
            if not (files := await self._confinement.undecided_files()):
                return True
            keep = await self._ask(files)
            if keep is None:
                self._news.append(_outcome(files, keep, {}))
                return all(await run_sync(lambda: [file.is_set_aside for file in files]))
            with anyio.CancelScope(shield=True):
                work = Work(changes_files=True, approved=tuple(file.path for file in files) if keep else ())
                async with self._tracker.doing(work, known_guarded=True):
                    if keep and self._in_turn():
                        await self._tracker.record(work, CommandRecording("", is_confined=True, writes_git=False))
                    failed = await self._confinement.decide(files, keep=keep)
            self._news.append(_outcome(files, keep, failed))
            self._say_where(files, keep, failed)
            return keep or not failed

    async def ask_as_they_appear(self) -> None:
        """For the files that no call is about to ask about. It never returns."""
        while True:
            await self._confinement.changed.until(lambda: self._confinement.has_news and not self._will_a_call_ask())
            with anyio.CancelScope() as self._asking_aside, suppress(Expired):
                await self.settle()

    async def answered(self) -> None:
        async with self._asking:
            pass

    def withdraw(self) -> None:
        """Only a question that no call waits for."""
        self._asking_aside.cancel()

    def take_news(self) -> list[str]:
        news, self._news = self._news, []
        return list(dict.fromkeys(news))

    def _will_a_call_ask(self) -> bool:
        """A command that has just ended asks by itself, or was cancelled with its turn."""
        return any(isinstance(work, Job) and not work.number and work.gone.is_set() for work in self._running)

    async def _ask(self, files: Sequence[UndecidedFile]) -> bool | None:
        """Whether to keep them. None if there is no answer."""
        names = first_few([file.path for file in files], 1, lambda path: code(one_line(self._workspace.label(path))))
        body = await run_sync(_describe, files, self._workspace, bool(self._confinement.writers))
        topic = Topic(f"Keep the new {names}, which other programs will obey?", body)
        chosen = await self._permissions.choose(topic, _CHOICES)
        return chosen == _KEEP if chosen else None

    def _say_where(self, files: Sequence[UndecidedFile], keep: bool, failed: Mapping[str, str]) -> None:
        for path, why in failed.items():
            self._editor.notice(f"{self._workspace.label(path)} could not be moved: {why}.")
        if out := [str(file.kept_at) for file in files if (file.path in failed) == keep]:
            where = f"You find it here: {', '.join(out[:_MOST_SHOWN])}"
            self._editor.notice("What was kept out of the project is not deleted.", where)


def _outcome(files: Sequence[UndecidedFile], keep: bool | None, failed: Mapping[str, str]) -> str:
    """For the model."""
    names = ", ".join(repr(file.path) for file in files[:_MOST_SHOWN])
    answer = {None: "has not said whether to keep", True: "keeps", False: "has taken out"}[keep]
    trouble = "".join(f" That failed for {path!r}: {why}." for path, why in islice(failed.items(), _MOST_SHOWN))
    return (
        f"Other programs run what these new files say, so a confined command may not make them: {names}. "
        f"The user {answer} them.{trouble}{'' if keep else ' Do not make them again.'}"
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
