"""What rpi does not store about a tool call, so that a replay shows it as it was. See `spec/storage.md`."""

from contextlib import suppress
from pathlib import Path
from typing import Any, cast

from msgspec import DecodeError, Struct, json

from bridge.conversation.file_change import FileChange
from bridge.conversation.output import read_ending
from bridge.conversation.tool_call import Ending, ToolCall
from bridge.host.files import append
from bridge.jsonrpc.framing import read_as
from bridge.rpi.content import Part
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


class _Step(Struct, rename="camel", omit_defaults=True):
    """No transcript holds a sub-agent's call, so this has the rest of it."""

    index: int
    id: str  # Without its parent's.
    name: str
    texts: str  # The key of its `_StepTexts`.
    asked: bool = False


class _StepTexts(Struct):
    arguments: Any = None
    result: list[Part] = []


class Outcome(Struct, rename="camel", omit_defaults=True):
    place: str
    state: Ending
    remark: str = ""
    confined: bool = False
    link: tuple[str, str] | None = None  # The path that was given, and the file that it led to.
    changes: list[_Change] = []
    printed: str | None = None  # The key of a command's output, if rpi's result does not give just what was shown.
    exit_code: int | None = None
    step: _Step | None = None  # Then it is not about the call at `place`, but about a step of that call.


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
    outcome = _outcome_of(folder, call, call.place or "")
    if _hides_ending(call, result):
        outcome.printed, outcome.exit_code = folder.keep_text(call.printed), call.exit_code
    _append(folder, outcome)


def keep_step(folder: SessionFolder, parent: ToolCall, step: ToolCall) -> None:
    """The same for a sub-agent's call."""
    outcome = _outcome_of(folder, step, parent.place or "")
    result: list[Part] = [step.printed] if step.printed else step.result
    texts = folder.keep_text(json.encode(_StepTexts(step.arguments, result if step.stands_out else [])).decode())
    outcome.step = _Step(
        parent.steps.index(step), step.id.removeprefix(parent.id), step.name, texts, step.was_asked_about
    )
    outcome.exit_code = step.exit_code
    _append(folder, outcome)


def _outcome_of(folder: SessionFolder, call: ToolCall, place: str) -> Outcome:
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
    return Outcome(place, cast(Ending, call.state), call.remark, call.confined, link, changes)


def _append(folder: SessionFolder, outcome: Outcome) -> None:
    # The line break comes first, so that a line which a kill has cut short costs only itself.
    append(_file(folder), b"\n" + json.encode(outcome))


def read_outcomes(folder: SessionFolder) -> dict[str, list[Outcome]]:
    """By place. It blocks."""
    outcomes: dict[str, list[Outcome]] = {}
    with suppress(OSError):
        for line in _file(folder).read_bytes().split(b"\n"):
            with suppress(DecodeError):
                outcome = read_as(Outcome, line)
                outcomes.setdefault(outcome.place, []).append(outcome)
    return outcomes


def restore_outcomes(folder: SessionFolder, call: ToolCall, outcomes: list[Outcome]) -> None:
    """It blocks. If a text is gone, the call keeps what rpi's own result says."""
    for outcome in sorted(outcomes, key=lambda each: each.step.index if each.step else 0):
        _restore(folder, _restore_step(folder, call, outcome, outcome.step) if outcome.step else call, outcome)


def _restore_step(folder: SessionFolder, parent: ToolCall, outcome: Outcome, stored: _Step) -> ToolCall:
    parent.adopt(step := ToolCall(parent.id + stored.id, stored.name))
    step.end(outcome.state, outcome.remark)
    step.exit_code, step.was_asked_about = outcome.exit_code, stored.asked
    with suppress(DecodeError):
        texts = read_as(_StepTexts, (folder.load_text(stored.texts) or "").encode())
        step.arguments, step.result = texts.arguments, texts.result
    return step


def _restore(folder: SessionFolder, call: ToolCall, outcome: Outcome) -> None:
    call.confined = outcome.confined
    call.file = Place(*outcome.link) if outcome.link else None
    if outcome.state in _UNFINISHED and not outcome.step:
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
