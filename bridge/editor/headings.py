"""How a tool call is introduced: its kind, its title and the file that it concerns."""

from collections.abc import Mapping

from msgspec import json

from bridge.acp.updates import Location, ToolKind
from bridge.conversation.tool_call import ToolCall
from bridge.editor.client import Client
from bridge.markdown import literal, one_line, prose, unmistakable
from bridge.rpi.tool_names import (
    AGENT,
    PROPOSE_PLAN,
    SHOW_CHANGES,
    UPDATE_PLAN,
    VIEW_IMAGE,
    WEB_FETCH,
    as_object,
    meant_tool,
    text_argument,
)
from bridge.workspace.paths import Workspace

_ON_A_FILE = {"read": "Read", "write": "Write", "edit": "Edit", SHOW_CHANGES: "Changed", VIEW_IMAGE: "View"}
_ON_A_JOB = {"wait_job": "Wait for", "stop_job": "Stop"}
_TITLES = {
    "bash": "Run a command",
    "powershell": "Run a command",
    "docs": "Read rpi's documentation",
    "ask_user": "Ask you",
    WEB_FETCH: "Fetch",
    UPDATE_PLAN: "Update the plan",
    PROPOSE_PLAN: "Carry out this plan?",
    "plan_mode_start": "Start planning",
    "plan_mode_complete": "Propose a plan",
}
_KINDS: dict[ToolKind, str] = {
    "read": f"read docs {VIEW_IMAGE}",
    "edit": f"write edit {SHOW_CHANGES}",
    "execute": "bash powershell background",
    "search": "grep glob find ls search codegraph codegraph_search",
    "fetch": f"webfetch websearch {WEB_FETCH}",
    "think": f"todo plan_mode_complete {UPDATE_PLAN} {AGENT}",
    "switch_mode": f"plan_mode_start {PROPOSE_PLAN}",
}
_KIND_OF = {name: kind for kind, names in _KINDS.items() for name in names.split()}
_ALWAYS_SEEN_CHARS = 60  # Some clients clip a title at the window's edge, with no mark.
_LABEL_CHARS = 30


class Headings:
    def __init__(self, workspace: Workspace, tool_titles: Mapping[str, str], client: Client) -> None:
        self.workspace = workspace
        self.terminals = client.terminal_output
        self._shows_bodies = client.habits.draws_whole_questions or client.habits.draws_bare_questions
        self._tool_titles = tool_titles

    @staticmethod
    def kind(call: ToolCall) -> ToolKind:
        return _KIND_OF.get(call.name, "other")

    def title(self, call: ToolCall) -> str:
        return self._label(call) + self._own_title(call, as_terminal=self.terminals)

    def step(self, call: ToolCall) -> str:
        """One line, for the card of the sub-agent that has made the call."""
        return self._own_title(call, as_terminal=False)

    def _label(self, call: ToolCall) -> str:
        """Whose call it is. Above a terminal's command line, that is a comment."""
        if not call.parent:
            return ""
        task = unmistakable(one_line(text_argument(call.parent.arguments, "description"), _LABEL_CHARS)) or "sub-agent"
        return f"# ↳ {task}\n" if call.is_command and self.terminals else f"↳ {literal(task)}: "

    def _agent_title(self, call: ToolCall) -> str:
        """Editors fold such a card down to its title, so the progress is there."""
        kind, task = (one_line(text_argument(call.arguments, key), 60) for key in ("kind", "description"))
        title = f"{literal(kind or 'agent')}: {literal(task)}" if task else "Start a sub-agent"
        if count := len(call.steps):
            title += f" ({count:,} call{'s' if count > 1 else ''})"
        if call.ended or not (call.progress or call.steps):
            return title
        current = next((step for step in call.steps if not step.ended), call.steps[-1] if count else call)
        return f"{title} · {literal(one_line(call.progress)) if call.progress else self.step(current)}"

    def _own_title(self, call: ToolCall, *, as_terminal: bool) -> str:
        name, arguments = call.name, call.arguments
        if name == AGENT:
            return self._agent_title(call)
        if known := self._tool_titles.get(meant_tool(name, arguments)):
            return literal(one_line(known, 200))
        if name in _ON_A_FILE:
            return self._file_title(call)
        if name in _ON_A_JOB:
            number = _count(call, "job")
            return f"{_ON_A_JOB[name]} {f'job {number}' if number else 'a job'}"
        if call.is_command and (command := text_argument(arguments, "command")):
            # A terminal's title is its command line, which the editor draws whole and sets as code.
            return unmistakable(command) if as_terminal else literal(one_line(unmistakable(command)))
        keys = ("query", "pattern", "url", "question", "command", "action")
        subject = next(filter(None, (text_argument(arguments, key) for key in keys)), "")
        if name == "ask_user" and subject:
            return f"{_TITLES[name]}: {prose(one_line(subject, _ALWAYS_SEEN_CHARS))}"
        title = _TITLES.get(name) or literal(one_line(name))
        return f"{title}: {literal(one_line(subject))}" if subject else title

    def title_to_approve(self, call: ToolCall) -> str:
        """Some clients show nothing of an approval but its title. So it holds all, and says so if it is long."""
        command = text_argument(call.arguments, "command") if call.is_command else ""
        label = self._label(call)
        room = _ALWAYS_SEEN_CHARS - len(label)
        if command and not self.terminals:
            return label + _whole(command, room)
        if call.is_command or call.name in _ON_A_FILE or call.name in _TITLES or not call.arguments:
            return self.title(call)
        name = self._tool_titles.get(meant_tool(call.name, call.arguments), call.name)
        if self._shows_bodies:
            return f"{label}Use {literal(one_line(name, 200))}"
        return f"{label}{literal(one_line(name, 200))} {_whole(json.encode(call.arguments).decode(), room)}"

    def locations(self, call: ToolCall) -> list[Location] | None:
        if not (file := self._file(call)):
            return None
        line = call.changes[0].first_line if call.changes else _count(call, "offset") or 1
        return [Location(self.workspace.for_editor(file), line)]

    def _file(self, call: ToolCall) -> str | None:
        path = text_argument(call.arguments, "path") if call.name in _ON_A_FILE else ""
        return call.file.spelled if call.file else self.workspace.resolve(path) if path else None

    def _file_title(self, call: ToolCall) -> str:
        if not (file := self._file(call)):
            return f"{_ON_A_FILE[call.name]} a file"
        label = self.workspace.label(file)
        title = f"{_ON_A_FILE[call.name]} {literal(unmistakable(label))}"
        if call.file and (target := self.workspace.label(call.file.real)) != label:
            title += f", a link to {literal(unmistakable(target))}"
        first, count = _count(call, "offset"), _count(call, "limit")
        if call.name == "read" and (first or count):
            first = first or 1
            title += f" (lines {first}-{first + count - 1})" if count else f" (from line {first})"
        return title


def with_answer(title: str, answer: str) -> str:
    """Editors fold a call that has ended down to its title, so an answer must be there to be seen."""
    return f"{title} → {literal(one_line(answer))}" if answer else title


def _count(call: ToolCall, key: str) -> int | None:
    value = as_object(call.arguments).get(key)
    return value if type(value) is int and 0 < value < 2**31 else None


def _whole(text: str, room: int) -> str:
    line = unmistakable(text.replace("⏎", "\\u23ce")).replace("\n", " ⏎ ").replace("\t", "\\t")
    return literal(line) if len(line) <= room else f"({len(text):,} characters) {literal(line)}"
