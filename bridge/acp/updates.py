"""What we show in the editor: the payloads of `session/update`."""

from typing import Any, Literal

from msgspec import Struct, field

ToolKind = Literal["read", "edit", "search", "execute", "think", "fetch", "switch_mode", "other"]
Status = Literal["pending", "in_progress", "completed", "failed"]
OptionKind = Literal["allow_once", "allow_always", "reject_once", "reject_always"]
CompactionStatus = Literal["in_progress", "completed", "failed", "cancelled"]


class _Wire(Struct, rename="camel", omit_defaults=True): ...


class _Typed(_Wire, tag_field="type"): ...


class TextContent(_Typed, tag="text"):
    text: str


class Image(_Typed, tag="image"):
    data: str
    mime_type: str


class ResourceText(_Wire):
    uri: str
    text: str


class EmbeddedResource(_Typed, tag="resource"):
    resource: ResourceText


ContentBlock = TextContent | Image | EmbeddedResource


class Content(_Typed, tag="content"):
    content: ContentBlock


class Diff(_Typed, tag="diff"):
    path: str
    old_text: str | None
    new_text: str


class Terminal(_Typed, tag="terminal"):
    terminal_id: str


ToolCallContent = Content | Diff | Terminal


class Location(_Wire):
    path: str
    line: int | None = None


class ToolCallFields(_Wire):
    tool_call_id: str
    title: str | None = None
    name: str | None = None
    kind: ToolKind | None = None
    status: Status | None = None
    content: list[ToolCallContent] | None = None
    locations: list[Location] | None = None
    raw_input: Any = None
    meta: dict[str, Any] | None = field(default=None, name="_meta")


class NewToolCall(ToolCallFields, tag_field="sessionUpdate", tag="tool_call"): ...


class ToolCallUpdate(ToolCallFields, tag_field="sessionUpdate", tag="tool_call_update"): ...


class PermissionOption(_Wire):
    option_id: str
    name: str
    kind: OptionKind


class _Update(_Wire, tag_field="sessionUpdate"): ...


class ContentChunk(_Update):
    content: ContentBlock
    message_id: str


class UserChunk(ContentChunk, tag="user_message_chunk"): ...


class MessageChunk(ContentChunk, tag="agent_message_chunk"): ...


class ThoughtChunk(ContentChunk, tag="agent_thought_chunk"): ...


class PlanEntry(_Wire):
    content: str
    status: Literal["pending", "in_progress", "completed"]
    priority: Literal["medium"]


class WholePlan(_Update, tag="plan"):
    entries: list[PlanEntry]


class MarkdownPlan(_Typed, tag="markdown"):
    plan_id: str
    content: str


class ItemsPlan(_Typed, tag="items"):
    plan_id: str
    entries: list[PlanEntry]


class PlanUpdate(_Update, tag="plan_update"):
    plan: MarkdownPlan | ItemsPlan


class Anchor(_Typed, tag="user_message"):
    message_id: str
    position: Literal["before"]


class CursorUpdate(_Update, tag="cursor_update"):
    cursor_id: str
    capabilities: dict[str, object]
    anchor: Anchor


class CommandInput(_Wire):
    hint: str


class AvailableCommand(_Wire):
    name: str
    description: str
    input: CommandInput | None = None


class AvailableCommands(_Update, tag="available_commands_update"):
    available_commands: list[AvailableCommand]


class CurrentMode(_Update, tag="current_mode_update"):
    current_mode_id: str


class SelectOption(_Wire):
    value: str
    name: str
    description: str | None = None


class ChoiceGroup(_Wire):
    group: str
    name: str
    options: list[SelectOption]


class Select(_Typed, tag="select"):
    id: str
    name: str
    current_value: str
    options: list[SelectOption] | list[ChoiceGroup]
    category: str | None = None
    meta: dict[str, Any] | None = field(default=None, name="_meta")


class ConfigOptions(_Update, tag="config_option_update"):
    config_options: list[Select]


class SessionTitle(_Update, tag="session_info_update"):
    title: str


class SessionCost(_Wire):
    amount: float
    currency: str


class UsageUpdate(_Update, tag="usage_update"):
    used: int
    size: int
    cost: SessionCost | None = None


class Notice(_Update, tag="notice"):
    severity: Literal["info", "warning"]
    title: str
    description: str | None = None


class CompactionUpdate(_Update, tag="compaction_update"):
    compaction_id: str
    status: CompactionStatus
    error: str | None = None


Update = ToolCallFields | _Update
