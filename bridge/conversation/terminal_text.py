"""Turning what a program prints for a terminal into text to read. Pure; a piece may end anywhere."""

import re

# No sequence runs past a line's end, so a stray ESC in binary output cannot swallow what follows it.
_CONTROL = re.compile(
    r"\x1b(?:\[[ -?]{0,64}[@-~]|\][^\x07\x1b\n]{0,2048}(?:\x07|\x1b\\)|[ -/]{0,4}[0-~])"
    r"|[\x00-\x08\x0b\x0c\x0e-\x1f\ufff9-\ufffb]"
)
_CONTROL_CHARACTERS = [chr(code) for code in (*range(32), *range(0xFFF9, 0xFFFC)) if chr(code) not in "\t\n\r"]
_UNFINISHED = re.compile(r"\x1b(?:\[[ -?]{0,64}|\][^\x07\x1b\n]{0,2048}\x1b?|[ -/]{0,4})\Z")
_LONGEST_SEQUENCE = 2052


class ControlFilter:
    """Drops colours and other control sequences. Tabs, line feeds and carriage returns stay."""

    def __init__(self) -> None:
        self._held = ""

    def feed(self, text: str) -> str:
        text, self._held = self._held + text, ""
        if not any(control in text for control in _CONTROL_CHARACTERS):  # Several times as fast as a pattern.
            return text
        if unfinished := _UNFINISHED.search(text, max(0, len(text) - _LONGEST_SEQUENCE)):
            text, self._held = text[: unfinished.start()], unfinished[0]
        return _CONTROL.sub("", text)


def _last_drawn(line: str) -> str:
    """A progress line returns to its start and is drawn again. Only its last state counts."""
    return line.rstrip("\r").rpartition("\r")[2]


class Tail:
    """The last `limit` characters of a command's output, as plain text, with progress lines in their last state."""

    def __init__(self, limit: int = 8000) -> None:
        self._limit = limit
        self._filter = ControlFilter()
        self._finished = ""  # The end of the lines that have ended.
        self._line = ""  # The end of the line that has not.
        self._returned = False  # The cursor is at the start of `_line`, so more text replaces it.
        # These count what has been cut off too.
        self._finished_lines = 0
        self._finished_length = 0
        self._line_bytes = 0
        self._line_length = 0
        self._previous_line_bytes = 0

    def add(self, text: str) -> str:
        """Gives the piece without its control sequences."""
        plain = self._filter.feed(text)
        first, newline, rest = plain.partition("\n")
        self._draw(first)
        if newline:
            whole, newline, last = rest.rpartition("\n")
            if "\r" in whole:
                whole = "\n".join(map(_last_drawn, whole.split("\n")))
            self._finished = f"{self._finished}{self._line}\n{whole}{newline}"[-self._limit :]
            self._finished_lines += plain.count("\n")
            self._finished_length += self._line_length + 1 + len(whole) + len(newline)
            self._previous_line_bytes = len(whole.rpartition("\n")[2].encode()) if newline else self._line_bytes
            self._clear_line()
            self._draw(last)
        return plain

    def _clear_line(self) -> None:
        self._line, self._line_bytes, self._line_length, self._returned = "", 0, 0, False

    def _draw(self, piece: str) -> None:
        if drawn := _last_drawn(piece):
            if self._returned or "\r" in piece.rstrip("\r"):
                self._clear_line()
            self._line = (self._line + drawn)[-self._limit :]
            self._line_bytes += len(drawn.encode())
            self._line_length += len(drawn)
        if piece:
            self._returned = piece.endswith("\r")

    @property
    def text(self) -> str:
        return (self._finished + self._line)[-self._limit :]

    @property
    def is_cut(self) -> bool:
        return self._finished_length + self._line_length > self._limit

    @property
    def total_lines(self) -> int:
        return self._finished_lines + bool(self._line)

    @property
    def last_line_bytes(self) -> int:
        return self._line_bytes or self._previous_line_bytes

    def readable(self) -> str:
        """For an editor with no terminal: the text from the start of a line, saying so if some is left out."""
        if not self.is_cut:
            return self.text
        return "[… earlier output is not shown …]\n" + (self.text.partition("\n")[2] or self.text)
