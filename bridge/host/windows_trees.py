"""Process trees on Windows. Each is a job object, which the system empties when we end."""

import _winapi
import ctypes
import os
import subprocess
import sys
from collections.abc import Callable
from contextlib import suppress
from ctypes import wintypes
from typing import TypeVar

import anyio
import anyio.to_thread

from bridge.host.tree import READ_BYTES, Launch, Tree

assert sys.platform == "win32"

from bridge.host.windows import _job_for, _kernel  # noqa: E402 (mypy reads no further on other systems)

_CREATE_SUSPENDED = 0x4
_PROCESS_ID_LIST = 3
_SUSPEND_AND_RESUME = 0x0800

T = TypeVar("T")


class _FirstProcess(ctypes.Structure):
    """JOBOBJECT_BASIC_PROCESS_ID_LIST, with room for one."""

    _fields_ = (("assigned", wintypes.DWORD), ("listed", wintypes.DWORD), ("pid", ctypes.c_size_t))


async def _in_own_thread(work: Callable[[], T]) -> T:
    """These waits last as long as a command, so they must not use up the shared threads."""
    return await anyio.to_thread.run_sync(work, abandon_on_cancel=True, limiter=anyio.CapacityLimiter(1))


class Trees:
    async def start(self, launch: Launch) -> Tree:
        """Raises `OSError` if the program cannot start."""
        return await anyio.to_thread.run_sync(_Tree, launch)

    async def aclose(self) -> None:
        """No process can leave a job object, so nothing is left to find."""


class _Tree:
    def __init__(self, launch: Launch) -> None:
        # Git's bash.exe at once starts the real one, which would miss the job unless the first waits for it.
        self._leader = subprocess.Popen(
            launch.argv,
            bufsize=0,
            stdin=subprocess.DEVNULL if launch.stdin is None else launch.stdin,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            cwd=launch.cwd,
            env=launch.env,
            creationflags=subprocess.CREATE_NO_WINDOW | _CREATE_SUSPENDED,
        )
        self._job = _job_for(self._leader.pid)
        process = _winapi.OpenProcess(_SUSPEND_AND_RESUME, False, self._leader.pid)
        ctypes.WinDLL("ntdll").NtResumeProcess(wintypes.HANDLE(process))
        _winapi.CloseHandle(process)

    async def read(self) -> bytes:
        # The thread holds the file, so the pipe closes when both it and this tree have let go.
        output = self._leader.stdout
        assert output
        return await _in_own_thread(lambda: os.read(output.fileno(), READ_BYTES))

    async def wait(self) -> int:
        return await _in_own_thread(self._leader.wait)

    async def wait_for_all(self) -> None:
        while pid := self._any_process():
            await _in_own_thread(lambda: _wait_for(pid))

    def _any_process(self) -> int:
        found = _FirstProcess()
        _kernel.QueryInformationJobObject(self._job, _PROCESS_ID_LIST, ctypes.byref(found), ctypes.sizeof(found), None)
        return int(found.pid)

    async def is_alive(self) -> bool:
        return bool(self._any_process())

    async def kill(self, grace_s: float = 0) -> None:
        """Windows has no way to ask a program without a console to stop, so there is no grace."""
        _kernel.TerminateJobObject(self._job, 1)

    async def aclose(self) -> None:
        _kernel.CloseHandle(self._job)
        with anyio.CancelScope(shield=True):
            await self.wait()


def _wait_for(pid: int) -> None:
    with suppress(OSError):  # It has ended already.
        process = _winapi.OpenProcess(_winapi.SYNCHRONIZE, False, pid)
        _winapi.WaitForSingleObject(process, _winapi.INFINITE)
        _winapi.CloseHandle(process)
