"""rpi's reads and writes, through the editor: it has the unsaved text, and its review panel shows what we write."""

import io
import os
from collections.abc import Container, Iterator
from contextlib import contextmanager, suppress
from functools import partial
from itertools import islice
from pathlib import Path
from typing import TextIO

import anyio
import anyio.to_thread

from bridge.approvals.actions import as_read, place
from bridge.errors import NOT_FOUND
from bridge.jsonrpc.messages import RpcError
from bridge.rpi.events import FileRequest
from bridge.rpi.tool_names import VIEW_IMAGE, text_argument
from bridge.session.agent import Agent
from bridge.session.context import Context
from bridge.tools.image import IMAGE_SUFFIXES
from bridge.translate.card import Card
from bridge.workspace.paths import is_below

MAX_DIFF_BYTES = 8 * 1024 * 1024
_PREVIEW_DEADLINE_S = 10


class _Failed(Exception):
    def __init__(self, code: str, message: str) -> None:
        super().__init__(message)
        self.code = code


def _too_large(path: str, limit: int) -> str:
    return f"{path} is past the {limit // 1024} KiB that can go through the editor. Use the shell for this file."


async def serve_file(
    context: Context, agent: Agent, request: FileRequest, cleared: Container[tuple[str, str]]
) -> dict[str, object]:
    is_read_tool = request.operation == "read_text_file" and request.line is not None
    path = os.path.normpath(request.path)
    path = context.workspace.for_editor(as_read(path) if is_read_tool else path)
    try:
        # rpi resolves paths by other rules on this route, and a link may have changed since the call was judged.
        if agent.gated and ("read" if is_read_tool else "edit", place(path).real) not in cleared:
            raise _Failed("denied", f"{path} is not the file that was approved. Use a plain path.")
        if request.operation == "write_text_file":
            await _write(context, path, request.content)
            return {"result": {}}
        if is_read_tool and path.lower().endswith(IMAGE_SUFFIXES):
            raise _Failed("unsupported", f"{path} is an image. Look at it with {VIEW_IMAGE}.")
        limit = agent.rpi.ready.file_io.max_text_bytes
        return {"result": {"content": await _read(context, path, limit, request.line, request.limit)}}
    except _Failed as error:
        code, message = error.code, str(error)
    except FileNotFoundError:
        code, message = "not_found", f"There is no file at {path}."
    except (OSError, ValueError) as error:
        code, message = "denied", f"{path}: {error}"
    except RpcError as error:
        code, message = "denied", f"The editor did not do it: {str(error)[:2000]}"
    return {"error": {"code": code, "message": message}}


async def preview_change(context: Context, agent: Agent, card: Card) -> None:
    """Give the card of an edit or a write the text that it would change."""
    path = context.workspace.for_editor(context.workspace.resolve(text_argument(card.arguments, "path")))
    limit = agent.rpi.ready.file_io.max_text_bytes
    if agent.editor_files and len(text_argument(card.arguments, "content").encode()) > limit:
        context.notes.append(_too_large(path, limit))  # rpi refuses it by itself, but gives no remedy.
    try:
        with anyio.fail_after(_PREVIEW_DEADLINE_S):
            card.preview(await _read(context if agent.editor_files else None, path, MAX_DIFF_BYTES))
    except (_Failed, OSError, ValueError, RpcError):
        card.preview(None, unread=os.path.lexists(path))


async def _from_editor(context: Context, path: str) -> str | None:
    """None if the editor does not serve the path. Outside the workspace, each editor says that in its own way."""
    try:
        return await context.editor.read_file(path)
    except RpcError as error:
        if error.code != NOT_FOUND and is_below(path, context.setup.roots) and os.path.lexists(path):
            raise
        return None


async def _read(
    context: Context | None, path: str, limit: int, line: int | None = None, count: int | None = None
) -> str:
    text = await _from_editor(context, path) if context else None
    if text is not None:
        return _excerpt(io.StringIO(text, newline="\n"), path, limit, line, count)
    return await anyio.to_thread.run_sync(_from_disk, path, limit, line, count, abandon_on_cancel=True)


def _from_disk(path: str, limit: int, line: int | None, count: int | None) -> str:
    if os.path.exists(path) and not os.path.isfile(path):
        raise _Failed("unsupported", f"{path} is not a regular file. Use the shell for it.")
    # A whole file is read in order to be written back, so none of it may be replaced.
    with open(path, encoding="utf-8", errors="strict" if line is None else "replace", newline="\n") as file:
        return _excerpt(file, path, limit, line, count)


def _excerpt(file: TextIO, path: str, limit: int, line: int | None, count: int | None) -> str:
    if line is None:
        text = file.read(limit + 1)
        if len(text.encode()) > limit:
            raise _Failed("too_large", _too_large(path, limit))
        return text
    # rpi shows far less than the limit and says how to go on, so a large file can still be read in parts.
    lines, size = [], 0
    pieces = iter(partial(file.readline, limit + 1), "")  # Lines, with one that is too long in several pieces.
    for _ in islice((piece for piece in pieces if piece.endswith("\n")), max(line - 1, 0)):
        pass
    for text in islice(pieces, count):
        size += len(text.encode())
        if size > limit:
            if size - len(text.encode()) < limit // 2:
                raise _Failed("too_large", _too_large(f"A line of {path}", limit))
            break
        lines.append(text)
    return "".join(lines)


async def _write(context: Context, path: str, content: str) -> None:
    with _parents_of(Path(path)):
        if is_below(path, context.setup.roots) or await _from_editor(context, path) is not None:
            try:
                await context.editor.write_file(path, content)
            except RpcError as error:
                if error.code != NOT_FOUND:  # It refused or failed: going to the disk would go behind its back.
                    raise
            else:
                return
        await anyio.Path(path).write_bytes(content.encode())


@contextmanager
def _parents_of(file: Path) -> Iterator[None]:
    """Neither rpi nor the editor creates folders on this route. A write that fails leaves none behind."""
    missing = [folder for folder in file.parents if not os.path.lexists(folder)]
    file.parent.mkdir(parents=True, exist_ok=True)
    try:
        yield
    except Exception:
        with suppress(OSError):
            for folder in missing:
                folder.rmdir()
        raise
