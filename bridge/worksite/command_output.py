"""Where a command's output goes: to the editor at once, its end to the model, and all of it to a log."""

import codecs
from collections.abc import Awaitable, Callable
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

import anyio
import anyio.to_thread

from bridge.conversation.terminal_text import Tail
from bridge.host.files import append
from bridge.host.tasks import Signal
from bridge.tools.tool import MAX_BYTES, MAX_LINES, format_size

Show = Callable[[str], None]
CaughtUp = Callable[[], Awaitable[object]]

MAX_LOG_BYTES = 64 * 1024 * 1024
_MAX_UNWRITTEN_BYTES = 4 * MAX_BYTES
_MAX_READ_BYTES = 4 * 1024 * 1024
_MAX_WAITING_CHARACTERS = 256 * 1024
_SHORTEST_PAUSE_S = 0.004


class _Stage(NamedTuple):
    """Limits on what the editor is sent, in characters."""

    in_all: int  # When this much has been shown, the stage is over.
    at_once: int
    per_second: int


# An editor keeps all that it is sent. So a flood is first passed on, then sampled, and at last only its end is shown.
_STAGES = (
    _Stage(in_all=1024 * 1024, at_once=_MAX_WAITING_CHARACTERS, per_second=1024 * 1024),
    _Stage(in_all=4 * 1024 * 1024, at_once=2048, per_second=2048),
)


class LiveOutput:
    """Passes new text to the editor. What comes faster than the editor may have it is merged, and then dropped."""

    def __init__(self, show: Show, caught_up: CaughtUp) -> None:
        self._show = show
        self._caught_up = caught_up
        self._waiting = ""
        self._dropped = 0
        self._arrived = Signal()

    def add(self, text: str) -> None:
        self._waiting += text
        self._keep_last(_MAX_WAITING_CHARACTERS)
        self._arrived.fire()

    def flush(self) -> int:
        """Gives the number of characters shown."""
        text, self._waiting = self._waiting, ""
        if self._dropped:
            rest = text.partition("\n")[2] or text  # The cut may have split a line or a control sequence.
            text = f"\n[… {self._dropped + len(text) - len(rest)} characters are not shown …]\n{rest}"
            self._dropped = 0
        if text:
            self._show(text)
        return len(text)

    async def relay(self) -> None:
        shown = 0
        for in_all, at_once, per_second in _STAGES:
            while shown < in_all:
                await self._arrived.until(lambda: self._waiting)
                self._keep_last(at_once)
                size = self.flush()
                shown += size
                await anyio.sleep(max(_SHORTEST_PAUSE_S, size / per_second))
                await self._caught_up()
        self._show("\n[… the command goes on, and its last lines will be shown when it ends …]\n")

    def _keep_last(self, size: int) -> None:
        self._dropped += max(0, len(self._waiting) - size)
        self._waiting = self._waiting[-size:]


class Log:
    """A private file. Most commands never need theirs, so text waits in memory until `keep` is called."""

    def __init__(self, path: Path) -> None:
        self.path = path
        self.problem = ""  # Why the file does not hold everything.
        self._waiting = bytearray()
        self._size = 0
        self._rolled_away = 0  # The bytes that came before the file last started again.
        self.grown = Signal()
        self._kept = False
        self._rolling = False
        self._writing = anyio.Lock(fast_acquire=True)

    @property
    def mention(self) -> str:
        return f"Full output: {self.path}" + (f" ({self.problem})" if self.problem else "")

    def add(self, text: str) -> None:
        if not self.problem:
            self._waiting += text.encode()

    async def keep(self, *, rolling: bool = False) -> None:
        """Write the file from now on.

        A full log takes no more. A rolling one starts again instead, because a job's latest output matters most.
        """
        self._kept = True
        self._rolling |= rolling
        await self.flush()

    async def flush(self) -> None:
        if self._kept or len(self._waiting) > _MAX_UNWRITTEN_BYTES:
            with anyio.CancelScope(shield=True):
                async with self._writing:
                    data, self._waiting = self._waiting, bytearray()
                    if not self.problem:
                        await anyio.to_thread.run_sync(self._append, data)
            self.grown.fire()

    @property
    def length(self) -> int:
        """Of all that has been written."""
        return self._rolled_away + self._size

    async def read(self, start: int) -> tuple[bytes, int]:
        """Some of what follows that place, and the place after it. What the file no longer holds is passed over."""

        def read() -> tuple[bytes, int]:
            with suppress(OSError), open(self.path, "rb") as file:
                file.seek(max(start - self._rolled_away, 0))
                if data := file.read(_MAX_READ_BYTES):
                    return data, self._rolled_away + file.tell()
            return b"", self.length

        async with self._writing:
            return await anyio.to_thread.run_sync(read)

    def _append(self, data: bytearray) -> None:
        try:
            if self._size + len(data) > MAX_LOG_BYTES and self._rolling:
                earlier = self.path.replace(self.path.with_suffix(".earlier.log"))
                data[:0] = f"[The output before this is in {earlier}]\n".encode(errors="replace")
                self._rolled_away, self._size = self.length, 0
            elif self._size + len(data) > MAX_LOG_BYTES:
                del data[MAX_LOG_BYTES - self._size :]
                self.problem = f"it holds only the first {MAX_LOG_BYTES >> 20} MiB"
            append(self.path, data)
            self._size += len(data)
        except OSError as error:
            self.problem = f"it could not be written in full: {error.strerror}"


class CommandOutput:
    """Owns all that one command has printed."""

    def __init__(self, log: Path, live: LiveOutput) -> None:
        self.log = Log(log)
        self.live: LiveOutput | None = live
        self._decoder = codecs.getincrementaldecoder("utf-8")(errors="replace")
        # Two more than the limit: the last line's end, and proof that the first line kept is whole.
        self._tail = Tail(MAX_BYTES + 2)

    async def add(self, data: bytes) -> None:
        """Empty data ends the output."""
        text = self._decoder.decode(data, final=not data)
        if self.live:
            self.live.add(text)
        self.log.add(self._tail.add(text))
        await self.log.flush()

    def end_live(self) -> None:
        live, self.live = self.live, None
        if live:
            live.flush()

    @property
    def is_long(self) -> bool:
        return self._tail.total_lines > MAX_LINES or len(self._tail.text.encode()) > MAX_BYTES

    async def for_model(self) -> str:
        """The output so far, within rpi's limits and with rpi's words for a cut."""
        if not self.is_long:
            return self._tail.text
        data, total = self._tail.text.encode().removesuffix(b"\n"), self._tail.total_lines
        lines = data[-MAX_BYTES - 1 :].split(b"\n")
        if len(data) > MAX_BYTES:
            del lines[0]  # It is cut, or only the end of the line before.
        if lines := lines[-MAX_LINES:]:
            text = b"\n".join(lines).decode()
            shown = f"lines {total - len(lines) + 1}-{total} of {total}"
            if len(lines) < MAX_LINES:
                shown += f" ({format_size(MAX_BYTES)} limit)"
        else:  # The last line alone is over the limit.
            text = data[-MAX_BYTES:].decode(errors="ignore")
            part, whole = format_size(len(text.encode())), format_size(self._tail.last_line_bytes)
            shown = f"last {part} of line {total} (line is {whole})"
        await self.log.keep()
        return f"{text}\n\n[Showing {shown}. {self.log.mention}]"
