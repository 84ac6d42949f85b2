"""What rpi forgets about a session. The format is in `spec/storage.md`."""

import logging
from collections.abc import Mapping
from pathlib import Path

from msgspec import DecodeError, Struct, ValidationError, json, structs

from bridge.errors import BridgeError
from bridge.host.files import write_atomically
from bridge.host.locks import locked
from bridge.jsonrpc.framing import read_as
from bridge.markdown import one_line

log = logging.getLogger(__name__)

FORMAT_VERSION = 1
_FILE = "record.json"
_LOCK_WAIT_S = 5
_MAX_TITLE_CHARS = 500


class _Versioned(Struct):
    version: int = FORMAT_VERSION


class Record(Struct, frozen=True, rename="camel"):
    version: int = FORMAT_VERSION
    title: str | None = None
    model: str | None = None
    thinking_level: str | None = None
    mode: str = "ask"
    told_to_plan: bool = False
    editor_files: bool = True
    cost: float = 0.0
    additional_directories: tuple[str, ...] = ()
    tool_titles: dict[str, str] = {}
    last_job: int = 0
    job_notes: dict[int, str] = {}  # For each job whose end the model has not heard of, what it is to be told.
    cwd: str | None = None  # Only after a move: the transcript names the folder in which the session began.
    from_terminal: bool = False  # The history may have come with a clone, so nothing in it grants anything.


def read_record(folder: Path, default: Record | None = None) -> Record:
    """A missing or damaged record never blocks the history."""
    try:
        data = (folder / _FILE).read_bytes()
        try:
            return read_as(Record, data)
        except ValidationError:  # A later release may have changed a field's type. Its version must still be seen.
            version = read_as(_Versioned, data).version
            if version <= FORMAT_VERSION:
                raise
            return structs.replace(default or Record(), version=version)
    except FileNotFoundError:
        pass
    except (OSError, DecodeError) as error:
        log.warning("ignoring %s: %s", folder / _FILE, error)
    return default or Record()


def merge_record(folder: Path, known: Record, changes: Mapping[str, object]) -> Record:
    """Write `changes` over what is on disk now, so that another process's changes to other fields stand."""
    with locked(folder / ".record.lock", _LOCK_WAIT_S):
        record = read_record(folder, known)
        record = structs.replace(
            known if record.version > FORMAT_VERSION else record, version=record.version, **changes
        )
        write_record(folder, record)
    return record


def write_record(folder: Path, record: Record) -> None:
    if record.version <= FORMAT_VERSION:  # A later release's record holds more than we could write back.
        write_atomically(folder / _FILE, json.encode(record) + b"\n")


def clean_title(title: str) -> str:
    if not (line := one_line(title, _MAX_TITLE_CHARS)):
        raise BridgeError("invalid_params", "A title cannot be blank.")
    return line
