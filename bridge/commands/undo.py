"""`/diff`, `/undo`, `/rewind` and `/redo`: seeing what the agent changed, and taking it back."""

import uuid
from collections.abc import Sequence
from dataclasses import replace

from bridge.checkpoints.plan import Plan, Remark
from bridge.checkpoints.undo import Outcome
from bridge.commands.command import Runner, SlashCommand
from bridge.conversation.tool_call import ToolCall
from bridge.editor.protocol import Choice, Editor, Topic
from bridge.errors import BridgeError
from bridge.markdown import code, literal, prose
from bridge.rpi.client import RpiClient
from bridge.rpi.tool_names import SHOW_CHANGES
from bridge.tools.toolbox import Toolbox
from bridge.workspace.paths import Workspace

_MAX_NAMED = 30
# A client that answers by kind gets the careful way for "once".
_LEAVE = Choice("leave", "Go on, but leave these files as they are", "allow_once")
_ALL = Choice("all", "Go on, and replace them too", "allow_always")
_STOP = Choice("stop", "Change nothing", "reject_once")


class Undo:
    def __init__(self, editor: Editor, toolbox: Toolbox, workspace: Workspace) -> None:
        self._editor = editor
        self._toolbox = toolbox
        self._workspace = workspace

    def commands(self) -> dict[str, SlashCommand]:
        return {
            "diff": SlashCommand("Show what this thread has changed", "last (optional)", self._diff),
            "undo": SlashCommand(
                "Take back the last turn: its files and its place in the conversation", "", self._undo
            ),
            "rewind": SlashCommand("List the turns, or go back to before one", "number (optional)", self._rewind),
            "redo": SlashCommand("Reverse the last undo or rewind", "", self._redo),
        }

    async def rewind_to(self, rpi: RpiClient, prompt_id: str) -> str | None:
        """For `_session/rewind`, which has no chat. Gives the reason if nothing was taken back."""
        entry_before = await rpi.entry_before(prompt_id)
        on_branch = [message.entry_id for message in await rpi.latest_messages()]
        going = set(on_branch[on_branch.index(prompt_id) :])
        turns = await self._toolbox.checkpoints.turns()
        if not (first := next((turn for turn in turns if turn.entry_id in going), None)):
            await rpi.go_to(entry_before)  # There are no checkpoints of those turns.
            return None
        plan = replace(
            await self._toolbox.checkpoints.plan_undo(first.number), navigates=True, navigate_to=entry_before
        )
        outcome = await self._apply(rpi, plan)
        if outcome and (missed := [*plan.cannot, *outcome.failed]):
            self._editor.notice("The rewind could not take everything back.", "; ".join(map(self._sentence, missed)))
        return None if outcome else "The user chose to change nothing."

    async def _diff(self, runner: Runner, arguments: str) -> None:
        if arguments not in ("", "last"):
            raise BridgeError("command_failed", "Use /diff for the whole thread, or /diff last for its last turn.")
        diff = await self._toolbox.checkpoints.diff(last_turn=bool(arguments))
        extent = "The last turn" if arguments else "This thread"
        if not diff.files and not diff.more:
            self._editor.say(f"{extent} has changed no files.")
            return
        self._editor.say(f"{extent} has changed {_count(len(diff.files) + len(diff.more), 'file')}.")
        for change in diff.files:  # Editors draw diffs only in tool calls.
            call = ToolCall(f"bridge-{uuid.uuid4()}", SHOW_CHANGES)
            call.learn_arguments({"path": change.path})
            call.changes = [change]
            call.end("done")
            self._editor.show([call])
            await self._editor.caught_up()
        if diff.more:
            self._editor.say(f"There is no room to show these:\n\n{self._listed(diff.more, limit=1000)}")

    async def _undo(self, runner: Runner, arguments: str) -> None:
        if arguments:
            raise BridgeError("command_failed", "/undo takes back one turn. Use /rewind to go back further.")
        await self._carry_out(runner.rpi, await self._toolbox.checkpoints.plan_undo())

    async def _redo(self, runner: Runner, arguments: str) -> None:
        await self._carry_out(runner.rpi, await self._toolbox.checkpoints.plan_redo())

    async def _rewind(self, runner: Runner, number: str) -> None:
        if number.isdecimal() and len(number) < 10:
            await self._carry_out(runner.rpi, await self._toolbox.checkpoints.plan_undo(int(number)))
            return
        if number:
            raise BridgeError(
                "command_failed", "Use /rewind to list the turns, and /rewind NUMBER to go back before one."
            )
        lines = [
            f"{turn.number}. {literal(turn.title) or 'A picture'} ({_count(turn.files, 'file')})"
            for turn in await self._toolbox.checkpoints.turns()
        ]
        advice = "\n\n`/rewind NUMBER` takes back that turn and all that came after it."
        self._editor.say("\n".join(lines) + advice if lines else "There is no turn to go back to.")

    async def _carry_out(self, rpi: RpiClient, plan: Plan) -> None:
        outcome = await self._apply(rpi, plan)
        self._editor.say(self._report(plan, outcome) if outcome else "Nothing was changed.")

    async def _apply(self, rpi: RpiClient, plan: Plan) -> Outcome | None:
        """None if the user has doubts too."""
        files, doubts, leave = self._toolbox.files, list(plan.doubts), set[str]()
        doubts += [Remark(path, "it has unsaved text") for path in plan.paths if await files.has_unsaved_text(path)]
        if doubts:
            body = f"{self._remarks(doubts)}\n\nWhatever is replaced on disk is kept, and can be brought back."
            doubted = {doubt.path for doubt in doubts} & set(plan.paths)
            choices = [_LEAVE, _ALL, _STOP] if doubted else [replace(_LEAVE, name="Go on"), _STOP]
            chosen = await self._editor.ask(Topic(f"{plan.action.capitalize()} in spite of this?", body), choices)
            if not chosen or not chosen.allows:
                return None
            leave = doubted if chosen == _LEAVE else set()
        leaf_id = (await rpi.read_state()).leaf_id
        with files.command_running():
            outcome = await self._toolbox.checkpoints.apply(plan, rpi.go_to, leaf_id=leaf_id, leave=leave)
        left = [Remark(path, "you chose to leave it") for path in sorted(leave)]
        return replace(outcome, failed=[*outcome.failed, *left])

    def _report(self, plan: Plan, outcome: Outcome) -> str:
        turns = literal(plan.titles[0]) if len(plan.titles) == 1 else f"{len(plan.titles)} turns"
        if plan.action == "undo":
            parts = [
                f"**Took back:** {turns}. The model no longer sees that part of this thread. `/redo` brings it back."
            ]
        else:
            parts = [f"**Brought back:** {turns}."]
        for heading, paths in (("Restored", outcome.restored), ("Removed", outcome.removed)):
            if paths:
                parts.append(f"{heading}:\n\n{self._listed(paths)}")
        if not outcome.restored and not outcome.removed:
            parts.append("No file was changed.")
        if missed := [*plan.cannot, *outcome.failed]:
            parts.append(f"Left as it is:\n\n{self._remarks(missed)}")
        if plan.ran_commands and plan.action == "undo":
            parts.append("What commands changed inside ignored folders or outside the workspace stays as it is.")
        if plan.pushed and plan.action == "undo":
            parts.append("A `git push` cannot be taken back.")
        return "\n\n".join(parts)

    def _sentence(self, remark: Remark) -> str:
        return f"{self._workspace.label(remark.path)}: {remark.reason}"

    def _listed(self, paths: Sequence[str], limit: int = _MAX_NAMED) -> str:
        return _bullets([code(self._workspace.label(path)) for path in paths[:limit]], len(paths))

    def _remarks(self, remarks: Sequence[Remark]) -> str:
        lines = [f"{code(self._workspace.label(each.path))}: {prose(each.reason)}" for each in remarks[:_MAX_NAMED]]
        return _bullets(lines, len(remarks))


def _bullets(lines: list[str], total: int) -> str:
    more = [f"and {total - len(lines):,} more"] if total > len(lines) else []
    return "\n".join(f"- {line}" for line in (*lines, *more))


def _count(number: int, noun: str) -> str:
    return f"{number:,} {noun}" if number == 1 else f"{number:,} {noun}s"
