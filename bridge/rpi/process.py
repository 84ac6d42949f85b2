"""One running `rpi --mode rpc`: commands in, events out."""

import logging
import time
from collections.abc import AsyncIterator, Iterator, Mapping, Sequence
from contextlib import asynccontextmanager, contextmanager, suppress
from pathlib import Path
from typing import Any, TypeVar

import anyio
from anyio.abc import TaskGroup
from msgspec import DecodeError, Raw
from msgspec.json import encode

from bridge.host.children import Child, open_child
from bridge.host.tasks import background
from bridge.jsonrpc.framing import LineSplitter, Oversized, decode, read_as
from bridge.jsonrpc.pending import Pending, Promise
from bridge.rpi import errors, events
from bridge.rpi.backlog import Backlog
from bridge.rpi.gate_wire import MARKER, early_question
from bridge.rpi.messages import Ready

T = TypeVar("T")
log = logging.getLogger(__name__)

READY_DEADLINE_S = 15
COMMAND_DEADLINE_S = 30
_MAX_OUTPUT_LINE_BYTES = 1024**3
_BUSY_RETRY_S = (0.002, 0.005, 0.02, 0.05, 0.2, 0.5, 1)
_NEEDED_COMMANDS = frozenset({"configure_external_tools", "configure_file_io", "get_message_window"})
_STOP = '\n{"type":"stop"}\n'  # The first line break ends any line that we were cut off in.


class Rpi:
    ready: Ready

    def __init__(self, child: Child, tasks: TaskGroup) -> None:
        self._child = child
        self._tasks = tasks
        self._greeting: Promise[bytes] = Promise()
        self._greeted = False
        self._pending: Pending[Raw] = Pending()
        self._backlog: Backlog | None = None
        self._stdout_ended = anyio.Event()
        self.gone: Exception | None = None
        self.ended = anyio.Event()
        self.run_id: int | None = None

    @contextmanager
    def listen(self) -> Iterator[Backlog]:
        """Collect events. While nobody listens they are dropped, and rpi's requests are declined."""
        self._backlog = backlog = Backlog()
        if self.gone:
            backlog.put(events.Gone(self.gone))
        try:
            yield backlog
        finally:
            self._backlog = None

    async def ask(self, command: str, shape: type[T], /, **fields: object) -> T:
        try:
            return read_as(shape, await self.do(command, deadline=COMMAND_DEADLINE_S, **fields))
        except DecodeError as error:
            raise errors.Refused(f"rpi's answer to {command} is not one that we know: {error}") from None

    async def do(self, command: str, /, *, deadline: float | None = COMMAND_DEADLINE_S, **fields: object) -> Raw:
        for pause in _BUSY_RETRY_S:
            try:
                return await self._send(command, fields, deadline)
            except errors.Refused as refusal:
                # For a moment after a run has settled, rpi still refuses commands that need it idle.
                if not str(refusal).endswith((" is active", " is already active")):
                    raise
            await anyio.sleep(pause)
        return await self._send(command, fields, deadline)

    def tell(self, command: str, /, **fields: object) -> None:
        """Send a command whose answer does not matter. Raises `TooLong`."""
        self._write({"id": 0, "type": command} | fields)

    def reply(self, request: events.Request, **fields: object) -> None:
        self.tell(request.response_type, requestId=request.request_id, **fields)

    def decline(self, request: events.Request) -> None:
        if isinstance(request, events.FileRequest):
            self.reply(request, error={"code": "cancelled", "message": "The turn is over."})
        else:
            self.reply(request, cancelled=True)

    def give_up(self, error: Exception) -> None:
        """Count this process as dead. Its owner then ends it."""
        if self.gone:
            return
        self.gone = error
        self._greeting.settle(error)
        self._pending.close(error)
        if self._backlog:
            self._backlog.put(events.Gone(error))
        self.ended.set()

    def _write(self, command: dict[str, object]) -> None:
        line = encode(command) + b"\n"
        if len(line) > self.ready.limits.frame_bytes:  # rpi would exit.
            raise errors.TooLong(f"rpi takes {self.ready.limits.frame_bytes} bytes at once, and this is {len(line)}")
        if not self.gone:  # In a task of its own, so that cancelling the caller cannot leave half a line.
            self._tasks.start_soon(self._child.send, line)

    async def _send(self, command: str, fields: dict[str, object], deadline: float | None) -> Raw:
        with self._pending.open() as (request_id, promise), anyio.move_on_after(deadline):
            if command in ("prompt", "compact"):
                self.run_id = request_id
            self._write({"id": request_id, "type": command} | fields)
            return await promise.wait()
        silence = errors.Unavailable(f"rpi did not answer {command} within {deadline} s. The next prompt restarts it.")
        self.give_up(silence)
        raise silence

    async def _read(self) -> None:
        splitter = LineSplitter(_MAX_OUTPUT_LINE_BYTES)
        async for data in self._child.stdout:
            now = time.monotonic()
            for line in splitter.feed(data):
                if isinstance(line, Oversized):
                    log.warning("skipped a line of over 1 GiB from rpi")
                elif not self._greeted:
                    self._greet(line)
                elif not line.startswith(events.REPEATS):
                    self._take(line, now)
            line = data = b""  # An idle session should not hold on to its last frame.
        self._stdout_ended.set()

    def _greet(self, line: bytes) -> None:
        with suppress(DecodeError):  # A wrapper script may print something first.
            if read_as(dict[str, Any], line).get("type") == "ready":
                self._greeted = True
                self._greeting.settle(line)

    def _take(self, line: bytes, now: float) -> None:
        try:
            event = decode(events.decoder, line)
        except DecodeError as error:
            log.debug("skipped a line from rpi: %s", error)
            return
        if isinstance(event, events.Response):
            self._pending.settle(event.id, event.data if event.success else errors.Refused(event.error))
        elif isinstance(event, events.HostError):
            self.give_up(errors.Exited(1, str(event.error), was_ready=True))
        elif self._backlog:
            self._backlog.put(event, now)
        elif isinstance(event, events.Request):
            self.decline(event)

    def _take_stderr(self, line: bytes) -> bool:
        if not line.startswith(MARKER.encode() + b" "):
            log.debug("rpi: %s", line[:2000].decode(errors="replace"))
            return False
        if self._backlog and (question := early_question(line)):
            self._backlog.put(question)
        return True

    async def _watch(self) -> None:
        status = await self._child.wait()
        with anyio.move_on_after(0.2):  # Its last events count, but a grandchild may hold the pipe.
            await self._stdout_ended.wait()
        self.give_up(errors.Exited(status, self._child.stderr_tail, was_ready=self._greeted))

    async def _wait_until_ready(self, program: str) -> None:
        with anyio.move_on_after(READY_DEADLINE_S) as waiting:
            line = await self._greeting.wait()
        if waiting.cancelled_caught:
            raise errors.Unavailable(
                f"{program} did not say that it was ready within {READY_DEADLINE_S} s. "
                "Check that it is the rpi coding agent, or point RPI_BIN at that."
            )
        with suppress(DecodeError):
            self.ready = read_as(Ready, line)
            if self.ready.supported_commands >= _NEEDED_COMMANDS:
                return
        raise errors.Unavailable(f"{program} is too old: rpi 0.16.0 or later is needed. Run `rpi update`.")


@asynccontextmanager
async def open_rpi(argv: Sequence[str], cwd: Path, env: Mapping[str, str]) -> AsyncIterator[Rpi]:
    started = False
    try:
        async with open_child(argv, cwd=cwd, env=env, farewell=_STOP) as child, background() as tasks:
            started = True
            rpi = Rpi(child, tasks)
            child.claim_stderr = rpi._take_stderr
            tasks.start_soon(rpi._read)
            tasks.start_soon(rpi._watch)
            try:
                await rpi._wait_until_ready(argv[0])
                yield rpi
            finally:
                rpi.give_up(errors.Unavailable("rpi was stopped."))
    except OSError as error:
        if started:
            raise
        remedy = "Install rpi, or point RPI_BIN at it." if cwd.is_dir() else "Its working folder is gone."
        raise errors.Unavailable(f"Could not start {argv[0]} in {cwd}: {error.strerror or error}. {remedy}") from None
