"""`read`, `write` and `edit` as the model is told of them. The names, arguments and limits are rpi's."""

from typing import Any

from bridge.rpi.content import Definition
from bridge.tools.tool import MAX_BYTES, MAX_LINES, object_schema


def _field(kind: str, description: str) -> dict[str, Any]:
    return {"type": kind, "description": description}


_PATH = _field("string", "The file's path, absolute or relative to the working directory.")
_REPLACEMENT = object_schema(
    {
        "oldText": _field("string", "Text that occurs exactly once in the file, with its whitespace."),
        "newText": _field("string", "The text to put in its place."),
    }
)
# rpi checks a call against this schema before we see it. Its own `edit` also takes one replacement alone, a list in a
# string, and `oldText` beside `path`. Models do send those, so the schema must let them through.
_EDITS = {
    "description": "Required: a list of one or more replacements.",
    "anyOf": [{"type": "array", "items": _REPLACEMENT}, _REPLACEMENT, {"type": "string"}],
}

READ = Definition(
    "read",
    "Read a text file, or look at a picture (JPEG, PNG, GIF, WebP or BMP). One call gives at most "
    f"{MAX_LINES} lines or {MAX_BYTES // 1024}KB of text, and then says which offset to go on from.",
    object_schema(
        {"path": _PATH},
        {
            "offset": _field("integer", "The first line to give. Lines count from 1."),
            "limit": _field("integer", "The most lines to give."),
        },
    ),
    snippet="Read a text file or look at a picture",
)
WRITE = Definition(
    "write",
    "Create a file, with any folders that it needs, or replace all of a file's text. "
    "Read a file before you replace it. To change part of a file, use edit.",
    object_schema({"path": _PATH, "content": _field("string", "The whole text of the file.")}),
    snippet="Create a file, or replace all of its text",
)
EDIT = Definition(
    "edit",
    "Replace pieces of text in one file. Read the file first, and copy each oldText from what you read, with enough "
    "lines around it to occur only once. Every oldText is looked for in the file as it was before this call, so "
    "they must not overlap: make one replacement of changes that touch. If any replacement fails, none is made; "
    "read that part of the file again before you retry.",
    object_schema({"path": _PATH}, {"edits": _EDITS}),
    snippet="Replace pieces of text in a file",
)
FILE_TOOLS = (READ, WRITE, EDIT)
