"""What Wine gets wrong, shown without any code of ours. If one of these fails, tests that it excuses can run again."""

import os
import subprocess

import pytest

pytestmark = pytest.mark.wine

_symlink = os.symlink  # The fixture that skips has not replaced it yet.


def test_a_symbolic_link_is_not_made(tmp_path):
    _symlink(tmp_path, tmp_path / "link")
    assert not list(tmp_path.iterdir())


def test_msys_bash_cannot_start_a_windows_program():
    argv = [r"C:\msys64\usr\bin\bash.exe", "-c", "node -p 6*7; echo after"]
    printed = subprocess.run(argv, input=b"", capture_output=True, timeout=30).stdout
    assert printed == b"after\n"


def test_taskkill_cannot_end_a_tree():
    with subprocess.Popen(["cat"], stdin=subprocess.PIPE) as child:
        ended = subprocess.run(["taskkill", "/F", "/T", "/PID", str(child.pid)], input=b"", capture_output=True)
        assert (ended.returncode != 0, child.poll()) == (True, None)
