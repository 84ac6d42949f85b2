"""What a tool call would do, with its file looked up on disk."""

import os
from collections.abc import Container

from bridge.approvals.policy import Action
from bridge.rpi.gate_wire import HeldCall
from bridge.rpi.tool_names import EDITS, MCP_SEARCH, SHELLS, UPDATE_PLAN, VIEW_IMAGE, meant_tool, text_argument
from bridge.workspace.paths import Place, Workspace, spellings_for_read

_HARMLESS = frozenset({"docs", "ask_user", "todo", "plan_mode_start", "plan_mode_complete"})


def place(spelled: str) -> Place:
    # No file has a NUL in its name; the call will fail, and until then it counts as outside everything.
    return Place(spelled, "\0" if "\0" in spelled else os.path.realpath(spelled))


def as_read(path: str) -> str:
    """The file that rpi's `read` would open."""
    return next(filter(os.path.exists, spellings_for_read(path)), path)


def action_of(call: HeldCall, workspace: Workspace, lent: Container[str]) -> Action:
    """Our tools' names count only while they are ours: an extension may have taken one."""
    name, ours = call.name, call.name in lent
    if name in _HARMLESS or (ours and name in (UPDATE_PLAN, MCP_SEARCH)):
        return Action("harmless")
    if name in SHELLS:
        return Action("bash" if name == "bash" else "command", text_argument(call.arguments, "command"))
    path = workspace.resolve(text_argument(call.arguments, "path"))
    if name in EDITS:
        return Action("edit", file=place(path))
    if name == "read" or (ours and name == VIEW_IMAGE):
        return Action("read", file=place(as_read(path)))
    return Action("other", meant_tool(name, call.arguments) if ours else name)
