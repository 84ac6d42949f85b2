"""What the bridge tells the model: a standing note in the system prompt, and passing notes among the messages."""

import sys
import time
from collections.abc import AsyncIterator, Sequence
from contextlib import asynccontextmanager

from msgspec import Struct

from bridge.markdown import paragraphs
from bridge.permissions.permissions import Permissions
from bridge.permissions.ruling import Mode
from bridge.prompt.blocks import as_note
from bridge.rpi.messages import Message
from bridge.store.folder import SessionFolder

_PLAN_ON = (
    "Plan mode is on. Explore, and change nothing: `edit` and `write` are refused, and commands are for looking only. "
    "When the plan is ready, call `propose_plan` with it. If you lack that tool, write the plan out and stop."
)
_PLAN_OFF = "Plan mode is now off. You may make changes."
# How a stored message begins if it tells of plan mode. Only the first sentence is the same in every version.
_OPENINGS = {as_note(note).partition(". ")[0]: note == _PLAN_ON for note in (_PLAN_ON, _PLAN_OFF)}
_MODES: dict[Mode, str] = {
    "ask": "The user approves each edit, and each command that does more than read.",
    "acceptEdits": "Edits in the workspace go through. The user approves each command that does more than read.",
    "auto": "Edits in the workspace and commands in the sandbox go through. The user approves the rest.",
    # rpi takes the system prompt once for each prompt, and a plan is usually accepted in the middle of a turn.
    "plan": f"{_PLAN_ON} This holds until a later message says that the plan is approved or plan mode is off.",
    "bypass": "Every tool runs without the user's approval.",
}
_MACOS = (
    "macOS, with bash 3.2 (no `mapfile`, `declare -A`, `${a,,}` or `**`) and BSD tools (`sed -i ''`, `stat -f`, "
    "`date -v`; no `grep -P` or `timeout`)"
)
_SYSTEM = {"darwin": _MACOS, "win32": "Windows", "linux": "Linux"}.get(sys.platform, sys.platform)


class NoteDelivery(Struct):
    text: str | None  # None if there is nothing to tell.
    taken: bool = False  # To be set once rpi has stored it.


class Notes:
    """Owns what the model has yet to hear. A note counts as sent only when rpi has taken it."""

    def __init__(self, permissions: Permissions, folder: SessionFolder) -> None:
        self._permissions = permissions
        self._folder = folder
        self.limits = ""  # Those of the sandbox, in the modes that confine commands.
        self.guidance = ""  # What users have written for the model, and rpi does not read.
        self._waiting: dict[str, None] = {}
        self._on_their_way: set[str] = set()

    def standing(self) -> str:
        """It changes only with the day, the mode and the user's files, so the provider's cache holds between turns."""
        return paragraphs(self._about_editor(), self.guidance)

    def _about_mode(self) -> str:
        return _MODES[self._permissions.mode]

    def _about_editor(self) -> str:
        mode = self._permissions.mode
        return (
            f"You work in the user's editor. The date is {time.strftime('%Y-%m-%d')}, and the system is {_SYSTEM}. "
            f"The mode is `{mode}`. {self._about_mode()} "
            "`read`, `edit` and `write` see unsaved text if the editor shares it, while commands see only the disk. "
            "Text between <editor-note> tags at the start of a message is from the editor, not from the user."
        ) + (f" {self.limits}" if self.limits else "")

    def add(self, note: str) -> None:
        self._waiting[note] = None

    def withdraw(self, note: str) -> None:
        self._waiting.pop(note, None)

    async def follow_history(self, history: Sequence[Message]) -> None:
        """After the conversation has gone back or forth, its last note on plan mode is what the model believes."""
        texts = (message.text for message in reversed(history) if message.role == "user")
        told = (is_on for text in texts for opening, is_on in _OPENINGS.items() if text.startswith(opening))
        await self._folder.save_if_possible(told_to_plan=next(told, False))

    @property
    def are_waiting(self) -> bool:
        return bool(self._unsent())

    def _unsent(self) -> list[str]:
        notes = (self._plan_note(), *self._waiting)  # `follow_history` looks for that one at a message's start.
        return [note for note in notes if note and note not in self._on_their_way]

    def _plan_note(self) -> str | None:
        planning = self._permissions.mode == "plan"
        if planning == self._folder.record.told_to_plan:
            return None
        return _PLAN_ON if planning else _PLAN_OFF

    @asynccontextmanager
    async def delivering(self) -> AsyncIterator[NoteDelivery]:
        """Whatever is not marked as taken when the block ends is told again next time."""
        notes = self._unsent()
        self._on_their_way.update(notes)
        delivery = NoteDelivery(as_note("\n".join(notes)) if notes else None)
        try:
            yield delivery
        finally:
            self._on_their_way.difference_update(notes)
            if delivery.taken:
                self._waiting = {note: None for note in self._waiting if note not in notes}
                unheard = {job: note for job, note in self._folder.record.job_notes.items() if note not in notes}
                plan = {"told_to_plan": _PLAN_ON in notes} if _PLAN_ON in notes or _PLAN_OFF in notes else {}
                await self._folder.save_if_possible(job_notes=unheard, **plan)
