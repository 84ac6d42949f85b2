"""`--ask` on a terminal: the answer on stdout, and all else on stderr."""

import difflib
import os
import re
import sys
from typing import Any, TextIO

import anyio
import anyio.to_thread

from bridge.cli.arguments import has_terminal
from bridge.markdown import visible

Json = dict[str, Any]

_MARKS = {"completed": "done", "failed": "failed"}
_MAX_OUTPUT_LINES = 20
_FENCED = re.compile(r"(?ms)^(`{3,})\w*\n(.*?)\n\1$")


def _split(text: str | None) -> list[str]:
    return text.removesuffix("\n").split("\n") if text else []


def _as_lines(content: list[Json]) -> list[str]:
    lines: list[str] = []
    for item in content:
        if item["type"] == "diff":
            diff = difflib.unified_diff(_split(item["oldText"]), _split(item["newText"]), lineterm="")
            lines += list(diff)[2:]  # The first two would name the files.
        elif text := item.get("content", {}).get("text"):
            lines += _FENCED.sub(r"\2", text).split("\n")
    return [f"    {line}".rstrip() for line in lines]


def _outcome(call: Json) -> list[str]:
    """What a command printed and changed, or why another call failed."""
    content = call.get("content", [])
    if call.get("kind") == "execute":
        content = content[1:]  # The command is in the title.
    elif call["status"] == "failed" and not call.get("refused"):
        content = content[-1:]
    else:
        return []
    return [line for item in content for line in _as_lines([item])[-_MAX_OUTPUT_LINES:]]


class Screen:
    """Owns the terminal: which stream has an unfinished line, and the tool calls as their updates have left them."""

    def __init__(self) -> None:
        self._calls: dict[str, Json] = {}
        self._open_line: TextIO | None = None
        self._message: object = None
        self._asking = anyio.Lock()

    def show(self, update: Json) -> None:
        match update["sessionUpdate"]:
            case "agent_message_chunk":
                self._stream(sys.stdout, update, "")
            case "agent_thought_chunk":
                self._stream(sys.stderr, update, "[thinking] ")
            case "tool_call" | "tool_call_update":
                call = self._calls.setdefault(update["toolCallId"], {})
                call.update(update)
                if mark := _MARKS.get(update.get("status", "")):
                    self.aside("\n".join([f"[{mark}] {call['title']}", *_outcome(call)]))
            case "plan":
                self.aside("\n".join(f"[{entry['status']}] {entry['content']}" for entry in update["entries"]))
            case "notice":
                self.aside(f"[note] {update['title']} {update.get('description', '')}".rstrip())

    def aside(self, text: str) -> None:
        self.end_line()
        print(visible(text), file=sys.stderr, flush=True)

    def end_line(self) -> None:
        if self._open_line:
            print(file=self._open_line, flush=True)
        self._open_line = None

    async def choose(self, call: Json, options: list[Json]) -> str | None:
        """Anything but the number of an option refuses."""
        async with self._asking:
            title = call.get("title", "")
            lines = [line for line in _as_lines(call.get("content", [])) if line.strip() != title]
            self.aside("\n".join([f"[approve?] {title}", *lines]))
            if not has_terminal():
                self.aside("  Refused, because there is no terminal to ask on.")
                return None
            by_number = {str(number): option for number, option in enumerate(options, 1)}
            self.aside("\n".join(f"  {number}) {option['name']}" for number, option in by_number.items()))
            print("  Your choice: ", end="", file=sys.stderr, flush=True)
            typed = await anyio.to_thread.run_sync(os.read, 0, 1024, abandon_on_cancel=True)
            option = by_number.get(typed.decode(errors="replace").strip(), {})
            self._calls.setdefault(call["toolCallId"], {})["refused"] = option.get("kind", "").startswith("reject")
            return option.get("optionId")

    def _stream(self, stream: TextIO, chunk: Json, label: str) -> None:
        text, message = chunk["content"]["text"], (label, chunk["messageId"])
        if message != self._message:
            self.end_line()
            self._message, text = message, label + text
        print(visible(text) if stream.isatty() else text, end="", file=stream, flush=True)
        self._open_line = None if text.endswith("\n") else stream
