"""The `edit` tool."""

from msgspec import Struct

from bridge.tools.changing import CannotApply, change_file, check_encodable
from bridge.tools.edit_arguments import replacements
from bridge.tools.file_calls import Approver, CallFailed, no_such_file, parse_arguments, reporting_failure
from bridge.tools.files import Files, Snapshot
from bridge.tools.text.replace import DoesNotApply, apply_edits
from bridge.tools.tool import Arguments, ToolOutput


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

    async with files.turn_at(path, existing=True) as place:
        success = f"Successfully replaced {len(pairs)} block(s) in {path}."
        return await change_file(files, approver, place, path=path, work_out=work_out, success=success)
