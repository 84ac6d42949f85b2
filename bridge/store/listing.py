"""`session/list`, from the files alone. Only the sessions on the page are opened. It blocks.

A project's list also has the sessions that rpi's terminal began there.
"""

import os
import re
from contextlib import suppress
from datetime import UTC, datetime

from bridge.config import Config
from bridge.errors import BridgeError
from bridge.host.files import long_path
from bridge.rpi.transcripts import find_transcript, folder_name, read_opening
from bridge.store.record import read_record
from bridge.store.saved import SESSION_ID, opening_title
from bridge.store.terminal import terminal_sessions

PAGE_SIZE = 50
_CURSOR = re.compile(rf"(-?\d{{1,20}}):({SESSION_ID.pattern})")

_Entry = tuple[int, str, str]  # Last activity in nanoseconds, id, transcript.


def list_sessions(config: Config, cwd: str | None, cursor: str | None, window: str | None = None) -> dict[str, object]:
    """`window` is the project of a client that lists them all together. The others' sessions are marked for it."""
    spellings = {cwd, os.path.realpath(cwd)} if cwd else set()
    entries = sorted(_entries(config, cwd or window, [folder_name(path) for path in spellings]), reverse=True)
    if cursor is not None:
        if not (after := _CURSOR.fullmatch(cursor)):
            raise BridgeError("invalid_cursor", "That cursor is not one that session/list gave. List from the start.")
        entries = [entry for entry in entries if entry[:2] < (int(after[1]), after[2])]
    sessions: list[dict[str, object]] = []
    last = ""
    for activity, session_id, transcript in entries:
        opening = read_opening(transcript)
        if not opening or not opening.first_prompt:
            continue
        record = read_record(config.session_dir / session_id)
        project = record.cwd or opening.cwd
        if spellings and os.path.normcase(project) not in map(os.path.normcase, spellings):
            continue
        if len(sessions) == PAGE_SIZE:
            return {"sessions": sessions, "nextCursor": last}
        updated = datetime.fromtimestamp(activity / 1e9, UTC).isoformat(timespec="milliseconds")
        title = record.title or opening_title(opening)
        if window and project != window and os.path.isdir(project) and not os.path.samefile(project, window):
            title = f"[{os.path.basename(project) or project}] {title or ''}"
        sessions.append(
            {
                "sessionId": session_id,
                "cwd": cwd or project,
                "title": title,
                "updatedAt": updated.replace("+00:00", "Z"),
                "additionalDirectories": record.additional_directories,
            }
        )
        last = f"{activity}:{session_id}"
    return {"sessions": sessions}


def _entries(config: Config, cwd: str | None, projects: list[str]) -> list[_Entry]:
    transcripts = {session_id: str(file) for session_id, file in terminal_sessions(config, cwd)} if cwd else {}
    with suppress(FileNotFoundError):
        for name in filter(SESSION_ID.fullmatch, os.listdir(config.session_dir)):
            folder = f"{config.session_dir}{os.sep}{name}"
            # A session that has moved has an empty folder for its new project, beside the one with its transcript.
            if not projects or any(os.path.isdir(long_path(f"{folder}{os.sep}{project}")) for project in projects):
                if transcript := find_transcript(folder, name, projects) or find_transcript(folder, name):
                    transcripts[name] = transcript.path
            else:
                transcripts.pop(name, None)  # Loading that id would open ours.
    entries = []
    for session_id, path in transcripts.items():
        with suppress(OSError):
            entries.append((os.stat(path).st_mtime_ns, session_id, path))
    return entries
