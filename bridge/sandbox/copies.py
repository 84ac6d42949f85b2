"""The altered copies that a confined command is shown in place of some files."""

import os
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path

from bridge.host.files import write_atomically
from bridge.host.hashing import hex_digest
from bridge.workspace.git import stamps


class Copies:
    """Owns the folder that they lie in. Each is made again only when its file has changed."""

    def __init__(self, folder: str) -> None:
        self._folder = folder
        self._made: dict[str, tuple[object, str | None]] = {}

    def of(self, path: str, alter: Callable[[bytes], bytes], depends_on: object = None) -> str | None:
        """None if the file can be shown as it is. Raises `OSError`."""
        state = (stamps([path]), depends_on)
        if path not in self._made or self._made[path][0] != state:
            copy = None
            with suppress(FileNotFoundError):
                status = os.stat(path)
                real = Path(path).read_bytes() if os.path.isfile(path) else b""
                if (changed := alter(real)) != real:
                    copy = os.path.join(self._folder, hex_digest("sha256", os.fsencode(path))[:16])
                    write_atomically(Path(copy), changed)
                    os.utime(copy, ns=(status.st_atime_ns, status.st_mtime_ns))  # git compares files with its index.
            self._made[path] = (state, copy)
        return self._made[path][1]
