"""Which files other processes have open. Only Linux tells, and only of the user's own processes. It blocks."""

import os
import sys
from collections.abc import Collection
from contextlib import suppress


def open_elsewhere(paths: Collection[str]) -> set[str]:
    found = set()
    pids = filter(str.isdecimal, os.listdir("/proc")) if paths and sys.platform == "linux" else ()
    for pid in set(pids) - {str(os.getpid())}:
        with suppress(OSError):
            for descriptor in os.listdir(f"/proc/{pid}/fd"):
                with suppress(OSError):
                    found.add(os.readlink(f"/proc/{pid}/fd/{descriptor}").removesuffix(" (deleted)"))
    return found.intersection(paths)
