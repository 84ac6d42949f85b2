"""A conversation as rpi stores it, and its answers to our commands. Only the fields that we read are declared."""

from contextlib import suppress
from typing import Any

from msgspec import DecodeError, Raw, Struct, field

from bridge.jsonrpc.framing import read_as


class Wire(Struct, rename="camel", gc=False): ...


class MessageBlock(Wire):
    """Text, thinking, an image or a tool call. It is not a tagged union, so that new kinds pass."""

    type: str = ""
    text: str = ""
    thinking: str = ""
    data: str = ""
    mime_type: str = ""
    id: str = ""
    name: str = ""
    arguments: Any = None


class Cost(Wire):
    total: float = 0.0


class Usage(Wire):
    total_tokens: int = 0
    cost: Cost = field(default_factory=Cost)


class ToolResult(Wire):
    content: str | list[MessageBlock] | None = None
    details: Any = None

    @property
    def blocks(self) -> list[MessageBlock]:
        return [MessageBlock("text", self.content)] if isinstance(self.content, str) else self.content or []

    @property
    def text(self) -> str:
        return "\n".join(block.text for block in self.blocks if block.type == "text")

    def detail(self, key: str) -> Any:
        return self.details.get(key) if isinstance(self.details, dict) else None


class Message(ToolResult):
    role: str = ""
    entry_id: str = ""
    stop_reason: str = ""
    usage: Usage | None = None
    tool_call_id: str = ""
    tool_name: str = ""
    is_error: bool = False


class Page(Wire):
    stored: list[Raw] = field(name="messages")
    last_id: str | None = None
    has_more_before: bool = False
    has_more_after: bool = False
    leaf_id: str | None = None

    def messages(self) -> list[Message]:
        """A message of a shape that we do not know costs only itself."""
        known = []
        for stored in self.stored:
            with suppress(DecodeError):
                known.append(read_as(Message, stored))
        return known


class PromptLimits(Wire):
    max_images: int
    max_image_bytes: int
    max_total_image_bytes: int
    max_prompt_bytes: int
    max_text_bytes: int
    max_image_side: int
    max_image_pixels: int


class Limits(Wire):
    frame_bytes: int


class Ready(Wire):
    supported_commands: frozenset[str]
    prompt_content: PromptLimits
    limits: Limits


class Context(Wire):
    tokens: int | None = None
    threshold: int | None = None  # Past this, rpi compacts before its next run.
    keep_recent_tokens: int = 0
    compaction_enabled: bool = True


class RpiState(Wire):
    session_id: str = ""
    provider: str = ""
    model_id: str = ""
    thinking_level: str = ""
    active_tools: list[str] = []
    leaf_id: str | None = None
    context: Context | None = None
    active_operation: Any = None

    @property
    def context_used(self) -> int | None:
        return self.context.tokens if self.context else None


class Model(Wire):
    id: str
    provider: str
    name: str = ""
    reasoning: bool = False
    input: tuple[str, ...] = ()
    context_window: int = 0

    @property
    def key(self) -> str:
        return f"{self.provider}/{self.id}"


class Models(Wire):
    models: list[Model]


class Levels(Wire):
    levels: list[str]


class Tools(Wire):
    tools: list[str]


class RpiCommand(Wire):
    name: str
    description: str | None = None


class RpiCommands(Wire):
    commands: list[RpiCommand]


class Queued(Wire):
    entry_id: str


class Unqueued(Wire):
    outcome: str = ""


class Queue(Wire):
    items: list[Queued]


class Credential(Wire):
    provider: str
    ready: bool = False
    source: str = ""


class Credentials(Wire):
    providers: list[Credential]


class Navigated(Wire):
    outcome: str = ""
    leaf_id: str | None = None
    error: str | None = None
