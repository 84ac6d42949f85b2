"""Which files other processes have open or mapped. Only Linux tells, and only of the user's own. It blocks."""

import os
import re
import sys
from contextlib import suppress

_SHARED_MAPPING = re.compile(rb"^\S+ ...s [^/\n]*(/.*)", re.MULTILINE)


def open_elsewhere() -> set[str]:
    found: set[str] = set()
    pids = filter(str.isdecimal, os.listdir("/proc")) if sys.platform == "linux" else ()
    for pid in set(pids) - {str(os.getpid())}:
        with suppress(OSError):
            for descriptor in os.listdir(f"/proc/{pid}/fd"):
                with suppress(OSError):
                    found.add(os.readlink(f"/proc/{pid}/fd/{descriptor}"))
            # In this order, because a file is mapped before it is closed.
            with open(f"/proc/{pid}/maps", "rb") as mappings:
                found.update(map(os.fsdecode, _SHARED_MAPPING.findall(mappings.read())))
    return {path.removesuffix(" (deleted)") for path in found}
