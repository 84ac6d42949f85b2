"""What the tests must do differently under Wine."""

import ctypes
import os
import subprocess
import sys

from tests.support.editor import eventually

UNDER_WINE = sys.platform == "win32" and hasattr(ctypes.windll.ntdll, "wine_get_version")


def _unix_name(path):
    convert = ctypes.cdll.kernel32.wine_get_unix_file_name
    convert.restype = ctypes.c_char_p
    return convert(str(path)).decode()


def link_folder(link, target):
    """Wine makes no links itself, but follows those of Linux, and can start a Linux program without waiting for it."""
    if not UNDER_WINE:
        os.symlink(target, link, target_is_directory=True)
        return
    words = ["start.exe", "/unix", "/bin/ln", "-s", _unix_name(target), _unix_name(link)]
    subprocess.run(words, stdin=subprocess.DEVNULL, capture_output=True, check=False)
    eventually(link.exists)
