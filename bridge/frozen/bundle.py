"""How we were installed, and what a frozen executable must undo or remember."""

import os
import sys
from collections.abc import Iterator
from contextlib import contextmanager

UNPACKED: str | None = getattr(sys, "_MEIPASS", None)

_LIBRARY_PATH = "LD_LIBRARY_PATH"


class RestartNeeded(Exception): ...


def own_executable() -> str | None:
    """The frozen executable or the installed script. None inside another program."""
    if UNPACKED:
        return sys.executable
    started_by = getattr(getattr(sys.modules["__main__"], "main", None), "__module__", None)
    return os.path.abspath(sys.argv[0]) if started_by == "bridge.cli.main" else None


def own_command() -> list[str]:
    own = own_executable()
    return [own] if own and not own.endswith(".py") else [sys.executable, "-m", "bridge"]


def editor_environment() -> dict[str, str]:
    """Without the launcher's variables, or the user's own tools would load our libraries."""
    env = dict(os.environ)
    if UNPACKED:
        env = {name: value for name, value in env.items() if not name.startswith("_PYI_")}
        if env.get(_LIBRARY_PATH, "").startswith(UNPACKED):
            del env[_LIBRARY_PATH]
            if f"{_LIBRARY_PATH}_ORIG" in env:
                env[_LIBRARY_PATH] = env.pop(f"{_LIBRARY_PATH}_ORIG")
        if "PATH" in env:  # pywin32 adds a folder of ours.
            env["PATH"] = os.pathsep.join(
                each for each in env["PATH"].split(os.pathsep) if not each.startswith(UNPACKED)
            )
    return env


def keep_libraries_to_ourselves() -> None:
    """On Windows, the launcher names our folder in a way that children inherit, and they would load our libraries."""
    if sys.platform == "win32" and UNPACKED:
        import ctypes

        ctypes.windll.kernel32.SetDllDirectoryW(None)
        os.add_dll_directory(UNPACKED)  # pywin32 needs the Visual C++ runtime in there, which a PC may not have.


def launcher_pid() -> int | None:
    """The frozen executable is two processes, and an editor knows only the launcher, our parent."""
    return os.getppid() if UNPACKED else None


@contextmanager
def late_imports() -> Iterator[None]:
    """Around imports that may come days after the start, when the files behind them are gone or changed."""
    try:
        yield
    except (ImportError, SystemExit) as error:  # PyInstaller raises the second for an executable that is gone.
        raise RestartNeeded(f"the bridge's files have changed since it started ({error}); restart it") from error
