"""A command's output as rpi reports it: in a stored result, or in snapshots of its tail while rpi's own tool runs."""

import re

from msgspec import Struct

from bridge.rpi.messages import ToolResult
from bridge.rpi.tool_names import as_object

FAILURE_PREFIX = "tool error: "
NO_OUTPUT = "(no output)"
_STATUS = re.compile(
    r"(?:\n\n|\A)((?:Command|PowerShell(?: command)?) (?:exited with code (-?\d+)|aborted|timed out [^\n]*))\Z"
)
_FOOTER = re.compile(r"\n\n(\[Showing l[^\n]*Full output: [^\n]*\])\Z")
_LONGEST_REMARK = 5000  # The footer holds a path.
_ANCHOR_BYTES = 256


class CommandEnding(Struct, frozen=True):
    output: str
    remarks: str  # What rpi added below the output.
    exit_code: int | None
    truncated: bool


def _split_off(pattern: re.Pattern[str], text: str) -> tuple[str, re.Match[str] | None]:
    found = pattern.search(text, max(0, len(text) - _LONGEST_REMARK))
    return (text[: found.start()], found) if found else (text, None)


def read_ending(result: ToolResult, failed: bool) -> CommandEnding:
    """rpi 0.16 gives the exit code only in words."""
    text, status = result.text, None
    if failed:
        text, status = _split_off(_STATUS, text.removeprefix(FAILURE_PREFIX))
        if not status:
            return CommandEnding("", text, None, False)  # The command never ran.
    text, footer = _split_off(_FOOTER, text)
    exit_code = result.detail("exit_code")
    if not isinstance(exit_code, int):
        exit_code = _exit_code_in(status)
    remarks = "\n".join(found[1] for found in (footer, status) if found)
    return CommandEnding("" if text == NO_OUTPUT else text, remarks, exit_code, footer is not None)


def _exit_code_in(status: re.Match[str] | None) -> int | None:
    if not status:
        return 0
    return int(status[2]) if status[2] else None  # A command that was aborted or timed out has none.


def total_bytes(result: ToolResult) -> int | None:
    """How much the command has printed, if that is more than the snapshot holds."""
    total = as_object(result.detail("truncation")).get("total_bytes")
    return total if isinstance(total, int) else None


class Snapshots:
    """Turns snapshots into additions, which is what editors want."""

    def __init__(self) -> None:
        self.total = 0  # The bytes that the command has printed so far.
        self._anchor = b""  # The end of the last snapshot, by which the new text is found in the next.

    def advance(self, snapshot: str, total: int | None) -> str:
        """What is new in this snapshot. `total` is as `total_bytes` gives it."""
        data = snapshot.encode()
        growth = (len(data) if total is None else total) - self.total
        if growth <= 0:
            return ""
        start, anchor = len(data) - growth, self._anchor
        self.total += growth
        self._anchor = data[-_ANCHOR_BYTES:]
        if total is not None:
            if start < -1:
                return ("\n" if anchor else "") + f"[… about {-start} bytes are not shown …]\n{snapshot}"
            # A cut snapshot lacks its last line break, so the count may be off by one.
            fits = (at for at in (start, start + 1, start - 1) if at >= 0 and data[:at].endswith(anchor[-at:]))
            start = next(fits, max(start, 0))
        return data[start:].decode(errors="ignore")

    def finish(self, ending: CommandEnding, total: int | None) -> str:
        """The rest of the output."""
        if not ending.truncated or total is not None:
            return self.advance(ending.output, total)
        # A failed command comes with no count.
        return "" if self._anchor and ending.output.encode().endswith(self._anchor) else f"[…]\n{ending.output}"
