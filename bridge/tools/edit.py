"""The `edit` tool."""

from contextlib import suppress

from msgspec import Struct, json

from bridge.tools.changing import CannotApply, change_file, check_encodable
from bridge.tools.file_calls import Approver, no_such_file
from bridge.tools.files import Files, Snapshot
from bridge.tools.text.replace import DoesNotApply, apply_edits
from bridge.tools.tool import Arguments, CallFailed, ToolOutput, parse_arguments, reporting_failure


class _Edit(Struct):
    path: str


@reporting_failure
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

    def work_out(before: Snapshot) -> str:
        if before.text is None:
            raise CannotApply(no_such_file(before.place.spelled))
        try:
            return apply_edits(before.text, pairs, path)
        except DoesNotApply as reason:
            raise CannotApply(str(reason)) from None

    place = await files.locate(path, existing=True)
    success = f"Successfully replaced {len(pairs)} block(s) in {path}."
    return await change_file(files, approver, place, path=path, work_out=work_out, success=success)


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
