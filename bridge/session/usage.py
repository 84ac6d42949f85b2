"""Context in use and cost so far. rpi's own totals stay at zero, so we add them up."""

from bridge.acp.updates import Cost, Update, Usage
from bridge.rpi.messages import Message
from bridge.session.agent import Agent
from bridge.session.context import Context


def usage_now(context: Context, agent: Agent, used: int | None) -> list[Update]:
    size, cost = agent.model.context_window, context.record.cost
    return [Usage(used, size, Cost(round(cost, 6), "USD") if cost else None)] if used is not None and size else []


def usage_after(context: Context, agent: Agent, message: Message) -> list[Update]:
    if message.role != "assistant" or not message.usage or not message.usage.total_tokens:
        return []
    context.save_if_possible(cost=context.record.cost + message.usage.cost.total)
    return usage_now(context, agent, message.usage.total_tokens)
