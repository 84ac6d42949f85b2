"""What a command finds in place of a secret file on Linux, and which of those it has opened."""

import threading
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path

from bridge.host.files import write_atomically
from bridge.host.inotify import OpenWatch

# A secret that could not be opened would make every `grep -r` beside it fail, and an empty one would mislead.
# Most formats of settings take this line for a comment.
_TEXT = b"# The sandbox hides this file, which may hold secrets. This line stands in for its real text.\n"


class StandIns:
    """Owns the files. Each stands in for one path of one command at a time, so an opening tells of both."""

    def __init__(self, folder: str) -> None:
        self._folder = folder
        self._count = 0
        self._free: list[str] = []
        self._watch = OpenWatch()
        self._watched: dict[int, tuple[str, set[str]]] = {}
        self._lock = threading.Lock()

    @contextmanager
    def standing_in(self, paths: Iterable[str], opened: set[str]) -> Iterator[dict[str, str]]:
        """Gives a file for each path. Those that are opened, or cannot be watched, are added to `opened`."""
        with self._lock:
            files = {path: self._take() for path in paths}
            numbers = {path: self._watch.add(file) for path, file in files.items()}
            self._watched |= {number: (path, opened) for path, number in numbers.items() if number >= 0}
            opened.update(path for path, number in numbers.items() if number < 0)
        try:
            yield files
        finally:
            self.catch_up()
            with self._lock:
                for number in numbers.values():
                    if self._watched.pop(number, None):
                        self._watch.remove(number)
                self._free += files.values()

    def _take(self) -> str:
        if self._free:
            return self._free.pop()
        self._count += 1
        write_atomically(file := Path(self._folder, str(self._count)), _TEXT)
        return str(file)

    def catch_up(self) -> None:
        with self._lock:
            for number in self._watch.opened():
                if watched := self._watched.pop(number, None):
                    watched[1].add(watched[0])

    def close(self) -> None:
        self._watch.close()
