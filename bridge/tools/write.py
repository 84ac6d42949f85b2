"""The `write` tool."""

from msgspec import Struct

from bridge.tools.approver import Approver
from bridge.tools.changing import Result, RevealingFailure, change_file, check_encodable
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
    place = await files.locate(call.path, existing=False)
    # To replace a secret or a file outside always asks, with a diff. That is better than making the model read it.
    is_up_to_user = not approver.knowledge.has_seen(place) and not await approver.may_read(place)

    def work_out(before: FileState) -> Result:
        old = before.text or ""
        # UTF-16 with no mark can pass for UTF-8, but for its NUL bytes.
        if not forms.is_utf8(old) or ("\0" in old and "\0" not in call.content):
            raise RevealingFailure(
                f"{call.path} is not UTF-8 text, and no byte-order mark says what it is, so this would change its "
                "encoding. Nothing was written. Use edit for a change in ASCII. For any other, use bash, with iconv "
                "to keep the encoding."
            )
        text, success = _in_form_of(old, call.content), f"Successfully wrote to {call.path}"
        # The mode may let this call through unasked, and the user would not expect their work to go.
        if not is_up_to_user and (unread := approver.knowledge.lines_to_read(before, text)):
            raise RevealingFailure(
                f"{call.path} has text that you have not read as it is now, which may be the user's work. Nothing was "
                f"written. Call read with offset={unread.start + 1} and limit={len(unread)}, and keep what should "
                "stay when you write again. If read cannot show it all, use edit or bash."
            )
        if text != call.content:
            success += "\n\n[The file keeps its own line ends, encoding and byte-order mark. Use bash to change those.]"
        return Result(text, success)

    return await change_file(files, approver, place, call.path, work_out)


def _in_form_of(old: str, content: str) -> str:
    """The content with the old text's byte-order mark, and with its line ends unless the content has a CR.

    Models write LF and no mark out of habit, and no diff would show that every line had changed.
    """
    text = content if "\r" in content else forms.stored_like(old, forms.plain(content))
    return (forms.mark_of(old) or forms.mark_of(content)) + text.removeprefix(forms.BOM)
