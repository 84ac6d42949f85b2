"""Restoring a thread from rpi's history."""

from bridge.acp.updates import SessionTitle
from bridge.approvals.actions import place
from bridge.rpi.history import all_messages
from bridge.rpi.tool_names import SHELLS
from bridge.session.agent import Agent
from bridge.session.context import Context
from bridge.session.usage import usage_of_history


async def replay(context: Context, agent: Agent, *, show: bool) -> None:
    """A resume shows nothing, but goes through the history too: card ids, cost and spilled files come from it."""
    async with context.showing:
        history = await all_messages(agent.rpi)
        thread, busy = context.new_thread(), context.voice.in_turn
        updates = list(thread.replay(history, context.thread if busy else None))
        if not busy:
            context.thread = thread
        if show:
            context.editor.show(updates)
            context.editor.show([SessionTitle(context.record.title)] if context.record.title else [])
        context.editor.show(usage_of_history(context, agent, history))
    for message in history:
        if message.tool_name in SHELLS and isinstance(path := message.detail("full_output_path"), str):
            context.spilled.add(place(path).real)
