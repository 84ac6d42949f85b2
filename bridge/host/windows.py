"""Children and process trees on Windows. Each is in a job object, which the system empties when we end."""

import _winapi
import ctypes
import os
import subprocess
import sys
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from ctypes import wintypes
from pathlib import Path
from typing import Any, TypeVar

import anyio
import anyio.to_thread

from bridge.host.programs import as_the_system_reads, windows_command
from bridge.host.tree import READ_BYTES, Launch, Spawned, Tree

assert sys.platform == "win32"

# A program that ran before it had joined its job could start others outside it, as cmd.exe and Git's bash.exe do.
_SUSPENDED_AND_HIDDEN = 0x4 | subprocess.CREATE_NO_WINDOW
_PROCESS_ID_LIST = 3
_EXTENDED_LIMIT_INFORMATION = 9
_KILL_ON_JOB_CLOSE = 0x2000
_JOIN_AND_RESUME = 0x0901  # PROCESS_SUSPEND_RESUME, PROCESS_SET_QUOTA and PROCESS_TERMINATE.
_DYING_S = 2

_kernel = ctypes.WinDLL("kernel32", use_last_error=True)
_kernel.CreateJobObjectW.restype = wintypes.HANDLE
_nt = ctypes.WinDLL("ntdll")

T = TypeVar("T")


class _JobLimits(ctypes.Structure):
    """JOBOBJECT_EXTENDED_LIMIT_INFORMATION, with the members that we leave at zero run together."""

    _fields_ = (
        ("time_limits", ctypes.c_int64 * 2),
        ("flags", wintypes.DWORD),
        ("working_set", ctypes.c_size_t * 2),
        ("process_limit", wintypes.DWORD),
        ("affinity", ctypes.c_size_t),
        ("scheduling", wintypes.DWORD * 2),
        ("io_counters", ctypes.c_uint64 * 6),
        ("memory", ctypes.c_size_t * 4),
    )


class _FirstProcess(ctypes.Structure):
    """JOBOBJECT_BASIC_PROCESS_ID_LIST, with room for one."""

    _fields_ = (("assigned", wintypes.DWORD), ("listed", wintypes.DWORD), ("pid", ctypes.c_size_t))


def _checked(result: Any) -> Any:
    if not result:
        raise ctypes.WinError(ctypes.get_last_error())
    return result


async def _in_own_thread(work: Callable[[], T]) -> T:
    """These waits last as long as a command, so they must not use up the shared threads."""
    return await anyio.to_thread.run_sync(work, abandon_on_cancel=True, limiter=anyio.CapacityLimiter(1))


def _wait_for(pid: int) -> None:
    with suppress(OSError):  # It has ended already.
        process = _winapi.OpenProcess(_winapi.SYNCHRONIZE, False, pid)
        _winapi.WaitForSingleObject(process, _winapi.INFINITE)
        _winapi.CloseHandle(process)


class _Job:
    """Owns a job object's only handle."""

    def __init__(self, pid: int, kill: Callable[[], None]) -> None:
        """Take in a suspended process, and let it run. If that fails, it is killed and `OSError` is raised."""
        self._handle = wintypes.HANDLE()
        try:
            self._handle.value = _checked(_kernel.CreateJobObjectW(None, None))
            self._take_in(pid)
        except OSError:
            kill()
            self._close()
            raise

    def _take_in(self, pid: int) -> None:
        limits = _JobLimits(flags=_KILL_ON_JOB_CLOSE)
        information = (_EXTENDED_LIMIT_INFORMATION, ctypes.byref(limits), ctypes.sizeof(limits))
        _checked(_kernel.SetInformationJobObject(self._handle, *information))
        process = wintypes.HANDLE(_winapi.OpenProcess(_JOIN_AND_RESUME, False, pid))
        try:
            _checked(_kernel.AssignProcessToJobObject(self._handle, process))
            # Python has closed the handle of the first thread, which `ResumeThread` would need.
            if status := _nt.NtResumeProcess(process):
                raise ctypes.WinError(_nt.RtlNtStatusToDosError(status))
        finally:
            _kernel.CloseHandle(process)

    def any_process(self) -> int:
        """Zero if there is none. With several the call reports a lack of room, but still gives the first."""
        found = _FirstProcess()
        information = (_PROCESS_ID_LIST, ctypes.byref(found), ctypes.sizeof(found))
        if self._handle:  # Without a handle, the call would describe the job that we are in ourselves.
            _kernel.QueryInformationJobObject(self._handle, *information, None)
        return int(found.pid)

    async def until_empty(self) -> None:
        while pid := self.any_process():
            await _in_own_thread(lambda: _wait_for(pid))

    async def kill(self) -> None:
        """A process keeps its files and its folder from being removed until it has quite gone."""
        _kernel.TerminateJobObject(self._handle, 1)
        with anyio.move_on_after(_DYING_S, shield=True):
            await self.until_empty()

    async def aclose(self) -> None:
        await self.kill()
        self._close()

    def _close(self) -> None:
        if self._handle:
            _kernel.CloseHandle(self._handle)
            self._handle.value = None


async def spawn(argv: Sequence[str], cwd: Path, env: Mapping[str, str], farewell: str, grace_s: int) -> Spawned:
    command = await anyio.to_thread.run_sync(windows_command, argv, cwd, env)
    # Without this variable, a batch file that calls `node` would run the project's `node.cmd`.
    env = as_the_system_reads({"NoDefaultCurrentDirectoryInExePath": "1", **env})
    process = await anyio.open_process(command, cwd=cwd, env=env, creationflags=_SUSPENDED_AND_HIDDEN)
    job = _Job(process.pid, process.kill)
    assert process.stdin
    assert process.stdout
    assert process.stderr

    async def kill_all() -> None:
        await job.aclose()
        await process.aclose()

    return Spawned(process, process.stdin, process.stdout, process.stderr, process.stdin.aclose, kill_all)


class Trees:
    async def start(self, launch: Launch) -> Tree:
        """Raises `OSError` if the program cannot start."""
        return await anyio.to_thread.run_sync(_Tree, launch)

    async def aclose(self) -> None:
        """No process can leave a job object, so nothing is left to find."""


class _Tree:
    def __init__(self, launch: Launch) -> None:
        self._leader = subprocess.Popen(
            launch.argv,
            bufsize=0,
            stdin=subprocess.DEVNULL if launch.stdin is None else launch.stdin,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            cwd=launch.cwd,
            env=as_the_system_reads(launch.env),
            creationflags=_SUSPENDED_AND_HIDDEN,
        )
        self._job = _Job(self._leader.pid, self._leader.kill)

    async def read(self) -> bytes:
        # The thread keeps a reference to the file, so the pipe is not closed under a read that was abandoned.
        output = self._leader.stdout
        assert output
        return await _in_own_thread(lambda: os.read(output.fileno(), READ_BYTES))

    async def wait(self) -> int:
        return await _in_own_thread(self._leader.wait)

    async def wait_for_all(self) -> None:
        await self._job.until_empty()

    async def is_alive(self) -> bool:
        return bool(self._job.any_process())

    async def kill(self, grace_s: float = 0) -> None:
        """Windows has no way to ask a program without a console to stop, so there is no grace."""
        await self._job.kill()

    async def aclose(self) -> None:
        await self._job.aclose()
