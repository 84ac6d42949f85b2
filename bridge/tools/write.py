"""The `write` tool."""

from msgspec import Struct

from bridge.tools.changing import Result, RevealingFailure, change_file, check_encodable
from bridge.tools.file_calls import Approver
from bridge.tools.file_state import FileState
from bridge.tools.files import Files
from bridge.tools.text import forms
from bridge.tools.tool import Arguments, ToolOutput, parse_arguments


class _Write(Struct):
    path: str
    content: str


async def write(arguments: Arguments, files: Files, approver: Approver) -> ToolOutput:
    call = parse_arguments("write", arguments, _Write)
    check_encodable(call.content)

    def work_out(before: FileState) -> Result:
        # The mode may let this call through unasked, and the user would not expect their typing to go.
        if files.has_unread_work(before):
            raise RevealingFailure(
                f"{call.path} has unsaved changes in the editor that you have not read. Nothing was written. "
                "Read the file, and keep the user's changes."
            )
        if "\ufffd" in call.content and not forms.is_utf8(before.text or ""):
            raise RevealingFailure(
                f"{call.path} is not UTF-8, and this would replace the characters that `read` could not show. Use edit."
            )
        text, success = _in_form_of(before.text or "", call.content), f"Successfully wrote to {call.path}"
        if text != call.content:
            success += "\n\n[The file keeps its own line ends and byte-order mark. Use bash to change those.]"
        return Result(text, success)

    return await change_file(files, approver, await files.locate(call.path, existing=False), call.path, work_out)


def _in_form_of(old: str, content: str) -> str:
    """The content with the old text's byte-order mark, and with its line ends unless the content has a CR.

    Models write LF and no mark out of habit, and no diff would show that every line had changed.
    """
    if "\0" in old:
        return content
    text = content if "\r" in content else forms.stored_like(old, forms.plain(content))
    return (forms.mark_of(old) or forms.mark_of(content)) + text.removeprefix(forms.BOM)
