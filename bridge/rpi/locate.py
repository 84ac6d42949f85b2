"""Finding rpi."""

import filecmp
import os
import shutil
import sys
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

from bridge.config import Config
from bridge.frozen import bundle, late
from bridge.rpi.errors import Unavailable


@dataclass(frozen=True)
class Found:
    command: tuple[str, ...]
    how: str


def find_rpi(config: Config) -> Found:
    if config.rpi_command:
        return Found(config.rpi_command, "given by the caller")
    if named := config.env.get("RPI_BIN", "").strip():
        path = shutil.which(named, path=config.env.get("PATH")) or named
        if _is_this_bridge(path):
            raise Unavailable(f"RPI_BIN names this bridge itself ({named}). Point it at the rpi coding agent.")
        return Found((os.path.abspath(path),), "RPI_BIN")
    if packed := late.packed_rpi():
        return Found((packed,), "packed in this executable")
    tried = []
    for folder, how in _folders(config):
        found = shutil.which("rpi", path=folder)
        # Windows also looks in the current folder, which may be a project that nobody has vetted.
        if found and os.path.isabs(found) and not _is_this_bridge(found):
            return Found((found,), how)
        tried.append(folder)
    raise Unavailable(
        f"rpi was not found. Looked in {', '.join(dict.fromkeys(tried))}. "
        "Install it with `cargo install rpi-cli --locked`, or point RPI_BIN at it."
    )


def neutral_folder(config: Config) -> Path:
    """Not our own working folder: that is a project, and rpi would load its code."""
    return Path(config.agent_dir.anchor)


def _folders(config: Config) -> Iterator[tuple[str, str]]:
    if own := bundle.own_executable():
        yield os.path.dirname(own), "beside this executable"
    for folder in config.env.get("PATH", "").split(os.pathsep):
        if os.path.isabs(folder):
            yield folder, "on PATH"
    # An editor that was started from the desktop often lacks these in its PATH.
    usual = [config.home / ".local" / "bin", config.home / ".cargo" / "bin"]
    if sys.platform == "win32":
        local = Path(config.env.get("LOCALAPPDATA") or config.home / "AppData" / "Local")
        usual += [local / "Programs" / "rpi", config.home / "scoop" / "shims"]
    else:
        usual += map(Path, ("/usr/local/bin", "/opt/homebrew/bin", "/home/linuxbrew/.linuxbrew/bin"))
    for path in usual:
        yield str(path), "in a usual install folder"


def _is_this_bridge(path: str) -> bool:
    own = bundle.own_executable()
    try:
        return own is not None and filecmp.cmp(path, own)
    except OSError:
        return False
