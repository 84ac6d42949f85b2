"""The files of rpi's system prompt. With `--no-approve` rpi reads none of them, not even the user's own."""

import os
from collections.abc import Iterator, Sequence
from itertools import islice
from pathlib import Path

from bridge.rpi.content import framed
from bridge.rpi.reader import Reader
from bridge.rpi.settings import SPACES

CONTEXT_NAMES = ("AGENTS.override.md", "AGENTS.md", "AGENTS.MD", "CLAUDE.md", "CLAUDE.MD")


def first_text(name: str, places: Sequence[tuple[Path, Reader]]) -> str | None:
    """`SYSTEM.md` or `APPEND_SYSTEM.md`. The first that is there displaces the others, even if it is empty."""
    texts = (reader.text(folder / name) for folder, reader in places)
    return next((text.strip(SPACES) for text in texts if text is not None), None)


def context_block(folders: Sequence[Path], reader: Reader) -> str:
    """Each folder's `AGENTS.md`, in the frame that rpi gives them."""
    files = "".join(_context_file(folder, reader) for folder in dict.fromkeys(folders))
    heading = "Project-specific instructions and guidelines:"
    return f"<project_context>\n\n{heading}\n\n{files}</project_context>" if files else ""


def context_files(folders: Sequence[Path]) -> Iterator[Path]:
    return (file for folder in dict.fromkeys(folders) for file in islice(_candidates(folder), 1))


def _context_file(folder: Path, reader: Reader) -> str:
    texts = ((file, reader.text(file)) for file in _candidates(folder))
    return next((framed(str(file), text) for file, text in texts if text is not None), "")


def _candidates(folder: Path) -> Iterator[Path]:
    """rpi passes over a link here, so none can lead out of the project."""
    paths = (os.path.join(folder, name) for name in CONTEXT_NAMES)
    return (Path(path) for path in paths if os.path.isfile(path) and not os.path.islink(path))
