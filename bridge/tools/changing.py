"""The one way in which a file is changed: work out the result, show it, and write exactly that or ask again."""

from collections.abc import Callable
from contextlib import suppress

from anyio.to_thread import run_sync

from bridge.tools.disk import ChangedMeanwhile
from bridge.tools.file_calls import Approver
from bridge.tools.files import Files, Snapshot
from bridge.tools.text import forms
from bridge.tools.text.comparison import Comparison
from bridge.tools.tool import CallFailed, ToolOutput
from bridge.tools.versions import Standing
from bridge.workspace.paths import Place

_MAX_ROUNDS = 4
_REMARKS = {
    Standing.UNSAVED: "This also saves your unsaved changes to the file.",
    Standing.MERGED: "This also saves your unsaved changes, together with the changes made on disk since.",
    Standing.UNCLEAR: "This changes the file on disk. The editor holds a different text, which is left as it is.",
}


class CannotApply(CallFailed):
    """The change could not be worked out. The message may tell of what the file holds."""


async def change_file(
    files: Files, approver: Approver, place: Place, *, path: str, work_out: Callable[[Snapshot], str], success: str
) -> ToolOutput:
    """`work_out` gives the new stored text, in a thread. `path` is the model's own spelling, for messages."""
    try:
        return await _change(files, approver, place, path, work_out, success)
    except CannotApply:
        if await approver.may_read(place):
            raise
        # Failures go unasked, so telling them apart would let the model probe a file that it may not read.
        raise CallFailed(f"Could not change {path}. Read it first: that asks the user, and shows why.") from None


async def _change(
    files: Files, approver: Approver, place: Place, path: str, work_out: Callable[[Snapshot], str], success: str
) -> ToolOutput:
    shown_path = files.workspace.for_editor(place.spelled)
    approved: tuple[str | None, bool] | None = None
    rounds = 0
    if files.workspace.is_remote(place.real):  # Even the look that the diff needs would log in to that server.
        await approver.approve_read(place)
    while True:
        before = await _look(files, place, path)
        if approved != (before.text, before.includes_unsaved):
            text = await run_sync(work_out, before)
            comparison = await run_sync(Comparison, before.text, text)
            remarks = [_REMARKS[before.standing]] if before.standing in _REMARKS else []
            if approved:
                remarks.insert(0, "The file changed while you were deciding, so this is a new diff.")
            change = await run_sync(comparison.for_user, shown_path, remarks)
            unsaved = await run_sync(forms.encode, before.text or "") if before.includes_unsaved else None
            await approver.approve_change(place, change, unsaved)
            approved = (before.text, before.includes_unsaved)
        else:
            with suppress(ChangedMeanwhile):
                after = await files.save(before, text)
                break
        if (rounds := rounds + 1) > _MAX_ROUNDS:
            raise CallFailed(f"{path} keeps changing, so nothing was written. Try again when it has settled.")

    notes = []
    if before.standing is Standing.UNCLEAR:
        notes.append("The editor holds a different text for this file, which may be unsaved work. Tell the user.")
    if after.includes_unsaved:
        notes.append("The editor has not saved the file, so commands still see its old text.")
    if after.text is not None and after.text != text:
        notes.append("The editor changed the text as it saved it, perhaps to format it. Read it before you edit it.")
        comparison = await run_sync(Comparison, before.text, after.text)
    return ToolOutput(
        ["\n\n".join([success, *(f"[{note}]" for note in notes)])],
        details=await run_sync(comparison.for_rpi, path),
        change=await run_sync(comparison.for_user, shown_path, []),
    )


async def _look(files: Files, place: Place, path: str) -> Snapshot:
    try:
        snapshot = await files.look(place, to_change=True)
    except CallFailed as failure:
        raise CannotApply(str(failure)) from None
    if snapshot.standing is Standing.CONFLICT:
        raise CannotApply(
            f"{path} has unsaved changes in the editor, and the same lines have changed on disk. Nothing was written. "
            "Ask the user to save or reload the file, then read it again."
        )
    return snapshot


def check_encodable(text: str) -> None:
    if not forms.is_utf8(text):
        raise CallFailed("invalid: The text holds half of a surrogate pair, which no file can store.")
