"""The tools for plans. What the user sees of a plan is read from their arguments, live and in a replay."""

from bridge.conversation.tool_call import ToolCall
from bridge.editor.protocol import Choice
from bridge.permissions.permissions import Permissions
from bridge.permissions.ruling import Mode
from bridge.rpi.tool_names import PROPOSE_PLAN, UPDATE_PLAN, text_argument
from bridge.tools.external import ExternalTool, Progress
from bridge.tools.tool import Arguments, ToolOutput, object_schema

_STEP = object_schema(
    {"content": {"type": "string"}, "status": {"type": "string", "enum": ["pending", "in_progress", "completed"]}}
)
_MODE_AFTER: dict[Choice, Mode | None] = {
    Choice("ask", "Yes, and ask before each change", "allow_once"): "ask",
    Choice("acceptEdits", "Yes, and accept edits", "allow_always"): "acceptEdits",
    Choice("auto", "Yes, in Auto mode", "allow_always"): "auto",
    Choice("plan", "No, keep planning", "reject_once"): None,
}


async def _acknowledge(arguments: Arguments, progress: Progress) -> ToolOutput:
    return ToolOutput(["The user sees the new plan."])


async def _outside_plan_mode(arguments: Arguments, progress: Progress) -> ToolOutput:
    """In plan mode, the session calls `propose` instead."""
    return ToolOutput(["Plan mode is off, so there is nothing to approve. Go on with the work."])


PLAN_TOOL = ExternalTool(
    UPDATE_PLAN,
    "Show the user your plan for work of several steps, and keep it current as you go. Send the whole list each "
    "time, with at most one entry in progress. Skip it for simple tasks.",
    object_schema({"entries": {"type": "array", "items": _STEP}}),
    _acknowledge,
)
PROPOSE_TOOL = ExternalTool(
    PROPOSE_PLAN,
    "End plan mode by putting your finished plan to the user. They read it, and either have you carry it out at once "
    "or keep planning. Also call it when the user tells you to go ahead. Do not repeat the plan in your reply.",
    object_schema({"plan": {"type": "string", "description": "The whole plan, in Markdown."}}),
    _outside_plan_mode,
)


def plan_tools(other_tools: list[str], *, planning: bool) -> list[ExternalTool]:
    tools = [] if "todo" in other_tools else [PLAN_TOOL]  # That extension fills the plan panel already.
    return [*tools, PROPOSE_TOOL] if planning else tools


async def propose(call: ToolCall, permissions: Permissions) -> ToolOutput:
    """`propose_plan` in plan mode. The same turn goes on in the mode that the user chooses."""
    if not text_argument(call.arguments, "plan").strip():
        return ToolOutput(["The plan is empty. Put all of it in `plan`."], failed=True)
    chosen = await permissions.choose(call, list(_MODE_AFTER))
    if not chosen:  # The question was dismissed, or the user picked another mode instead of answering.
        call.end("rejected", "The plan was not answered. Say so if you want it carried out.")
        return ToolOutput(["The user has not answered. Change nothing, and end your turn."])
    if not (mode := _MODE_AFTER[chosen]):
        call.end("rejected", "You chose to keep planning.")
        return ToolOutput(
            ["The user wants to keep planning. Change nothing. Ask what should differ, and end your turn."]
        )
    await permissions.switch_mode(mode)
    return ToolOutput([f"The user approved the plan, and the mode is now `{mode}`. Carry it out now."])
