"""The files of rpi's system prompt. With `--no-approve` rpi reads none of them, not even the user's own."""

import os
from collections.abc import Sequence
from pathlib import Path

from bridge.rpi.reader import Reader
from bridge.rpi.settings import SPACES

_CONTEXT_NAMES = ("AGENTS.override.md", "AGENTS.md", "AGENTS.MD", "CLAUDE.md", "CLAUDE.MD")
_XML = str.maketrans({'"': "&quot;", "&": "&amp;", "<": "&lt;", ">": "&gt;"})


def first_text(name: str, places: Sequence[tuple[Path, Reader]]) -> str | None:
    """`SYSTEM.md` or `APPEND_SYSTEM.md`. The first that is there displaces the others, even if it is empty."""
    texts = (reader.text(folder / name) for folder, reader in places)
    return next((text.strip(SPACES) for text in texts if text is not None), None)


def context_block(folders: Sequence[Path], reader: Reader) -> str:
    """Each folder's `AGENTS.md`, in the frame that rpi gives them."""
    files = "".join(_context_file(folder, reader) for folder in dict.fromkeys(folders))
    heading = "Project-specific instructions and guidelines:"
    return f"<project_context>\n\n{heading}\n\n{files}</project_context>" if files else ""


def _context_file(folder: Path, reader: Reader) -> str:
    for name in _CONTEXT_NAMES:
        path = os.path.join(folder, name)
        # rpi passes over a link here, so none can lead out of the project.
        if os.path.isfile(path) and not os.path.islink(path) and (text := reader.text(Path(path))) is not None:
            return f'<project_instructions path="{path.translate(_XML)}">\n{text}\n</project_instructions>\n\n'
    return ""
