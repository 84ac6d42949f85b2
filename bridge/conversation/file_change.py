"""A change to one file, as the user is shown it."""

import re

from msgspec import Struct

from bridge.rpi.messages import ToolResult
from bridge.rpi.tool_names import as_object, text_argument
from bridge.workspace.paths import Workspace

DELETED = "The file was deleted."
_LINE = re.compile(r"[^\n]*\n|[^\n]+")  # Not `splitlines`: a form feed does not end a line in a patch.


class FileChange(Struct, frozen=True):
    """The texts are for showing: no byte-order mark, LF line ends. They are the whole file unless `remark` says not."""

    path: str  # Absolute, as the editor spells it.
    old_text: str | None  # None for a new file.
    new_text: str
    first_line: int = 1
    remark: str = ""  # Plain text: what the diff cannot show, such as that the file is too large or is not text.

    @property
    def is_deletion(self) -> bool:
        return self.remark.startswith(DELETED)


def from_result(tool: str, arguments: object, result: ToolResult, workspace: Workspace) -> list[FileChange]:
    """For a change that the bridge did not make, and so has no texts of: rpi's own tools give only a patch."""
    path = workspace.for_editor(workspace.resolve(text_argument(arguments, "path")))
    if tool == "write":
        return [FileChange(path, None, text_argument(arguments, "content"))]
    patch, line = result.detail("patch"), result.detail("first_changed_line")
    pairs = hunks(patch) if isinstance(patch, str) else _replacements(arguments)
    return [FileChange(path, old, new, line if isinstance(line, int) else 1) for old, new in pairs]


def hunks(patch: str) -> list[tuple[str, str]]:
    """The old and the new text of each hunk of a unified diff."""
    found: list[tuple[list[str], list[str]]] = []
    sides: list[list[str]] = []  # Those that the last line went to.
    for line in _LINE.findall(patch):
        if line.startswith("@@ "):
            found.append(([], []))
        elif found and line[0] == "\\":  # "No newline at end of file", about the line before.
            for side in sides:
                side[-1] = side[-1].removesuffix("\n")
        elif found:
            old, new = found[-1]
            sides = {"-": [old], "+": [new]}.get(line[0], [old, new])
            for side in sides:
                side.append(line[1:])
    return [("".join(old), "".join(new)) for old, new in found]


def _replacements(arguments: object) -> list[tuple[str, str]]:
    edits = as_object(arguments).get("edits")
    pairs = edits if isinstance(edits, list) else [arguments]
    return [(text_argument(pair, "oldText"), text_argument(pair, "newText")) for pair in pairs]
