"""Apple's git, python3, cc and make, which are small programs that have `xcrun` find the real ones. It blocks."""

import os
import re
import shutil
from collections.abc import Mapping
from contextlib import suppress

CACHE = "xcrun_db"  # The name of the file in which it remembers them, and of the variable that moves that file.
_SELECTED = ("/var/db/xcode_select_link", "/var/select/developer_dir", "/Applications/Xcode.app")


def developer_folders(env: Mapping[str, str]) -> list[str]:
    """Each as it is spelt, and the whole application that it lies in, whatever that has been renamed to."""
    spelled = [folder for folder in (env.get("DEVELOPER_DIR", ""), *_SELECTED) if os.path.isabs(folder)]
    applications = (re.match(r".*?\.app(?=/)", os.path.realpath(folder)) for folder in spelled)
    return [*spelled, *(found[0] for found in applications if found)]


def copy_cache(env: Mapping[str, str], folder: str) -> str:
    """A copy for one command. The file says which programs run, so no command may leave it for another."""
    copy = os.path.join(folder, CACHE)
    with suppress(OSError):
        shutil.copyfile(env.get(CACHE) or os.path.join(env.get("TMPDIR", "/tmp"), CACHE), copy)
    return copy
