"""The one way in which a file is changed: work out the result, show it, and write exactly that or ask again."""

from collections.abc import Callable
from contextlib import suppress
from typing import NamedTuple

from anyio.to_thread import run_sync

from bridge.tools.approver import Approver
from bridge.tools.buffer_history import BufferState
from bridge.tools.file_state import FileState
from bridge.tools.files import Files
from bridge.tools.text import forms
from bridge.tools.text.comparison import Comparison
from bridge.tools.tool import CallFailed, ToolOutput
from bridge.workspace.paths import Place
from bridge.workspace.replacing import ChangedMeanwhile

_MAX_LOOKS = 5  # One to propose the change, one to make it, and three more for a file that changes meanwhile.
_REMARKS = {
    BufferState.UNSAVED: "This also saves your unsaved changes to the file.",
    BufferState.MERGED: "This also saves your unsaved changes, together with the changes made on disk since.",
    BufferState.UNCLEAR: "This changes the file on disk. The editor holds a different text, which is left as it is.",
}


class RevealingFailure(CallFailed):
    """The change could not be worked out, and the message may tell of what the file holds."""


class Result(NamedTuple):
    """What a tool would make of a file."""

    text: str  # In the stored form.
    success: str  # What the model reads once that is written.


class _Proposal(NamedTuple):
    before: FileState
    result: Result
    comparison: Comparison

    def still_fits(self, now: FileState) -> bool:
        return (now.text, now.includes_unsaved) == (self.before.text, self.before.includes_unsaved)


async def change_file(
    files: Files, approver: Approver, place: Place, path: str, work_out: Callable[[FileState], Result]
) -> ToolOutput:
    """`work_out` is called in a thread. `path` is the model's own spelling, for messages."""
    if files.workspace.is_remote(place.real):  # Even the look that the diff needs would log in to that server.
        await approver.approve_read(place)
    async with files.turn_to_change(place):
        return await _change(files, approver, place, path, work_out)


async def _change(
    files: Files, approver: Approver, place: Place, path: str, work_out: Callable[[FileState], Result]
) -> ToolOutput:
    approved: _Proposal | None = None
    try:
        for _ in range(_MAX_LOOKS):
            now = await _look(files, place, path)
            if approved and approved.still_fits(now):
                with suppress(ChangedMeanwhile):
                    return await _carry_out(files, approver, approved._replace(before=now), path)
            else:
                result = await run_sync(work_out, now)
                proposal = _Proposal(now, result, await run_sync(Comparison, now.text, result.text))
                await _get_approval(files, approver, proposal, again=approved is not None)
                approved = proposal
    except RevealingFailure:
        if await approver.may_read(place):
            raise
        # Failures go unasked, so telling them apart would let the model probe a file that it may not read.
        raise CallFailed(f"Could not change {path}. Read it first: that asks the user, and shows why.") from None
    raise CallFailed(f"{path} keeps changing, so nothing was written. Try again when it has settled.")


def check_encodable(text: str) -> None:
    if not forms.is_utf8(text):
        raise CallFailed("invalid: The text holds half of a surrogate pair, which no file can store.")


async def _look(files: Files, place: Place, path: str) -> FileState:
    try:
        state = await files.look(place, to_change=True)
    except CallFailed as failure:
        raise RevealingFailure(str(failure)) from None
    if state.buffer is BufferState.CONFLICT:
        raise RevealingFailure(
            f"{path} has unsaved changes in the editor, and the same lines have changed on disk. Nothing was written. "
            "Ask the user to save or reload the file, then read it again."
        )
    return state


async def _get_approval(files: Files, approver: Approver, proposal: _Proposal, *, again: bool) -> None:
    before = proposal.before
    remarks = ["The file changed while you were deciding, so this is a new diff."] if again else []
    if before.buffer in _REMARKS:
        remarks.append(_REMARKS[before.buffer])
    if before.may_drop_lines:
        remarks.append("The file on disk has lines that the editor's text lacks, so a copy of it will be kept.")
    change = await run_sync(proposal.comparison.for_user, files.workspace.for_editor(before.place.spelled), remarks)
    unsaved = await run_sync(forms.encode, before.text or "") if before.includes_unsaved else None
    await approver.approve_change(before.place, change, unsaved)


async def _carry_out(files: Files, approver: Approver, proposal: _Proposal, path: str) -> ToolOutput:
    before, result, comparison = proposal
    remarks = []  # For the user and the model.
    if before.may_drop_lines:  # An undo goes back to the editor's text, so it would not bring those lines back.
        copy = await approver.keep_copy(before.place, await run_sync(forms.encode, before.on_disk or ""))
        remarks.append(f"Unsaved text replaced the file on disk, which is kept in {copy} until this thread is deleted.")
    after = await files.save(before, result.text)
    await run_sync(approver.knowledge.note_change, before, result.text, after.text or "")

    notes = [*remarks]
    if before.buffer is BufferState.UNCLEAR:
        notes.append("The editor holds a different text for this file, which may be unsaved work. Tell the user.")
    if after.includes_unsaved:
        notes.append("The editor has not saved the file, so commands still see its old text.")
    if after.text is not None and after.text != result.text:
        notes.append("The editor changed the text as it saved it, perhaps to format it. Read it before you edit it.")
        remarks.append("The editor changed more as it saved the file, by its settings for saving. The diff shows all.")
        comparison = await run_sync(Comparison, before.text, after.text)
    if after.missed_review:
        remarks.append("This went straight to disk, so Reject does not cover it. /undo does.")
    return ToolOutput(
        ["\n\n".join([result.success, *(f"[{note}]" for note in notes)])],
        details=await run_sync(comparison.for_rpi, path),
        change=await run_sync(comparison.for_user, files.workspace.for_editor(before.place.spelled), remarks),
    )
