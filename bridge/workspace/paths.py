"""The model's paths: how they are made absolute, and which file each leads to."""

import os
import re
import sys
from collections.abc import Collection, Iterable, Iterator, Sequence
from contextlib import suppress
from functools import lru_cache
from pathlib import PurePath
from typing import Literal
from urllib.parse import unquote

from msgspec import Struct

_SPACES = str.maketrans(dict.fromkeys([0xA0, *range(0x2002, 0x200B), 0x202F, 0x205F, 0x3000], " "))
_MAX_PATH_CHARS = 32_767  # The most that any system takes.
_MAX_LINKS = 64  # Windows follows no more.


def path_in_uri(uri: str) -> str:
    """For a `file://` URI. That of a Windows file has a slash before the drive."""
    path = unquote(re.sub(r"^file://(localhost(?=/))?", "", uri))
    return path[1:].replace("/", os.sep) if sys.platform == "win32" and re.match(r"/[A-Za-z]:", path) else path


def resolve(path: str, real_cwd: str, home: str) -> str:
    """Absolute, with `..` taken by its spelling. The disk is not looked at, so this is for showing: see `locate`."""
    path = path.removeprefix("@")
    if path == "~" or path.startswith(("~/", f"~{os.sep}")):
        path = home + path[1:]
    elif path.startswith("file://"):
        path = path_in_uri(path)
    absolute = os.path.normpath(os.path.join(real_cwd, path))
    return absolute[1:] if absolute.startswith("//") else absolute


def _normalized(form: Literal["NFC", "NFD"], path: str) -> str:
    import unicodedata  # It is large, and a session opens without it.

    return unicodedata.normalize(form, path)


def folded(path: str) -> str:
    """The same for all spellings that a file system may take for one name."""
    return _normalized("NFC", path).casefold()


def as_on_disk(path: str, known: Iterable[str] = ()) -> str:
    """The absolute path with each name that exists spelt as its folder lists it, so that a file has one identity.

    That matters where the disk ignores case or Unicode form. A `known` folder keeps the spelling that it has there.
    """
    anchor, *names = PurePath(path).parts
    for folder in sorted(known, key=len, reverse=True):
        depth = len(PurePath(folder).parts) - 1
        if (start := os.path.join(anchor, *names[:depth])) == folder or _is_other_spelling(start, folder):
            anchor, names = folder, names[depth:]
            break
    for at, name in enumerate(names):
        if not os.path.lexists(os.path.join(anchor, name)):
            return os.path.join(anchor, *names[at:])
        anchor = os.path.join(anchor, _listed_name(anchor, name))
    return anchor


def _is_other_spelling(path: str, other: str) -> bool:
    with suppress(OSError, ValueError):
        return folded(path) == folded(other) and os.path.samestat(os.lstat(path), os.lstat(other))
    return False


def _listed_name(folder: str, name: str) -> str:
    """A folder is listed only if it shows that it takes another spelling, since it may be huge."""
    others = {name.upper(), name.lower(), _normalized("NFC", name), _normalized("NFD", name)} - {name}
    if any(os.path.lexists(os.path.join(folder, other)) for other in others):
        with suppress(OSError):
            if name not in (listed := os.listdir(folder)):
                wanted = folded(name)
                return next((each for each in listed if folded(each) == wanted), name)
    return name


def spellings_for_read(path: str) -> list[str]:
    """What a model may mean by a name that it cannot type exactly, such as that of a macOS screenshot."""
    decomposed = _normalized("NFD", path)
    narrow = re.sub(r" ([ap]m\.)", "\u202f\\1", path, flags=re.IGNORECASE)
    curly = [each.replace("'", "\u2019") for each in (path, decomposed)]
    return list(dict.fromkeys([path, path.translate(_SPACES), narrow, decomposed, *curly]))


class Workspace(Struct, frozen=True):
    """rpi works in the real folder, while the editor knows its files by the spelling that it gave us."""

    cwd: str
    real_cwd: str
    home: str

    def resolve(self, path: str) -> str:
        return resolve(path, self.real_cwd, self.home)

    def for_editor(self, resolved: str) -> str:
        rest = relative_to(resolved, self.real_cwd)
        return resolved if rest is None else os.path.normpath(os.path.join(self.cwd, rest))

    def is_remote(self, resolved: str) -> bool:
        return _is_remote(resolved, [self.real_cwd, self.cwd])

    def label(self, resolved: str) -> str:
        return relative_to(resolved, self.real_cwd) or relative_to(resolved, self.cwd) or resolved


@lru_cache(maxsize=1024)
def _as_prefix(folder: str) -> str:
    """It is cached because confining one command compares thousands of paths with the same few folders."""
    return os.path.normcase(os.path.join(folder, ""))


def is_below(path: str, folders: Iterable[str]) -> bool:
    """Whether the path is one of the folders, or lies in one. All are absolute and normalised."""
    return os.path.normcase(path + os.sep).startswith(tuple(map(_as_prefix, folders)))


def overlap(folders: Collection[str], others: Collection[str]) -> bool:
    """Whether some file could lie both in one of `folders` and in one of `others`."""
    return any(is_below(folder, others) for folder in folders) or any(is_below(other, folders) for other in others)


def relative_to(path: str, folder: str) -> str | None:
    """The rest of `path` below `folder`, or None if it lies elsewhere."""
    return path[len(os.path.join(folder, "")) :] if is_below(path, [folder]) else None


def _is_remote(path: str, known: Iterable[str]) -> bool:
    """Windows logs in to a server as soon as one of its paths is looked at. Devices have such paths too."""
    return path.startswith("\\\\") and not path.startswith("\\\\?\\Volume{") and not is_below(path, known)


def remote_target(path: str, known: Sequence[str]) -> str | None:
    """The path on a server that `path` is or leads to, unless it lies in a `known` folder. No server is reached."""
    if sys.platform != "win32":
        return None
    for _ in range(_MAX_LINKS):
        if _is_remote(path, known):
            return path
        for step in map(str, reversed([PurePath(path), *PurePath(path).parents])):
            with suppress(OSError, ValueError):  # It is no link.
                target = re.sub(r"^\\\\\?\\(?=[A-Za-z]:)", "", os.readlink(step)).replace("\\\\?\\UNC\\", "\\\\", 1)
                path = os.path.normpath(os.path.join(os.path.dirname(step), target, relative_to(path, step) or ""))
                break
        else:
            break
    return None


def links_to_server(path: str) -> bool:
    """Whether following the links in an absolute path would reach a server other than the path's own."""
    plain = os.path.normpath(path)
    return remote_target(plain, [os.path.splitdrive(plain)[0] + os.sep]) is not None


class Place(Struct, frozen=True):
    """A file by the path that was given, made absolute, and by where that leads once links are followed."""

    spelled: str
    real: str


def locate(path: str, workspace: Workspace, roots: Sequence[str] = (), *, existing: bool = False) -> Place:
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
    for spelling in spellings_for_read(spelled) if existing else [spelled]:
        if remote := remote_target(spelling, [workspace.real_cwd, workspace.cwd]):
            return Place(spelling, remote)
        if existing and os.path.exists(spelling):
            spelled = spelling
            break
    real_roots = [workspace.real_cwd, *map(os.path.realpath, roots)]
    return Place(
        as_on_disk(spelled, [*real_roots, workspace.cwd, *roots]), as_on_disk(os.path.realpath(spelled), real_roots)
    )


def parents(path: str) -> Iterator[str]:
    """Nearest first."""
    while path != (parent := os.path.dirname(path)):
        yield (path := parent)


def outermost(paths: Iterable[str]) -> list[str]:
    """Those that lie in none of the others, sorted."""
    unique = set(paths)
    return sorted(path for path in unique if unique.isdisjoint(parents(path)))
