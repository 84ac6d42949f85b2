"""An agent that another has started. It has the same path for its calls, and differs in what is shown and told."""

from collections.abc import Sequence
from contextlib import suppress

import anyio
from anyio.to_thread import run_sync

from bridge.conversation.conversation import Conversation
from bridge.conversation.items import Item, Printed
from bridge.conversation.tool_call import ToolCall
from bridge.editor.protocol import Editor
from bridge.guidance.kinds import AgentKind
from bridge.markdown import paragraphs
from bridge.permissions.permissions import Permissions
from bridge.rpi.client import RpiClient
from bridge.rpi.messages import Message
from bridge.rpi.tool_names import SHELLS
from bridge.session.agent import Agent
from bridge.session.notes import Notes
from bridge.session.thread import Thread
from bridge.store.call_outcomes import keep_step
from bridge.store.folder import SessionFolder
from bridge.workspace.paths import Workspace

_ROLE = (
    "You are a sub-agent: another agent has given you one task, and nobody can answer a question. Only your last "
    "message reaches that agent, so make it a complete report of what you found, what you changed and what is left."
)
_ONLY_LOOKING = "Change nothing: commands are for looking only."
_ONLY_SEARCHING = "Use `bash` only to search and read: commands can change nothing."
_LAST_REPLY = "Your next reply is your last. Call no tool in it, and write your report."


class _SubAgentNotes(Notes):
    """It hears nothing of entering or leaving plan mode, which is between its parent and the user."""

    def _about_mode(self) -> str:
        return _ONLY_LOOKING if self._permissions.mode == "plan" else super()._about_mode()

    def _plan_note(self) -> str | None:
        return None


class _SubAgentThread(Thread):
    """Its calls are the steps of the call that started it, and its cost is its parent's. Its text is not shown."""

    def __init__(
        self, editor: Editor, folder: SessionFolder, workspace: Workspace, agent: "SubAgent", parent: Thread
    ) -> None:
        super().__init__(editor, folder, workspace, agent.permissions.named_files, lambda: True)
        self.conversation = Conversation(workspace, id_prefix=f"{agent.call.id}/")
        self._agent = agent
        self._parent = parent
        self._kept: set[ToolCall] = set()

    def send(self, items: Sequence[Item]) -> None:
        call = self._agent.call
        steps = [item for item in items if isinstance(item, ToolCall) and item.state != "streaming"]
        for step in steps:
            if not step.parent:
                call.adopt(step)
        self._editor.show([item for item in items if isinstance(item, Printed) or item in steps])
        if steps:
            call.progress = ""
            self._parent.show(call)

    def warn(self, text: str, detail: str) -> None:
        self._agent.call.progress = text
        self._parent.show(self._agent.call)

    def count(self, rpi: RpiClient, reply: Message) -> None:
        self._agent.replied(reply)
        self.add_cost(reply.usage.cost.total if reply.usage else 0)

    def add_cost(self, dollars: float) -> None:
        self._parent.add_cost(dollars)
        self._parent.show_cost()

    async def keep(self, call: ToolCall, result: str = "") -> None:
        """With the cost so far, which no transcript holds."""
        with suppress(OSError), anyio.CancelScope(shield=True):
            if call.parent and call not in self._kept:
                self._kept.add(call)
                await run_sync(keep_step, self._folder, self._agent.call, call)
                await self._folder.save_if_possible(cost=self._parent.cost)


class SubAgent(Agent):
    """Owns the replies from which its report is made. `call` is the one that started it."""

    def __init__(self, parent: Agent, kind: AgentKind, call: ToolCall) -> None:
        permissions = parent.permissions.for_planning() if kind.only_looks else parent.permissions
        super().__init__(parent.folder, parent.editor, parent.workspace, parent.tool_titles, permissions, lambda: True)
        self.kind = kind
        self.call = call
        self.replies: list[Message] = []
        self.notes = _SubAgentNotes(permissions, parent.folder)
        self.thread = _SubAgentThread(parent.editor, parent.folder, parent.workspace, self, parent.thread)
        self._for_commands = permissions.for_planning() if kind.only_searches else permissions

    @property
    def role(self) -> str:
        return paragraphs(_ROLE, _ONLY_SEARCHING if self.kind.only_searches else "", self.kind.prompt)

    def permissions_for(self, tool: str) -> Permissions:
        return self._for_commands if tool in SHELLS else self.permissions

    def replied(self, reply: Message) -> None:
        if reply.stop_reason not in ("error", "aborted") or reply.text:
            self.replies.append(reply)
        if self.turns_taken == self.kind.max_turns - 1:
            self.tell(_LAST_REPLY)

    @property
    def turns_taken(self) -> int:
        return sum(reply.stop_reason == "tooluse" for reply in self.replies)
