"""What rpi forgets about a session. The format is in `spec/storage.md`."""

import logging
from pathlib import Path

from msgspec import DecodeError, Struct, json

from bridge.host.files import write_atomically
from bridge.jsonrpc.framing import read_as

log = logging.getLogger(__name__)

FORMAT_VERSION = 1
_FILE = "record.json"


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


def read_record(folder: Path) -> Record:
    """A missing or damaged record never blocks the history."""
    try:
        return read_as(Record, (folder / _FILE).read_bytes())
    except FileNotFoundError:
        return Record()
    except (OSError, DecodeError) as error:
        log.warning("ignoring %s: %s", folder / _FILE, error)
        return Record()


def write_record(folder: Path, record: Record) -> None:
    if record.version <= FORMAT_VERSION:  # A later release's record holds more than we could write back.
        write_atomically(folder / _FILE, json.encode(record) + b"\n")
