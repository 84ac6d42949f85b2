"""The folder that keeps the executable's libraries from one start to the next.

macOS scans each library that is newly written, which takes seconds in all. Other systems use a cache only if told to.
This is imported before any native module can be, so it must need none.
"""

import os
import sys
import time
from collections.abc import Callable, Iterable
from contextlib import suppress

Content = Callable[[], Iterable[bytes]]

_PREFIX = "libraries-"
_UNUSED_S = 30 * 24 * 60 * 60


def folder_for(build: str) -> str | None:
    """`build` is another for each set of libraries, so that two versions never replace each other's files."""
    default = os.path.expanduser("~/Library/Caches/rpi-acp-bridge") if sys.platform == "darwin" else ""
    root = os.environ.get("RPI_ACP_CACHE_DIR", "").strip() or default
    return os.path.join(root, _PREFIX + build) if os.path.isabs(root) else None


def own_folder(folder: str) -> None:
    """Makes it if need be. Raises `OSError` if another user could put a file there, which we would then load."""
    os.makedirs(folder, mode=0o700, exist_ok=True)
    if sys.platform != "win32":
        status = os.lstat(folder)
        if status.st_uid != os.geteuid() or status.st_mode & 0o077 or os.path.islink(folder):
            raise PermissionError(f"{folder} is not private to this user")


def write(path: str, content: Content) -> None:
    """In one step, because another bridge may be about to load the file, or have it loaded."""
    os.makedirs(os.path.dirname(path), exist_ok=True)
    draft = f"{path}.{os.getpid()}.part"
    try:
        with open(os.open(draft, os.O_WRONLY | os.O_CREAT | os.O_TRUNC, 0o700), "wb") as file:
            file.writelines(content())
        os.replace(draft, path)
    finally:
        with suppress(FileNotFoundError):
            os.unlink(draft)


def keep(folder: str, files: dict[str, Content]) -> None:
    """Compares each file with the executable's own bytes, and writes only those that differ. Raises `OSError`."""
    own_folder(folder)
    for relative, content in files.items():
        if not _holds(path := os.path.join(folder, relative), content):
            write(path, content)
    os.utime(folder)


def _holds(path: str, content: Content) -> bool:
    try:
        with open(path, "rb") as file:
            return all(file.read(len(piece)) == piece for piece in content()) and not file.read(1)
    except FileNotFoundError:
        return False


def unused_beside(folder: str) -> list[str]:
    """The folders of other builds, which none has started from for a month."""
    with os.scandir(os.path.dirname(folder)) as entries:
        others = [entry for entry in entries if entry.name.startswith(_PREFIX) and entry.path != folder]
    return [entry.path for entry in others if time.time() - entry.stat(follow_symlinks=False).st_mtime > _UNUSED_S]
