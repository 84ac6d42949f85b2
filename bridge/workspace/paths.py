"""The model's paths: how they are made absolute, and which file each leads to."""

import os
import re
import sys
import unicodedata
from collections.abc import Iterable
from dataclasses import dataclass
from urllib.parse import unquote

_SPACES = str.maketrans(dict.fromkeys([0xA0, *range(0x2002, 0x200B), 0x202F, 0x205F, 0x3000], " "))
_MAX_PATH_CHARS = 32_767  # The most that any system takes.


def resolve(path: str, real_cwd: str, home: str) -> str:
    """Absolute, with `..` taken by its spelling. The disk is not looked at, so this is for showing: see `locate`."""
    path = path.removeprefix("@")
    if path == "~" or path.startswith(("~/", f"~{os.sep}")):
        path = home + path[1:]
    elif path.startswith("file://"):
        path = unquote(re.sub(r"^file://(localhost(?=/))?", "", path))
        if sys.platform == "win32" and re.match(r"/[A-Za-z]:", path):
            path = path[1:]
    absolute = os.path.normpath(os.path.join(real_cwd, path))
    return absolute[1:] if absolute.startswith("//") else absolute


def spellings_for_read(path: str) -> list[str]:
    """What a model may mean by a name that it cannot type exactly, such as that of a macOS screenshot."""
    decomposed = unicodedata.normalize("NFD", path)
    narrow = re.sub(r" ([ap]m\.)", "\u202f\\1", path, flags=re.IGNORECASE)
    curly = [each.replace("'", "\u2019") for each in (path, decomposed)]
    return list(dict.fromkeys([path, path.translate(_SPACES), narrow, decomposed, *curly]))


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


def locate(path: str, workspace: Workspace, *, existing: bool = False) -> Place:
    """The file that a model's path names. This blocks, and raises `ValueError` for what cannot be a path.

    Call it once for a tool call: judge the result, then open `real` without following links.
    With `existing`, a name that is not there may stand for one that looks the same.
    """
    if not path or len(path) > _MAX_PATH_CHARS:
        raise ValueError("The path is empty or too long.")
    # `@` marks a mention, unless it is part of a name here, as in `@types/node`.
    if path.startswith("@"):
        first = re.split(r"[/\\]", path)[0]
        if os.path.lexists(os.path.join(workspace.real_cwd, first)):
            path = os.path.join(os.curdir, path)
    spelled = workspace.resolve(path)
    if "\0" in spelled:
        raise ValueError("A path cannot hold a NUL character.")
    # Windows logs in to a server as soon as one of its paths is looked at, and nobody has approved that yet.
    if spelled.startswith("\\\\") and not is_below(spelled, [workspace.real_cwd, workspace.cwd]):
        return Place(spelled, spelled)
    if existing:
        spelled = next(filter(os.path.exists, spellings_for_read(spelled)), spelled)
    return Place(spelled, os.path.realpath(spelled))
