"""The answers that the user can give, each saying how far it reaches."""

from bridge.acp.updates import OptionKind, PermissionOption
from bridge.approvals.policy import Rule, Scope


def describe(scope: Scope | Rule, tool_title: str = "") -> str:
    return {
        "prefix": f"`{scope.value} …` in this project",
        "command": "this exact command in this project",
        "extensions": "this project's own extensions",
        "edits": "edits inside the workspace, for this session",
        "file": "edits to this file, for this session",
        "folder": "reading files directly in this folder, for this session",
        "tool": f"{tool_title or 'this tool'}, for this session",
    }[scope.reach]


def options_for(scope: Scope, tool_title: str) -> list[PermissionOption]:
    reach = describe(scope, tool_title)
    names: dict[OptionKind, str] = {
        "allow_once": "Allow",
        "allow_always": f"Always allow {reach}",
        "reject_once": "Reject",
        "reject_always": f"Always reject {reach}",
    }
    if scope.reach == "file":  # An edit that `acceptEdits` would ask about is never allowed ahead of time.
        del names["allow_always"]
    return [PermissionOption(kind, name, kind) for kind, name in names.items()]
