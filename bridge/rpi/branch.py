"""A transcript is a tree, since undone turns stay in it. `rpi --export` would write out every branch."""

from contextlib import suppress
from pathlib import Path
from typing import Any

from msgspec import DecodeError
from msgspec.json import decode, encode

from bridge.host.files import write_atomically


def only_branch(transcript: Path, leaf_id: str | None, spare_folder: Path) -> Path:
    """The transcript itself if all its entries lead to `leaf_id`, and otherwise a copy with those that do."""
    header, *lines = transcript.read_bytes().split(b"\n")
    entries: dict[str | None, dict[str, Any]] = {}
    for text in lines:
        with suppress(DecodeError):
            line = decode(text, type=dict[str, Any])
            if line.get("kind") == "entry":
                entries[line["id"]] = line
    branch = []
    while entry := entries.pop(leaf_id, None):
        branch.append(entry)
        leaf_id = entry.get("parentId")
    if not entries:
        return transcript
    renumbered = [encode(entry | {"seq": seq}) for seq, entry in enumerate(reversed(branch), 1)]
    write_atomically(spare_folder / transcript.name, b"\n".join([header, *renumbered, b""]))
    return spare_folder / transcript.name
