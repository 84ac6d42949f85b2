"""The editor as a session sees it. `acp_v1.py` is its adapter for the protocol that editors speak today."""

from collections.abc import Iterable, Sequence
from typing import Any, Literal, Protocol

from msgspec import Struct

from bridge.conversation.items import Item
from bridge.conversation.tool_call import ToolCall
from bridge.editor.client import Client
from bridge.errors import BridgeError
from bridge.rpi.messages import Model

ChoiceKind = Literal["allow_once", "allow_always", "reject_once", "reject_always"]


class Choice(Struct, frozen=True):
    id: str
    name: str  # Plain text.
    kind: ChoiceKind

    @property
    def allows(self) -> bool:
        return self.kind.startswith("allow")


class Topic(Struct, frozen=True):
    """What a question is about, when that is not a tool call. Both parts are Markdown."""

    title: str
    body: str


class Answer(Struct):
    """The user's answer to an extension's question, in the shape that rpi takes."""

    values: list[str]
    text: str | None = None


class Elicited(Struct, frozen=True):
    action: str  # accept, decline or cancel
    content: dict[str, Any] | None = None


class Options(Struct, frozen=True):
    """What the user can choose for a session, and what is chosen."""

    mode: str
    modes: dict[str, tuple[str, str]]  # Each with its name and description.
    model: Model
    models: list[Model]
    preferred_models: list[str]  # The patterns of the user's `enabledModels`.
    thinking_level: str
    thinking_levels: list[str]
    editor_files: bool | None  # None if the editor has no files to offer.


class CommandInfo(Struct, frozen=True):
    name: str
    description: str
    hint: str


class EditorRefused(Exception):
    """The editor answered with an error other than "not found". The message holds its words."""


class EditorFiles(Protocol):
    """The editor's unsaved text, and the writes that reach its review panel."""

    async def read(self, path: str) -> str | None:
        """The text as the editor gives it. None if it does not serve the path. Raises `EditorRefused`."""

    async def write(self, path: str, text: str) -> bool:
        """False if it does not serve the path. Raises `EditorRefused`."""


class Editor(Protocol):
    """Owns showing, asking, and the editor's files if it has them."""

    client: Client
    files: EditorFiles | None

    def show(self, items: Iterable[Item]) -> None: ...

    def show_title(self, title: str) -> None: ...

    def show_usage(self, used: int, size: int, cost: float) -> None: ...

    def show_options(self, options: Options) -> None: ...

    def show_mode(self, mode: str) -> None: ...

    def show_commands(self, commands: Sequence[CommandInfo]) -> None: ...

    async def caught_up(self) -> None:
        """Showing never waits, so whoever produces a stream calls this between batches."""

    def say(self, markdown: str) -> None:
        """The answer to a slash command."""

    def remark(self, text: str) -> None:
        """Plain words of the bridge's that stay in the thread."""

    def show_failure(self, error: BridgeError) -> bool:
        """For a prompt that has failed. True if the thread now says all, so that the prompt must end with no error."""

    def notice(self, text: str, detail: str = "") -> None:
        """A passing warning in plain words. Outside a turn there is no chat, so it waits for the next."""

    def notice_once(self, text: str) -> None:
        """For a state of affairs that each turn finds again."""

    def begin_turn(self) -> None:
        """Show the notices that have waited."""

    def report_turn_end(self, stop_reason: str | None, failure: tuple[str, str] | None) -> None:
        """For a client that loaded the session during that turn. A failure is a kind and its words."""

    async def ask(
        self, subject: ToolCall | Topic, choices: Sequence[Choice], *, why: str = "", dialog_id: str | None = None
    ) -> Choice | None:
        """What the user chose. Anything else, an error included, is no choice. `why` is Markdown."""

    async def elicit(self, request: dict[str, Any]) -> Elicited:
        """Show a form or a page, described as MCP and ACP both do."""

    def elicitation_completed(self, elicitation_id: str) -> None: ...

    async def ask_rpi_question(self, dialog_id: str, ui: dict[str, Any], call: ToolCall | None) -> Answer | None:
        """For a client that draws rpi's dialogs itself."""

    def dialog_closed(self, dialog_id: str) -> None: ...
