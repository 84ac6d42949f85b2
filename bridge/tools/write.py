"""The `write` tool."""

from msgspec import Struct
from msgspec.structs import replace

from bridge.tools.changing import CannotApply, change_file, check_encodable
from bridge.tools.file_calls import Approver
from bridge.tools.files import Files, Snapshot
from bridge.tools.text import forms
from bridge.tools.tool import Arguments, ToolOutput, parse_arguments, reporting_failure


class _Write(Struct):
    path: str
    content: str


@reporting_failure
async def write(arguments: Arguments, files: Files, approver: Approver) -> ToolOutput:
    call = parse_arguments("write", arguments, _Write)
    check_encodable(call.content)
    text = call.content

    def work_out(before: Snapshot) -> str:
        nonlocal text
        # The mode may let this call through unasked, and the user would not expect their typing to go.
        if files.has_unread_work(before):
            raise CannotApply(
                f"{call.path} has unsaved changes in the editor that you have not read. Nothing was written. "
                "Read the file, and keep the user's changes."
            )
        if "\ufffd" in call.content and not forms.is_utf8(before.text or ""):
            raise CannotApply(
                f"{call.path} is not UTF-8, and this would replace the characters that `read` could not show. Use edit."
            )
        text = _in_form_of(before.text or "", call.content)
        return text

    place = await files.locate(call.path, existing=False)
    success = f"Successfully wrote to {call.path}"
    output = await change_file(files, approver, place, path=call.path, work_out=work_out, success=success)
    if text == call.content:
        return output
    note = "[The file keeps its own line ends and byte-order mark. Use bash to change those.]"
    return replace(output, parts=[f"{output.parts[0]}\n\n{note}"])


def _in_form_of(old: str, content: str) -> str:
    """Models write LF and no byte-order mark out of habit, and no diff would show that every line had changed."""
    if "\r" in content or "\0" in old:
        return content
    text = forms.stored_like(old, forms.plain(content))
    return text if forms.mark_of(text) else forms.mark_of(content) + text
