"""Starting a child on Windows, in a job object that the system empties when we end."""

import ctypes
import os
import subprocess
import sys
from collections.abc import Mapping, Sequence
from ctypes import wintypes
from pathlib import Path

import anyio

from bridge.host.spawned import Spawned

assert sys.platform == "win32"

_EXTENDED_LIMIT_INFORMATION = 9
_KILL_ON_JOB_CLOSE = 0x2000
_SET_QUOTA_AND_TERMINATE = 0x0101
_CMD_OPERATORS = frozenset('&|<>^%"\r\n')

_kernel = ctypes.WinDLL("kernel32", use_last_error=True)
_kernel.CreateJobObjectW.restype = _kernel.OpenProcess.restype = wintypes.HANDLE
_kernel.SetDllDirectoryW(None)  # Children would inherit the frozen build's, and load our libraries.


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


def _job_for(pid: int) -> wintypes.HANDLE:
    job = wintypes.HANDLE(_kernel.CreateJobObjectW(None, None))
    process = wintypes.HANDLE(_kernel.OpenProcess(_SET_QUOTA_AND_TERMINATE, False, pid))
    limits = _JobLimits(flags=_KILL_ON_JOB_CLOSE)
    _kernel.SetInformationJobObject(job, _EXTENDED_LIMIT_INFORMATION, ctypes.byref(limits), ctypes.sizeof(limits))
    _kernel.AssignProcessToJobObject(job, process)  # Fails only for a child that has ended already.
    _kernel.CloseHandle(process)
    return job


def _find(name: str, env: Mapping[str, str]) -> str:
    """`npx` is a script shim, which only PATHEXT finds. `shutil.which` would try the project's folder first."""
    folders = [""] if os.path.dirname(name) else filter(os.path.isabs, env.get("PATH", "").split(os.pathsep))
    endings = [*env.get("PATHEXT", ".EXE;.CMD").split(os.pathsep), ""]
    candidates = (os.path.join(folder, name + ending) for folder in folders for ending in endings)
    if not (found := next(filter(os.path.isfile, candidates), None)):
        raise FileNotFoundError(f"{name} was not found")
    return found


async def spawn(argv: Sequence[str], cwd: Path, env: Mapping[str, str], farewell: str, grace_s: int) -> Spawned:
    program = _find(argv[0], env)
    if program.lower().endswith((".cmd", ".bat")) and any(_CMD_OPERATORS & set(word) for word in argv[1:]):
        raise OSError(f"{program} is a script, and cmd.exe would run part of its arguments; name the program itself")
    process = await anyio.open_process(
        [program, *argv[1:]], cwd=cwd, env=env, creationflags=subprocess.CREATE_NO_WINDOW
    )
    job = _job_for(process.pid)
    assert process.stdin
    assert process.stdout
    assert process.stderr

    async def kill_all() -> None:
        _kernel.CloseHandle(job)
        await process.aclose()

    return Spawned(process, process.stdin, process.stdout, process.stderr, process.stdin.aclose, kill_all)
