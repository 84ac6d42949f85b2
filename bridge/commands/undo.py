"""`/diff`, `/undo`, `/rewind` and `/redo`: seeing what the agent changed, and taking it back."""

from collections.abc import Sequence

import anyio

from bridge.checkpoints.apply import UndoOutcome
from bridge.checkpoints.checkpoints import TurnSummary
from bridge.checkpoints.journal import EarlierPrompt, Half
from bridge.checkpoints.planner import Remark, UndoPlan
from bridge.commands.command import Runner, SlashCommand
from bridge.commands.diff import MAX_NAMED, bullets, count, show_diff
from bridge.editor.protocol import Choice, Editor, Topic
from bridge.errors import BridgeError
from bridge.markdown import code, first_few, literal, prose
from bridge.prompt.blocks import title_from_stored
from bridge.rpi.client import RpiClient
from bridge.tools.running import Work
from bridge.worksite.unsaved import with_unsaved_text
from bridge.worksite.worksite import Worksite
from bridge.workspace.paths import Workspace

_HALVES: dict[str, Half | None] = {"": None, "files": "files", "chat": "chat"}
# Some clients pick an option by its kind, so the careful one comes first. None holds for later, so none is "always".
_LEAVE = Choice("leave", "Go on, but leave these files as they are", "allow_once")
_ALL = Choice("all", "Go on, and replace them too", "allow_once")
_STOP = Choice("stop", "Change nothing", "reject_once")
_FINISH = Choice("undo", "Take those turns back", "allow_once")
_REVERSE = Choice("redo", "Keep those turns", "allow_once")
_CUT_SHORT = Topic(
    "Take back the turns of an undo or redo that was cut short?",
    "Some files may be as they were before it, and some as after it. Nothing is lost.",
)
_SETTLE_FIRST = "An undo or redo was cut short. Use /undo to take those turns back, or /redo to keep them."
_UNRECORDED = "ran in a terminal, in another folder or in an earlier version of the bridge"


class Undo:
    """Puts the checkpoints' plans to the user, and moves the conversation with the files."""

    def __init__(self, editor: Editor, worksite: Worksite, workspace: Workspace) -> None:
        self._editor = editor
        self._worksite = worksite
        self._workspace = workspace
        self._has_moved = False

    def commands(self) -> dict[str, SlashCommand]:
        return {
            "diff": SlashCommand("Show what this thread has changed", "last, a path, or both (optional)", self._diff),
            "undo": SlashCommand(
                "Take back the last turn: its files and its place in the conversation",
                "files | chat (optional)",
                self._undo,
            ),
            "rewind": SlashCommand("List the turns, or go back to before one", "number (optional)", self._rewind),
            "redo": SlashCommand("Reverse the last undo or rewind", "", self._redo),
        }

    def take_move(self) -> bool:
        """Whether the conversation has been moved since this was last asked."""
        moved, self._has_moved = self._has_moved, False
        return moved

    async def rewind_to(self, rpi: RpiClient, prompt_id: str) -> str | None:
        """For `_session/rewind`, which has no chat. Gives the reason if nothing was taken back."""
        await rpi.entry_before(prompt_id)  # Refuses what is not a cursor.
        if await self._worksite.checkpoints.is_cut_short():
            return _SETTLE_FIRST
        if not (turn := next((turn for turn in await self._turns(rpi) if turn.entry_id == prompt_id), None)):
            return "That message was sent in the middle of a turn. Go back to the prompt that began the turn."
        plan = await self._worksite.checkpoints.plan_undo(turn.number)
        if not (outcome := await self._apply(rpi, plan)):
            return "You chose to change nothing."
        missed = [
            f"{self._workspace.label(each.path)}: {each.reason}."
            for each in (*plan.warnings, *plan.cannot, *outcome.failed)
        ]
        if missed := [*_out_of_reach(plan), *missed]:
            self._editor.notice("The rewind could not take everything back.", " ".join(missed))
        return None

    async def settle_cut_short(self, rpi: RpiClient) -> None:
        """Before a turn, which must not build on files that are half taken back."""
        checkpoints = self._worksite.checkpoints
        if not await checkpoints.is_cut_short():
            return
        chosen = await self._editor.ask(_CUT_SHORT, [_FINISH, _REVERSE, _STOP])
        if chosen in (_FINISH, _REVERSE):
            await self._carry_out(rpi, await (checkpoints.plan_undo if chosen == _FINISH else checkpoints.plan_redo)())
        if await checkpoints.is_cut_short():
            raise BridgeError("command_failed", f"The prompt was not sent. {_SETTLE_FIRST}")

    async def _refuse_if_cut_short(self) -> None:
        """Until that undo is finished or reversed, the list of turns does not tell what is in the files."""
        if await self._worksite.checkpoints.is_cut_short():
            raise BridgeError("invalid_params", _SETTLE_FIRST)

    async def _turns(self, rpi: RpiClient) -> list[TurnSummary]:
        """All the turns. Those from before the first checkpoint are found in the conversation."""
        checkpoints = self._worksite.checkpoints
        turns = await checkpoints.turns()
        first = next((turn for turn in turns if turn.entry_id), None)
        # The list is complete if its first turn began the conversation, or is one that an earlier call has added.
        is_complete = first and (first.parent_id is None or not first.is_recorded)
        if is_complete or await checkpoints.is_cut_short():
            return turns
        earlier, parent_id = [], None
        for message in await rpi.latest_messages():
            if first and message.entry_id == first.entry_id:
                break
            if message.role == "user" and (title := title_from_stored(message.text)):
                earlier.append(EarlierPrompt(title, message.entry_id, parent_id))
            parent_id = message.entry_id
        if earlier:
            await checkpoints.add_earlier(earlier)
        return await checkpoints.turns()

    async def _diff(self, runner: Runner, arguments: str) -> None:
        first, _, rest = arguments.partition(" ")
        is_last = first == "last"
        await self._refuse_if_cut_short()
        turns = await self._turns(runner.rpi)
        gaps = _gaps(turns[-1:] if is_last else turns)
        await show_diff(self._editor, self._worksite, rest.strip() if is_last else arguments, gaps, last_turn=is_last)

    async def _undo(self, runner: Runner, arguments: str) -> None:
        if arguments not in _HALVES:
            raise BridgeError("invalid_params", "Use /undo, /undo files or /undo chat. /rewind goes back further.")
        await self._turns(runner.rpi)  # The last turn may be one that has no checkpoints.
        await self._carry_out(runner.rpi, await self._worksite.checkpoints.plan_undo(only=_HALVES[arguments]))

    async def _redo(self, runner: Runner, arguments: str) -> None:
        await self._carry_out(runner.rpi, await self._worksite.checkpoints.plan_redo())

    async def _rewind(self, runner: Runner, number: str) -> None:
        await self._refuse_if_cut_short()
        turns = await self._turns(runner.rpi)
        if number.isdecimal() and len(number) < 10:
            await self._carry_out(runner.rpi, await self._worksite.checkpoints.plan_undo(int(number)))
            return
        if number:
            raise BridgeError(
                "invalid_params", "Use /rewind to list the turns, and /rewind NUMBER to go back before one."
            )
        lines = [
            f"{turn.number}. {_named(turn.title)} "
            f"({count(turn.files, 'file') + ' changed' if turn.is_recorded else 'no checkpoints'})"
            for turn in turns
        ]
        advice = "\n\n`/rewind NUMBER` takes back that turn and all that came after it."
        self._editor.say("\n".join(lines) + advice if lines else "There is no turn to go back to.")

    async def _carry_out(self, rpi: RpiClient, plan: UndoPlan) -> None:
        outcome = await self._apply(rpi, plan)
        self._editor.say(self._report(plan, outcome) if outcome else "Nothing was changed.")

    async def _apply(self, rpi: RpiClient, plan: UndoPlan) -> UndoOutcome | None:
        """Ask about the plan's doubts, if it has any, and apply it. None if the user chooses to change nothing."""
        doubts, leave = list(plan.doubts), set[str]()
        unsaved = await with_unsaved_text(plan.paths, self._worksite.files, self._worksite.checkpoints)
        doubts += [Remark(path, "it has unsaved text in the editor") for path in unsaved]
        if doubts or plan.warnings:
            back = "`/redo`" if plan.action == "undo" else "taking these turns back again"
            body = self._remarks([*plan.warnings, *doubts])
            body += f"\n\nWhatever is replaced on disk is kept, and {back} brings it back."
            if unsaved:
                body += " Unsaved text stays in the editor, and saving it would overwrite the restored file."
            doubted = {doubt.path for doubt in doubts}
            choices = [_LEAVE, _ALL, _STOP] if doubted else [Choice(_LEAVE.id, "Go on", _LEAVE.kind), _STOP]
            risk = "part of git's history will stay as it is"
            if doubted:
                risk = f"{self._listed(sorted(doubted), 1)} may hold changes that are not the agent's"
            chosen = await self._editor.ask(Topic(f"{plan.action.capitalize()}, although {risk}?", body), choices)
            if not chosen or not chosen.allows:
                return None
            leave = doubted if chosen == _LEAVE else set()
        leaf_id = (await rpi.read_state()).leaf_id
        restored = tuple(step.path for step in plan.steps if step.after and step.is_of_a_file)
        async with self._worksite.tracker.doing(Work(changes_files=True, approved=restored)):
            outcome = await self._worksite.checkpoints.apply(plan, rpi.go_to, leaf_id=leaf_id, leave=leave)
        self._has_moved = True
        with anyio.CancelScope(shield=True):  # It is too late for a cancel, so the user must hear what was done.
            await rpi.read_state()
        return outcome

    def _report(self, plan: UndoPlan, outcome: UndoOutcome) -> str:
        turns = _named(plan.titles[0])
        if len(plan.titles) > 1:
            turns += f", and {count(len(plan.titles) - 1, 'turn')} after it"
        what = f"the files of {turns}" if plan.only == "files" else turns
        said = [f"{'Took' if plan.action == 'undo' else 'Brought'} back {what}."]
        for verb, paths in (("Restored", outcome.restored), ("Removed", outcome.removed)):
            if paths:
                said.append(f"{verb} {self._listed(paths)}.")
        if in_git := outcome.in_git:
            said.append(f"In git, restored {first_few(in_git, MAX_NAMED, literal)}.")
        if plan.only == "chat":
            said.append("The files stay as they are.")
        elif not (outcome.restored or outcome.removed or in_git or plan.unrecorded):
            said.append("No file was changed.")
        if plan.action == "undo":
            said += _out_of_reach(plan)
            said.append(
                f"{'The model no longer sees that part. ' if plan.navigates else ''}`/redo` brings it all back."
            )
        missed = [*plan.warnings, *plan.cannot, *outcome.failed]
        return " ".join(said) + (f"\n\nLeft as it is:\n\n{self._remarks(missed)}" if missed else "") + "\n\n"

    def _listed(self, paths: Sequence[str], most: int = MAX_NAMED) -> str:
        return first_few(paths, most, lambda path: code(self._workspace.label(path)))

    def _remarks(self, remarks: Sequence[Remark]) -> str:
        lines = []
        for each in remarks[:MAX_NAMED]:
            words, lead, command = each.reason.partition(": git ")  # The command that mends it must be fit to copy.
            lines.append(
                f"{code(self._workspace.label(each.path))}: {prose(words)}" + (lead and f": {code(f'git {command}')}")
            )
        return bullets(lines, len(remarks))


def _gaps(turns: Sequence[TurnSummary]) -> list[str]:
    """What `/diff` cannot show of these turns."""
    roots = sorted({root for turn in turns for root in turn.uncovered})
    gaps = [f"No snapshot shows what commands changed in {code(root)}." for root in roots]
    if unrecorded := sum(not turn.is_recorded for turn in turns):
        gaps.append(f"There are no checkpoints of {count(unrecorded, 'turn')} that {_UNRECORDED}.")
    return gaps


def _out_of_reach(plan: UndoPlan) -> list[str]:
    """What an undo cannot reach, besides single files."""
    sentences = []
    if plan.unrecorded:
        turns = count(plan.unrecorded, "turn")
        sentences.append(f"There are no checkpoints of {turns} that {_UNRECORDED}, so those changes to files stay.")
    if plan.pushed:
        sentences.append("What git has pushed cannot be taken back.")
    return sentences


def _named(title: str) -> str:
    return f"“{literal(title)}”" if title else "A prompt with no text"
