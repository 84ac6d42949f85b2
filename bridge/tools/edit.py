"""The `edit` tool."""

from contextlib import suppress

from msgspec import Struct, json

from bridge.tools.approver import Approver
from bridge.tools.changing import Result, RevealingFailure, change_file, check_encodable
from bridge.tools.file_calls import no_such_file
from bridge.tools.file_state import FileState
from bridge.tools.files import Files
from bridge.tools.text.replace import DoesNotApply, apply_edits
from bridge.tools.tool import Arguments, CallFailed, ToolOutput, parse_arguments


class _Edit(Struct):
    path: str


async def edit(arguments: Arguments, files: Files, approver: Approver) -> ToolOutput:
    path = parse_arguments("edit", arguments, _Edit).path
    pairs = replacements(arguments)
    if not pairs:
        raise CallFailed(
            "Edit tool input is invalid. edits must contain at least one replacement. "
            "Each needs the strings oldText and newText."
        )
    for _, new in pairs:
        check_encodable(new)

    def work_out(before: FileState) -> Result:
        if before.text is None:
            raise RevealingFailure(no_such_file(before.place.spelled))
        try:
            text = apply_edits(before.text, pairs, path)
        except DoesNotApply as reason:
            raise RevealingFailure(str(reason)) from None
        return Result(text, f"Successfully replaced {len(pairs)} block(s) in {path}.")

    return await change_file(files, approver, await files.locate(path, existing=True), path, work_out)


def replacements(arguments: Arguments) -> list[tuple[str, str]]:
    """The (old, new) pairs, from any of the shapes that rpi takes. One malformed pair spoils them all."""
    edits = arguments.get("edits") or []
    if isinstance(edits, str):
        with suppress(ValueError, RecursionError):
            edits = json.decode(edits)
    edits = edits if isinstance(edits, list) else [edits]
    if arguments.get("oldText") is not None or arguments.get("newText") is not None:
        edits = [*edits, arguments]
    pairs = []
    for edit in edits:
        match edit:
            case {"oldText": str(old), "newText": str(new)}:
                pairs.append((old, new))
            case _:
                return []
    return pairs
