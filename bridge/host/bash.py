"""Finding bash where rpi finds it, and handing it a script of any length."""

import os
import sys
import tempfile
from collections.abc import AsyncIterator, Mapping
from contextlib import asynccontextmanager
from pathlib import Path
from typing import IO

import anyio.to_thread

from bridge.host.programs import as_the_system_reads, find_program, path_folders
from bridge.host.tree import Launch

# Linux limits one argument to 128 KiB. Git Bash splits its command line by rules of its own, and so gets none.
_MAX_ARGUMENT_BYTES = 0 if sys.platform == "win32" else 64 * 1024
_RUN_STDIN = "IFS= read -rd '' BASH_EXECUTION_STRING; eval \"$BASH_EXECUTION_STRING\" </dev/null"


def find_bash(env: Mapping[str, str]) -> str:
    if sys.platform != "win32":
        return find_program("bash", ["/bin", *path_folders(env)]) or "/bin/sh"
    named = as_the_system_reads(env)
    installs = [named[name] for name in ("PROGRAMFILES", "PROGRAMFILES(X86)") if name in named]
    # Wherever Git is installed, it puts only its `cmd` folder on PATH.
    beside_git = [os.path.join(folder, os.pardir, "bin") for folder in path_folders(env) if _is_gits_cmd(folder)]
    # The bash.exe that comes with Windows starts WSL, which has other paths and other programs.
    system = [named.get("SYSTEMROOT", ""), os.path.join(named.get("LOCALAPPDATA", ""), "Microsoft", "WindowsApps")]
    of_windows = tuple(os.path.normcase(os.path.join(folder, "")) for folder in system if os.path.isabs(folder))
    on_path = [each for each in path_folders(env) if not os.path.normcase(each + os.sep).startswith(of_windows)]
    folders = [*(os.path.join(folder, "Git", "bin") for folder in installs), *beside_git, *on_path]
    if found := find_program("bash.exe", folders):
        return os.path.normpath(found)
    raise FileNotFoundError("bash not found. Install Git for Windows, or put the bash of MSYS2 or Cygwin on PATH.")


def _is_gits_cmd(folder: str) -> bool:
    return Path(folder).name.lower() == "cmd" and os.path.isfile(os.path.join(folder, "git.exe"))


def nameless_file(data: bytes) -> IO[bytes]:
    file = tempfile.TemporaryFile()  # noqa: SIM115 (the caller closes it)
    file.write(data)
    file.seek(0)
    return file


@asynccontextmanager
async def bash_launch(bash: str, script: str, cwd: Path, env: Mapping[str, str]) -> AsyncIterator[Launch]:
    data = script.encode(errors="replace")
    if len(data) <= _MAX_ARGUMENT_BYTES:
        yield Launch([bash, "-c", os.fsdecode(data)], cwd, env)
    else:
        with await anyio.to_thread.run_sync(nameless_file, data) as file:
            yield Launch([bash, "-c", _RUN_STDIN], cwd, env, stdin=file.fileno())
