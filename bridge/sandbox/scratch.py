"""A session's folder for temporary files.

It lies among the user's own temporary files, so that its path is short enough for a socket, and so that what a command
has moved there lasts as long as it would in /tmp, even if the session is deleted.
"""

import os
import sys
import tempfile
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path

from bridge.host.files import make_private_folder

_MAX_PARENT_CHARS = 30


def scratch_folder(link: Path, env: Mapping[str, str]) -> str:
    """The real path of the folder to which `link` leads. It is made anew if the system has cleaned it away."""
    with suppress(OSError):
        status = link.stat()
        if sys.platform != "win32" and status.st_uid == os.geteuid():
            target = os.readlink(link) if link.is_symlink() else None
            if target in (None, real := os.path.realpath(link)):  # Another user could have put a link in its place.
                return real
    parent = env.get("TMPDIR", "")
    is_fit = os.path.isabs(parent) and len(parent) <= _MAX_PARENT_CHARS and os.path.isdir(parent)
    folder = os.path.realpath(tempfile.mkdtemp(prefix="rpi-", dir=parent if is_fit else "/tmp"))
    make_private_folder(link.parent)
    link.unlink(missing_ok=True)
    link.symlink_to(folder)
    return folder


def remove_if_unused(folder: str) -> None:
    """The sandbox leaves empty folders there, on which it mounts."""
    with suppress(OSError):
        for name in os.listdir(folder):
            os.rmdir(os.path.join(folder, name))
        os.rmdir(folder)
