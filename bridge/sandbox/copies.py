"""The altered copies that a confined command is shown in place of some files."""

import os
from collections.abc import Callable, Collection, Iterable
from contextlib import suppress
from functools import partial
from pathlib import Path

from bridge.host.files import write_atomically
from bridge.host.hashing import hex_digest
from bridge.sandbox.git_index import assume_unchanged, is_as_indexed
from bridge.sandbox.view import MAX_IN_SECRET_FOLDER
from bridge.workspace.git import Repository, stamps
from bridge.workspace.links import files_in
from bridge.workspace.paths import is_below


class Copies:
    """Owns the folder that they lie in. Each is made again only when its file has changed."""

    def __init__(self, folder: str) -> None:
        self._folder = folder
        self._made: dict[str, tuple[object, str | None]] = {}

    def of_text(self, path: str, alter: Callable[[str], str]) -> str | None:
        return self._of(path, lambda content: os.fsencode(alter(os.fsdecode(content))))

    def holding(self, text: str) -> str:
        """A file that has this text."""
        content = os.fsencode(text)
        if not (file := Path(self._folder, hex_digest("sha256", content)[:16])).exists():
            write_atomically(file, content)
        return str(file)

    def of_index(self, repository: Repository, shown: Collection[str], hidden: Collection[str]) -> str | None:
        """In it, a file that is not shown counts as unchanged, and a hidden one does if it really is."""
        top, index = repository.top, f"{repository.own}/index"
        covered = _names_below(top, hidden)
        parts = (b"",) if is_below(top, shown) else _names_below(top, shown)
        if not covered and parts == (b"",):
            return None

        def counts_as_unchanged(name: bytes, entry: bytes) -> bool:
            if (name + b"/").startswith(covered):
                return is_as_indexed(f"{top}/{os.fsdecode(name)}", entry, os.stat(index).st_mtime_ns)
            return not name.startswith(parts)

        state = stamps(file for path in hidden for file in (path, *files_in(path, MAX_IN_SECRET_FOLDER)))
        with suppress(OSError):
            return self._of(index, partial(assume_unchanged, picks=counts_as_unchanged), (state, parts))
        return None

    def _of(self, path: str, alter: Callable[[bytes], bytes], depends_on: object = None) -> str | None:
        """None if the file can be shown as it is. Raises `OSError`."""
        state = (stamps([path]), depends_on)
        if path not in self._made or self._made[path][0] != state:
            copy = None
            real = Path(path).read_bytes() if os.path.isfile(path) else b""
            if (changed := alter(real)) != real:
                copy = os.path.join(self._folder, hex_digest("sha256", os.fsencode(path))[:16])
                write_atomically(Path(copy), changed)
                with suppress(FileNotFoundError):
                    status = os.stat(path)
                    os.utime(copy, ns=(status.st_atime_ns, status.st_mtime_ns))  # git compares files with its index.
            self._made[path] = (state, copy)
        return self._made[path][1]


def _names_below(top: str, paths: Iterable[str]) -> tuple[bytes, ...]:
    """As git's index has them, with a slash at the end."""
    return tuple(sorted(os.fsencode(f"{path[len(top) + 1 :]}/") for path in paths if path.startswith(f"{top}/")))
