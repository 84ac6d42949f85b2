"""Puts the executable on the user's PATH, and registers it with Zed."""

import os
import shutil
import subprocess
import sys
from contextlib import suppress
from pathlib import Path

sys.path.insert(0, str(Path(__file__).resolve().parent.parent))

from bridge.host.files import patiently


def _put_in_place(built: Path, target: Path) -> None:
    """By renaming, so that an editor that is running the old one is not disturbed."""
    new = shutil.copy(built, target.with_name(f".{target.name}.new"))
    if sys.platform == "win32" and target.exists():  # A running program cannot be replaced there, but can be renamed.
        patiently(lambda: target.rename(target.with_name(f".{target.name}.{os.urandom(4).hex()}.old")))
    patiently(lambda: os.replace(new, target))
    for old in target.parent.glob(f".{target.name}.*.old"):
        with suppress(OSError):  # It still runs, and a later install removes it.
            old.unlink()


def install(built: Path) -> int:
    windows = sys.platform == "win32"
    folder = Path(os.environ["LOCALAPPDATA"], "Programs", "rpi") if windows else Path.home() / ".local" / "bin"
    folder.mkdir(parents=True, exist_ok=True)
    target = folder / built.name
    try:
        _put_in_place(built, target)
    except OSError as error:
        sys.exit(f"{target} could not be replaced: {error.strerror}. Close your editor, and try again.")
    print(f"installed {target}", flush=True)
    on_path = (Path(each, built.name) for each in os.get_exec_path() if os.path.isabs(each))
    found = next(filter(os.path.isfile, on_path), None)
    if not found:
        print(f"Add {folder} to your PATH to run it by name. Zed does not need that.", flush=True)
    elif not os.path.samefile(found, target):
        print(f"{found} comes first on your PATH. Remove it, or run {target} by its path.", flush=True)
    return subprocess.run([target, "--install-zed"], check=False).returncode


if __name__ == "__main__":
    sys.exit(install(Path(sys.argv[1])))
