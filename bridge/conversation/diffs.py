"""Diffs for a change that the bridge did not make, and so has no texts of: rpi's own tools give only a patch."""

import re

from bridge.conversation.file_change import FileChange
from bridge.conversation.tool_call import ToolCall
from bridge.rpi.messages import ToolResult
from bridge.rpi.tool_names import as_object, text_argument
from bridge.workspace.paths import Workspace

_LINE = re.compile(r"[^\n]*\n|[^\n]+")  # Not `splitlines`: a form feed does not end a line in a patch.


def from_result(call: ToolCall, result: ToolResult, workspace: Workspace) -> list[FileChange]:
    path = workspace.for_editor(workspace.resolve(text_argument(call.arguments, "path")))
    if call.name == "write":
        return [FileChange(path, None, text_argument(call.arguments, "content"))]
    patch, line = result.detail("patch"), result.detail("first_changed_line")
    pairs = hunks(patch) if isinstance(patch, str) else _replacements(call.arguments)
    return [FileChange(path, old, new, line if isinstance(line, int) else 1) for old, new in pairs]


def hunks(patch: str) -> list[tuple[str, str]]:
    """The old and the new text of each."""
    found: list[tuple[list[str], list[str]]] = []
    sides: tuple[list[str], ...] = ()
    for line in _LINE.findall(patch):
        if line.startswith("@@ "):
            found.append(([], []))
        elif found and line[0] == "\\":  # "No newline at end of file", about the line before.
            for side in sides:
                side[-1] = side[-1].removesuffix("\n")
        elif found:
            sides = {"-": found[-1][:1], "+": found[-1][1:]}.get(line[0], found[-1])
            for side in sides:
                side.append(line[1:])
    return [("".join(old), "".join(new)) for old, new in found]


def _replacements(arguments: object) -> list[tuple[str, str]]:
    edits = as_object(arguments).get("edits")
    pairs = edits if isinstance(edits, list) else [arguments]
    return [(text_argument(pair, "oldText"), text_argument(pair, "newText")) for pair in pairs]
