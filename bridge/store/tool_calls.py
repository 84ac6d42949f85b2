"""What rpi does not store about a tool call, so that a replay shows it as it was. See `spec/storage.md`."""

import os
from contextlib import suppress
from pathlib import Path

from msgspec import DecodeError, Struct, json

from bridge.conversation.file_change import FileChange
from bridge.conversation.tool_call import Ending, ToolCall
from bridge.host.files import make_private_folder
from bridge.jsonrpc.framing import read_as
from bridge.store.folder import SessionFolder
from bridge.workspace.paths import Place


class _Change(Struct, rename="camel", omit_defaults=True):
    path: str
    old: str | None  # Keys of the folder's texts.
    new: str
    line: int = 1
    remark: str = ""


class Outcome(Struct, rename="camel", omit_defaults=True):
    place: str
    state: Ending
    remark: str = ""
    confined: bool = False
    link: tuple[str, str] | None = None  # The path that was given, and the file that it led to.
    changes: list[_Change] = []


def _file(folder: SessionFolder) -> Path:
    return folder.path / "texts" / "tool-calls-1.jsonl"


def is_worth_keeping(call: ToolCall) -> bool:
    is_link = call.file is not None and call.file.spelled != call.file.real
    return bool(call.place and (call.changes or call.confined or is_link or call.state == "rejected"))


def keep_outcome(folder: SessionFolder, call: ToolCall, state: Ending) -> None:
    """It blocks, and raises `OSError`."""
    changes = [
        _Change(
            change.path,
            None if change.old_text is None else folder.keep_text(change.old_text),
            folder.keep_text(change.new_text),
            change.first_line,
            change.remark,
        )
        for change in call.changes
    ]
    link = (call.file.spelled, call.file.real) if call.file else None
    outcome = Outcome(call.place or "", state, call.remark if state == "rejected" else "", call.confined, link, changes)
    make_private_folder(_file(folder).parent)
    with open(os.open(_file(folder), os.O_WRONLY | os.O_APPEND | os.O_CREAT, 0o600), "ab") as file:
        # The line break comes first, so that a line which a kill has cut short costs only itself.
        file.write(b"\n" + json.encode(outcome))


def read_outcomes(folder: SessionFolder) -> dict[str, Outcome]:
    """By place. It blocks."""
    outcomes = {}
    with suppress(OSError):
        for line in _file(folder).read_bytes().split(b"\n"):
            with suppress(DecodeError):
                outcome = read_as(Outcome, line)
                outcomes[outcome.place] = outcome
    return outcomes


def restore_outcome(folder: SessionFolder, call: ToolCall, outcome: Outcome) -> None:
    """It blocks. If a text is gone, the call keeps what rpi's own result says."""
    call.confined = outcome.confined
    call.file = Place(*outcome.link) if outcome.link else None
    if outcome.state == "rejected":
        call.state, call.remark, call.result = "rejected", outcome.remark, []
    changes = []
    for change in outcome.changes:
        old, new = folder.load_text(change.old or ""), folder.load_text(change.new)
        if new is None or (change.old and old is None):
            return
        changes.append(FileChange(change.path, old, new, change.line, change.remark))
    call.changes = changes
