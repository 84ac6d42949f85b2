"""What git needs in order to work on a confined workspace."""

import hashlib
import os
from collections.abc import Collection
from contextlib import suppress
from pathlib import Path

from bridge.host.files import write_atomically

_ASSUME_UNCHANGED = 0x80


def _named_in(file: str, prefix: str = "") -> str | None:
    if os.path.isfile(file):
        with suppress(OSError), open(file, "rb") as opened:
            line = os.fsdecode(opened.readline(4096)).rstrip("\r\n")
            if line.startswith(prefix) and "\0" not in line:
                return os.path.realpath(os.path.join(os.path.dirname(file), line.removeprefix(prefix)))
    return None


def git_folders(dot_git: str) -> list[str]:
    """The folder that a `.git` folder, link or file stands for, and then the one that a worktree shares.

    A `.git` file can come in an archive and name any folder, so only a real repository counts.
    """
    own = _named_in(dot_git, "gitdir: ") or os.path.realpath(dot_git)
    shared = _named_in(f"{own}/commondir") or own
    if os.path.isfile(f"{own}/HEAD") and os.path.isfile(f"{shared}/HEAD") and os.path.isdir(f"{shared}/objects"):
        return list(dict.fromkeys([own, shared]))
    return []


def assume_unchanged(index: bytes, names: Collection[str]) -> bytes:
    """A git index in which these files count as unchanged. Version 4 shortens names, and is left as it is."""
    if index[:8] not in (b"DIRC\0\0\0\2", b"DIRC\0\0\0\3"):
        return index
    changed = bytearray(index)
    for name in map(os.fsencode, names):
        # Two bytes of flags, which end in the name's length, come straight before it.
        if (at := index.find(len(name).to_bytes(2, "big") + name + b"\0")) > 0:
            changed[at] |= _ASSUME_UNCHANGED
    if changed != index:
        for digest, size in ((hashlib.sha1, 20), (hashlib.sha256, 32)):
            if digest(index[:-size]).digest() == index[-size:]:
                changed[-size:] = digest(changed[:-size]).digest()
                break
    return bytes(changed)


class Indexes:
    """Copies of git's indexes for confined commands.

    A secret file that is covered by a mount looks changed to git, and if it is tracked, `git diff` fails on it.
    """

    def __init__(self, folder: str) -> None:
        self._folder = folder
        self._made: dict[str, tuple[object, str | None]] = {}

    def copy_of(self, index: str, names: list[str]) -> str | None:
        """None if the index can serve as it is."""
        with suppress(OSError):
            status = os.stat(index)
            state = (status.st_ino, status.st_ctime_ns, status.st_size, names)
            if index not in self._made or self._made[index][0] != state:
                real, copy = Path(index).read_bytes(), None
                if (changed := assume_unchanged(real, names)) != real:
                    copy = os.path.join(self._folder, hashlib.sha256(os.fsencode(index)).hexdigest()[:16])
                    write_atomically(Path(copy), changed)
                    os.utime(copy, ns=(status.st_atime_ns, status.st_mtime_ns))  # git compares files' times with it.
                self._made[index] = (state, copy)
            return self._made[index][1]
        return None
