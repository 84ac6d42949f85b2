"""Lending the wheels that the user's uv has unpacked. It blocks.

uv takes no link in place of a wheel's folder, and a link for each file of a whole cache would take minutes. So only
the wheels that a project or a command names are lent, with those that they require. uv downloads any other again.
"""

import os
import re
import shutil
from collections.abc import Collection, Iterator
from contextlib import suppress
from functools import lru_cache
from pathlib import Path
from typing import NamedTuple

from bridge.sandbox.lending import opened_folder
from bridge.workspace.git import stamps
from bridge.workspace.links import entries_in, small_text

MANIFESTS = ("uv.lock", "pyproject.toml", "requirements.txt", "requirements-dev.txt")
_MAX_MANIFEST_BYTES = 16 * 1024**2
_WORD = re.compile(r"[\w.!+-]+")
_REQUIRED = re.compile(r"(?m)^Requires-Dist: *([\w.-]+)(?!.*\bextra\b)")


class _Wheel(NamedTuple):
    folder: str  # In the cache.
    version: str
    metadata: str


def _plain(word: str) -> str:
    return re.sub(r"[-_.]+", "_", word).lower()


def _words(text: str) -> frozenset[str]:
    return frozenset(map(_plain, set(_WORD.findall(text))))


@lru_cache(maxsize=256)
def _words_in(file: str, stamp: object) -> frozenset[str]:
    return _words(small_text(file, _MAX_MANIFEST_BYTES))


@lru_cache(maxsize=4096)
def _required_by(wheel: _Wheel) -> list[str]:
    return [_plain(name) for name in _REQUIRED.findall(small_text(wheel.metadata))]


class UnpackedWheels:
    """Owns the folder `notes`, which has an empty file for each wheel of `theirs` that was lent to `rest` in `top`.

    A command finds the user's own at their path with `detour` in front.
    """

    def __init__(self, theirs: str, top: str, rest: str, notes: Path, detour: str) -> None:
        self._theirs = theirs
        self._top = top
        self._names = rest.split("/")
        self._notes = notes
        self._detour = detour
        self._seen: object = None
        self._by_name: dict[str, list[_Wheel]] = {}

    def lend(self, command: str, manifests: Collection[str]) -> None:
        self._look()
        files = (path for path in manifests if os.path.basename(path) in MANIFESTS)
        for wheel in self._wanted(_words(command).union(*(_words_in(path, str(stamps([path]))) for path in files))):
            if not os.path.lexists(os.path.join(self._top, *self._names, wheel.folder)):
                with suppress(OSError):  # Another thread was quicker.
                    self._link(wheel.folder)

    def _look(self) -> None:
        archives = [each.path for each in entries_in(self._theirs) if re.fullmatch(r"archive-v\d+", each.name)]
        if (seen := stamps(archives)) == self._seen:
            return
        self._seen, self._by_name = seen, {}
        for folder in (each.path for archive in archives for each in entries_in(archive)):
            for entry in entries_in(folder):
                if named := re.fullmatch(r"([^-]+)-(.+)\.dist-info", entry.name):
                    wheel = _Wheel(os.path.relpath(folder, self._theirs), _plain(named[2]), f"{entry.path}/METADATA")
                    self._by_name.setdefault(_plain(named[1]), []).append(wheel)
        for note in self._notes.glob("archive-*/*"):
            archive = note.parent.name
            if not os.path.exists(f"{self._theirs}/{archive}/{note.name}"):  # The user has pruned their cache.
                with suppress(OSError), opened_folder(self._top, [*self._names, archive]) as ours:
                    shutil.rmtree(note.name, dir_fd=ours, ignore_errors=True)
                    note.unlink()

    def _wanted(self, words: frozenset[str]) -> Iterator[_Wheel]:
        names = list(words.intersection(self._by_name))
        for name in names:
            wheels = self._by_name.get(name, [])
            for wheel in [each for each in wheels if each.version in words] or wheels:
                names += set(_required_by(wheel)).difference(names)
                yield wheel

    def _link(self, folder: str) -> None:
        """The wheel appears whole or not at all."""
        source, draft = f"{self._theirs}/{folder}", self._notes / f"draft-{os.urandom(6).hex()}"
        archive, name = folder.split("/")
        try:
            shutil.copytree(source, draft, copy_function=lambda file, link: os.symlink(self._detour + file, link))
            (self._notes / archive).mkdir(exist_ok=True)
            (self._notes / folder).touch()
            with opened_folder(self._top, [*self._names, archive]) as ours:
                os.rename(draft, name, dst_dir_fd=ours)
        finally:
            shutil.rmtree(draft, ignore_errors=True)
