"""The folder that all bridges share: a repository for each project and each thread, who is using them, and pruning."""

import json
import os
import shutil
from collections.abc import Iterator, Sequence
from contextlib import suppress
from io import FileIO
from pathlib import Path

import msgspec

from bridge.checkpoints import snapshot
from bridge.checkpoints.objects import Objects
from bridge.checkpoints.state import MB
from bridge.host.files import age_s, make_private_folder, write_atomically
from bridge.host.hashing import hex_digest
from bridge.host.locks import is_locked, locked

CAP_BYTES = 5 * 1024 * MB
DAY_S = 24 * 3600
UNUSED_S = 30 * DAY_S
SNAPSHOT = "snapshot.jsonl"
_LOCK_WAIT_S = 20
_BLOCK_BYTES = 4096


def new_id() -> str:
    return os.urandom(12).hex()


class _Claim(msgspec.Struct):
    thread: str
    roots: list[str]


class Store:
    """Owns the shared folder's layout, and is the only one to delete from it."""

    def __init__(self, folder: Path) -> None:
        self.folder = folder

    def project(self, root: str) -> Path:
        return self.folder / "projects" / hex_digest("sha256", os.fsencode(root))[:24]

    def thread(self, thread: str) -> Path:
        return self.folder / "threads" / thread

    def locked(self) -> FileIO:
        """Held to take a lease and to prune a repository, so that neither overtakes the other."""
        make_private_folder(self.folder)
        return locked(self.folder / "lock", _LOCK_WAIT_S)

    def leases(self) -> Iterator[tuple[Path, _Claim]]:
        for lease in (self.folder / "leases").glob("*"):
            try:
                yield lease, msgspec.convert(json.loads((lease / "claim.json").read_bytes()), _Claim)
            except (OSError, ValueError):
                yield lease, _Claim("", [])

    def baseline(self, thread: str, project: Path) -> Path:
        """Where a thread keeps the snapshot from before its running commands."""
        return self.thread(thread) / f"before-{project.name}.jsonl"

    def drop_dead_leases(self) -> None:
        with self.locked():
            for lease, _ in self.leases():
                if not is_locked(lease / "lock"):
                    shutil.rmtree(lease, ignore_errors=True)

    def _is_in_use(self, repository: Path) -> bool:
        return any(
            repository in (self.thread(claim.thread), *map(self.project, claim.roots)) and is_locked(lease / "lock")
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
            project = mark.parent.parent
            with self.locked():
                if not any(mark.parent.iterdir()) and not self._is_in_use(project):
                    _remove(project)
            self._drop_unneeded(project)

    def _drop_unneeded(self, project: Path) -> None:
        """Drop the contents that a project's latest snapshot does not need. Threads have their own links to theirs.

        A bundle goes as a whole, and the next snapshot reads the rest of its files again. But a thread that was killed
        during a command needs its baseline, to learn what that command did.
        """
        with self.locked():
            if project.is_dir() and not self._is_in_use(project):
                baselines = self.folder.glob(f"threads/*/{self.baseline('', project).name}")
                vital = {blob for file in baselines for blob in snapshot.blobs(snapshot.load(file))}
                latest = snapshot.blobs(snapshot.load(project / SNAPSHOT))
                files = ((path, set(blobs)) for path, blobs in Objects(project).files())
                _drop([path for path, blobs in files if not (blobs and blobs <= latest) and blobs.isdisjoint(vital)])

    def is_prune_due(self) -> bool:
        return age_s(self.folder / "pruned") > DAY_S

    def prune(self) -> None:
        """Drop what has long been unused, and then the least recently used until the store is within its cap."""
        write_atomically(self.folder / "pruned", b"")
        for project in self.folder.glob("projects/*"):
            self._drop_unneeded(project)
        repositories = [*self.folder.glob("projects/*"), *self.folder.glob("threads/*")]
        excess = sum(size for repository in repositories for _, size, _ in _weigh(repository)) - CAP_BYTES
        for repository in sorted(repositories, key=age_s, reverse=True):
            with self.locked():
                expired = age_s(repository) > UNUSED_S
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
                _drop(dropped)


def _weigh(repository: Path) -> Iterator[tuple[float, float, str]]:
    """Each file's time, size and path. A file that several repositories link to is shared out among them."""
    for path, _ in Objects(repository).files():
        with suppress(OSError):
            status = os.stat(path)
            yield status.st_ctime, max(status.st_size, _BLOCK_BYTES) / max(status.st_nlink, 1), path


def _remove(repository: Path) -> None:
    """HEAD goes first, so that what a kill leaves is not taken for a whole repository."""
    (repository / "HEAD").unlink(missing_ok=True)
    shutil.rmtree(repository, ignore_errors=True)


def _drop(files: Sequence[str]) -> None:
    for file in files:
        with suppress(OSError):
            os.unlink(file)


class Lease:
    """Keeps a thread's and its projects' repositories from being pruned."""

    def __init__(self, store: Store, thread: str, roots: Sequence[str]) -> None:
        self._store = store
        folder = store.folder / "leases" / new_id()
        with store.locked():
            write_atomically(folder / "claim.json", json.dumps({"thread": thread, "roots": list(roots)}).encode())
            self._lock = locked(folder / "lock", 0)
        for repository in (store.thread(thread), *map(store.project, roots)):
            with suppress(OSError):
                os.utime(repository)

    def release(self) -> None:
        self._lock.close()
        with suppress(OSError):
            self._store.drop_dead_leases()
