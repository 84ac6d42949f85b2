"""rpi's session files. We read them only to find and list sessions, and never write one."""

import os
import re
import sys
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass

from msgspec import DecodeError
from msgspec.json import Decoder

from bridge.jsonrpc.framing import decode
from bridge.rpi.messages import Message, Wire


class _Line(Wire):
    kind: str = ""
    id: str = ""
    cwd: str = ""
    fact: str = ""
    name: str | None = None
    message: Message | None = None


@dataclass(frozen=True)
class Opening:
    """What a transcript says before the first answer."""

    cwd: str
    name: str | None
    first_prompt: Message | None


_decoder = Decoder(_Line)


def folder_name(cwd: str) -> str:
    """The folder in which rpi keeps a project's transcripts."""
    return "--" + re.sub(r"[/\\:]", "-", re.sub(r"^[/\\]", "", cwd)) + "--"


def find_transcript(session_folder: str, session_id: str, projects: Sequence[str] = ()) -> os.DirEntry[str] | None:
    """Look in the folders named by `projects`, or else in all. Newer versions keep other `.jsonl` files there too."""
    ending = f"_{session_id}.jsonl"
    try:
        projects = projects or [name for name in os.listdir(session_folder) if name.startswith("--")]
    except OSError:
        return None
    for project in projects:
        with suppress(OSError), os.scandir(f"{session_folder}{os.sep}{project}") as files:
            for file in files:
                if file.name.endswith(ending):
                    return file
    return None


def read_opening(transcript: str) -> Opening | None:
    """None if the file does not start with a header."""
    with suppress(OSError, DecodeError), open(transcript, "rb") as file:
        header = decode(_decoder, file.readline())
        if header.kind != "header":
            return None
        name = None
        for text in file:
            with suppress(DecodeError):
                line = decode(_decoder, text)
                if line.fact == "name":
                    name = line.name
                elif line.kind == "entry" and line.message:
                    line.message.entry_id = line.id
                    return Opening(header.cwd, name, line.message)
        return Opening(header.cwd, name, None)
    return None


def is_held(transcript: str) -> bool:
    """Whether an rpi has it open. The lock file itself stays behind, and means nothing."""
    try:
        with open(f"{transcript}.lock", "rb") as lock:
            if sys.platform == "win32":
                import msvcrt

                msvcrt.locking(lock.fileno(), msvcrt.LK_NBLCK, 1)
            else:
                import fcntl

                fcntl.flock(lock, fcntl.LOCK_SH | fcntl.LOCK_NB)
    except (BlockingIOError, PermissionError):
        return True
    except FileNotFoundError:
        pass
    return False
