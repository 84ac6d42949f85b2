"""Plans, from the tools that make them."""

import re
from typing import Any

from bridge.conversation.items import Plan, PlanStatus, Proposal
from bridge.conversation.tool_call import ToolCall
from bridge.rpi.messages import ToolResult
from bridge.rpi.tool_names import PROPOSE_PLAN, UPDATE_PLAN, as_object, text_argument

_OUTLINE_ITEM = re.compile(r"^[ \t]*- (?:[^\n✓○]*([✓○])|\[([ xX])\])?(.*)$", re.MULTILINE)


def _entry(text: str, status: Any) -> tuple[str, PlanStatus]:
    return text.strip(), status if status in ("in_progress", "completed") else "pending"


def plan_from(name: str, arguments: object, result: ToolResult) -> Plan | None:
    if name == UPDATE_PLAN and isinstance(items := as_object(arguments).get("entries"), list):
        return Plan([_entry(text_argument(item, "content"), as_object(item).get("status")) for item in items])
    if name == "todo" and isinstance(items := result.detail("todos"), list):
        statuses = ("completed" if item.get("done") else item.get("status") for item in map(as_object, items))
        return Plan([_entry(text_argument(item, "text"), status) for item, status in zip(items, statuses, strict=True)])
    if name == "plan_mode_complete" and result.detail("kind") == "plan":
        outline = text_argument(result.details, "outline") or text_argument(result.details, "plan")
        items = _OUTLINE_ITEM.findall(outline)
        return Plan([_entry(text, "completed" if mark == "✓" or box.strip() else "") for mark, box, text in items])
    return None


def proposal_from(call: ToolCall) -> list[Proposal]:
    plan = text_argument(call.arguments, "plan") if call.name == PROPOSE_PLAN else ""
    return [Proposal(f"{call.place}-plan", plan)] if plan else []
