"""Which lines of each file one model knows, so that its `write` replaces no text that it has never seen.

A file's time stamp cannot tell the user's save from a command's work, because people save while commands run. So the
texts decide: a line is known if it has passed through the model, in either direction.
"""

import re
import sys
import time
from collections import Counter
from collections.abc import Awaitable, Callable
from dataclasses import dataclass

from bridge.host.files import CLOCK_TICK_NS
from bridge.tools.file_state import FileState
from bridge.tools.text import forms
from bridge.tools.text.differences import hunks, split_lines
from bridge.tools.tool import ToolOutput
from bridge.workspace.paths import Place

# Each line is marked with the number of the first reply that the model writes in the knowledge of it.
_ALWAYS, _NEVER = 0, sys.maxsize
_MAX_BYTES = 32 * 1024 * 1024  # For all files, roughly. What is forgotten must only be read again.
_MAX_FILE_CHARS = 8 * 1024 * 1024  # No model reads or writes the whole of a larger file.
_MAX_RECENT = 64  # Of commands, and of texts that the model was given.
_MAX_TOLD_CHARS = 1024 * 1024
_TOKEN = re.compile(r"\w+|[^\w\s'\"(),;\\]")  # It leaves out what formatters add and remove.


@dataclass(frozen=True)
class _KnownFile:
    text: str = ""
    marks: tuple[int, ...] = ()
    looked_ns: int = 0

    def changed_to(self, text: str, mark: int | None) -> "_KnownFile":
        """The new lines get that mark. With None they are as well known as the least known line that went."""
        changes = hunks(split_lines(self.text), split_lines(text))
        if mark is None:
            mark = max(
                (each for hunk in changes for each in self.marks[hunk.old_start : hunk.old_end]), default=_ALWAYS
            )
        marks: list[int] = []
        done = 0
        for start, end, new_start, new_end in changes:
            marks += self.marks[done:start] + (mark,) * (new_end - new_start)
            done = end
        marks += self.marks[done:]
        for _, _, start, end in changes:
            if start == end and marks:  # A line next to the gap stands for those that are gone.
                beside = max(start - 1, 0)
                marks[beside] = max(marks[beside], mark)
        return _KnownFile(text, tuple(marks), self.looked_ns)


@dataclass(frozen=True)
class _Told:
    text: str
    mark: int
    at_ns: int


@dataclass
class _ModelsCommand:
    text: str
    start_ns: int
    end_ns: int = _NEVER


class Knowledge:
    """Owns what one model has been shown of the files, and what it has said. The methods that take a state block."""

    def __init__(self) -> None:
        self.forget()

    def forget(self) -> None:
        self._files: dict[str, _KnownFile] = {}  # The one used last comes last.
        self._seen_paths: set[str] = set()
        # These are tuples because a command may end while a thread goes through them.
        self._told: tuple[_Told, ...] = ()
        self._commands: tuple[_ModelsCommand, ...] = ()
        self._reply_id: str | None = None
        self._reply = 0

    def begin_call(self, reply_id: str | None) -> None:
        """The model writes all the calls of a reply before it sees the result of any. None is a reply of its own."""
        if reply_id is None or reply_id != self._reply_id:
            self._reply_id, self._reply = reply_id, self._reply + 1

    def tell(self, text: str) -> None:
        """A prompt or a command's output. Either may hold the whole of a file."""
        told = _Told(f"\n{_comparable(text[:_MAX_TOLD_CHARS])}\n", self._reply + 1, time.time_ns())
        self._told = (*self._told, told)[-_MAX_RECENT:]

    async def follow_command(self, text: str, run: Callable[[], Awaitable[ToolOutput]]) -> ToolOutput:
        command = _ModelsCommand(text[:_MAX_TOLD_CHARS], time.time_ns())
        self._commands = (*self._commands, command)[-_MAX_RECENT:]
        try:
            output = await run()
        finally:
            command.end_ns = time.time_ns()
        self.tell(output.text)
        return output

    def has_seen(self, place: Place) -> bool:
        """Any of the file's lines, at any time."""
        return place.real in self._seen_paths

    def note_read(self, state: FileState, shown: range) -> None:
        known = self._look(state)
        marks = (min(mark, self._reply + 1) if row in shown else mark for row, mark in enumerate(known.marks))
        self._keep(state, _KnownFile(known.text, tuple(marks), known.looked_ns))

    def note_change(self, before: FileState, wanted: str, saved: str) -> None:
        """The model's own. The two texts differ if the editor has formatted the file."""
        if len(wanted) > _MAX_FILE_CHARS:
            return
        known = self._look(before).changed_to(_comparable(wanted), _ALWAYS)
        self._keep(before, known if saved == wanted else known.changed_to(_comparable(saved), None))

    def lines_to_read(self, state: FileState, text: str) -> range:
        """The stretch of lines that the model does not know, if giving the file that text would disturb any of them."""
        known = self._look(state)
        unknown = [mark > self._reply for mark in known.marks]
        if True not in unknown or known.text.isspace():
            return range(0)
        changes = hunks(split_lines(known.text), split_lines(_comparable(text)))
        if not any(True in unknown[max(hunk.old_start - 1, 0) : hunk.old_end + 1] for hunk in changes):
            return range(0)
        return range(unknown.index(True), len(unknown) - unknown[::-1].index(True))

    def _look(self, state: FileState) -> _KnownFile:
        """Bring what is known of the file up to its present text."""
        known, text = self._files.get(state.place.real, _KnownFile()), _comparable(state.text or "")
        if text != known.text:
            known = known.changed_to(text, self._mark_for_change(known, text, state))
        whole = "\n" + text.strip("\n") + "\n"
        given = [told.mark for told in self._told if told.at_ns >= known.looked_ns and whole in told.text]
        marks = tuple(min(mark, given[0]) for mark in known.marks) if given else known.marks
        return self._keep(state, _KnownFile(text, marks, time.time_ns()))

    def _mark_for_change(self, known: _KnownFile, text: str, state: FileState) -> int | None:
        """A change is the model's own if it came during its command, and its commands spell out all that differs."""
        commands = [command for command in self._commands if command.end_ns >= known.looked_ns]
        moment = max(state.stamp.modified_ns, state.stamp.changed_ns) if state.stamp else 0
        if state.includes_unsaved or not any(c.start_ns - CLOCK_TICK_NS <= moment <= c.end_ns for c in commands):
            return _NEVER
        # Commands write a line end or a tab as `\n` or `\t`, which would otherwise join the word after it.
        said = " ".join(command.text for command in commands)
        spelled = set(_TOKEN.findall(said + " " + re.sub(r"\\[nrt]", " ", said)))
        old, new = _tokens(known.text), _tokens(text)
        if spelled.issuperset(new):
            return _ALWAYS
        return None if spelled.issuperset((new - old) + (old - new)) else _NEVER

    def _keep(self, state: FileState, known: _KnownFile) -> _KnownFile:
        files = self._files
        files.pop(state.place.real, None)
        files[state.place.real] = known
        if min(known.marks, default=_NEVER) < _NEVER:
            self._seen_paths.add(state.place.real)
        while len(files) > 1 and sum(len(each.text) + 8 * len(each.marks) for each in files.values()) > _MAX_BYTES:
            del files[next(iter(files))]
        return known


def _tokens(text: str) -> Counter[str]:
    """Line by line, because one long search would hold up the event loop's thread too."""
    return Counter(token for line in split_lines(text) for token in _TOKEN.findall(line))


def _comparable(stored: str) -> str:
    """A lone CR stays, so that lines have the numbers that `read` gives them."""
    return stored.removeprefix(forms.BOM).replace("\r\n", "\n")
