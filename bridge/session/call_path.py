"""A tool call's whole path: the gate holds it, the policy or the user decides, it runs, and rpi gets the result.

There are three kinds of tool, and they differ in who runs the call:

- Ours, such as `read` and `bash`, pass the gate at once. rpi hands them to us, and they ask from within.
- An external tool gets only 60 s from rpi. So it runs while the gate holds its call, and the result waits for rpi.
- Any other tool is run by rpi, if the gate lets it.

Calls stand in a line, in the model's order. Most keep their place at its front until they have ended. A command or a
sub-agent of ours leaves when it starts, and `tools/running.py` says which calls then wait for it. A call that rpi runs
leaves too: it may be an extension's sub-agent, whose own calls come through this line.
"""

from collections.abc import Awaitable, Callable
from contextlib import AsyncExitStack
from functools import partial
from weakref import WeakKeyDictionary

import anyio
from anyio.to_thread import run_sync
from msgspec.json import encode
from msgspec.structs import replace

from bridge.conversation.conversation import INTERRUPTED
from bridge.conversation.output import NO_OUTPUT
from bridge.conversation.tool_call import ToolCall
from bridge.editor.protocol import Editor
from bridge.host.tasks import Signal
from bridge.permissions.actions import Action, ForeignCommand, Harmless, UseTool
from bridge.permissions.permissions import Permissions
from bridge.prompt import pictures
from bridge.prompt.blocks import Draft
from bridge.prompt.packing import ENVELOPE_BYTES, Spill, shorten
from bridge.rpi import events
from bridge.rpi.client import RpiClient
from bridge.rpi.content import Part, Picture
from bridge.rpi.tool_names import MCP_SEARCH, PROPOSE_PLAN, UPDATE_PLAN, as_object, meant_tool, text_argument
from bridge.session.call_link import CallLink, CallRefused, PlaceInLine
from bridge.session.external_tools import ExternalTools
from bridge.session.notes import Notes
from bridge.session.own_tools import TOOL_NAMES, OwnTools
from bridge.session.reminders import Reminders
from bridge.session.rpi_requests import Requests
from bridge.session.thread import Thread
from bridge.tools import plan_tools
from bridge.tools.tool import ToolOutput

_HARMLESS = frozenset({"docs", "ask_user", "todo", "plan_mode_start", "plan_mode_complete"})
_HARMLESS_EXTERNAL = frozenset({UPDATE_PLAN, PROPOSE_PLAN, MCP_SEARCH})
_MAX_RESULT_TEXT_BYTES = 256 * 1024  # More would fit rpi's line, but crowd the model's context.
_REPORT_WAIT_S = 0.25
_HAND_OVER_WAIT_S = 0.25  # If a tool is ours, rpi hands us its call as soon as the gate has let it go.
_GATE_HOLDS_S = 11_000  # A little less than the plugin's chain of handlers waits.


class ToolCalls:
    """Owns the line in which one agent's calls are decided: one at a time, as the model gave them."""

    def __init__(
        self,
        editor: Editor,
        thread: Thread,
        permissions_for: Callable[[str], Permissions],
        own: OwnTools,
        external: ExternalTools,
        notes: Notes,
        reminders: Reminders,
        spill: Spill,
    ) -> None:
        self._editor = editor
        self._thread = thread
        self._permissions_for = permissions_for
        self._own = own
        self._external = external
        self._notes = notes
        self._reminders = reminders
        self.spill = spill
        # Of the calls that the gate let go as another tool's: what the user approved, and their places in the line.
        self._approved: WeakKeyDictionary[ToolCall, Action] = WeakKeyDictionary()
        self._places_kept: WeakKeyDictionary[ToolCall, PlaceInLine] = WeakKeyDictionary()
        self._line = anyio.Semaphore(1, fast_acquire=True)
        self.reported = Signal()  # rpi has said more about its calls.

    async def serve(self, held: events.HeldCall, requests: Requests) -> None:
        deadline = anyio.current_time() + _GATE_HOLDS_S
        with PlaceInLine(self._line) as place:
            await place.reach_front()
            await self._wait_for_report(held)
            call, items = self._thread.conversation.hold(held)
            self._thread.send(items)
            link = CallLink(call, self._permissions_for(call.name), self._thread, self._editor, place)
            if requests.rpi.process.plugin.spend_proof(call.name):
                if isinstance(handed := await requests.release_to_us(held), events.PluginCall):
                    await self._run_ours(call, handed, link, requests)
            elif call.name in self._external.by_name:
                output = await self._outcome(call, requests, partial(self._run_external, call, link, deadline))
                await requests.release_with(held, output)
            else:
                await self._let_rpi_run(call, held, place, link, requests)

    async def serve_unheld(self, handed: events.PluginCall | events.ExternalCall, requests: Requests) -> None:
        """A call that the gate did not take for ours: there is no gate, or we had no proof yet of whose it is."""
        if isinstance(handed, events.PluginCall):
            await self._run_late_hand_over(handed, requests)
        elif not requests.rpi.has_plugin and (tool := self._external.by_name.get(handed.tool_name)):
            await self._external.keep_title(meant_tool(tool.name, handed.arguments))
            try:
                output = await tool.run(as_object(handed.arguments), lambda text: None)
            except anyio.get_cancelled_exc_class():
                self._note_interruption(tool.name, handed.arguments)
                raise
            requests.give(handed, await self._fit_to_rpi(output, requests.rpi))
        else:
            refusal = ToolOutput(["It did not pass the gate, so it did not run."], failed=True)
            requests.give(handed, requests.claim_late(handed) or refusal)

    async def _wait_for_report(self, held: events.HeldCall) -> None:
        """The plugin's channel can overtake rpi's output, and the text before a call must be shown before it."""
        await self._editor.caught_up()
        with anyio.move_on_after(_REPORT_WAIT_S):  # rpi may have dropped the event, and has none for a sub-agent.
            await self.reported.until(lambda: self._thread.conversation.calls.waiting(held.id, held.name))

    async def _run_ours(self, call: ToolCall, handed: events.PluginCall, link: CallLink, requests: Requests) -> None:
        call.arguments = handed.arguments
        requests.give(handed, await self._outcome(call, requests, partial(self._own.run, link)))

    async def _run_late_hand_over(self, handed: events.PluginCall, requests: Requests) -> None:
        """The gate has let this call go as another tool's, and now rpi hands it to us."""
        call = self._thread.conversation.calls.find(handed.id) or ToolCall(handed.id, handed.name)
        if not (place := self._places_kept.pop(call, None)):
            place = PlaceInLine(self._line)
            await place.reach_front()
        with place:
            link = CallLink(call, self._permissions_for(call.name), self._thread, self._editor, place)
            link.approved_as = self._approved.pop(call, None)
            await self._run_ours(call, handed, link, requests)

    async def _run_external(self, call: ToolCall, link: CallLink, deadline: float) -> ToolOutput:
        if call.name == PROPOSE_PLAN and (permissions := self._permissions_for(call.name)).mode == "plan":
            output = await plan_tools.propose(call, permissions)
            self._reminders.approved("" if call.ended else text_argument(call.arguments, "plan"))
            return output
        name = meant_tool(call.name, call.arguments)
        title = self._external.titles.get(name, "")
        decision = await link.approve(Harmless() if call.name in _HARMLESS_EXTERNAL else UseTool(name, title))
        await self._external.keep_title(name)
        tool = self._external.by_name[call.name]
        async with AsyncExitStack() as stack:
            if decision.ruling.changes_files:
                await stack.enter_async_context(await self._own.around_other_tool(call))
            with anyio.CancelScope(deadline=deadline):
                return await tool.run(as_object(call.arguments), link.show_progress)
        return ToolOutput(["The call was stopped after three hours. It may have done part of its work."], failed=True)

    async def _let_rpi_run(
        self,
        call: ToolCall,
        held: events.HeldCall,
        place: PlaceInLine,
        link: CallLink,
        requests: Requests,
    ) -> None:
        action: Action = UseTool(call.name)
        if call.name in _HARMLESS:
            action = Harmless()
        elif call.is_command:
            action = ForeignCommand(text_argument(call.arguments, "command"))
        async with AsyncExitStack() as stack:
            try:
                decision = await link.approve(action)
                if decision.asked:
                    self._approved[call] = action
                if decision.ruling.changes_files:
                    await stack.enter_async_context(await self._own.around_other_tool(call))
            except CallRefused as refusal:  # The gate can only say no, so the reason goes in a note.
                self._notes.add(f"About your call of `{call.name}`: {refusal}")
                await self._thread.keep(call)
            self._reminders.restate()
            await requests.steer_notes(self._notes)
            if call.ended:
                requests.decline(held)
                return
            requests.release(held)
            await self._leave_unless_ours(call, place)
            await self.reported.until(lambda: call.ended)

    async def _leave_unless_ours(self, call: ToolCall, place: PlaceInLine) -> None:
        """A tool with the name of one of ours may turn out to be ours. Then its call must keep its place."""
        self._places_kept[call] = place
        if call.name in TOOL_NAMES:
            with anyio.move_on_after(_HAND_OVER_WAIT_S):
                await self.reported.until(lambda: call.ended)
        if self._places_kept.pop(call, None):
            place.leave()

    async def _outcome(
        self, call: ToolCall, requests: Requests, run: Callable[[], Awaitable[ToolOutput]]
    ) -> ToolOutput:
        """Run a call, show how it ended, and give what the model is to read."""
        call.run_by_bridge = True
        try:
            output = await self._fit_to_rpi(await run(), requests.rpi)
        except CallRefused as refusal:
            output = ToolOutput([str(refusal)], failed=True)
        except OSError as error:
            output = ToolOutput([f"A file could not be read or written: {error}"], failed=True)
        except BaseException:  # A cancel, or an approval that has expired.
            # After a crash, rpi's own recovery says that a call of ours was interrupted.
            has_changes = any(each.changes for each in (call, *call.steps))
            may_have_changed_files = has_changes and not requests.rpi.process.gone
            if call.state == "running" and (may_have_changed_files or call.name in self._external.by_name):
                self._note_interruption(call.name, call.arguments)
            call.end("cancelled", INTERRUPTED)
            self._thread.show(call)
            await self._thread.keep(call)
            raise
        if not call.ended:
            _take_output(call, output)
        self._thread.show(call)
        await self._thread.keep(call, output.text)
        await self._reminders.follow(call)
        # A message that is queued before the result reaches the model with it, at no extra model call.
        await requests.steer_notes(self._notes)
        return output

    def _note_interruption(self, tool: str, arguments: object) -> None:
        """rpi tells the model only that such a call was cancelled or not approved, as if it had never begun."""
        name = meant_tool(tool, arguments)
        self._notes.add(f"A call of `{name}` had begun when it was interrupted, so it may have taken effect.")

    async def _fit_to_rpi(self, output: ToolOutput, rpi: RpiClient) -> ToolOutput:
        """Shrink its pictures, and move text that is too long to a file."""
        draft = Draft(list(output.parts) or [NO_OUTPUT])
        no_pictures = "rpi takes only text for an error" if output.failed else rpi.why_no_pictures
        await pictures.fit(draft, rpi.ready.prompt_content, no_pictures)
        picture_bytes = sum(len(encode(part)) for part in draft.parts if isinstance(part, Picture))
        room = min(rpi.ready.limits.frame_bytes - ENVELOPE_BYTES, picture_bytes + _MAX_RESULT_TEXT_BYTES)
        parts: list[Part] = draft.parts
        if len(encode(parts)) > room // 2:  # Only then may a file have to be written.
            parts, _ = await run_sync(shorten, parts, room, self.spill)
        return replace(output, parts=parts)


def _take_output(call: ToolCall, output: ToolOutput) -> None:
    remark = call.remark
    if call.is_command:  # Its output has been shown. If it never ran, the result says why.
        call.exit_code = output.exit_code
        remark = output.text if output.remark is None else output.remark
    else:
        call.result = output.parts
        if call.file:
            call.changes = [output.change] if output.change else []
    call.end("failed" if output.failed else "done", remark)
