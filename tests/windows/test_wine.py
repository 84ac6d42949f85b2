"""What Wine gets wrong, shown without any code of ours. If one of these fails, tests that it excuses can run again."""

import os
import subprocess
from contextlib import suppress

import pytest

pytestmark = pytest.mark.wine

_symlink = os.symlink  # The fixture that skips has not replaced it yet.


def test_a_symbolic_link_is_not_made(tmp_path):
    _symlink(tmp_path, tmp_path / "link")
    assert not list(tmp_path.iterdir())


def test_msys_bash_cannot_start_a_windows_program(tmp_path):
    """It crashes or hangs. The output goes to a file, because what is left of the child would keep a pipe open."""
    argv = [r"C:\msys64\usr\bin\bash.exe", "-c", "echo before; node -p 6*7; echo after"]
    with (tmp_path / "out").open("wb") as out, suppress(subprocess.TimeoutExpired):
        subprocess.run(argv, stdin=subprocess.DEVNULL, stdout=out, stderr=subprocess.DEVNULL, timeout=10)
    assert (tmp_path / "out").read_bytes() in (b"before\n", b"before\nafter\n")


def test_taskkill_cannot_end_a_tree():
    with subprocess.Popen(["cat"], stdin=subprocess.PIPE) as child:
        ended = subprocess.run(["taskkill", "/F", "/T", "/PID", str(child.pid)], input=b"", capture_output=True)
        assert (ended.returncode != 0, child.poll()) == (True, None)
