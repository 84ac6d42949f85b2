"""Reading files that a project or a user's settings name, without trusting what lies there."""

import os
import re
import stat
from collections.abc import Callable, Iterator
from contextlib import suppress
from pathlib import Path
from typing import Any

from msgspec import DecodeError

from bridge.jsonrpc.framing import read_as
from bridge.workspace.guarded import is_secret_path
from bridge.workspace.paths import relative_to

MAX_FILE_BYTES = 4 * 1024 * 1024
_MAX_PROJECT_BYTES = 16 * 1024 * 1024
_LEAST_FILE_BYTES = 8 * 1024  # So that there are at most 2,048 files.
_MAX_LINKS = 64  # More in a row than any system follows.
_TOO_MUCH = "The project's skills and templates are over 16 MiB or 2,048 files in all, so the bridge skips some."
# The closing quote is optional, or every quote in an unfinished string would start a new scan of it.
_STRING_OR_COMMENT = re.compile(r'("(?:[^"\\\n]++|\\.)*+"?)|//[^\n]*')


class Unusable(Exception):
    """A file that is there and cannot be used. The message names it, and says why."""


def read_text(file: Path) -> str:
    try:
        _check(file)
        with open(file, encoding="utf-8-sig") as opened:
            text = opened.read(MAX_FILE_BYTES)
        if "\0" in text:  # UTF-16 without a byte-order mark.
            raise UnicodeError
    except UnicodeError:
        raise Unusable(f"{file} is not UTF-8. Save it as UTF-8.") from None
    except OSError as error:
        raise Unusable(f"{file} cannot be read: {error.strerror}.") from None
    return text


def _check(file: Path) -> None:
    status = file.stat()
    if not stat.S_ISREG(status.st_mode):  # Opening a pipe would wait for ever.
        raise Unusable(f"{file} is not a regular file.")
    if status.st_size > MAX_FILE_BYTES:
        raise Unusable(f"{file} is larger than {MAX_FILE_BYTES >> 20} MiB. Make it shorter.")


def _names_of(path: Path, real: str) -> Iterator[str]:
    """The path, each link that it passes on its way, and the real file. `.env` is often a link to a plain name."""
    yield real
    name = str(path)
    for _ in range(_MAX_LINKS):
        if name == real:
            return
        yield os.path.normpath(name)
        folder = os.path.realpath(os.path.dirname(name))
        yield os.path.normpath(os.path.join(folder, os.path.basename(name)))
        if not os.path.islink(name):
            return
        name = os.path.join(folder, os.readlink(name))


class Reader:
    """Owns the notes on what it left out.

    Without a `project` it reads whatever the user names. For one, it reads no secret and nothing in `.git`, whose
    settings can hold a token. Unless it `may_leave`, it also reads only what really lies in that project.
    """

    def __init__(
        self, project: Path | None = None, *, may_leave: bool = False, is_private: Callable[[str], bool] | None = None
    ) -> None:
        self._project = project
        self._is_private = is_private  # What counts as a secret besides the usual names.
        self._within = None if may_leave else project
        self._room = _MAX_PROJECT_BYTES
        self._admitted: set[Path] = set()
        self.problems: list[str] = []
        self.outside: dict[Path, str] = {}  # What leads out of the folder, and where to.
        self.loops: list[Path] = []  # Links to a folder that holds them.
        self.secrets: list[Path] = []  # What is or leads to one.
        self.stopped_short = False  # A search has met one of its limits.

    def reaches(self, path: Path) -> bool:
        """Whether something is there that may be read."""
        if self.is_on_another_drive(path):
            self.outside[path] = str(path)
            return False
        if not os.path.exists(path):
            return False
        if not self._project:
            return True
        real = os.path.realpath(path)
        if any(map(self._is_secret, _names_of(path, real))):
            self.secrets.append(path)
            self.problems.append(f"{path} leads to a secret or into .git, so it is not read. Remove or correct it.")
            return False
        if self._within and relative_to(real, str(self._within)) is None:
            self.outside[path] = real
            return False
        return True

    def _is_secret(self, path: str) -> bool:
        below = relative_to(path, str(self._project))  # People keep worktrees in a `.git`.
        is_in_git = ".git" in (path if below is None else below).casefold().split(os.sep)
        return is_secret_path(path) or is_in_git or bool(self._is_private and self._is_private(path))

    def is_on_another_drive(self, path: Path) -> bool:
        """Windows logs in to a network share for a mere look at it, so this is judged by the spelling alone."""
        return self._within is not None and path.drive.lower() != self._within.drive.lower()

    def admits(self, file: Path) -> bool:
        """Whether it is a file that may be read. Links are cheap, so a project's files are bounded in all too."""
        if not self.reaches(file) or not os.path.isfile(file):
            return False
        if self._within and file not in self._admitted:
            with suppress(OSError):
                self._room -= max(min(file.stat().st_size, MAX_FILE_BYTES), _LEAST_FILE_BYTES)
            if self._room < 0:
                if _TOO_MUCH not in self.problems:
                    self.problems.append(_TOO_MUCH)
                return False
            self._admitted.add(file)
        return True

    def text(self, file: Path) -> str | None:
        try:
            return read_text(file) if self.reaches(file) else None
        except Unusable as problem:
            self.problems.append(str(problem))
            return None

    def json(self, file: Path) -> dict[str, Any]:
        """An object with `//` comments, as rpi allows them. Empty if the file is missing or unusable."""
        if (text := self.text(file)) is None:
            return {}
        try:
            return read_as(dict[str, Any], _STRING_OR_COMMENT.sub(r"\1", text).encode())
        except DecodeError as error:
            self.problems.append(f"{file} is not a JSON object, so it is ignored: {error}.")
            return {}
