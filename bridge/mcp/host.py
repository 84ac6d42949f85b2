"""What MCP servers may ask of the session that they belong to."""

from collections.abc import Awaitable, Callable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Protocol

from bridge.editor.protocol import Elicited
from bridge.mcp.sampling import Sample, SampleRequest
from bridge.rpi.content import Part


@dataclass(frozen=True)
class McpPrompt:
    """A server's prompt, as a slash command."""

    name: str
    description: str
    hint: str
    expand: Callable[[str], Awaitable[list[Part]]]


class McpHost(Protocol):
    offers_changed: Callable[[], object]  # To call when a server's tools or prompts are not what they were.

    @property
    def roots(self) -> Sequence[Path]:
        """The workspace. The first is the session's working folder."""

    @property
    def environment(self) -> Mapping[str, str]:
        """The editor's environment."""

    @property
    def token_folder(self) -> Path:
        """Where OAuth tokens are kept, for all of the user's sessions. The first login makes it, and private."""

    @property
    def elicitation_modes(self) -> frozenset[str]:
        """Which of `form` and `url` the editor can show."""

    def tell_model(self, note: str) -> None:
        """Give the model a note, with its next tool result or prompt."""

    def report(self, problem: str) -> None:
        """Tell the user, in plain text, during this turn or at the start of the next."""

    async def elicit(self, request: dict[str, Any]) -> Elicited:
        """Send `elicitation/create`. The session adds `sessionId`."""

    def elicitation_completed(self, elicitation_id: str) -> None:
        """Send `elicitation/complete`."""

    async def sample(self, request: SampleRequest) -> Sample | None:
        """Ask the user, then run the session's model without tools. None if they said no."""
