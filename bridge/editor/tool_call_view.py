"""One tool call as ACP shows it. A view only draws: nothing that decides or runs a call ever asks it."""

import os
from typing import Any

from msgspec import json

from bridge.acp import updates as acp
from bridge.conversation.tool_call import CallState, ToolCall
from bridge.editor.client import Client
from bridge.editor.headings import Headings, with_answer
from bridge.markdown import code, fenced, one_line, prose, unmistakable
from bridge.rpi.content import Picture
from bridge.rpi.tool_names import AGENT, EDITS, PROPOSE_PLAN, SHOW_CHANGES, UPDATE_PLAN, as_object, text_argument

_STATUS: dict[CallState, acp.Status] = {
    "streaming": "pending",
    "waiting": "pending",
    "held": "pending",
    "running": "in_progress",
    "done": "completed",
    "failed": "failed",
    "rejected": "failed",
    "cancelled": "failed",  # ACP v1 has no status for this.
}
_TAIL_CHARS = 4000
_MAX_NAMED_FILES = 5
_MAX_STEPS = 30
_STEP_ENDINGS: dict[CallState, str] = {
    "failed": " (failed)",
    "rejected": " (not allowed)",
    "cancelled": " (interrupted)",
}
_CONFINED = "It ran in the sandbox."


def words(markdown: str) -> acp.Content:
    return acp.Content(acp.TextContent(markdown))


class ToolCallView:
    """Owns what the editor has been told of one call, so that each update holds only what is new."""

    def __init__(self, headings: Headings, missed: str) -> None:
        self._headings = headings
        self._missed = missed  # What a command printed before it had a card.
        self._sent: dict[str, Any] = {}
        self._question: dict[str, Any] = {}  # What a permission request said, which only some editors keep.
        self._asked: list[acp.ToolCallContent] = []
        self._answer = ""

    def update(self, call: ToolCall) -> list[acp.Update]:
        return self._send(call, _STATUS[call.state], self._content(call))

    def printed(self, call: ToolCall, text: str) -> list[acp.Update]:
        """Only commands print."""
        return []

    def question(self, call: ToolCall, why: str) -> acp.ToolCallFields:
        """The call as a permission request carries it: all that is being approved."""
        headings = self._headings
        title, content = headings.title_to_approve(call), self._subject(call) + ([words(why)] if why else [])
        self._question = {"title": title, "content": content}
        return acp.ToolCallFields(
            call.id,
            title=title,
            kind=headings.kind(call),
            content=content,
            locations=headings.locations(call),
            raw_input=None if call.changes else call.arguments,  # A third copy of a whole file helps nobody.
        )

    def answered(self, question: str, answer: str) -> None:
        """The call was a question. Both stay in view afterwards."""
        self._answer = answer
        if question:
            self._asked += [words(question), words(f"**Your answer:** {prose(answer)}")]

    def _unprinted(self, call: ToolCall) -> str:
        missed, self._missed = self._missed, ""
        return missed + "".join(part for part in call.result if isinstance(part, str))

    def _send(self, call: ToolCall, status: acp.Status, content: list[acp.ToolCallContent]) -> list[acp.Update]:
        headings, is_new = self._headings, not self._sent
        fields = {
            "title": with_answer(headings.title(call), self._answer),
            "kind": headings.kind(call),
            "status": status,
            "content": content,
            "locations": headings.locations(call),
            "raw_input": call.arguments,
        }
        sent, self._sent = self._sent or {"content": []}, fields
        changed: dict[str, Any] = {key: value for key, value in fields.items() if value != sent.get(key)}
        if changed:
            changed |= {key: fields[key] for key, value in self._question.items() if value != fields[key]}
            self._question = {}
        if is_new:
            return [acp.NewToolCall(call.id, name=call.name, **changed)]
        return [acp.ToolCallUpdate(call.id, **changed)] if changed else []

    def _content(self, call: ToolCall) -> list[acp.ToolCallContent]:
        remark = [words(prose(call.remark))] if call.remark else []
        if call.state in ("rejected", "cancelled"):
            return [*self._subject(call), *remark]
        if not call.ended:
            shown = _diffs(call) if call.state == "running" else []  # Before that, the question carries them.
            return [words(fenced(call.progress))] if call.progress else shown
        if self._asked:
            return self._asked
        if call.state == "done" and call.name in (*EDITS, UPDATE_PLAN, PROPOSE_PLAN):
            return [*_diffs(call), *remark]
        result = [
            acp.Content(acp.Image(part.data, part.mime_type)) if isinstance(part, Picture) else words(fenced(part))
            for part in call.result
            if part
        ]
        # An edit that failed has changed nothing. Another tool's changes are those that were found on the disk.
        return [*result, *([] if call.name in EDITS else _diffs(call)), *remark]

    def _subject(self, call: ToolCall) -> list[acp.ToolCallContent]:
        if call.changes:
            return _diffs(call)
        if not call.arguments or call.name in ("read", "ask_user", PROPOSE_PLAN):
            return []
        # A list, because a fence does not wrap and would hide the end of a long value.
        pairs = as_object(call.arguments).items() or [("arguments", call.arguments)]
        return [words("\n".join(f"- {code(unmistakable(key))}: {_as_code(value)}" for key, value in pairs))]


class SubAgentView(ToolCallView):
    """The latest of its steps, and then its report."""

    def _content(self, call: ToolCall) -> list[acp.ToolCallContent]:
        steps = call.steps[-_MAX_STEPS:]
        lines = [f"- {self._headings.step(step)}{_STEP_ENDINGS.get(step.state, '')}" for step in steps]
        if earlier := len(call.steps) - len(steps):
            lines.insert(0, f"- … and {earlier:,} before these")
        report = (part for part in call.result if isinstance(part, str))  # A model's message, and so Markdown.
        return [words(text) for text in ("\n".join(lines), *report, prose(call.remark)) if text]


class TextCommandView(ToolCallView):
    """A command, for an editor with no terminals. Each update replaces the last, so it holds only a tail."""

    def __init__(self, headings: Headings, missed: str) -> None:
        super().__init__(headings, missed)
        from bridge.conversation.terminal_text import Tail  # A session opens without it.

        self._tail = Tail(_TAIL_CHARS)

    def update(self, call: ToolCall) -> list[acp.Update]:
        if call.ended and self._sent.get("status") in ("completed", "failed"):
            return super().update(call) if call.links else []
        self._tail.add(self._unprinted(call)[-2 * _TAIL_CHARS :])  # A replay need not clean what it will not show.
        return super().update(call)

    def printed(self, call: ToolCall, text: str) -> list[acp.Update]:
        self._tail.add(text)
        return self.update(call)

    def _content(self, call: ToolCall) -> list[acp.ToolCallContent]:
        if not call.has_reached("running"):
            return []
        output = [words(fenced(text))] if (text := self._tail.readable().rstrip("\n")) else []
        closing = [words(prose(closing))] if (closing := _closing_words(call)) else []
        return [*self._subject(call), *output, *closing, *map(words, _serving(call.links)), *_diffs(call)]

    def _subject(self, call: ToolCall) -> list[acp.ToolCallContent]:
        command = text_argument(call.arguments, "command")
        return [words(fenced(unmistakable(command), "sh"))] if command else []


class TerminalView(ToolCallView):
    """A command, in the live terminal that Zed draws from `_meta`."""

    def __init__(self, headings: Headings, missed: str) -> None:
        super().__init__(headings, missed)
        self._in_mid_line = False
        self._exited = False
        self._links: set[str] = set()  # Those that have been printed.

    def update(self, call: ToolCall) -> list[acp.Update]:
        if self._exited:
            return self._print_links(call)
        updates: list[acp.Update] = []
        if not self._sent:
            updates = self._send(call, "in_progress" if call.ended else _STATUS[call.state], self._subject(call))
            assert isinstance(updates[0], acp.NewToolCall)
            updates[0].meta = {"terminal_info": {"terminal_id": call.id, "cwd": self._headings.workspace.cwd}}
        if not call.ended:
            return updates + super().update(call)
        updates += self.printed(call, self._unprinted(call))
        if closing := self._closing(call):  # Zed does not draw the exit code, so it is printed too.
            updates += self.printed(call, f"\n{closing}" if self._in_mid_line else closing)
        (last,) = self._send(call, _STATUS[call.state], [*self._subject(call), *_diffs(call)])
        assert isinstance(last, acp.ToolCallUpdate)
        code = call.exit_code if call.exit_code is not None and call.exit_code >= 0 else None
        last.meta = {"terminal_exit": {"terminal_id": call.id, "exit_code": code, "signal": None}}
        self._exited = True
        return [*updates, *self._print_links(call), last]

    def _print_links(self, call: ToolCall) -> list[acp.Update]:
        lines = "".join(f"\n{line}" for line in _serving([link for link in call.links if link not in self._links]))
        self._links.update(call.links)
        return [_output(call, lines)] if lines else []

    def printed(self, call: ToolCall, text: str) -> list[acp.Update]:
        if not text or self._exited:
            return []
        self._in_mid_line = not text.endswith("\n")
        return [_output(call, text)]

    def _content(self, call: ToolCall) -> list[acp.ToolCallContent]:
        return self._subject(call)

    def _subject(self, call: ToolCall) -> list[acp.ToolCallContent]:
        return [acp.Terminal(call.id)]

    def _closing(self, call: ToolCall) -> str:
        return _closing_words(call)


class LoneTerminalView(TerminalView):
    """For an editor that draws nothing beside a terminal.

    The terminal comes only when the command starts, so that an approval shows its reason. It names the changed files.
    """

    def _subject(self, call: ToolCall) -> list[acp.ToolCallContent]:
        return super()._subject(call) if call.has_reached("running") else []

    def _closing(self, call: ToolCall) -> str:
        lines = super()._closing(call).splitlines()
        names: dict[str, list[str]] = {}
        for each in call.changes[:_MAX_NAMED_FILES]:
            verb = "Deleted" if each.is_deletion else "Created" if each.old_text is None else "Changed"
            names.setdefault(verb, []).append(one_line(self._headings.workspace.label(each.path)))
        if names:
            more = [f"And {count:,} more."] if (count := len(call.changes[_MAX_NAMED_FILES:])) else []
            said = (f"{verb} {', '.join(files)}." for verb, files in names.items())
            lines.append(" ".join([*said, *more, "See /diff."]))
        return "\n".join(f"\x1b[0;2m{line}\x1b[0m" for line in lines)  # Faint, unlike the command's own words.


def view_for(call: ToolCall, headings: Headings, client: Client) -> ToolCallView:
    view: type[ToolCallView]
    if not call.is_command:
        view = SubAgentView if call.name == AGENT else ToolCallView
    elif not client.terminal_output:
        view = TextCommandView
    else:
        view = LoneTerminalView if client.habits.draws_terminals_alone else TerminalView
    return view(headings, call.printed)


def _output(call: ToolCall, text: str) -> acp.Update:
    return acp.ToolCallUpdate(call.id, meta={"terminal_output": {"terminal_id": call.id, "data": text}})


def _serving(links: list[str]) -> list[str]:
    return [f"It serves {link}" for link in links]


def _diffs(call: ToolCall) -> list[acp.ToolCallContent]:
    content: list[acp.ToolCallContent] = []
    for change in call.changes:
        if change.old_text or change.new_text or not change.remark:
            content.append(acp.Diff(change.path, change.old_text, change.new_text))
        if change.remark:
            name = f"{code(os.path.basename(change.path))}: " if call.name not in (*EDITS, SHOW_CHANGES) else ""
            content.append(words(name + prose(change.remark)))
    return content


def _closing_words(call: ToolCall) -> str:
    """The sandbox is worth a word only where it may be the cause of a failure."""
    return "\n".join(filter(None, (call.remark, _CONFINED if call.confined and call.state == "failed" else "")))


def _as_code(value: object) -> str:
    """For an item of a list. A text keeps its lines, and any other value is JSON."""
    text = value if isinstance(value, str) and value.strip() else json.encode(value).decode()
    lines = [code(line) for line in unmistakable(text).split("\n")]
    return "  \n  ".join(["", *lines]) if lines[1:] else lines[0]
