"""A program and all that it starts, as each platform hands it back."""

from collections.abc import Awaitable, Callable, Mapping, Sequence
from pathlib import Path
from typing import Protocol

from anyio.abc import ByteReceiveStream, ByteSendStream, Process
from msgspec import Struct

READ_BYTES = 64 * 1024


class Spawned(Struct, frozen=True):
    """A child that we talk to, such as rpi or an MCP server."""

    process: Process
    stdin: ByteSendStream
    stdout: ByteReceiveStream
    stderr: ByteReceiveStream
    end_input: Callable[[], Awaitable[None]]
    kill_all: Callable[[], Awaitable[None]]


class Launch(Struct, frozen=True):
    """How to start a command."""

    argv: Sequence[str]
    cwd: Path
    env: Mapping[str, str]
    stdin: int | None = None  # A descriptor. Without one, the command reads the null device.
    inherited: Sequence[int] = ()  # Further descriptors that it keeps.


class Tree(Protocol):
    """The first process is the leader. The others may outlive it, and may have left its session."""

    async def read(self) -> bytes:
        """The next piece of stdout and stderr, in the order written. It is empty at the end."""

    async def wait(self) -> int:
        """The leader's exit code, which is 128 + N after signal N, as in a shell."""

    async def wait_for_all(self) -> None:
        """Returns when no process is left. Call `wait` first."""

    async def is_alive(self) -> bool: ...

    async def kill(self, grace_s: float = 0) -> None:
        """Kill what is left. With a grace, the processes are first asked to stop."""

    async def aclose(self) -> None:
        """Kill what is left and free the pipe, even if the caller is cancelled."""
