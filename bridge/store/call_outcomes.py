"""What rpi does not store about a tool call, so that a replay shows it as it was. See `spec/storage.md`."""

import os
from contextlib import suppress
from pathlib import Path
from typing import cast

from msgspec import DecodeError, Struct, json

from bridge.conversation.file_change import FileChange
from bridge.conversation.output import read_ending
from bridge.conversation.tool_call import Ending, ToolCall
from bridge.host.files import make_private_folder
from bridge.jsonrpc.framing import read_as
from bridge.rpi.messages import ToolResult
from bridge.store.folder import SessionFolder
from bridge.workspace.paths import Place

_UNFINISHED = ("rejected", "cancelled")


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
    printed: str | None = None  # The key of a command's output, if rpi's result does not give just what was shown.
    exit_code: int | None = None


def _file(folder: SessionFolder) -> Path:
    return folder.path / "texts" / "tool-calls-1.jsonl"


def is_worth_keeping(call: ToolCall, result: str) -> bool:
    """`result` is the text that the model gets."""
    is_link = call.file is not None and call.file.spelled != call.file.real
    has_more = call.changes or call.confined or is_link or call.state in _UNFINISHED or _hides_ending(call, result)
    return bool(call.place and has_more)


def _hides_ending(call: ToolCall, result: str) -> bool:
    """A command's result has notes for the model, and the command's own output can look like them or like a status."""
    if not call.is_command or not call.run_by_bridge:
        return False
    read = read_ending(ToolResult(result), failed=call.state != "done")
    return (read.output, read.remarks, read.exit_code) != (call.printed, call.remark, call.exit_code)


def keep_outcome(folder: SessionFolder, call: ToolCall, result: str) -> None:
    """For a call that has ended. It blocks, and raises `OSError`."""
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
    outcome = Outcome(call.place or "", cast(Ending, call.state), call.remark, call.confined, link, changes)
    if _hides_ending(call, result):
        outcome.printed, outcome.exit_code = folder.keep_text(call.printed), call.exit_code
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
    if outcome.state in _UNFINISHED:
        call.state, call.remark, call.result = outcome.state, outcome.remark, []
    if (printed := folder.load_text(outcome.printed or "")) is not None:
        call.result, call.remark, call.exit_code = [printed], outcome.remark, outcome.exit_code
    changes = []
    for change in outcome.changes:
        old, new = folder.load_text(change.old or ""), folder.load_text(change.new)
        if new is None or (change.old and old is None):
            return
        changes.append(FileChange(change.path, old, new, change.line, change.remark))
    call.changes = changes
