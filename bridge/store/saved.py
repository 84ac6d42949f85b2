"""Finding a saved session's transcript, and making it fit for rpi to open. All of it blocks."""

import os
import re
import time
from pathlib import Path

from msgspec import Struct

from bridge.errors import BridgeError, unknown_session
from bridge.host.files import write_atomically
from bridge.host.locks import try_lock
from bridge.prompt.blocks import title_from_stored
from bridge.rpi.transcripts import Opening, find_transcript, lock_file, read_opening, torn_bytes

SESSION_ID = re.compile(r"[0-9a-f]{8}(?:-[0-9a-f]{4}){3}-[0-9a-f]{12}")
OPEN_LOCK = ".open.lock"  # Held by the bridge that has the session open, also while no rpi runs.


class Saved(Struct, frozen=True):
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


def opening_title(opening: Opening) -> str | None:
    """For a session that has no record of ours, such as one of the Rust bridge."""
    return opening.name or (title_from_stored(opening.first_prompt.text) if opening.first_prompt else None)


def check_cwd(saved: Saved, cwd: str) -> None:
    """rpi goes back to the path that a session began in, if any folder lies there, whatever we ask."""
    began = saved.opening.cwd
    if os.path.isdir(os.path.join(cwd, began)) and not os.path.samefile(os.path.join(cwd, began), cwd):
        raise BridgeError(
            "invalid_cwd",
            f"This session began in {began}, and rpi would run it there. Open it there, or fork it into {cwd}. "
            f"If its project has moved, rename the folder that now lies at {began}.",
        )


def mend_torn_end(saved: Saved) -> Path | None:
    """Cut off half a character, as a full disk leaves it. Gives the copy that keeps the file as it was."""
    if not torn_bytes(saved.transcript) or not (lock := try_lock(lock_file(saved.transcript))):
        return None
    with lock:  # No rpi is in the middle of writing that character.
        data = Path(saved.transcript).read_bytes()
        kept = saved.folder / f"transcript.damaged-{time.time_ns()}"
        write_atomically(kept, data, durable=True)
        os.truncate(saved.transcript, len(data) - torn_bytes(saved.transcript))
    return kept
