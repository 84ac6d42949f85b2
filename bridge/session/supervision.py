"""Watching over one tool call: its place in the line, its approval, and what the user sees of it as it runs."""

from collections.abc import Callable

import anyio

from bridge.conversation.items import Printed
from bridge.conversation.tool_call import ToolCall
from bridge.editor.protocol import Editor
from bridge.permissions.actions import Action, ForeignCommand, RunCommand
from bridge.permissions.permissions import Decision, Permissions
from bridge.session.thread import Thread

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


class CallSupervision:
    """One call's link to the policy and to the thread."""

    def __init__(
        self,
        call: ToolCall,
        permissions: Permissions,
        thread: Thread,
        editor: Editor,
        let_others_start: Callable[[], None] = lambda: None,
    ) -> None:
        self._call = call
        self._permissions = permissions
        self._thread = thread
        self._let_others_start = let_others_start
        self._editor = editor
        self.approved_as: Action | None = None  # What the user allowed before we knew that the tool is ours.

    async def approve(self, action: Action, *, ask_again: bool = False) -> Decision:
        call = self._call
        decision = await self._decide(action, ask_again)
        if decision.refusal:
            for_user, for_model = _REFUSALS[decision.refusal]
            call.end("rejected", for_user)
            self._thread.show(call)
            raise CallRefused(for_model.replace("{why}", decision.why))
        call.advance("running")
        self._thread.show(call)
        return decision

    async def _decide(self, action: Action, ask_again: bool) -> Decision:
        # That question showed the whole command. One about a file lacked the diff and the link's target.
        if isinstance(action, RunCommand) and self.approved_as == ForeignCommand(action.command):
            return Decision.following(await self._permissions.rule(action), asked=True)
        return await self._permissions.check(action, self._call, ask_again=ask_again)

    async def is_free(self, action: Action) -> bool:
        return (await self._permissions.rule(action)).verdict == "allow"

    async def rests_on_the_files(self, action: RunCommand) -> bool:
        ruling = await self._permissions.rule(action)
        needs_no_judging = ruling.confinement is not None or self._permissions.mode == "bypass"
        return ruling.verdict == "allow" and not (ruling.changes_files and needs_no_judging)

    def let_others_start(self) -> None:
        self._let_others_start()

    def show_output(self, text: str) -> None:
        self._thread.show(Printed(self._call, text))

    def show_progress(self, text: str) -> None:
        if not self._call.ended:
            self._call.progress = text
            self._thread.show(self._call)

    async def caught_up(self) -> None:
        await self._editor.caught_up()
