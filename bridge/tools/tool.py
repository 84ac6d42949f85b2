"""What every tool is made of, whether it takes the place of one of rpi's or is added to them."""

from dataclasses import dataclass
from typing import Any

from bridge.conversation.file_change import FileChange
from bridge.rpi.content import Part

Arguments = dict[str, Any]


@dataclass(frozen=True)
class ToolOutput:
    """Of any size: the session shrinks pictures and spills long text before rpi gets it."""

    parts: list[Part]
    failed: bool = False
    details: dict[str, Any] | None = None  # rpi stores these with a success, and keeps them from the model.
    change: FileChange | None = None  # What a `write` or an `edit` has done.
    exit_code: int | None = None

    @property
    def text(self) -> str:
        return "\n".join(part for part in self.parts if isinstance(part, str))
