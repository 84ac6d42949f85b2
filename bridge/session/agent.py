"""One agent of a session. Several can share a worksite and its permissions."""

from collections.abc import Callable
from functools import cached_property
from typing import TYPE_CHECKING

from bridge.editor.protocol import Editor
from bridge.permissions.permissions import Permissions
from bridge.rpi.client import RpiClient
from bridge.session.notes import Notes
from bridge.session.queue import Turn
from bridge.session.supervisor import Supervisor
from bridge.store.folder import SessionFolder
from bridge.workspace.paths import Workspace

if TYPE_CHECKING:
    from bridge.session.external_tools import ExternalTools
    from bridge.session.relay import Relay
    from bridge.session.thread import Thread
    from bridge.tools.knowledge import Knowledge
    from bridge.worksite.worksite import Worksite


class Agent:
    """Owns one rpi, with its conversation, its notes and its line of calls. `folder` holds its transcript.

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
        supervise: Callable[[SessionFolder, Notes], Supervisor],
    ) -> None:
        self.folder = folder
        self.notes = Notes(permissions, folder)
        self.supervisor = supervise(folder, self.notes)
        self._tool_titles = tool_titles  # The names by which the user knows MCP tools.
        self._editor = editor
        self._workspace = workspace
        self._permissions = permissions
        self._in_turn = in_turn

    @cached_property
    def thread(self) -> "Thread":
        from bridge.session.thread import Thread

        return Thread(self._editor, self.folder, self._workspace, self._permissions.named_files, self._in_turn)

    @cached_property
    def external(self) -> "ExternalTools":
        from bridge.session.external_tools import ExternalTools

        return ExternalTools(self._editor, self.folder, self._tool_titles)

    @cached_property
    def knowledge(self) -> "Knowledge":
        from bridge.tools.knowledge import Knowledge

        return Knowledge()

    def tell(self, note: str) -> None:
        self.notes.add(note)

    def open_relay(self, rpi: RpiClient, turn: Turn, worksite: "Worksite", approval_wait_s: float) -> "Relay":
        """For one turn's runs of its rpi."""
        from bridge.session.call_path import ToolCalls
        from bridge.session.own_tools import OwnTools
        from bridge.session.relay import Relay

        editor, thread, notes, folder = self._editor, self.thread, self.notes, self.folder
        own = OwnTools(worksite, self, self.knowledge)
        calls = ToolCalls(editor, thread, self._permissions, own, self.external, notes, folder)
        return Relay(rpi, turn, editor, thread, calls, notes, folder, approval_wait_s)
