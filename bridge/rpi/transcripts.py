"""What we need to know of rpi's session files. A replay does not read them; it asks rpi."""

import codecs
import os
import re
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

from msgspec import DecodeError, Struct
from msgspec.json import encode

from bridge.host.files import long_path, write_atomically
from bridge.jsonrpc.framing import read_as
from bridge.rpi.messages import Message, Usage, Wire


class _Line(Wire):
    kind: str = ""
    id: str = ""
    cwd: str = ""
    fact: str = ""
    name: str | None = None
    message: Message | None = None
    usage: Usage | None = None


class _Link(Wire):
    """A line's place in the tree."""

    kind: str = ""
    type: str = ""
    seq: int = 0
    id: str = ""
    parent_id: str | None = None
    lane: str | None = None
    leaf_id: str | None = None


class Opening(Struct, frozen=True):
    """What a transcript says before the first answer."""

    cwd: str
    name: str | None
    first_prompt: Message | None


_NAME_CHARS = 100  # A time, an id, and the endings of the files beside a transcript.
_STAND_IN = "00000000-0000-7000-8000-00000000f04c"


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
        with suppress(OSError), os.scandir(long_path(f"{session_folder}{os.sep}{project}", _NAME_CHARS)) as files:
            for file in files:
                if file.name.endswith(ending):
                    return file
    return None


def read_opening(transcript: str) -> Opening | None:
    """None if the file does not start with a header."""
    with suppress(OSError, DecodeError), open(transcript, "rb") as file:
        header = read_as(_Line, file.readline())
        if header.kind != "header":
            return None
        name = None
        for text in file:
            with suppress(DecodeError):
                line = read_as(_Line, text)
                if line.fact == "name":
                    name = line.name
                elif line.kind == "entry" and line.message:
                    line.message.entry_id = line.id
                    return Opening(header.cwd, name, line.message)
        return Opening(header.cwd, name, None)
    return None


def lock_file(transcript: str) -> str:
    """The rpi that has the transcript open holds a lock on this file."""
    return f"{transcript}.lock"


def is_unused(transcript: str) -> bool:
    """True only if every line is understood, and none can hold anything that was said."""
    with suppress(OSError, DecodeError), open(transcript, "rb") as file:
        return all(read_as(_Line, line).kind in ("header", "fact", "lane") for line in file)
    return False


def torn_bytes(transcript: str | Path) -> int:
    """How many bytes at the end are half a character. rpi drops a torn line, but only from a file that is all UTF-8."""
    with open(transcript, "rb") as file:
        file.seek(max(file.seek(0, os.SEEK_END) - 3, 0))
        tail = file.read()
    return len(tail) - codecs.utf_8_decode(tail, "ignore", False)[1]


def with_stand_in(transcript: bytes) -> bytes:
    """rpi refuses to fork unless the leaf is a message, so a compaction or an extension's entry gets one after it."""
    leaf, seq, messages = None, 0, set()
    for text in transcript.split(b"\n"):
        with suppress(DecodeError):
            line = read_as(_Link, text)
            seq = max(seq, line.seq)
            if line.kind == "entry" and line.type == "message":
                messages.add(line.id)
            if line.lane == "main" and line.kind in ("entry", "lane"):
                leaf = line.id if line.kind == "entry" else line.leaf_id
    if leaf is None or leaf in messages:
        return transcript
    place = {"kind": "entry", "lane": "main", "type": "message", "id": _STAND_IN, "seq": seq + 1, "parentId": leaf}
    message = {"kind": "user", "role": "user", "content": "(The conversation goes on from here.)", "timestamp": 0}
    return transcript + encode(place | {"timestamp": 0, "message": message}) + b"\n"


def fit_to_fork(transcript: Path, spare_folder: Path) -> Path:
    """The transcript itself if rpi's terminal can fork it, and otherwise a copy that it can."""
    stored = transcript.read_bytes()
    forkable = with_stand_in(stored)
    return transcript if forkable == stored else write_variant(transcript, forkable, spare_folder)


def write_variant(transcript: Path, data: bytes, spare_folder: Path) -> Path:
    """A file that rpi can open in place of the transcript."""
    for companion in transcript.parent.glob(f"{transcript.name}.*.jsonl"):  # Newer versions need these too.
        write_atomically(spare_folder / companion.name, companion.read_bytes())
    write_atomically(spare_folder / transcript.name, data)
    return spare_folder / transcript.name


def without_stand_in(fork: bytes) -> bytes:
    """The stand-in's lines become moves to the true leaf, so that the numbering has no gap."""
    lines, leaf = fork.split(b"\n"), None
    for place, text in enumerate(lines):
        if _STAND_IN.encode() in text:
            line = read_as(_Link, text)
            if _STAND_IN in (line.id, line.leaf_id):
                leaf = line.parent_id or leaf
                lines[place] = encode({"kind": "lane", "seq": line.seq, "lane": "main", "leafId": leaf})
    return b"\n".join(lines)


def compaction_cost(transcript: str, entry_id: str) -> float:
    """What the summary cost, which rpi stores but does not report."""
    with suppress(OSError, DecodeError), open(transcript, "rb") as file:
        for text in file:
            if entry_id.encode() in text and (line := read_as(_Line, text)).id == entry_id and line.usage:
                return line.usage.cost.total
    return 0.0
