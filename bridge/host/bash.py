"""Finding bash where rpi finds it, and handing it a script of any length."""

import os
import sys
import tempfile
from collections.abc import AsyncIterator, Iterable, Mapping
from contextlib import asynccontextmanager
from pathlib import Path
from typing import IO

import anyio.to_thread

from bridge.host.tree import Launch

# Linux limits one argument to 128 KiB. Git Bash splits its command line by rules of its own, and so gets none.
_MAX_ARGUMENT_BYTES = 0 if sys.platform == "win32" else 64 * 1024
_RUN_STDIN = "IFS= read -rd '' BASH_EXECUTION_STRING; exec </dev/null; eval \"$BASH_EXECUTION_STRING\""


def path_folders(env: Mapping[str, str]) -> list[str]:
    """PATH without its relative folders, which would find the project's own programs."""
    return [folder for folder in env.get("PATH", os.defpath).split(os.pathsep) if os.path.isabs(folder)]


def first_program(candidates: Iterable[str]) -> str | None:
    return next((path for path in candidates if os.path.isfile(path) and os.access(path, os.X_OK)), None)


def find_bash(env: Mapping[str, str]) -> str:
    if sys.platform != "win32":
        return first_program(os.path.join(folder, "bash") for folder in ["/bin", *path_folders(env)]) or "/bin/sh"
    named = {name.upper(): value for name, value in env.items()}
    installs = [named[name] for name in ("PROGRAMFILES", "PROGRAMFILES(X86)") if name in named]
    folders = [os.path.join(folder, "Git", "bin") for folder in installs] + path_folders(named)
    if found := first_program(os.path.join(folder, "bash.exe") for folder in folders):
        return found
    raise FileNotFoundError("bash not found. Install Git for Windows, or put the bash of MSYS2 or Cygwin on PATH.")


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
