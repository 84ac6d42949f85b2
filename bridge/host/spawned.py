"""What each platform hands back for a child process."""

from collections.abc import Awaitable, Callable
from dataclasses import dataclass

from anyio.abc import ByteReceiveStream, ByteSendStream, Process


@dataclass(frozen=True)
class Spawned:
    process: Process
    stdin: ByteSendStream
    stdout: ByteReceiveStream
    stderr: ByteReceiveStream
    end_input: Callable[[], Awaitable[None]]
    kill_all: Callable[[], Awaitable[None]]
