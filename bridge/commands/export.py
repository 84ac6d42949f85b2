"""`/export`: saving the conversation as it now stands, through `rpi --export`."""

import os
import shutil
from pathlib import Path

from anyio.to_thread import run_sync

from bridge.commands.command import Runner, SlashCommand
from bridge.config import Config
from bridge.editor.protocol import Editor
from bridge.errors import BridgeError
from bridge.host.children import run_child
from bridge.host.files import for_any_depth
from bridge.markdown import code
from bridge.prompt.blocks import without_notes
from bridge.prompt.templates import split_words
from bridge.rpi.branch import only_branch
from bridge.rpi.locate import find_rpi
from bridge.store.folder import SessionFolder
from bridge.workspace.paths import Workspace

_USUAL_NAME = "session.html"
_ENDINGS = (".html", ".md", ".jsonl")  # rpi picks the format by the ending, and takes any other for Markdown.


def export_command(config: Config, editor: Editor, folder: SessionFolder, workspace: Workspace) -> SlashCommand:
    spare = folder.path / ".export"

    def prepare(typed: str, leaf_id: str | None) -> list[str]:
        target = _new_file(typed, workspace) if typed else folder.path / _USUAL_NAME
        reword = None if target.suffix.lower() == ".jsonl" else without_notes  # That one is for programs.
        source = only_branch(Path(folder.saved().transcript), leaf_id, reword, spare)
        return [*find_rpi(config).command, "--export", str(source), str(target)]

    async def run(runner: Runner, typed: str) -> None:
        argv = await run_sync(prepare, typed, runner.rpi.state.leaf_id)
        status, stderr = await run_child(argv, cwd=folder.path, env=config.env)
        await run_sync(lambda: shutil.rmtree(for_any_depth(spare), ignore_errors=True))
        if status:
            raise BridgeError("command_failed", f"rpi could not export the session: {stderr}")
        editor.say(f"Exported to {code(argv[-1])}.")

    return SlashCommand("Save the conversation as HTML, or as Markdown in a .md file", "file (optional)", run)


def _new_file(typed: str, workspace: Workspace) -> Path:
    """The file that the user means, with its folder made. A name with spaces needs no quotes, but may have them."""
    if any(character < " " for character in typed):
        raise BridgeError("invalid_params", "Give /export the name of one file, on one line.")
    words = split_words(typed)
    name = words[0] if len(words) == 1 else typed
    target = Path(workspace.resolve(name))
    if name.endswith(("/", os.sep)) or os.path.isdir(target):
        target /= _USUAL_NAME
    elif target.suffix.lower() not in _ENDINGS:
        target = Path(f"{target}.html")
    if os.path.lexists(target):
        raise BridgeError("command_failed", f"{target} exists already. Name a new file, so that nothing is lost.")
    try:
        target.parent.mkdir(parents=True, exist_ok=True)
    except OSError as error:
        raise BridgeError(
            "command_failed", f"The folder {target.parent} cannot be made ({error.strerror}). Name another place."
        ) from None
    return target
