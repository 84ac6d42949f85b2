"""One running `rpi --mode rpc`: commands in, events out."""

import logging
import time
from collections.abc import AsyncIterator, Callable, Iterator, Mapping, Sequence
from contextlib import asynccontextmanager, contextmanager, suppress
from pathlib import Path
from typing import Any

import anyio
from anyio.abc import ByteReceiveStream
from msgspec import DecodeError, Raw
from msgspec.json import encode

from bridge.host.children import Child, open_child
from bridge.host.rendezvous import Rendezvous
from bridge.host.tasks import background
from bridge.jsonrpc.framing import LineSplitter, Oversized, decode, decoder_for, read_as
from bridge.jsonrpc.pending import Pending, Promise
from bridge.rpi import errors, events
from bridge.rpi.backlog import Backlog
from bridge.rpi.messages import Ready
from bridge.rpi.plugin_channel import CHANNEL_VARIABLE, PluginChannel

log = logging.getLogger(__name__)

READY_DEADLINE_S = 15
_MAX_OUTPUT_LINE_BYTES = 1024**3
_NEEDED_COMMANDS = frozenset({"configure_external_tools", "get_message_window"})
_STOP = '\n{"type":"stop"}\n'  # The first line break ends any line that we were cut off in.
_LAST_WORDS_S = 0.2
_WATCH_S = 0.1
_STALL_S = 0.5
_DECLINED = "The turn is over, so this call did not run."


class RpiProcess:
    """Owns the commands that wait for rpi's answer, the events that wait for a run, and whether rpi is still there."""

    ready: Ready

    def __init__(self, program: str, send_line: Callable[[bytes], object], plugin: PluginChannel) -> None:
        self._program = program
        self._send_line = send_line
        self._greeting: Promise[None] = Promise()
        self._decoder = decoder_for(events.FromStdout)  # Made here, while rpi is starting.
        self._pending: Pending[Raw] = Pending()
        self._backlog: Backlog | None = None
        self._streaming = False
        self.plugin = plugin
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
            for event in backlog.take_now():
                self.deliver(event)

    async def request(self, command: str, fields: Mapping[str, object], deadline: float | None) -> Raw:
        with self._pending.open() as (request_id, promise), anyio.move_on_after(deadline):
            if command in ("prompt", "compact"):
                self.run_id = request_id
            self._write({"id": request_id, "type": command, **fields})
            return await promise.wait()
        silence = errors.Unavailable(f"rpi did not answer {command} within {deadline} s. The next prompt restarts it.")
        self.give_up(silence)
        raise silence

    def tell(self, command: str, /, **fields: object) -> None:
        """Send a command whose answer does not matter. Raises `TooLong`."""
        self._write({"id": 0, "type": command} | fields)

    def decline(self, request: events.Request) -> None:
        if isinstance(request, events.Dialog):
            self.tell("ui_dialog_response", requestId=request.request_id, cancelled=True)
        elif isinstance(request, events.ExternalCall):
            self.tell("external_tool_response", requestId=request.request_id, cancelled=True)
        else:
            self.plugin.fail(request.request_id, _DECLINED)

    def give_up(self, error: Exception) -> None:
        """Count this process as dead. Its owner then ends it."""
        if self.gone:
            return
        self.gone = error
        self._greeting.settle(error)
        self._pending.close(error)
        self.deliver(events.Gone(error))
        self.ended.set()

    def deliver(self, event: events.Event, now: float = 0.0) -> None:
        if self._backlog:
            self._backlog.put(event, now)
        elif isinstance(event, events.Request):
            self.decline(event)

    def take_line(self, line: bytes, now: float = 0.0) -> None:
        if self.gone or line.startswith(events.REPEATS):
            return
        if not self._greeting.settled:
            self._greet(line)
            return
        try:
            event = decode(self._decoder, line)
        except DecodeError as error:
            log.debug("skipped a line from rpi: %s", error)
            return
        self._streaming = isinstance(event, events.Delta)
        if isinstance(event, events.Response):
            self._pending.settle(event.id, event.data if event.success else errors.Refused(event.error))
        elif isinstance(event, events.HostError):
            self.give_up(errors.Exited(1, str(event.error), was_ready=True))
        else:
            self.deliver(event, now)

    def _write(self, command: dict[str, object]) -> None:
        line = encode(command) + b"\n"
        if len(line) > self.ready.limits.frame_bytes:  # rpi would exit.
            raise errors.TooLong(f"rpi takes {self.ready.limits.frame_bytes} bytes at once, and this is {len(line)}")
        if not self.gone:
            self._send_line(line)

    def _greet(self, line: bytes) -> None:
        with suppress(DecodeError):  # A wrapper script may print something first.
            if read_as(dict[str, Any], line).get("type") != "ready":
                return
            with suppress(DecodeError):
                self.ready = read_as(Ready, line)
                if self.ready.supported_commands >= _NEEDED_COMMANDS:
                    self._greeting.settle(None)
                    return
            self.give_up(
                errors.Unavailable(f"{self._program} is too old: rpi 0.16.0 or later is needed. Run `rpi update`.")
            )

    async def _read(self, stdout: ByteReceiveStream) -> None:
        """Until the stream ends. Each line gets the time at which it came, by which the backlog knows a burst."""
        splitter = LineSplitter(_MAX_OUTPUT_LINE_BYTES)
        empty_at = time.monotonic()
        while True:
            # While text streams we keep track of when the pipe was empty, so that we notice a stall of our own.
            watched = self._streaming
            with anyio.move_on_after(_WATCH_S if watched else None) as waiting:
                try:
                    data = await stdout.receive()
                except anyio.EndOfStream:
                    return
            if waiting.cancelled_caught:
                empty_at += _WATCH_S
                continue
            now = time.monotonic()
            # What piled up during a stall did not come at once, so it is spread over that time.
            piled_up = data.count(b"\n") if watched and now - empty_at > _STALL_S else 0
            step = (now - empty_at) / piled_up if piled_up else 0
            lines = splitter.feed(data)
            for place, line in enumerate(self._backlog.sift(lines) if self._backlog else lines, 1 - piled_up):
                if isinstance(line, Oversized):
                    log.warning("skipped a line of over 1 GiB from rpi")
                else:
                    self.take_line(line, now + place * step)
            empty_at, data, line = now, b"", b""  # An idle session should not hold on to its last frame.

    def _take_stderr(self, line: bytes) -> bool:
        """What `--verbose` adds is kept out of the last words that an error quotes."""
        log.debug("rpi: %s", line[:2000].decode(errors="replace"))
        self.plugin.hear_stderr(line)
        return line.startswith((b"extensions: ", b"warning: "))

    async def _follow(self, child: Child) -> None:
        stdout_ended = anyio.Event()

        async def read() -> None:
            await self._read(child.stdout)
            stdout_ended.set()

        async with background() as tasks:
            tasks.start_soon(read)
            status = await child.wait()
            with anyio.move_on_after(_LAST_WORDS_S):  # Its last events count, but a grandchild may hold the pipe.
                await stdout_ended.wait()
        self.give_up(errors.Exited(status, child.stderr_tail, was_ready=self._greeting.settled))

    async def _serve_plugin(self, rendezvous: Rendezvous) -> None:
        await self.plugin.serve(rendezvous, self.deliver)
        await anyio.sleep(4 * _LAST_WORDS_S)  # If rpi has died, its exit status says more.
        self.give_up(errors.Unavailable("The bridge's plugin in rpi has gone. The next prompt restarts rpi."))

    async def _wait_until_ready(self) -> None:
        with anyio.move_on_after(READY_DEADLINE_S):
            return await self._greeting.wait()
        raise errors.Unavailable(
            f"{self._program} did not say that it was ready within {READY_DEADLINE_S} s. "
            "Check that it is the rpi coding agent, or point RPI_BIN at that."
        )


@asynccontextmanager
async def open_process(
    argv: Sequence[str], cwd: Path, env: Mapping[str, str], plugin: PluginChannel
) -> AsyncIterator[RpiProcess]:
    started = False
    rendezvous = await Rendezvous.open()
    try:
        env = {**env, CHANNEL_VARIABLE: rendezvous.invitation}
        async with open_child(argv, cwd=cwd, env=env, farewell=_STOP) as child, background() as tasks:
            started = True
            # Each line goes out in a task of its own, so that cancelling the caller cannot leave half a line.
            process = RpiProcess(argv[0], lambda line: tasks.start_soon(child.send, line), plugin)
            child.claim_stderr = process._take_stderr
            tasks.start_soon(process._follow, child)
            tasks.start_soon(process._serve_plugin, rendezvous)
            try:
                await process._wait_until_ready()
                yield process
            finally:
                process.give_up(errors.Unavailable("rpi was stopped."))
    except OSError as error:
        if started:
            raise
        remedy = "Install rpi, or point RPI_BIN at it." if cwd.is_dir() else "Its working folder is gone."
        raise errors.Unavailable(f"Could not start {argv[0]} in {cwd}: {error.strerror or error}. {remedy}") from None
    finally:
        await rendezvous.close()
