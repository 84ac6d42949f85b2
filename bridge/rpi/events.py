"""The lines that rpi prints."""

from typing import Any

from msgspec import UNSET, Raw, UnsetType

from bridge.rpi.messages import Message, ToolResult, Wire


class Event(Wire, tag_field="type"): ...


class Response(Event, tag="response"):
    id: int | str | None = None
    success: bool = False
    data: Raw = Raw(b"null")
    error: str | None = None


class Delta(Event, tag="message_update"):
    event_type: str = ""
    message_id: str = ""
    content_index: int = 0
    delta: str | None = None
    assistant_message_event: Raw = Raw(b"null")


class CallHead(Wire):
    """The `assistantMessageEvent` of a `toolcall_delta`."""

    id: str | None = None
    tool_name: str | None = None


class MessageEnd(Event, tag="message_end"):
    message_id: str
    message: Message


class ToolStart(Event, tag="tool_execution_start"):
    tool_call_id: str
    tool_name: str
    args: Any = None


class ToolProgress(Event, tag="tool_execution_update"):
    tool_call_id: str
    partial_result: ToolResult
    tool_name: str = ""


class ToolEnd(Event, tag="tool_execution_end"):
    tool_call_id: str
    result: ToolResult
    is_error: bool = False


class _Role(Wire):
    role: str = ""


class AttemptEnd(Event, tag="agent_end"):
    messages: list[_Role] = []


class Retry(Event, tag="retry_scheduled"):
    attempt: int = 0
    max_retries: int = 0
    error: str | None = None


class Settled(Event, tag="agent_settled"):
    outcome: str = ""
    error: str | None = None
    summary: str | None = None
    request_id: int | str | UnsetType | None = UNSET


class Committed(Event, tag="session_entry_committed"):
    entry_id: str = ""
    entry_type: str = ""


class HostError(Event, tag="host_error"):
    error: Any = None


class Dialog(Event, tag="ui_dialog_request"):
    request_id: str
    ui: dict[str, Any]
    tool_call_id: str | None = None


class Withdrawn(Event, tag="ui_dialog_closed"):
    """Nobody waits for the answer to this request any more. The plugin's channel says so too."""

    request_id: int | str


class ExternalCallClosed(Withdrawn, tag="external_tool_request_closed"): ...


class ExternalCall(Event, tag="external_tool_request"):
    request_id: str
    tool_name: str
    arguments: Any = None


class _FromPlugin(Event):
    """These come over the plugin's channel, and so may overtake the lines that lead up to them."""

    request_id: int
    id: str
    name: str
    arguments: Any


class HeldCall(_FromPlugin):
    """The gate holds this call until it is answered."""


class PluginCall(_FromPlugin):
    """rpi has called one of the bridge's own tools."""


class Gone(Event):
    """Ours, not rpi's: the last event of a process."""

    error: Exception


Request = Dialog | ExternalCall | HeldCall | PluginCall

FromStdout = (
    Response
    | Delta
    | MessageEnd
    | ToolStart
    | ToolProgress
    | ToolEnd
    | AttemptEnd
    | Retry
    | Settled
    | Committed
    | HostError
    | Dialog
    | Withdrawn
    | ExternalCall
    | ExternalCallClosed
)

# Frames that repeat what other frames say. They can be large, so they are not decoded at all.
REPEATS = (
    b'{"type":"message_update","messageId"',
    b'{"type":"message_start"',
    b'{"type":"turn_',
    b'{"type":"agent_start"',
)
