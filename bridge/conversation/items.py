"""What a conversation gives an editor to show. No protocol's shapes are among these."""

from typing import Literal

from msgspec import Struct

from bridge.conversation.tool_call import ToolCall
from bridge.prompt.blocks import Mention
from bridge.rpi.content import Picture

Speaker = Literal["user", "model", "thought"]
PlanStatus = Literal["pending", "in_progress", "completed"]
CompactionStatus = Literal["in_progress", "completed", "failed", "cancelled"]


class Chunk(Struct):
    """More of a message."""

    speaker: Speaker
    message_id: str
    content: str | Picture | Mention


class Aside(Struct):
    """The bridge's own words, set apart from the model's. They are plain text."""

    message_id: str
    text: str


class Printed(Struct):
    """More of a command's output."""

    call: ToolCall
    text: str


class Plan(Struct):
    steps: list[tuple[str, PlanStatus]]


class Proposal(Struct):
    """A plan in Markdown, which the model wants to carry out."""

    id: str
    markdown: str


class Compaction(Struct):
    id: str
    status: CompactionStatus
    error: str | None = None


class Cursor(Struct):
    """The place before a prompt, at which the conversation can be forked or rewound."""

    message_id: str


# A `ToolCall` is shown whenever it has changed. The editor works out what is new.
Item = Chunk | Aside | ToolCall | Printed | Plan | Proposal | Compaction | Cursor
