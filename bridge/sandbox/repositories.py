"""What git needs in order to work on a confined workspace."""

import os
import struct
from collections.abc import Callable, Iterator
from contextlib import suppress
from pathlib import Path

from bridge.host.files import write_atomically
from bridge.host.hashing import hex_digest
from bridge.sandbox.view import parents
from bridge.workspace.paths import is_below

_ASSUME_UNCHANGED, _MORE_FLAGS = 0x80, 0x40


def _named_in(file: str, prefix: str = "") -> str | None:
    """The real path that the first line of one of git's pointer files names."""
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


def enclosing_worktree(root: str, home: str) -> str | None:
    """The repository of which the workspace is a sub-folder. One that holds the home folder does not count."""
    top = next((folder for folder in (root, *parents(root)) if os.path.lexists(f"{folder}/.git")), root)
    return None if top == root or is_below(home, [top]) else top


def git_files_above(roots: list[str], worktrees: list[str]) -> list[str]:
    """What git reads in the folders between the roots and the tops of the worktrees that enclose them."""
    above = {folder for root in roots for folder in parents(root) if is_below(folder, worktrees)}
    files = (f"{folder}/{name}" for folder in above for name in (".git", ".gitignore", ".gitattributes"))
    return [path for path in files if os.path.isfile(path) and not os.path.islink(path)]


def _entries(index: bytes, digest_size: int) -> Iterator[tuple[int, bytes]]:
    """Where each entry's flags are, and its path. The format is in git's gitformat-index(5)."""
    version, count = struct.unpack_from(">II", index, 4)
    start, path = 12, b""
    for _ in range(count):
        flags = start + 40 + digest_size
        at = flags + (4 if index[flags] & _MORE_FLAGS else 2)
        kept = 0
        if version == 4:  # A path is the previous one, less some bytes, and then the rest.
            dropped = index[at] & 0x7F
            while index[at] & 0x80:
                at += 1
                dropped = (dropped + 1) << 7 | index[at] & 0x7F
            at, kept = at + 1, len(path) - dropped
        end = index.index(b"\0", at)
        path = path[:kept] + index[at:end]
        start = end + 1 if version == 4 else start + (end - start + 8) // 8 * 8
        yield flags, path


def assume_unchanged(index: bytes, is_unseen: Callable[[bytes], bool]) -> bytes:
    """A git index in which the files that `is_unseen` picks count as unchanged. A damaged one stays as it is."""
    # With `index.skipHash`, the checksum is all zeros.
    long = index[-32:] == bytes(32) or index[-32:].hex() == hex_digest("sha256", index[:-32])
    algorithm, size = ("sha256", 32) if long else ("sha1", 20)
    changed = bytearray(index)
    try:
        for flags, path in _entries(index, size):
            if is_unseen(path):
                changed[flags] |= _ASSUME_UNCHANGED
    except (IndexError, ValueError, struct.error):
        return index
    if changed != index:
        changed[-size:] = bytes.fromhex(hex_digest(algorithm, bytes(changed[:-size])))
    return bytes(changed)


class Indexes:
    """Copies of git's indexes for confined commands.

    To git, a tracked file that is covered by a mount has changed, and `git diff` fails on it. One that lies outside
    the workspace has been deleted.
    """

    def __init__(self, folder: str) -> None:
        self._folder = folder
        self._made: dict[str, tuple[object, str | None]] = {}

    def copy_of(self, index: str, covered: list[str], shown: list[str]) -> str | None:
        """None if the index can serve as it is. Paths are relative to the worktree, and `shown` are prefixes."""
        with suppress(OSError):
            status = os.stat(index)
            state = (status.st_ino, status.st_ctime_ns, status.st_size, covered, shown)
            if index not in self._made or self._made[index][0] != state:
                hidden, seen = tuple(os.fsencode(f"{path}/") for path in covered), tuple(map(os.fsencode, shown))
                real, copy = Path(index).read_bytes(), None
                changed = assume_unchanged(
                    real, lambda path: (path + b"/").startswith(hidden) or not path.startswith(seen)
                )
                if changed != real:
                    copy = os.path.join(self._folder, hex_digest("sha256", os.fsencode(index))[:16])
                    write_atomically(Path(copy), changed)
                    os.utime(copy, ns=(status.st_atime_ns, status.st_mtime_ns))  # git compares files' times with it.
                self._made[index] = (state, copy)
            return self._made[index][1]
        return None
