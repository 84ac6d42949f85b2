"""What a model is told because its context lacks it: a folder's instructions, and the state of its work."""

import os
from collections.abc import Callable

from bridge.conversation.tool_call import ToolCall
from bridge.guidance.guide import Guide
from bridge.jsonrpc.framing import sendable
from bridge.rpi.content import framed
from bridge.session.notes import Notes
from bridge.session.thread import Thread

_INSTRUCTIONS = "These instructions hold for the files in their folder, before those of the folders above it."


class Reminders:
    """For one turn. What outlasts a turn is in `Thread.memory`, which a replay rebuilds."""

    def __init__(self, thread: Thread, notes: Notes, guide: Guide, running_jobs: Callable[[], list[str]]) -> None:
        self._thread = thread
        self._notes = notes
        self._guide = guide
        self._running_jobs = running_jobs
        self._searched: set[str] = set()  # Folders.
        self._approved_plan = ""

    async def follow(self, call: ToolCall) -> None:
        """For a call that has ended, before the model gets its result."""
        touched = [call.file.real] if call.file else [change.path for change in call.changes]
        files = {os.path.dirname(file): file for file in touched if os.path.dirname(file) not in self._searched}
        if files and call.state != "rejected":
            given = self._thread.memory.instructions
            for path, text in (await self._guide.instructions_for([*files.values()], given)).items():
                self._notes.add(_INSTRUCTIONS)
                self._notes.add(sendable(framed(path, text).rstrip()))
                given.add(path)
            self._searched.update(files)
        self.restate()

    def approved(self, plan: str) -> None:
        self._approved_plan = plan

    def compacted(self) -> None:
        self._thread.memory.compacted()
        self._searched.clear()

    def restate(self) -> None:
        for note in self.take_state():
            self._notes.add(note)

    def take_state(self) -> list[str]:
        """Once after each compaction, whose summary may have lost these."""
        memory = self._thread.memory
        if not memory.is_compacted:
            return []
        memory.is_compacted = False
        notes = self._running_jobs()
        if self._approved_plan:
            notes.append(f"The plan that the user approved:\n{self._approved_plan}")
        if memory.plan and any(status != "completed" for _, status in memory.plan.steps):
            steps = (f"- [{status}] {text}" for text, status in memory.plan.steps)
            notes.append("\n".join(["Your plan, as the user sees it:", *steps]))
        return notes
