"""The folder that all bridges share: a repository for each project and each thread, who is using them, and pruning."""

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
from bridge.host.hashing import hex_digest
from bridge.workspace.paths import overlap

if TYPE_CHECKING:
    from filelock import BaseFileLock

CAP_BYTES = 5 * 1024 * MB
DAY_S = 24 * 3600
UNUSED_S = 30 * DAY_S
SNAPSHOT = "snapshot.jsonl"
_LOCK_WAIT_S = 20
_BLOCK_BYTES = 4096


def new_id() -> str:
    return os.urandom(12).hex()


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
    """Owns the shared folder's layout, and is the only one to delete from it."""

    def __init__(self, folder: Path) -> None:
        self.folder = folder

    def project(self, root: str) -> Path:
        return self.folder / "projects" / hex_digest("sha256", os.fsencode(root))[:24]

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

    def baseline(self, thread: str, project: Path) -> Path:
        """Where a thread keeps the snapshot from before its running commands."""
        return self.thread(thread) / f"before-{project.name}.jsonl"

    def drop_dead_leases(self, thread: str | None = None) -> None:
        """Remove the leases that nobody holds. All of `thread`'s go, but of other threads' two kinds stay.

        One whose thread was killed while busy keeps that thread's baseline from being pruned. And while any thread is
        busy, the released ones tell it who else has been changing files.
        """
        with self.locked():
            leases = [
                (lease, claim, _is_held(lease), _age_s(lease / "busy") < UNUSED_S) for lease, claim in self.leases()
            ]
            anyone_busy = any(held and busy for _, _, held, busy in leases)
            for lease, claim, held, busy in leases:
                if not held and (claim.thread == thread or not (busy or anyone_busy)):
                    shutil.rmtree(lease, ignore_errors=True)

    def _is_in_use(self, repository: Path) -> bool:
        return any(
            repository in (self.thread(claim.thread), *map(self.project, claim.roots)) and _is_held(lease)
            for lease, claim in self.leases()
        )

    def join(self, thread: str, root: str) -> None:
        """Note that the thread uses this root's repository."""
        write_atomically(self.project(root) / "threads" / thread, b"")

    def forget(self, thread: str) -> None:
        """A project's repository goes with the last of its threads."""
        shutil.rmtree(self.thread(thread), ignore_errors=True)
        for mark in self.folder.glob(f"projects/*/threads/{thread}"):
            mark.unlink()
            self.drop_dead_leases(thread)
            project = mark.parent.parent
            with self.locked():
                if not any(mark.parent.iterdir()) and not self._is_in_use(project):
                    _remove(project)
            self._drop_unneeded(project)

    def _drop_unneeded(self, project: Path) -> None:
        """Drop the contents that a project's latest snapshot does not need. Threads have their own links to theirs.

        A thread that was killed during a command still needs its baseline, to learn what that command did.
        """
        with self.locked():
            if project.is_dir() and not self._is_in_use(project):
                files = {project / SNAPSHOT, *(self.baseline(claim.thread, project) for _, claim in self.leases())}
                needed = {blob for file in files for blob in snapshot.blobs(snapshot.load(file))}
                _drop(project, [file.path for blob, file in Objects(project).files() if blob not in needed])

    def is_prune_due(self) -> bool:
        return _age_s(self.folder / "pruned") > DAY_S

    def prune(self) -> None:
        """Drop what has long been unused, and then the least recently used until the store is within its cap."""
        write_atomically(self.folder / "pruned", b"")
        for project in self.folder.glob("projects/*"):
            self._drop_unneeded(project)
        repositories = [*self.folder.glob("projects/*"), *self.folder.glob("threads/*")]
        excess = sum(size for repository in repositories for _, size, _ in _weigh(repository)) - CAP_BYTES
        for repository in sorted(repositories, key=_age_s, reverse=True):
            with self.locked():
                expired = _age_s(repository) > UNUSED_S
                if not expired and excess <= 0:
                    return
                if self._is_in_use(repository):
                    continue
                if expired:
                    excess -= sum(size for _, size, _ in _weigh(repository))
                    _remove(repository)
                    continue
                dropped = []
                for _, size, path in sorted(_weigh(repository)):
                    if excess > 0:
                        dropped.append(path)
                        excess -= size
                _drop(repository, dropped)


def _weigh(repository: Path) -> Iterator[tuple[float, float, str]]:
    """Each blob's time, size and path. A file that several repositories link to is shared out among them."""
    for _, file in Objects(repository).files():
        with suppress(OSError):
            status = os.stat(file.path)
            yield status.st_ctime, max(status.st_size, _BLOCK_BYTES) / max(status.st_nlink, 1), file.path


def _remove(repository: Path) -> None:
    """The marks go first, so that what a kill leaves is not taken for a whole repository."""
    for mark in ("generation", "HEAD"):
        (repository / mark).unlink(missing_ok=True)
    shutil.rmtree(repository, ignore_errors=True)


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

    def others_were_busy(self, since: float) -> bool:
        """Whether another thread may have changed files in our roots at some moment after `since`."""
        for lease, claim in self._store.leases():
            if claim.thread == self._claim.thread or not overlap(claim.roots, self._claim.roots):
                continue
            with suppress(OSError):
                if (lease / "busy").exists() and _is_held(lease):
                    return True
            if _age_s(lease / "idle") <= time.time() - since:
                return True
        return False

    def release(self) -> None:
        self.set_busy(False)
        self._lock.release()
        with suppress(OSError):
            self._store.drop_dead_leases()
