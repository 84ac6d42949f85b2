"""A transcript is a tree, since undone turns stay in it. `rpi --export` would write out every branch."""

from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import Any

from msgspec import DecodeError
from msgspec.json import encode

from bridge.jsonrpc.framing import read_as
from bridge.rpi.transcripts import write_variant

Entry = dict[str, Any]


def only_branch(transcript: Path, leaf_id: str | None, reword: Callable[[str], str] | None, spare_folder: Path) -> Path:
    """A transcript of the entries that lead to `leaf_id`. `reword` is given the text that begins each prompt."""
    header, *lines = transcript.read_bytes().split(b"\n")
    entries: dict[str | None, Entry] = {}
    for text in lines:
        with suppress(DecodeError):
            line = read_as(Entry, text)
            if line.get("kind") == "entry":
                entries[line["id"]] = line
    branch = []
    while entry := entries.pop(leaf_id, None):
        branch.append(entry)
        leaf_id = entry.get("parentId")
    if not entries and not reword:
        return transcript
    kept, parent_id = [header], None
    for entry in reversed(branch):
        message = entry.get("message") or {}
        if reword and message.get("role") == "user":
            message["content"] = _reworded(message["content"], reword)
            if not message["content"]:
                continue
        kept.append(encode(entry | {"seq": len(kept), "parentId": parent_id}))
        parent_id = entry["id"]
    return write_variant(transcript, b"\n".join([*kept, b""]), spare_folder)


def _reworded(content: str | list[Entry], reword: Callable[[str], str]) -> str | list[Entry]:
    if isinstance(content, str):
        return reword(content)
    if not content or content[0].get("type") != "text":
        return content
    text = reword(content[0]["text"])
    return [content[0] | {"text": text}, *content[1:]] if text else content[1:]
