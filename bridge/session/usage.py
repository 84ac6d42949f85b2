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


def usage_of_history(context: Context, agent: Agent, history: list[Message]) -> list[Update]:
    """Our record may be missing, and the history lacks abandoned attempts, so the larger cost is the truer."""
    spent = sum(message.usage.cost.total for message in history if message.role == "assistant" and message.usage)
    if spent > context.record.cost + 1e-9:
        context.save_if_possible(cost=spent)
    # After a compaction nobody knows the new size until the model has answered again.
    sizes = (
        message.usage.total_tokens if message.usage else None
        for message in reversed(history)
        if message.role == "compaction" or (message.usage and message.usage.total_tokens)
    )
    return usage_now(context, agent, next(sizes, 0))
