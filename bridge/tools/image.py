"""Looking at an image file. rpi's `read` cannot, while it reads through the editor."""

import base64
import os
from pathlib import Path

import anyio.to_thread

from bridge.approvals.actions import as_read
from bridge.rpi.content import Picture
from bridge.rpi.tool_names import VIEW_IMAGE, text_argument
from bridge.tools.external import ExternalTool, Progress, object_schema
from bridge.tools.tool import Arguments, ToolOutput
from bridge.workspace.paths import Workspace

IMAGE_SUFFIXES = (".png", ".jpg", ".jpeg", ".gif", ".webp", ".bmp")
MAX_FILE_BYTES = 64 * 1024 * 1024


def _load(path: str) -> ToolOutput:
    file = Path(as_read(path))
    if not os.path.isfile(file):
        return ToolOutput([f"There is no file at {file}."], failed=True)
    if file.stat().st_size > MAX_FILE_BYTES:
        return ToolOutput([f"{file} is over {MAX_FILE_BYTES >> 20} MiB. Make a smaller copy first."], failed=True)
    return ToolOutput([Picture(base64.b64encode(file.read_bytes()).decode(), "")])


def image_tool(workspace: Workspace) -> ExternalTool:
    async def view(arguments: Arguments, progress: Progress) -> ToolOutput:
        return await anyio.to_thread.run_sync(_load, workspace.resolve(text_argument(arguments, "path")))

    about = "Look at an image file (PNG, JPEG, GIF, WebP or BMP). Use this for images: `read` takes only text here."
    return ExternalTool(VIEW_IMAGE, about, object_schema({"path": {"type": "string"}}), view)
