"""Answering the gate: apply the policy, ask the user where it says so, and let the call go or not."""

import os
from collections.abc import Callable

import anyio
from anyio.lowlevel import checkpoint_if_cancelled

from bridge.acp.updates import CardFields, PermissionOption
from bridge.approvals.actions import action_of, place
from bridge.approvals.labels import options_for
from bridge.approvals.policy import Action, Bounds, Verdict, decide, scope_of
from bridge.host.tasks import background
from bridge.markdown import one_line
from bridge.rpi.gate_wire import ALLOW, HeldCall
from bridge.session.agent import Agent
from bridge.session.context import Context
from bridge.session.dialogs import closing_notice
from bridge.session.files import preview_change
from bridge.session.lending import LentCalls
from bridge.session.queue import Queue
from bridge.session.remembering import remember
from bridge.translate.card import Card
from bridge.translate.cards import NOT_ALLOWED

_IN_PLAN_MODE = "Plan mode allows no edits, so it did not run."
_BY_A_RULE = "You chose to always reject this, so it did not run. /permissions lists such rules."


class Expired(Exception):
    """Nobody answered in time."""


def _bounds(context: Context) -> Bounds:
    config, settings = context.config, context.settings()
    skills = (*settings.user_folders("skills"), *settings.flag_folders("skills"))
    return Bounds(
        workspace=tuple(map(place, context.setup.roots)),
        skill_folders=tuple(resolve(folder) for folder in skills for resolve in (os.path.normpath, os.path.realpath)),
        spilled=frozenset(context.spilled),
        private=tuple(map(os.path.realpath, (config.agent_dir, config.session_dir))),
    )


class Approver:
    def __init__(self, context: Context, agent: Agent, lent_calls: LentCalls, queue: Queue) -> None:
        self._context = context
        self._agent = agent
        self._lent_calls = lent_calls
        self._queue = queue
        self.cleared: set[tuple[str, str]] = set()  # The kind of access, and the real path.

    async def judge(self, dialog_id: str, call: HeldCall, card: Card) -> dict[str, object] | None:
        context = self._context
        action = action_of(call, context.workspace, self._lent_calls.names)
        refusal = await self._refusal(dialog_id, action, card)
        await checkpoint_if_cancelled()  # An allow that comes after a cancel runs nothing.
        context.editor.show(card.close("failed", refusal) if refusal else card.run())
        if not refusal:
            if action.file:
                self.cleared.add((action.kind, action.file.real))
            await self._lent_calls.run_ahead(call, card)
        # While a tool is held, a message reaches the model with its result, at no extra model call.
        if notes := context.take_notes(new_prompt=False):
            await self._queue.add(notes, "steer")
        return None if refusal else {"answer": ALLOW}

    async def _refusal(self, dialog_id: str, action: Action, card: Card) -> str | None:
        """Why the call may not run, if it may not."""
        context = self._context
        bounds = _bounds(context) if action.file else Bounds(())

        def verdict() -> Verdict:
            return decide(action, context.mode, bounds, context.rules.all())

        if action.kind == "edit" and verdict() != "refuse":
            await preview_change(context, self._agent, card)
        if (now := verdict()) == "ask":
            scope = scope_of(action, bounds)
            options = options_for(scope, one_line(context.lent_titles.get(action.subject, action.subject), 60))
            chosen = await self._ask(dialog_id, card.question(), options, verdict)
            if chosen:
                remember(context, scope, chosen)
                if not chosen.allows:
                    return NOT_ALLOWED
            if (now := verdict()) == "ask":  # Otherwise a rule or a change of mode has settled it meanwhile.
                return None if chosen else NOT_ALLOWED
        if now == "allow":
            return None
        return _IN_PLAN_MODE if action.kind == "edit" and context.mode == "plan" else _BY_A_RULE

    async def _ask(
        self, dialog_id: str, question: CardFields, options: list[PermissionOption], verdict: Callable[[], Verdict]
    ) -> PermissionOption | None:
        """The request is withdrawn if a change of mode settles it."""
        context, chosen = self._context, None

        async def follow_mode() -> None:
            await context.mode_changed.until(lambda: verdict() != "ask")
            tasks.cancel_scope.cancel()

        with closing_notice(context, dialog_id), anyio.move_on_after(context.config.approval_wait_s) as waiting:
            async with background() as tasks:
                tasks.start_soon(follow_mode)
                chosen = await context.editor.ask_permission(question, options, dialog_id)
        if waiting.cancelled_caught:
            raise Expired
        return chosen
