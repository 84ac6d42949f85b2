"""One tool call's card, from its first sign to its end. Each step gives the updates that show it."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

from msgspec import json

from bridge.acp.updates import (
    CardContent,
    CardFields,
    Content,
    Diff,
    Image,
    Status,
    Text,
    ToolCall,
    ToolCallUpdate,
    Update,
)
from bridge.markdown import fenced, visible
from bridge.rpi.messages import ToolResult
from bridge.rpi.tool_names import EDITS, UPDATE_PLAN, text_argument
from bridge.translate import diffs, headings
from bridge.workspace.paths import Workspace

LIVE_TAIL_CHARS = 4000


@dataclass(frozen=True)
class Surroundings:
    workspace: Workspace
    terminals: bool
    lent_titles: Mapping[str, str]
    # Each file as this turn last left it. A batch's second edit may have been previewed before its first one ran.
    latest_texts: dict[str, str] = field(default_factory=dict)


def words(text: str) -> Content:
    return Content(Text(text))


class Card:
    def __init__(self, card_id: str, name: str, around: Surroundings) -> None:
        self.id = card_id
        self.name = name
        self.arguments: Any = None
        self.status: Status = "pending"
        self.started = False
        self.held = False
        self._around = around
        self._shown = False
        self._before: str | None = None
        self._diffs: list[CardContent] = []
        self._first_line: int | None = None

    @property
    def ended(self) -> bool:
        return self.status in ("completed", "failed")

    def introduce(self, arguments: Any) -> list[Update]:
        """With no arguments yet, this shows a bare pending card."""
        if self._shown and (self.held or self.ended or arguments == self.arguments):
            return []
        self.arguments = arguments
        if self._shown:
            return [self._heading(ToolCallUpdate)]
        self._shown = True
        return [self.as_new()]

    def as_new(self) -> CardFields:
        call = self._heading(ToolCall)
        call.name, call.status = self.name, self.status
        return call

    def preview(self, before: str | None, unread: bool = False) -> None:
        """Learn the text that an edit or a write is about to change. `unread`: there is one, but we cannot show it."""
        self._before, path = before, self._path()
        if self.name == "edit":
            changes, self._first_line = diffs.preview_edit(path, before, self.arguments)
            self._diffs = list(changes)
        else:
            replaces = [words("This replaces a file whose text cannot be shown.")] * unread
            self._diffs = [*replaces, Diff(path, before, text_argument(self.arguments, "content"))]

    def question(self) -> CardFields:
        """The card as a permission request carries it: all that is being approved."""
        card = self._heading(CardFields)
        card.content = self._subject()
        if self._diffs:
            card.raw_input = None  # The card has them, and a third copy of a whole file helps nobody.
        if self.name == "edit":
            card.locations = headings.locations_of(self.name, self.arguments, self._around.workspace, self._first_line)
        return card

    def run(self) -> list[Update]:
        return [] if self.status != "pending" else [self._update("in_progress", self._diffs or None)]

    def progress(self, partial: ToolResult) -> list[Update]:
        return self.report(partial.text[-LIVE_TAIL_CHARS:]) if partial.text else []

    def report(self, text: str) -> list[Update]:
        return [] if self.status != "in_progress" else [self._update(None, [words(fenced(text))])]

    def finish(self, result: ToolResult, failed: bool) -> list[Update]:
        if self.name in EDITS and not failed:
            return [self._finish_change(result)]
        content: list[CardContent] = [
            Content(Image(block.data, block.mime_type)) if block.type == "image" else words(fenced(block.text))
            for block in result.blocks
            if block.type == "image" or block.text
        ]
        return [
            self._update("failed" if failed else "completed", content if failed or self.name != UPDATE_PLAN else [])
        ]

    def close(self, status: Status, reason: str) -> list[Update]:
        """End a call that has no result."""
        return [] if self.ended else [self._update(status, [*self._subject(), words(reason)])]

    def _heading(self, kind: type[CardFields]) -> CardFields:
        around, name, arguments = self._around, self.name, self.arguments
        return kind(
            self.id,
            title=headings.title_of(name, arguments, around.workspace, around.lent_titles),
            kind=headings.kind_of(name),
            locations=headings.locations_of(name, arguments, around.workspace),
            raw_input=arguments,
        )

    def _subject(self) -> list[CardContent]:
        if self.name in EDITS or not self.arguments:
            return self._diffs
        return [words(fenced(visible(json.format(json.encode(self.arguments)).decode()), "json"))]

    def _update(self, status: Status | None, content: list[CardContent] | None) -> ToolCallUpdate:
        self.status = status or self.status
        return ToolCallUpdate(self.id, status=status, content=content)

    def _path(self) -> str:
        workspace = self._around.workspace
        return workspace.for_editor(workspace.resolve(text_argument(self.arguments, "path")))

    def _finish_change(self, result: ToolResult) -> Update:
        path, latest, shown = self._path(), self._around.latest_texts, self._diffs
        patch, after = result.detail("patch"), None
        if self.name == "write":
            after = text_argument(self.arguments, "content")
            self._diffs = shown or [Diff(path, None, after)]
        elif isinstance(patch, str):
            changes, after = diffs.finished_edit(path, patch, [self._before, latest.get(path) if self.held else None])
            self._diffs = list(changes)
        else:
            self._diffs = shown or list(diffs.fragments(path, self.arguments))
        if self.held and after is not None:
            latest[path] = after
        unchanged = self._diffs == shown and self.status == "in_progress"
        update = self._update("completed", None if unchanged else self._diffs)
        line = result.detail("first_changed_line")
        update.locations = headings.locations_of(self.name, self.arguments, self._around.workspace, line)
        return update
