"""The folder that all bridges share: a repository for each project and each thread, who is using them, and pruning."""

import hashlib
import json
import os
import shutil
import time
from collections.abc import Iterator, Sequence
from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING

import msgspec

from bridge.checkpoints import snapshot
from bridge.checkpoints.objects import Objects
from bridge.checkpoints.state import MB
from bridge.host.files import make_private_folder, write_atomically
from bridge.workspace.paths import is_below

if TYPE_CHECKING:
    from filelock import BaseFileLock

CAP_BYTES = 5 * 1024 * MB
DAY_S = 24 * 3600
UNUSED_S = 30 * DAY_S
SNAPSHOT = "snapshot.jsonl"
_LOCK_WAIT_S = 20


def new_id() -> str:
    return os.urandom(12).hex()


def key_of(root: str) -> str:
    return hashlib.sha256(os.fsencode(root)).hexdigest()[:24]


def generation(repository: Path) -> str:
    """A word that changes whenever blobs are pruned from the repository."""
    file = repository / "generation"
    if not file.exists():
        write_atomically(file, new_id().encode())
    return file.read_text("latin-1")


def _lock(path: Path, wait_s: float) -> "BaseFileLock":
    """The system frees such a lock when its holder dies. Its timeout is an `OSError`."""
    from filelock import FileLock

    return FileLock(path, timeout=wait_s, mode=0o600, thread_local=False)


def _age_s(path: Path) -> float:
    try:
        return time.time() - path.stat().st_mtime
    except OSError:
        return float("inf")


class _Claim(msgspec.Struct):
    thread: str
    roots: list[str]


def _is_held(lease: Path) -> bool:
    try:
        with _lock(lease / "lock", 0):
            return False
    except TimeoutError:
        return True


class Store:
    def __init__(self, folder: Path) -> None:
        self.folder = folder

    def project(self, root: str) -> Path:
        return self.folder / "projects" / key_of(root)

    def thread(self, thread: str) -> Path:
        return self.folder / "threads" / thread

    def locked(self) -> "BaseFileLock":
        """Held to take a lease and to prune a repository, so that neither overtakes the other."""
        make_private_folder(self.folder)
        return _lock(self.folder / "lock", _LOCK_WAIT_S)

    def leases(self) -> Iterator[tuple[Path, _Claim]]:
        for lease in (self.folder / "leases").glob("*"):
            try:
                yield lease, msgspec.convert(json.loads((lease / "claim.json").read_bytes()), _Claim)
            except (OSError, ValueError):
                yield lease, _Claim("", [])

    def drop_dead_leases(self, thread: str) -> None:
        with self.locked():
            for lease, claim in self.leases():
                if claim.thread == thread and not _is_held(lease):
                    shutil.rmtree(lease, ignore_errors=True)

    def _in_use(self) -> set[Path]:
        """A bridge that was killed during a command still needs its snapshot, to learn what that command did."""
        used: set[Path] = set()
        for lease, claim in self.leases():
            if _is_held(lease) or _age_s(lease / "busy") < UNUSED_S:
                used |= {self.thread(claim.thread), *map(self.project, claim.roots)}
            elif _age_s(lease / "idle") > DAY_S:
                shutil.rmtree(lease, ignore_errors=True)
        return used

    def sweep(self, repository: Path) -> None:
        """Drop the contents that a project's latest snapshot does not need. Threads have their own links to theirs."""
        with self.locked():
            if repository.is_dir() and repository not in self._in_use():
                needed = snapshot.blobs(snapshot.load(repository / SNAPSHOT))
                _drop(repository, [file.path for blob, file in Objects(repository).files() if blob not in needed])

    def is_prune_due(self) -> bool:
        return _age_s(self.folder / "pruned") > DAY_S

    def prune(self) -> None:
        """Drop what has long been unused, and then the least recently used until the store is within its cap."""
        write_atomically(self.folder / "pruned", b"")
        for project in self.folder.glob("projects/*"):
            self.sweep(project)
        repositories = [*self.folder.glob("projects/*"), *self.folder.glob("threads/*")]
        excess = sum(size for repository in repositories for _, size, _ in _weigh(repository)) - CAP_BYTES
        for repository in sorted(repositories, key=_age_s, reverse=True):
            with self.locked():
                expired = _age_s(repository) > UNUSED_S
                if not expired and excess <= 0:
                    return
                if repository in self._in_use():
                    continue
                dropped = []
                for _, size, path in sorted(_weigh(repository)):
                    if expired or excess > 0:
                        dropped.append(path)
                        excess -= size
                _drop(repository, dropped)
                if expired:
                    shutil.rmtree(repository, ignore_errors=True)


def _weigh(repository: Path) -> Iterator[tuple[float, float, str]]:
    """Each blob's time, size and path. A file that several repositories link to is shared out among them."""
    for _, file in Objects(repository).files():
        with suppress(OSError):
            status = os.stat(file.path)
            yield status.st_ctime, status.st_size / max(status.st_nlink, 1), file.path


def _drop(repository: Path, files: Sequence[str]) -> None:
    if files:
        used = repository.stat()
        (repository / "generation").unlink(missing_ok=True)
        os.utime(repository, ns=(used.st_atime_ns, used.st_mtime_ns))  # Pruning is no use of it.
    for file in files:
        with suppress(OSError):
            os.unlink(file)


class Lease:
    """Keeps a thread's and its projects' repositories from being pruned, and shows other threads when it is busy."""

    def __init__(self, store: Store, thread: str, roots: Sequence[str]) -> None:
        self._store = store
        self._claim = _Claim(thread, list(roots))
        self._folder = store.folder / "leases" / new_id()
        self._lock = _lock(self._folder / "lock", 0)
        self._busy = False
        with store.locked():
            write_atomically(self._folder / "claim.json", json.dumps(msgspec.to_builtins(self._claim)).encode())
            self._lock.acquire()
        for repository in (store.thread(thread), *map(store.project, roots)):
            with suppress(OSError):
                os.utime(repository)

    def set_busy(self, busy: bool) -> None:
        if busy == self._busy:
            return
        self._busy = busy
        with suppress(OSError):
            if busy:
                (self._folder / "busy").touch(0o600)
            else:
                os.replace(self._folder / "busy", self._folder / "idle")
                os.utime(self._folder / "idle", (time.time(),) * 2)

    def had_company(self, since: float) -> bool:
        """Whether another thread may have changed files in our roots at some moment after `since`."""
        ours = self._claim.roots
        for lease, claim in self._store.leases():
            near = any(is_below(root, ours) for root in claim.roots) or any(is_below(r, claim.roots) for r in ours)
            if claim.thread == self._claim.thread or not near:
                continue
            with suppress(OSError):
                if (lease / "busy").exists() and _is_held(lease):
                    return True
            if _age_s(lease / "idle") <= time.time() - since:
                return True
        return False

    def release(self) -> None:
        """Its folder stays while another thread's command, which ran beside ours, may still ask about it."""
        self.set_busy(False)
        self._lock.release()
        with suppress(OSError):
            if not (self._folder / "idle").exists() or not any(self._folder.parent.glob("*/busy")):
                shutil.rmtree(self._folder)
