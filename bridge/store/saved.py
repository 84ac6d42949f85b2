"""Saved sessions: one folder each, named by its id."""

import os
import re
import shutil
import uuid
from dataclasses import dataclass
from pathlib import Path

import anyio

from bridge.errors import BridgeError, unknown_session
from bridge.host.children import STOP_GRACE_S
from bridge.rpi.transcripts import Opening, find_transcript, is_held, read_opening

SESSION_ID = re.compile(r"[0-9a-f]{8}(?:-[0-9a-f]{4}){3}-[0-9a-f]{12}")


@dataclass(frozen=True)
class Saved:
    folder: Path
    transcript: str
    opening: Opening


def transcript_of(root: Path, session_id: str) -> str:
    found = find_transcript(str(root / session_id), session_id) if SESSION_ID.fullmatch(session_id) else None
    if not found:
        raise unknown_session(session_id)
    return found.path


def find_saved(root: Path, session_id: str) -> Saved:
    transcript = transcript_of(root, session_id)
    if not (opening := read_opening(transcript)):
        raise BridgeError("session_corrupt", f"{transcript} is damaged: it has no header. It was left as it is.")
    return Saved(root / session_id, transcript, opening)


def check_cwd(saved: Saved, cwd: str) -> None:
    """rpi goes back to the folder that a session began in, if it still exists, whatever we ask."""
    began = saved.opening.cwd
    if os.path.isdir(began) and not os.path.samefile(began, cwd):
        raise BridgeError("invalid_cwd", f"This session belongs to {began}. Open it there, or fork it into {cwd}.")


async def wait_for_release(saved: Saved) -> None:
    """An editor that restarts us reopens its threads at once, while the last bridge's rpi may still be stopping."""
    with anyio.move_on_after(STOP_GRACE_S + 0.5):
        while is_held(saved.transcript):
            await anyio.sleep(0.02)


def delete_saved(root: Path, session_id: str) -> None:
    folder = root / session_id
    if not SESSION_ID.fullmatch(session_id) or not folder.is_dir():
        return
    transcript = find_transcript(str(folder), session_id)
    if transcript and is_held(transcript.path):
        raise BridgeError("session_already_open", "Another process has this session open. Close it there first.")
    # Renamed first, so that it is gone at once and never half there.
    shutil.rmtree(folder.rename(root / f".deleted-{uuid.uuid4()}"))
