"""Our own words, set apart from the model's: to the user, and to the model."""

from bridge.acp.updates import Compaction, CompactionStatus, MessageChunk, Notice, Text, Update
from bridge.editor.client import Client
from bridge.markdown import literal, one_line
from bridge.rpi.events import Retry

_OPEN, _CLOSE = "<editor-note>", "</editor-note>"
ABANDONED = "The text above was cut off, and is not part of the answer."

_COMPACTION = {"in_progress": "Compacting the conversation…", "completed": "The conversation was compacted."}


def aside(text: str, message_id: str, detail: str = "") -> MessageChunk:
    words = " ".join(literal(part) for part in (text, detail) if part)
    return MessageChunk(Text(f"\n\n> **Note:** {words}\n\n"), message_id)


def notice(client: Client, text: str, message_id: str, detail: str = "") -> Update:
    detail = one_line(detail, 600)
    return Notice("warning", one_line(text, 600), detail or None) if client.notices else aside(text, message_id, detail)


def retrying(event: Retry) -> str:
    return f"The model failed. Trying again in {event.delay_ms / 1000:g} s ({event.attempt} of {event.max_retries})."


def compaction(client: Client, compaction_id: str, status: CompactionStatus, error: str | None = None) -> list[Update]:
    if client.compaction:
        return [Compaction(compaction_id, status, error)]
    return [aside(_COMPACTION[status], f"{compaction_id}-{status}")] if status in _COMPACTION else []


def to_model(note: str) -> str:
    return f"{_OPEN}\n{note.replace(_CLOSE, ' ')}\n{_CLOSE}"


def without_notes(text: str) -> str:
    """Our notes only ever lead a message."""
    if text.startswith(_OPEN) and (end := text.find(_CLOSE)) >= 0:
        return text[end + len(_CLOSE) :].removeprefix("\n")
    return text
