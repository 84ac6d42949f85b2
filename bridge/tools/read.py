"""The `read` tool."""

import base64
import io
import os
import re
import shlex
from contextlib import suppress
from functools import partial
from typing import Annotated, BinaryIO

import anyio.from_thread
from anyio.to_thread import run_sync
from msgspec import Meta, Struct

from bridge.rpi.content import Picture
from bridge.tools import disk
from bridge.tools.approver import Approver
from bridge.tools.buffer_history import BufferState
from bridge.tools.editor_route import MAX_EDITOR_BYTES
from bridge.tools.file_calls import failing_for, no_such_file
from bridge.tools.file_state import MAX_FILE_BYTES
from bridge.tools.files import Files
from bridge.tools.text import forms
from bridge.tools.tool import MAX_BYTES, MAX_LINES, Arguments, CallFailed, ToolOutput, format_size, parse_arguments
from bridge.workspace.paths import Place

_CHUNK_BYTES = 1024 * 1024
_HEAD_BYTES = 8192
_PICTURES = {
    "image/png": rb"\x89PNG\r\n\x1a\n",
    "image/jpeg": rb"\xff\xd8\xff",
    "image/gif": rb"GIF8[79]a",
    "image/webp": rb"RIFF....WEBP",
    "image/bmp": rb"BM.{12}[\x0c-\x7c]\0\0\0",
}
_NOTES = {
    BufferState.MERGED: "This joins the user's unsaved changes with changes made on disk since. Commands see the disk.",
    BufferState.CONFLICT: "This is the text on disk. The user has unsaved changes to the same lines, and must save or "
    "reload the file before you can change it.",
    BufferState.UNCLEAR: "The editor holds a different text for this path than the disk, which may be unsaved work.",
}


class _Read(Struct):
    path: str
    offset: Annotated[int, Meta(ge=0)] | None = None
    limit: Annotated[int, Meta(ge=0)] | None = None


async def read(arguments: Arguments, files: Files, approver: Approver) -> ToolOutput:
    call = parse_arguments("read", arguments, _Read)
    place = await files.locate(call.path, existing=True)
    await approver.approve_read(place)
    if output := await run_sync(_read_without_editor, place, call):
        return output
    state = await files.look(place)
    note = f"\n\n[{_NOTES[state.buffer]}]" if state.buffer in _NOTES else ""
    if (text := state.text) is None:
        raise CallFailed(no_such_file(place.spelled) + note)
    if state.encoding == forms.UTF_8 and "\0" in text[:_HEAD_BYTES]:  # It only began like UTF-16.
        raise _not_text(call, state.stamp.size if state.stamp else 0)
    page, shown = await run_sync(lambda: _page(io.BytesIO(forms.encode(text)), call))
    await run_sync(approver.knowledge.note_read, state, shown)
    return ToolOutput([page + note])


def _read_without_editor(place: Place, call: _Read) -> ToolOutput | None:
    """The result for a picture, a binary file or a large one. None for a file that must be loaded whole."""
    with failing_for(place.spelled), suppress(FileNotFoundError), disk.opened(place.real) as file:
        size, head = os.fstat(file.fileno()).st_size, file.read(_HEAD_BYTES)
        file.seek(0)
        if mime_type := _picture_type(head):
            if size > MAX_FILE_BYTES:
                raise CallFailed(f"{call.path} is over {MAX_FILE_BYTES >> 20} MiB. Make a smaller copy.")
            picture = Picture(base64.b64encode(file.read()).decode(), mime_type)
            return ToolOutput([f"Read image file [{mime_type}]", picture])
        if forms.marked_encoding(head) != forms.UTF_8:
            return None
        if b"\0" in head:
            raise _not_text(call, size)
        if size > MAX_EDITOR_BYTES:
            return ToolOutput([_page(file, call)[0]])
    return None


def _not_text(call: _Read, size: int) -> CallFailed:
    return CallFailed(
        f"{call.path} is neither UTF-8 text nor a picture: it holds NUL bytes, and is "
        f"{format_size(size)}. Examine or convert it with bash."
    )


def _picture_type(head: bytes) -> str | None:
    return next((mime_type for mime_type, start in _PICTURES.items() if re.match(start, head, re.DOTALL)), None)


def _scan(file: BinaryIO, skipped: int) -> tuple[str, int, int]:
    """More than a page of the text after `skipped` lines, the size of its first line, and the file's count of lines.

    As in rpi, the empty text after a last line end counts as a line.
    """
    window, first_size, first_ended, line_ends = b"", 0, False, 0
    for chunk in iter(partial(file.read, _CHUNK_BYTES), b""):
        anyio.from_thread.check_cancelled()
        to_skip = skipped - line_ends
        line_ends += chunk.count(b"\n")
        if line_ends < skipped:
            continue
        rest = chunk.split(b"\n", to_skip)[-1] if to_skip > 0 else chunk
        window += rest[: 2 * MAX_BYTES - len(window)]
        if not first_ended:
            line, end, _ = rest.partition(b"\n")
            first_size, first_ended = first_size + len(line), bool(end)
    return forms.printable(forms.decode(window)), first_size, line_ends + 1


def _page(file: BinaryIO, call: _Read) -> tuple[str, range]:
    """The lines that the call asks for, as many as fit, with rpi's words for where to go on. Also their indexes."""
    first = call.offset or 1
    window, first_size, total = _scan(file, first - 1)
    if first > total:
        raise CallFailed(f"Offset {first} is beyond end of file ({total} lines total)")
    lines = window.split("\n")[: min(total, call.limit) if call.limit is not None else None]
    text = "\n".join(lines)
    counted = text.removesuffix("\n").split("\n")
    if len(counted) <= MAX_LINES and len(text.encode()) <= MAX_BYTES:
        following = first + len(lines)
        if following <= total:
            text += f"\n\n[{total - following + 1} more lines in file. Use offset={following} to continue.]"
        return text, range(first - 1, following - 1)

    shown, size = [], -1  # No line end comes before the first line.
    for line in counted[:MAX_LINES]:
        size += len(line.encode()) + 1
        if size > MAX_BYTES:
            break
        shown.append(line)
    limit = format_size(MAX_BYTES)
    if not shown:
        return (
            f"[Line {first} is {format_size(first_size)}, exceeds {limit} limit. "
            f"Use bash: sed -n '{first}p' {shlex.quote(call.path)} | head -c {MAX_BYTES}]"
        ), range(0)
    following = first + len(shown)
    reason = "" if len(shown) == MAX_LINES else f" ({limit} limit)"
    hint = f"[Showing lines {first}-{following - 1} of {total}{reason}. Use offset={following} to continue.]"
    return "\n".join([*shown, "", hint]), range(first - 1, following - 1)
