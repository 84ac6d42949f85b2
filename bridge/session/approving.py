"""Answering the gate: apply the policy, ask the user where it says so, and let the call go or not."""

import os

import anyio
from anyio.lowlevel import checkpoint_if_cancelled

from bridge.acp.updates import CardFields, PermissionOption
from bridge.approvals.actions import action_of, place
from bridge.approvals.labels import options_for
from bridge.approvals.policy import Action, Bounds, Rule, Verdict, decide, scope_of
from bridge.host.tasks import background
from bridge.rpi.gate_wire import ALLOW, HeldCall
from bridge.rpi.messages import ToolResult
from bridge.rpi.tool_names import SHELLS
from bridge.session.agent import Agent
from bridge.session.context import Context
from bridge.session.dialogs import closing_notice
from bridge.session.files import preview_change
from bridge.session.lending import LentCalls
from bridge.session.queue import Queue
from bridge.translate.card import Card
from bridge.translate.cards import NOT_ALLOWED
from bridge.translate.markdown import one_line

_IN_PLAN_MODE = "Plan mode allows no edits, so it did not run."
_BY_A_RULE = "You chose to always reject this, so it did not run. /permissions lists such rules."


class Expired(Exception):
    """Nobody answered in time."""


def note_spill(context: Context, call_id: str, result: ToolResult) -> None:
    """rpi keeps a long output in a file, and tells the model to read it."""
    card, path = context.thread.cards.find(call_id), result.detail("full_output_path")
    if card and card.name in SHELLS and isinstance(path, str):
        context.spilled.add(place(path).real)


class Approver:
    def __init__(self, context: Context, agent: Agent, lent_calls: LentCalls, queue: Queue) -> None:
        self._context = context
        self._agent = agent
        self._lent_calls = lent_calls
        self._queue = queue

    async def judge(self, dialog_id: str, call: HeldCall, card: Card) -> dict[str, object] | None:
        context = self._context
        action = action_of(call, context.workspace, self._lent_calls.names)
        if action.kind == "edit" and self._verdict(action) != "refuse":
            await preview_change(context, self._agent, card)
        refusal = await self._refusal(dialog_id, action, card)
        await checkpoint_if_cancelled()  # An allow that comes after a cancel runs nothing.
        context.editor.show(card.close("failed", refusal) if refusal else card.run())
        if not refusal:
            await self._lent_calls.run_ahead(call, card)
        # While a tool is held, a message reaches the model with its result, at no extra model call.
        if notes := context.take_notes(new_prompt=False):
            await self._queue.add(notes, "steer")
        return None if refusal else {"answer": ALLOW}

    def _bounds(self) -> Bounds:
        context, config, settings = self._context, self._context.config, self._context.settings()
        skills = [place(os.path.normpath(folder)) for folder in settings.user_folders("skills")]
        skills += (place(os.path.normpath(folder)) for folder in settings.flag_folders("skills"))
        return Bounds(
            workspace=tuple(map(place, (context.setup.cwd, *context.setup.additional))),
            skill_folders=tuple(path for folder in skills for path in (folder.spelled, folder.real)),
            spilled=frozenset(context.spilled),
            private=tuple(os.path.realpath(folder) for folder in (config.agent_dir, config.session_dir)),
        )

    def _verdict(self, action: Action) -> Verdict:
        return decide(action, self._context.mode, self._bounds(), self._context.rules.all())

    async def _refusal(self, dialog_id: str, action: Action, card: Card) -> str | None:
        context = self._context
        if self._verdict(action) == "ask":
            scope, question = scope_of(action, self._bounds()), card.question()
            title = context.lent_titles.get(action.subject, action.subject)
            options = options_for(scope, one_line(title, 60))
            with closing_notice(context, dialog_id):
                chosen = await self._ask(dialog_id, action, question, options)
            if chosen and chosen.kind.endswith("always"):
                self._remember(Rule(scope.reach, scope.value, chosen.kind == "allow_always", context.mode == "plan"))
            if chosen and chosen.kind.startswith("reject"):
                return NOT_ALLOWED
            if self._verdict(action) == "ask":
                return None if chosen else NOT_ALLOWED
        if self._verdict(action) == "allow":
            return None
        return _IN_PLAN_MODE if action.kind == "edit" and context.mode == "plan" else _BY_A_RULE

    async def _ask(
        self, dialog_id: str, action: Action, question: CardFields, options: list[PermissionOption]
    ) -> PermissionOption | None:
        """The request is withdrawn if a change of mode settles it."""
        context, chosen = self._context, None

        async def follow_mode() -> None:
            while self._verdict(action) == "ask":
                await context.mode_changed.wait()
            tasks.cancel_scope.cancel()

        with anyio.move_on_after(context.config.approval_wait_s) as waiting:
            async with background() as tasks:
                tasks.start_soon(follow_mode)
                chosen = await context.editor.ask_permission(question, options, dialog_id)
        if waiting.cancelled_caught:
            raise Expired
        return chosen

    def _remember(self, rule: Rule) -> None:
        try:
            self._context.rules.add(rule)
        except OSError as error:
            self._context.voice.notice("Your answer could not be saved, so it counts only this once.", str(error))
