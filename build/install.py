"""Puts the executable on the user's PATH, and registers it with Zed."""

import os
import shutil
import subprocess
import sys
from pathlib import Path


def install(built: Path) -> int:
    windows = sys.platform == "win32"
    folder = Path(os.environ["LOCALAPPDATA"], "Programs", "rpi") if windows else Path.home() / ".local" / "bin"
    folder.mkdir(parents=True, exist_ok=True)
    target = folder / built.name
    # Renamed into place, so that an editor that is running the old one is not disturbed.
    os.replace(shutil.copy(built, folder / f".{built.name}.new"), target)
    print(f"installed {target}", flush=True)
    found = shutil.which(built.name)
    if not found:
        print(f"Add {folder} to your PATH to run it by name. Zed does not need that.", flush=True)
    elif not os.path.samefile(found, target):
        print(f"{found} comes first on your PATH. Remove it, or run {target} by its path.", flush=True)
    return subprocess.run([target, "--install-zed"], check=False).returncode


if __name__ == "__main__":
    sys.exit(install(Path(sys.argv[1])))
