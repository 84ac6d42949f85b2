"""Which of the files that an undo would change have unsaved text in the editor."""

from collections.abc import Sequence

from bridge.checkpoints.checkpoints import Checkpoints
from bridge.tools.file_state import is_same_text
from bridge.tools.files import Files
from bridge.tools.text import forms

_MAX_ASKED_OF_EDITOR = 50


async def with_unsaved_text(paths: Sequence[str], files: Files, checkpoints: Checkpoints) -> list[str]:
    """Each look makes the editor load a file, so only some are looked at, and first those that the tools have used.

    An undo cannot destroy unsaved text, which stays in the editor.
    """
    likeliest = sorted(paths, key=lambda path: not files.has_used(path))[:_MAX_ASKED_OF_EDITOR]
    return [path for path in likeliest if await _has_unsaved_text(path, files, checkpoints)]


async def _has_unsaved_text(path: str, files: Files, checkpoints: Checkpoints) -> bool:
    """Whether the editor may hold text for this path that the disk has never had."""
    state = await files.look_for_unsaved(path)
    if state is None or state.on_disk is not None:
        return state is not None
    # Zed still gives the text of a file that a command has removed, and the file tools may never have seen it.
    given = forms.plain(state.in_editor or "")
    return not await checkpoints.has_held(path, lambda content: is_same_text(forms.decode(content), given))
