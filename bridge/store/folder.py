"""The folder of a session that is open."""

import logging
import os
import re
import uuid
import zlib
from collections.abc import Callable
from contextlib import suppress
from io import FileIO
from pathlib import Path

import anyio
import anyio.to_thread
from msgspec import structs

from bridge.errors import BridgeError
from bridge.host.children import STOP_GRACE_S
from bridge.host.files import for_any_depth, make_private_folder, write_atomically
from bridge.host.hashing import hex_digest
from bridge.host.locks import is_locked, try_lock
from bridge.rpi.transcripts import folder_name, lock_file
from bridge.store.record import Record, merge_record, read_record
from bridge.store.saved import OPEN_LOCK, Saved, check_cwd, find_saved, mend_torn_end, opening_title

log = logging.getLogger(__name__)

_TEXT_KEY = r"[0-9a-f]{32}"
_READABLE = ("spill", "logs")


class SessionFolder:
    """Owns a session's record, its transcript's place, and the texts that it keeps beside the history.

    Methods that are not async block, so a session calls them in a thread. Attributes are in memory.
    """

    def __init__(self, path: Path, cwd: str, record: Record, *, is_new: bool) -> None:
        """Use `create` or `open`."""
        self.path = path
        self.id = path.name
        self.record = record
        self.real_cwd = os.path.realpath(cwd)
        self.readable = tuple(os.path.join(os.path.realpath(path), name) for name in _READABLE)
        self.on_unsaved: Callable[[str], None] | None = None  # Told once, in a sentence for the user.
        self._cwd = cwd
        self._project = os.stat(cwd)
        self._is_new = is_new
        self._unsaved: dict[str, object] = {}
        self._reported = False
        self._saving = anyio.Lock(fast_acquire=True)
        self._open_lock: FileIO | None = None

    @classmethod
    async def create(cls, root: Path, cwd: str) -> "SessionFolder":
        def create() -> "SessionFolder":
            folder = cls(root / str(uuid.uuid4()), cwd, Record(), is_new=True)
            make_private_folder(folder.path)
            return folder

        return await anyio.to_thread.run_sync(create)

    @classmethod
    async def open(cls, root: Path, session_id: str, cwd: str) -> "SessionFolder":
        """For a session that this process does not have open. It is listed under `cwd` from now on."""

        def read() -> tuple[SessionFolder, Saved, str | None]:
            saved = find_saved(root, session_id)
            check_cwd(saved, cwd)
            record = read_record(saved.folder)
            record = structs.replace(record, title=record.title or opening_title(saved.opening))
            return cls(saved.folder, cwd, record, is_new=False), saved, _note_move(saved, cwd)

        folder, saved, moved_to = await anyio.to_thread.run_sync(read)
        await folder.save_if_possible(cwd=moved_to)
        # An editor that restarts us reopens its threads at once, while the last bridge's rpi may still be stopping.
        with anyio.move_on_after(STOP_GRACE_S + 0.5):
            while await anyio.to_thread.run_sync(is_locked, lock_file(saved.transcript)):
                await anyio.sleep(0.02)
        return folder

    def close(self) -> None:
        """It does not block. Windows deletes no folder before this."""
        if self._open_lock:
            self._open_lock.close()
            self._open_lock = None

    async def reload(self) -> None:
        """After another bridge has had the session."""
        self.record = await anyio.to_thread.run_sync(read_record, self.path, self.record)

    def saved(self) -> Saved:
        """The transcript's place, and how it begins."""
        return find_saved(self.path.parent, self.id)

    def began_in(self) -> str:
        """Where the project lay when the session began."""
        with suppress(BridgeError, OSError):
            return self.saved().opening.cwd
        return self.real_cwd

    def prepare_start(self) -> list[str]:
        """Before every start of rpi: check that it will run in our project, and give its flags for this session."""
        self._check_project()
        with suppress(OSError):  # The lock only keeps the sweep away.
            self._open_lock = self._open_lock or try_lock(self.path / OPEN_LOCK)
        if self._is_new:
            return [f"--session-id={self.id}", f"--session-dir={self.path}"]
        saved = self.saved()
        check_cwd(saved, self._cwd)
        if kept := mend_torn_end(saved):
            log.warning("%s ended in half a character; it is kept as it was in %s", saved.transcript, kept)
        # By file: given an id that it cannot find, rpi would begin an empty conversation.
        return [f"--session={saved.transcript}", f"--session-dir={self.path}"]

    def started(self) -> None:
        """rpi has become ready, so there is a transcript from now on. It does not block."""
        self._is_new = False

    def _check_project(self) -> None:
        with suppress(OSError):
            if os.path.samestat(os.stat(self._cwd), self._project):
                return
        raise BridgeError(
            "invalid_cwd",
            f"{self._cwd} has been moved, removed or replaced since this session was opened. "
            "Open the project where it is now, and load the session there.",
        )

    async def save(self, **changes: object) -> None:
        """Fields of `Record`. Raises `OSError`, and then nothing has changed."""
        # A title is written even if we have it already, because another window may have replaced it.
        if changes := self._new_in(changes, always="title"):
            await self._write(changes)

    async def save_if_possible(self, **changes: object) -> None:
        """For what a turn must not fail over. The record has the changes at once, and the disk with the next save."""
        if not (changes := self._new_in(changes)):
            return
        self.record = structs.replace(self.record, **changes)
        self._unsaved |= changes
        try:
            await self._write({})
        except OSError as error:
            log.warning("the record of %s is not saved: %s", self.id, error)
            if self.on_unsaved and not self._reported:
                self._reported = True
                self.on_unsaved(f"The session's title, options and cost could not be saved: {error.strerror}.")

    def _new_in(self, changes: dict[str, object], always: str = "") -> dict[str, object]:
        return {name: value for name, value in changes.items() if name == always or getattr(self.record, name) != value}

    async def _write(self, changes: dict[str, object]) -> None:
        with anyio.CancelScope(shield=True):  # A cancelled turn still costs money.
            async with self._saving:
                earlier, self._unsaved = self._unsaved, {}
                if not earlier and not changes:
                    return
                try:
                    merged = await anyio.to_thread.run_sync(merge_record, self.path, self.record, earlier | changes)
                except OSError:
                    self._unsaved = earlier | self._unsaved
                    raise
                # Changes may have come while the thread ran, and a title from the transcript is not on disk.
                self.record = structs.replace(merged, **{"title": merged.title or self.record.title} | self._unsaved)

    def spill(self, text: str) -> str:
        """Save text that is too long for rpi, and give the path at which the model can read it."""
        file = self.path / "spill" / f"{uuid.uuid4().hex[:12]}.txt"
        write_atomically(file, text.encode(errors="replace"))
        return str(file)

    def keep_text(self, text: str) -> str:
        """Give a key for `load_text`. A text is stored once, however often it is kept, and a fork has the same keys."""
        data = text.encode(errors="surrogatepass")
        key = _key_of(data)
        if self.load_text(key) is None:
            write_atomically(self.path / "texts" / key, zlib.compress(data, 1))
        return key

    def load_text(self, key: str) -> str | None:
        """None if it is missing or damaged. A key comes from a history, so it can be anything."""
        if re.fullmatch(_TEXT_KEY, key):
            with suppress(OSError, zlib.error):
                data = zlib.decompress((self.path / "texts" / key).read_bytes())
                if _key_of(data) == key:
                    return data.decode(errors="surrogatepass")
        return None


def set_saved_title(root: Path, session_id: str, title: str) -> None:
    """For a session that this process does not have open. It blocks."""
    merge_record(find_saved(root, session_id).folder, Record(), {"title": title})


def _key_of(data: bytes) -> str:
    return hex_digest("sha256", data)[:32]


def _note_move(saved: Saved, cwd: str) -> str | None:
    """The project's real path, if the session began at another."""
    real = os.path.realpath(cwd)
    if saved.opening.cwd in (cwd, real):
        return None
    with suppress(OSError):  # The list opens only the sessions that have a folder named after the project.
        for_any_depth(saved.folder / folder_name(real)).mkdir(exist_ok=True)
    return real
