"""Runs a task on a machine with only Python, Rust and Node: `python3 build/bootstrap.py demo`."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

ROOT = Path(__file__).resolve().parent.parent
VENV = ROOT / ".venv"
BIN = VENV / ("Scripts" if os.name == "nt" else "bin")
PINS = ROOT / "build" / "requirements.txt"


def main() -> int:
    if sys.version_info < (3, 11):  # noqa: UP036 (this is the check)
        sys.exit("This needs Python 3.11 or later.")
    installed = VENV / PINS.name
    if not installed.is_file() or installed.read_bytes() != PINS.read_bytes():
        print("Installing the Python tools into .venv (about a minute)", flush=True)
        subprocess.run([sys.executable, "-m", "venv", "--clear", VENV], check=True)
        subprocess.run([BIN / "python", "-m", "pip", "install", "--quiet", "--requirement", PINS], check=True)
        shutil.copyfile(PINS, installed)
    return subprocess.run([BIN / "task", *sys.argv[1:]], cwd=ROOT, check=False).returncode


if __name__ == "__main__":
    try:
        sys.exit(main())
    except subprocess.CalledProcessError as error:
        sys.exit(error.returncode)
    except KeyboardInterrupt:
        sys.exit(130)
