"""What a slash command is, and what it may do with the session's rpi."""

from collections.abc import Awaitable, Callable
from dataclasses import dataclass
from typing import Any, Protocol

from bridge.rpi.client import RpiClient
from bridge.rpi.content import Part


class Runner(Protocol):
    """The turn in which a command runs. Its rpi is idle."""

    rpi: RpiClient

    async def compact(self, instructions: str) -> bool:
        """False if there is too little to compact."""

    async def execute_command(self, name: str, arguments: str) -> Any:
        """Run an extension's command, and give its reply."""


@dataclass(frozen=True)
class SlashCommand:
    description: str
    hint: str
    # Gives the prompt that it stands for, or None if it has done all that there is to do.
    run: Callable[[Runner, str], Awaitable[list[Part] | None]]
    is_turn: bool = False  # It may set the model to work by itself, and so can be undone like a prompt.
