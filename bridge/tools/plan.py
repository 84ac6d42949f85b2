"""The tool that fills the editor's plan panel. The plan is read from its arguments, live and in a replay."""

from bridge.rpi.tool_names import UPDATE_PLAN
from bridge.tools.external import ExternalTool, Progress, object_schema
from bridge.tools.tool import Arguments, ToolOutput

_ENTRY = object_schema(
    {"content": {"type": "string"}, "status": {"type": "string", "enum": ["pending", "in_progress", "completed"]}}
)


async def _acknowledge(arguments: Arguments, progress: Progress) -> ToolOutput:
    return ToolOutput(["The user sees the new plan."])


PLAN_TOOL = ExternalTool(
    UPDATE_PLAN,
    "Show the user your plan for work of several steps, and keep it current as you go. Send the whole list each "
    "time, with at most one entry in progress. Skip it for simple tasks.",
    object_schema({"entries": {"type": "array", "items": _ENTRY}}),
    _acknowledge,
)
