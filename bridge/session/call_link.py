"""One tool call as the session sees it: its place in the line, its approval, and what the user sees of it."""

from collections.abc import Iterator
from contextlib import contextmanager

import anyio

from bridge.conversation.file_change import FileChange
from bridge.conversation.items import Printed
from bridge.conversation.terminal_text import Tail
from bridge.conversation.tool_call import ToolCall
from bridge.editor.protocol import Editor, Topic
from bridge.permissions.actions import Action, ForeignCommand, RunCommand
from bridge.permissions.permissions import Decision, Permissions
from bridge.permissions.ruling import Ruling
from bridge.permissions.situation import Surroundings
from bridge.session.thread import Thread
from bridge.tools.tool import MAX_BYTES

# For the user, and for the model.
_REFUSALS = {
    "user": (
        "Not allowed, so it did not run.",
        "This call did not run: the user did not allow it. Do not retry it, or reach the same end another way. "
        "Say what you need and why, and wait for the user.",
    ),
    "rule": (
        "You chose to always reject this, so it did not run. /permissions lists such rules.",
        "This call did not run, because a standing rule of the user's forbids it. {why} Do not work around the rule.",
    ),
    "plan": (
        "Plan mode allows no changes, so it did not run.",
        "This call did not run, because plan mode is on. Finish the plan, and propose it.",
    ),
}


class CallRefused(Exception):
    """The message is for the model."""


class PlaceInLine:
    """Calls are decided one at a time. Unlike a lock, a place can be left early, and leaving twice does nothing."""

    def __init__(self, line: anyio.Semaphore) -> None:
        self._line = line
        self._at_front = False

    def __enter__(self) -> "PlaceInLine":
        return self

    def __exit__(self, *exception: object) -> None:
        self.leave()

    async def reach_front(self) -> None:
        await self._line.acquire()
        self._at_front = True

    def leave(self) -> None:
        if self._at_front:
            self._at_front = False
            self._line.release()


class CallLink:
    """One call's link to the policy and to the thread."""

    def __init__(
        self, call: ToolCall, permissions: Permissions, thread: Thread, editor: Editor, place: PlaceInLine
    ) -> None:
        self.call = call
        self.approved_as: Action | None = None  # What the user allowed before we knew that the tool is ours.
        self.shows_secrets = False  # The user has let it read a secret file.
        self._permissions = permissions
        self._thread = thread
        self._editor = editor
        self._place = place
        self._keeps_place = False
        self._printed = Tail(MAX_BYTES)

    @property
    def is_bypassed(self) -> bool:
        return self._permissions.mode == "bypass"

    async def approve(
        self, action: Action, around: Surroundings | None = None, *, ask_again: bool = False, about: Topic | None = None
    ) -> Decision:
        """`check`, for a call that needs nothing more to run."""
        decision = await self.check(action, around, ask_again=ask_again, about=about)
        self.show_running()
        return decision

    async def check(
        self, action: Action, around: Surroundings | None = None, *, ask_again: bool = False, about: Topic | None = None
    ) -> Decision:
        """Raises `CallRefused` if the call may not run. A question is `about` the call, unless a topic is given."""
        call = self.call
        # That question showed the whole command. One about a file lacked the diff and the link's target.
        if isinstance(action, RunCommand) and self.approved_as == ForeignCommand(action.command):
            decision = Decision(await self.rule(action, around), asked=True)
        else:
            decision = await self._permissions.check(action, about or call, around, ask_again=ask_again)
        if refusal := decision.ruling.refusal:
            for_user, for_model = _REFUSALS[refusal]
            call.end("rejected", for_user)
            self._thread.show(call)
            raise CallRefused(for_model.replace("{why}", decision.ruling.why))
        self.shows_secrets |= decision.ruling.shows_secrets
        return decision

    def show_running(self) -> None:
        self.call.advance("running")
        self._thread.show(self.call)

    async def may(self, action: Action, about: Topic) -> bool:
        """For what a running command turns out to need."""
        return (await self._permissions.check(action, about)).allowed

    def show_links(self, links: list[str]) -> None:
        self.call.links = links
        self._thread.show(self.call)

    async def rule(self, action: Action, around: Surroundings | None) -> Ruling:
        return await self._permissions.rule(action, around)

    def started(self) -> None:
        """The next call of the reply may now be decided."""
        if not self._keeps_place:
            self._place.leave()

    @contextmanager
    def keeping_place(self) -> Iterator[None]:
        """For a command that runs in several steps, between which no other call may slip in."""
        self._keeps_place = True
        try:
            yield
        finally:
            self._keeps_place = False

    def show_output(self, text: str) -> None:
        self._printed.add(text)
        self._thread.show(Printed(self.call, text))

    def output_ended(self) -> None:
        """However a command ends, the call keeps the end of what was shown, for a replay."""
        self.call.printed = self._printed.readable()

    def changed(self, files: list[FileChange]) -> None:
        self.call.changes = [*self.call.changes, *files]

    def show_progress(self, text: str) -> None:
        if not self.call.ended:
            self.call.progress = text
            self._thread.show(self.call)

    async def caught_up(self) -> None:
        await self._editor.caught_up()
