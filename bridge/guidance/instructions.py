"""The instructions that rpi leaves out: those of sub-folders, and the files that a `CLAUDE.md` imports with `@path`."""

import os
import re
from collections.abc import Iterator
from itertools import islice
from pathlib import Path

from bridge.rpi.instructions import CONTEXT_NAMES
from bridge.rpi.reader import Reader

MAX_CHARS = 100_000  # For one folder, with all that it imports.
_MAX_HOPS = 5
_MAX_MENTIONS = 500
_FENCE = re.compile(r"[ \t>]*+(`{3,}+(?!.*`)|~{3,}+)")
_CODE_SPAN = re.compile(r"(?<!`)(`{1,2}+)(?:[^`]++|(?!\1(?!`))`++)*+\1")
_MENTION = re.compile(r"(?<![^\s(*\[])@((?:\\ |[^\s#\]])++)")
_AFTER_A_PATH = ".,;:!?)*\"'\u3002\uff0c"


class Instructions:
    """Owns the texts that have been gathered. A file is taken once, whatever its name, and never if it is `known`."""

    def __init__(self, home: Path, known: set[str]) -> None:
        self._home = home
        self._known = known  # Real paths.
        self._room = 0
        self.texts: dict[str, str] = {}  # By real path.

    def take_folder(self, folder: Path, reader: Reader) -> None:
        """Its instructions, with their imports."""
        self._room = MAX_CHARS
        file = next((folder / name for name in CONTEXT_NAMES if reader.admits(folder / name)), None)
        if file and (text := self._take(file, reader)) and _has_imports(file):
            self._follow(file, text, reader, _MAX_HOPS)

    def take_imports(self, file: Path, reader: Reader) -> None:
        """For a file that rpi gives the model itself."""
        self._room = MAX_CHARS
        if _has_imports(file):
            self._follow(file, reader.text(file) or "", reader, _MAX_HOPS)

    def _follow(self, file: Path, text: str, reader: Reader, hops: int) -> None:
        for mention in islice(dict.fromkeys(mentions(text)), _MAX_MENTIONS):
            # Most words after an `@` name no file, but a person or a package.
            paths = (self._path(each, file) for each in dict.fromkeys((mention, mention.rstrip(_AFTER_A_PATH))))
            imported = next((path for path in paths if reader.admits(path)), None)
            if imported and (more := self._take(imported, reader)) and hops > 1:
                self._follow(imported, more, reader, hops - 1)

    def _path(self, mention: str, file: Path) -> Path:
        return Path(os.path.normpath(self._home / mention[2:] if mention.startswith("~/") else file.parent / mention))

    def _take(self, file: Path, reader: Reader) -> str | None:
        real = os.path.realpath(file)
        if real in self._known or real in self.texts or (text := reader.text(file)) is None:
            return None
        if len(text) > self._room:
            reader.problems.append(
                f"{file} is left out: one folder's instructions may have {MAX_CHARS:,} characters, with their imports."
            )
            return None
        self._room -= len(text)
        self.texts[real] = text
        return text


def _has_imports(file: Path) -> bool:
    return file.name.upper() == "CLAUDE.MD"


def mentions(text: str) -> Iterator[str]:
    """What follows each `@` that begins a word, except in code."""
    fence = ""
    for line in text.split("\n"):
        mark = found[1] if (found := _FENCE.match(line)) else ""
        if fence:
            fence = "" if mark.startswith(fence) else fence
        elif mark:
            fence = mark
        elif "@" in line:
            yield from (each.replace("\\ ", " ") for each in _MENTION.findall(_CODE_SPAN.sub("`", line)))
