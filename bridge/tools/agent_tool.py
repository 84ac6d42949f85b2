"""The `agent` tool as the model sees it. `session/sub_agents.py` runs it."""

from msgspec import Struct

from bridge.rpi.content import Definition
from bridge.rpi.tool_names import AGENT
from bridge.tools.tool import object_schema


class AgentRequest(Struct, frozen=True):
    description: str
    prompt: str
    kind: str | None = None


AGENT_TOOL = Definition(
    AGENT,
    "Give a task to a sub-agent, which works in this project with a fresh context and returns one report. Use it for "
    "a wide search or a self-contained piece of work, not for a few calls. Several in one reply run side by side, so "
    "give them different files. Tell the user what matters of a report.",
    object_schema(
        {
            "description": {"type": "string", "description": "The task in three to five words, for the user."},
            "prompt": {
                "type": "string",
                "description": "The whole task, and what to report. It sees nothing of this conversation.",
            },
        },
        {
            "kind": {
                "type": "string",
                "description": "`general` (the default) has your tools. `explore` reads, and changes nothing.",
            },
        },
    ),
    snippet="Give a task to a sub-agent",
)
