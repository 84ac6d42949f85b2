"""Restoring a thread from rpi's history."""

from bridge.acp.updates import SessionTitle
from bridge.rpi.history import read_history
from bridge.rpi.messages import Message
from bridge.session.agent import Agent
from bridge.session.context import Context
from bridge.session.usage import usage_now
from bridge.store.saved import find_saved
from bridge.translate.replay import Replay


async def restore(context: Context, agent: Agent, *, show: bool) -> None:
    """A resume shows nothing, but goes through the history too: card ids, cost and spilled files come from it."""
    editor, first = context.editor, find_saved(context.config.session_dir, context.id).opening.first_prompt

    async def take(messages: list[Message]) -> None:
        for message in messages:
            if not context.record.from_terminal:
                context.note_spill(message.tool_name, message)
            updates = list(replay.take(message))
            editor.show(updates if show else ())
        await editor.caught_up()

    async with context.showing:
        thread, busy = context.new_thread(), context.voice.in_turn
        replay = Replay(thread, context.thread if busy else None, agent.state.context_used)
        await read_history(agent.rpi, first.entry_id if first else "", take)
        if not busy and not context.voice.in_turn:
            context.thread = thread
        ending = [*replay.end(), *([SessionTitle(context.record.title)] if context.record.title else ())]
        editor.show(ending if show else ())
        # Our record may be missing, and the history lacks abandoned attempts, so the larger cost is the truer.
        if replay.cost > context.record.cost + 1e-9:
            context.save_if_possible(cost=replay.cost)
        editor.show(usage_now(context, agent, replay.context_used))
