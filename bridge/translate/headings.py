"""How a tool call is introduced: its kind, its title and the file that it concerns."""

from collections.abc import Mapping

from bridge.acp.updates import Location, ToolKind
from bridge.markdown import literal, one_line
from bridge.rpi.tool_names import SHELLS, UPDATE_PLAN, VIEW_IMAGE, as_object, meant_tool, text_argument
from bridge.workspace.paths import Workspace

_ON_A_FILE = {"read": "Read", "write": "Write", "edit": "Edit", VIEW_IMAGE: "View"}
_TITLES = {
    "bash": "Run a command",
    "powershell": "Run a command",
    "docs": "Read rpi's documentation",
    "ask_user": "Ask you",
    UPDATE_PLAN: "Update the plan",
    "plan_mode_start": "Start planning",
    "plan_mode_complete": "Propose a plan",
}
_KINDS: dict[ToolKind, str] = {
    "read": f"read docs {VIEW_IMAGE}",
    "edit": "write edit",
    "execute": "bash powershell background",
    "search": "grep glob find ls search codegraph codegraph_search",
    "fetch": "webfetch websearch",
    "think": f"todo plan_mode_complete {UPDATE_PLAN}",
    "switch_mode": "plan_mode_start",
}
_KIND_OF = {name: kind for kind, names in _KINDS.items() for name in names.split()}


def kind_of(name: str) -> ToolKind:
    return _KIND_OF.get(name, "other")


def file_of(name: str, arguments: object, workspace: Workspace) -> str | None:
    path = text_argument(arguments, "path") if name in _ON_A_FILE else ""
    return workspace.resolve(path) if path else None


def title_of(name: str, arguments: object, workspace: Workspace, lent_titles: Mapping[str, str]) -> str:
    if lent := lent_titles.get(meant_tool(name, arguments)):
        return literal(one_line(lent, 200))
    if name in _ON_A_FILE:
        file = file_of(name, arguments, workspace)
        return f"{_ON_A_FILE[name]} {literal(workspace.label(file)) if file else 'a file'}"
    if name in SHELLS and (command := text_argument(arguments, "command")):
        return literal(one_line(command))
    subjects = (text_argument(arguments, key) for key in ("query", "pattern", "url", "question", "command", "action"))
    title, subject = _TITLES.get(name) or literal(one_line(name)), next(filter(None, subjects), "")
    return f"{title}: {literal(one_line(subject))}" if subject else title


def locations_of(name: str, arguments: object, workspace: Workspace, line: object = None) -> list[Location] | None:
    file = file_of(name, arguments, workspace)
    line = line or as_object(arguments).get("offset")
    return (
        [Location(workspace.for_editor(file), line if type(line) is int and 0 < line < 2**31 else 1)] if file else None
    )
