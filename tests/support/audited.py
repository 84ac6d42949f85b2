"""Runs the bridge from this checkout, and lists in the file that AUDIT_LOG names each use of the disk on its loop."""

import asyncio
import os
import sys
from functools import partial
from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]
EVENTS = {"open", "os.listdir", "os.scandir", "os.mkdir", "os.remove", "os.rename", "os.rmdir", "os.chmod", "os.stat"}


def audit(event, args):
    if event not in EVENTS or isinstance(args[0], int) or not asyncio._get_running_loop():
        return
    if str(args[0]).startswith(("/proc", "/dev", r"\\.\pipe")):  # No disk lies behind these.
        return
    frame = sys._getframe()
    while frame and not frame.f_code.co_filename.startswith(str(ROOT / "bridge")):
        frame = frame.f_back
    place = f"{os.path.relpath(frame.f_code.co_filename, ROOT)}:{frame.f_lineno}" if frame else "?"
    os.write(log, f"{place} {event} {args[0]}\n".encode(errors="replace"))


def stat(real, path, **options):
    """Python has no audit event for this, of which `realpath` and `exists` are made."""
    sys.audit("os.stat", path)
    return real(path, **options)


sys.path.insert(0, str(ROOT))
log = os.open(os.environ["AUDIT_LOG"], os.O_WRONLY | os.O_APPEND | os.O_CREAT)
os.stat, os.lstat = partial(stat, os.stat), partial(stat, os.lstat)
sys.addaudithook(audit)

from bridge.cli.main import main  # noqa: E402

main()
