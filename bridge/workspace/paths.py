"""Paths as rpi's tools will resolve them."""

import os
import re
import unicodedata
from collections.abc import Iterable
from dataclasses import dataclass

_SPACES = str.maketrans(dict.fromkeys([0xA0, *range(0x2002, 0x200B), 0x202F, 0x205F, 0x3000], " "))


def resolve(path: str, real_cwd: str, home: str) -> str:
    """Absolute, with `..` taken by its spelling as rpi takes it. Links are not followed."""
    path = path.translate(_SPACES).removeprefix("@")
    if path == "~" or path.startswith(("~/", f"~{os.sep}")):
        path = home + path[1:]
    if path.startswith("file://"):  # rpi does not percent-decode it.
        path = path.removeprefix("file://")
        if path[:1] == "/" and path[2:3] == ":":
            path = path[1:]
    absolute = os.path.normpath(os.path.join(real_cwd, path))
    return absolute[1:] if absolute.startswith("//") else absolute


def spellings_for_read(path: str) -> list[str]:
    """`read` takes the first of these that exists. They are how macOS names screenshots."""
    decomposed = unicodedata.normalize("NFD", path)
    narrow = re.sub(r" ([ap]m\.)", "\u202f\\1", path, flags=re.IGNORECASE)
    return [path, narrow, decomposed, path.replace("'", "\u2019"), decomposed.replace("'", "\u2019")]


@dataclass(frozen=True)
class Workspace:
    """rpi works in the real folder, while the editor knows its files by the spelling that it gave us."""

    cwd: str
    real_cwd: str
    home: str

    def resolve(self, path: str) -> str:
        return resolve(path, self.real_cwd, self.home)

    def for_editor(self, resolved: str) -> str:
        rest = relative_to(resolved, self.real_cwd)
        return resolved if rest is None else os.path.normpath(os.path.join(self.cwd, rest))

    def label(self, resolved: str) -> str:
        return relative_to(resolved, self.real_cwd) or relative_to(resolved, self.cwd) or resolved


def relative_to(path: str, folder: str) -> str | None:
    """The rest of `path` below `folder`, or None if it lies elsewhere. Both are absolute and normalised."""
    prefix = os.path.join(folder, "")
    return path[len(prefix) :] if os.path.normcase(path + os.sep).startswith(os.path.normcase(prefix)) else None


def is_below(path: str, folders: Iterable[str]) -> bool:
    return any(relative_to(path, folder) is not None for folder in folders)


@dataclass(frozen=True)
class Place:
    """A file by the path that was given, made absolute, and by where that leads once links are followed."""

    spelled: str
    real: str
