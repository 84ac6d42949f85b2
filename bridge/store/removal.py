"""Deleting sessions, and sweeping away what holds nothing. All of it blocks."""

import logging
import os
import re
import shutil
import time
import uuid
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path

from bridge.errors import BridgeError
from bridge.host.files import for_any_depth, patiently, write_atomically
from bridge.host.locks import is_locked
from bridge.rpi.transcripts import find_transcript, is_unused, lock_file
from bridge.store.record import read_record
from bridge.store.saved import OPEN_LOCK, SESSION_ID

log = logging.getLogger(__name__)

# An editor that restarts loads its empty threads again, and a fork that is being made has no lock yet.
GRACE_S = 60 * 60
HIDDEN = ".hidden"  # An empty file for each session of rpi's terminal whose copy the user has deleted.
_SCRAP = re.compile(r"record\.json|\.holder|instructions\.md|system-\w+\.(?:md|tmp)|\..*\.(?:lock|tmp)")
_UNUSED_BYTES = 64 * 1024  # A header and some names.


def delete_saved(root: Path, session_id: str, release: Callable[[Path], None] = lambda folder: None) -> None:
    """`release` removes what the session keeps outside its folder."""
    folder = root / session_id
    if not SESSION_ID.fullmatch(session_id) or not folder.is_dir():
        return
    transcript = find_transcript(str(folder), session_id)
    if transcript and is_locked(lock_file(transcript.path)):
        raise BridgeError("session_already_open", "Another process has this session open. Close it there first.")
    if read_record(folder).from_terminal:
        write_atomically(root / HIDDEN / session_id, b"")
    release(folder)
    _remove(for_any_depth(folder))


def sweep(root: Path) -> None:
    """Remove sessions that never got a message, and what a kill left behind. It raises nothing; run it at leisure."""
    before = time.time() - GRACE_S
    with suppress(OSError):
        for name in os.listdir(root):
            folder = for_any_depth(root / name)
            try:
                if name.startswith(".deleted-") or (name.startswith(".fork-") and _is_abandoned(folder, before)):
                    shutil.rmtree(folder)
                elif SESSION_ID.fullmatch(name) and _is_empty(folder, before) and _is_abandoned(folder, before):
                    _remove(folder)
            except OSError as error:  # Another bridge may be sweeping too.
                log.debug("not swept: %s", error)


def _is_empty(folder: Path, before: float) -> bool:
    transcript = find_transcript(str(folder), folder.name)
    if transcript:
        status = transcript.stat()
        if status.st_mtime > before or status.st_size > _UNUSED_BYTES or not is_unused(transcript.path):
            return False
    # Any other file may be somebody's work: spilled text, a damaged transcript, or a folder that is not ours at all.
    return all(
        file.is_dir() or _SCRAP.fullmatch(file.name) or (transcript and file.name.startswith(transcript.name))
        for file in folder.rglob("*")
    )


def _is_abandoned(folder: Path, before: float) -> bool:
    if folder.is_symlink() or folder.stat().st_mtime > before:
        return False
    return not any(map(is_locked, (folder / OPEN_LOCK, *folder.glob("--*/*.lock"))))


def _remove(folder: Path) -> None:
    # Renamed first, so that it is gone at once and never half there. The sweep takes whatever is left.
    shutil.rmtree(patiently(lambda: folder.rename(folder.with_name(f".deleted-{uuid.uuid4()}"))), ignore_errors=True)
