"""One agent of a session: the one that the user talks to, or a sub-agent. They share the session's worksite."""

from collections.abc import Callable
from functools import cached_property
from typing import TYPE_CHECKING

from bridge.editor.protocol import Editor
from bridge.permissions.permissions import Permissions
from bridge.rpi.client import RpiClient
from bridge.session.notes import Notes
from bridge.session.queue import Turn
from bridge.store.folder import SessionFolder
from bridge.workspace.paths import Workspace

if TYPE_CHECKING:
    from bridge.guidance.guide import Guide
    from bridge.session.external_tools import ExternalTools
    from bridge.session.own_tools import Delegate
    from bridge.session.relay import Relay
    from bridge.session.thread import Thread
    from bridge.tools.knowledge import Knowledge
    from bridge.worksite.worksite import Worksite


class Agent:
    """Owns one model's conversation, its notes, what it knows of the files, and its line of calls.

    A session opens without what only a prompt needs, so those parts are imported on first use.
    """

    def __init__(
        self,
        folder: SessionFolder,
        editor: Editor,
        workspace: Workspace,
        tool_titles: dict[str, str],
        permissions: Permissions,
        in_turn: Callable[[], bool],
    ) -> None:
        self.folder = folder
        self.editor = editor
        self.workspace = workspace
        self.tool_titles = tool_titles  # The names by which the user knows MCP tools.
        self.permissions = permissions
        self.notes = Notes(permissions, folder)
        self._in_turn = in_turn

    @cached_property
    def thread(self) -> "Thread":
        from bridge.session.thread import Thread

        return Thread(self.editor, self.folder, self.workspace, self.permissions.named_files, self._in_turn)

    @cached_property
    def external(self) -> "ExternalTools":
        from bridge.session.external_tools import ExternalTools

        return ExternalTools(self.editor, self.folder, self.tool_titles)

    @cached_property
    def knowledge(self) -> "Knowledge":
        from bridge.tools.knowledge import Knowledge

        return Knowledge()

    def tell(self, note: str) -> None:
        self.notes.add(note)

    def permissions_for(self, tool: str) -> Permissions:
        return self.permissions

    def open_relay(
        self,
        rpi: RpiClient,
        turn: Turn,
        worksite: "Worksite",
        guide: "Guide",
        approval_wait_s: float,
        transcript: Callable[[], str],
        delegate: "Delegate | None" = None,
    ) -> "Relay":
        """For one turn's runs of its rpi. `transcript` finds that rpi's, and `delegate` runs a call of `agent`."""
        from bridge.session.call_path import ToolCalls
        from bridge.session.own_tools import OwnTools
        from bridge.session.relay import Relay
        from bridge.session.reminders import Reminders
        from bridge.worksite.job_news import still_running

        editor, thread, notes = self.editor, self.thread, self.notes
        reminders = Reminders(
            thread, notes, guide, lambda: still_running([job for job in worksite.jobs if job.owner is self])
        )
        own = OwnTools(worksite, self, self.knowledge, delegate)
        calls = ToolCalls(editor, thread, self.permissions_for, own, self.external, notes, reminders, self.folder.spill)
        return Relay(rpi, turn, editor, thread, calls, notes, reminders, transcript, approval_wait_s)
