"""Shorthand for a turn in which the model calls tools."""


def results(thread, model, *replies):
    """Run a turn in which each reply is a call or a batch of calls. Gives what the model read of each call."""
    model.script(*replies)
    assert thread.prompt("go") == "end_turn"
    count = sum(len(reply) if isinstance(reply, list) else 1 for reply in replies)
    return model.heard("tool")[-count:]


def diffs(tool_call):
    """Each as a pair of the old and the new text."""
    return [(item.get("oldText"), item["newText"]) for item in tool_call.get("content", []) if item["type"] == "diff"]
