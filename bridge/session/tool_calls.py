"""A tool call's whole path: the gate holds it, the policy or the user decides, it runs, and rpi gets the result.

There are three kinds of tool, and they differ in who runs the call:

- Ours (`read`, `write`, `edit`, `bash`) pass the gate at once. rpi hands them to us, and they ask from within.
- An external tool gets only 60 s from rpi. So it runs while the gate holds its call, and the result waits for rpi.
- Any other tool is run by rpi, if the gate lets it.
"""

from collections.abc import Awaitable, Callable
from contextlib import AsyncExitStack, suppress
from functools import partial

import anyio
from anyio.to_thread import run_sync
from msgspec.json import encode

from bridge.conversation.items import Printed
from bridge.conversation.output import FAILURE_PREFIX, read_ending
from bridge.conversation.tool_call import Ending, ToolCall
from bridge.editor.protocol import Editor
from bridge.host.tasks import Signal
from bridge.permissions.actions import Action, ForeignCommand, Harmless, UseTool
from bridge.permissions.permissions import Decision, Permissions
from bridge.prompt import pictures
from bridge.prompt.blocks import Draft
from bridge.prompt.packing import ENVELOPE_BYTES, shorten
from bridge.rpi import events
from bridge.rpi.client import RpiClient
from bridge.rpi.content import Part, Picture
from bridge.rpi.messages import ToolResult
from bridge.rpi.tool_names import MCP_SEARCH, PROPOSE_PLAN, UPDATE_PLAN, as_object, meant_tool, text_argument
from bridge.session.external_tools import ExternalTools
from bridge.session.notes import Notes
from bridge.session.requests import Requests
from bridge.session.thread import Thread
from bridge.store.folder import SessionFolder
from bridge.store.tool_calls import is_worth_keeping, keep_outcome
from bridge.tools import plan
from bridge.tools.tool import ToolOutput
from bridge.tools.toolbox import Toolbox

_HARMLESS = frozenset({"docs", "ask_user", "todo", "plan_mode_start", "plan_mode_complete"})
_HARMLESS_EXTERNAL = frozenset({UPDATE_PLAN, PROPOSE_PLAN, MCP_SEARCH})
_MAX_RESULT_TEXT_BYTES = 256 * 1024  # More would fit rpi's line, but crowd the model's context.
_REPORT_WAIT_S = 0.25
_GATE_HOLDS_S = 11_000  # A little less than the plugin's chain of handlers waits.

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


class _Refused(Exception):
    """The message is for the model."""


class ToolCalls:
    """Owns the order in which a session's calls are decided: one at a time, as the model gave them."""

    def __init__(
        self,
        editor: Editor,
        thread: Thread,
        permissions: Permissions,
        toolbox: Toolbox,
        external: ExternalTools,
        notes: Notes,
        folder: SessionFolder,
    ) -> None:
        self._editor = editor
        self._thread = thread
        self._permissions = permissions
        self._toolbox = toolbox
        self._external = external
        self._notes = notes
        self._folder = folder
        self._line = anyio.Semaphore(1, fast_acquire=True)
        self.reported = Signal()  # rpi has said more about its calls.

    async def serve(self, held: events.HeldCall, requests: Requests) -> None:
        deadline = anyio.current_time() + _GATE_HOLDS_S
        with _PlaceInLine(self._line) as place:
            await place.reach_front()
            await self._wait_for_report(held)
            call, items = self._thread.conversation.hold(held)
            self._editor.show(items)
            supervision = _Supervision(call, self._permissions, self._thread, self._editor, place.leave)
            if call.name in requests.rpi.process.plugin.proven_tools:
                if isinstance(handed := await requests.release_to_us(held), events.PluginCall):
                    await self._run_ours(call, handed, supervision, requests)
            elif call.name in self._external.by_name:
                output = await self._outcome(call, requests, partial(self._run_external, call, supervision, deadline))
                if handed := await requests.release_to_us(held):
                    requests.give(handed, output)
            else:
                await self._let_rpi_run(call, held, supervision, requests)

    async def serve_unheld(self, handed: events.PluginCall | events.ExternalCall, requests: Requests) -> None:
        """A call that the gate did not take for ours: there is no gate, or we had no proof yet of whose it is."""
        if isinstance(handed, events.PluginCall):
            call = self._thread.conversation.calls.find(handed.id) or ToolCall(handed.id, handed.name)
            await self._run_ours(
                call, handed, _Supervision(call, self._permissions, self._thread, self._editor), requests
            )
        elif not requests.rpi.has_plugin and (tool := self._external.by_name.get(handed.tool_name)):
            await self._external.keep_title(meant_tool(tool.name, handed.arguments))
            output = await self._noting_interruption(
                tool.name, tool.run(as_object(handed.arguments), lambda text: None)
            )
            requests.give(handed, await self._fitted(output, requests.rpi))
        else:
            requests.give(handed, ToolOutput(["It did not pass the gate, so it did not run."], True))

    async def _wait_for_report(self, held: events.HeldCall) -> None:
        """The plugin's channel can overtake rpi's output, and the text before a call must be shown before it."""
        await self._editor.caught_up()
        with anyio.move_on_after(_REPORT_WAIT_S):  # rpi may have dropped the event, and has none for a sub-agent.
            await self.reported.until(lambda: self._thread.conversation.calls.waiting(held.id, held.name))

    async def _run_ours(
        self, call: ToolCall, handed: events.PluginCall, supervision: "_Supervision", requests: Requests
    ) -> None:
        call.arguments = handed.arguments
        requests.give(handed, await self._outcome(call, requests, partial(self._toolbox.run, call, supervision)))

    async def _run_external(self, call: ToolCall, supervision: "_Supervision", deadline: float) -> ToolOutput:
        if call.name == PROPOSE_PLAN and self._permissions.mode == "plan":
            return await plan.propose(call, self._permissions)
        name = meant_tool(call.name, call.arguments)
        title = self._external.titles.get(name, "")
        decision = await supervision.approve(Harmless() if call.name in _HARMLESS_EXTERNAL else UseTool(name, title))
        await self._external.keep_title(name)
        tool = self._external.by_name[call.name]
        async with AsyncExitStack() as stack:
            if decision.changes_files:
                await stack.enter_async_context(self._toolbox.changing_files(call, title or name))
            with anyio.CancelScope(deadline=deadline):
                return await self._noting_interruption(
                    name, tool.run(as_object(call.arguments), supervision.show_progress)
                )
        return ToolOutput(["The call was stopped after three hours. It may have done part of its work."], failed=True)

    async def _noting_interruption(self, name: str, running: Awaitable[ToolOutput]) -> ToolOutput:
        """rpi tells the model that such a call was not approved or has timed out, as if it had never begun."""
        try:
            return await running
        except anyio.get_cancelled_exc_class():
            self._notes.add(f"A call of `{name}` had begun when it was interrupted, so it may have taken effect.")
            raise

    async def _let_rpi_run(
        self, call: ToolCall, held: events.HeldCall, supervision: "_Supervision", requests: Requests
    ) -> None:
        action: Action = UseTool(call.name)
        if call.name in _HARMLESS:
            action = Harmless()
        elif call.is_command:
            action = ForeignCommand(text_argument(call.arguments, "command"))
        async with AsyncExitStack() as stack:
            try:
                if (await supervision.approve(action)).changes_files:
                    await stack.enter_async_context(self._toolbox.changing_files(call, call.name))
            except _Refused as refusal:  # The gate can only say no, so the reason goes in a note.
                self._notes.add(f"About your call of `{call.name}`: {refusal}")
                await self._keep(call, "rejected")
            await requests.steer_notes(self._notes)
            if call.ended:
                requests.decline(held)
                return
            requests.release(held)
            supervision.let_others_start()
            await self.reported.until(lambda: call.ended)

    async def _outcome(
        self, call: ToolCall, requests: Requests, run: Callable[[], Awaitable[ToolOutput]]
    ) -> ToolOutput:
        """Run a call, show how it ended, and give what the model is to read."""
        try:
            output = await self._fitted(await run(), requests.rpi)
        except _Refused as refusal:
            output = ToolOutput([str(refusal)], failed=True)
        except OSError as error:
            output = ToolOutput([f"A file could not be read or written: {error}"], failed=True)
        except anyio.get_cancelled_exc_class():
            if call.is_command:  # What it changed before it was stopped belongs in a replay too.
                with anyio.CancelScope(shield=True):
                    await self._keep(call, "cancelled")
            raise
        if not call.ended:
            _take_output(call, output)
        self._thread.show(call)
        await self._keep(call, "rejected" if call.state == "rejected" else "failed" if output.failed else "done")
        # A message that is queued before the result reaches the model with it, at no extra model call.
        await requests.steer_notes(self._notes)
        return output

    async def _keep(self, call: ToolCall, ending: Ending) -> None:
        if is_worth_keeping(call):
            with suppress(OSError):  # A replay then shows what rpi has stored.
                await run_sync(keep_outcome, self._folder, call, ending)

    async def _fitted(self, output: ToolOutput, rpi: RpiClient) -> ToolOutput:
        draft = Draft(list(output.parts) or ["(no output)"])
        no_pictures = "rpi takes only text for an error" if output.failed else rpi.why_no_pictures
        await pictures.fit(draft, rpi.ready.prompt_content, no_pictures)
        picture_bytes = sum(len(encode(part)) for part in draft.parts if isinstance(part, Picture))
        room = min(rpi.ready.limits.frame_bytes - ENVELOPE_BYTES, picture_bytes + _MAX_RESULT_TEXT_BYTES)
        parts: list[Part] = draft.parts
        if len(encode(parts)) > room // 2:  # Only then may a file have to be written.
            parts, _ = await run_sync(shorten, parts, room, self._folder.spill)
        return ToolOutput(parts, output.failed, output.details, output.change, output.exit_code)


def _take_output(call: ToolCall, output: ToolOutput) -> None:
    remark = call.remark
    if call.is_command:  # Its output has been shown. What follows that is read as a replay will read it.
        ending = read_ending(ToolResult((FAILURE_PREFIX if output.failed else "") + output.text), output.failed)
        call.exit_code, remark = ending.exit_code, ending.remarks
    else:
        call.result = output.parts
        if call.file:
            call.changes = [output.change] if output.change else []
    call.end("failed" if output.failed else "done", remark)


class _PlaceInLine:
    def __init__(self, line: anyio.Semaphore) -> None:
        self._line = line
        self._at_front = False

    def __enter__(self) -> "_PlaceInLine":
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


class _Supervision:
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

    async def approve(self, action: Action, *, ask_again: bool = False) -> Decision:
        call = self._call
        decision = await self._permissions.check(action, call, ask_again=ask_again)
        if decision.refusal:
            for_user, for_model = _REFUSALS[decision.refusal]
            call.end("rejected", for_user)
            self._thread.show(call)
            raise _Refused(for_model.replace("{why}", decision.why))
        call.advance("running")
        self._thread.show(call)
        return decision

    async def is_free(self, action: Action) -> bool:
        return (await self._permissions.rule(action)).verdict == "allow"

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
