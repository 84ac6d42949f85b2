"""Finding rpi."""

import filecmp
import os
import sys
from collections.abc import Iterator
from pathlib import Path

from msgspec import Struct

from bridge.config import Config
from bridge.frozen import bundle, late
from bridge.host.programs import find_program, path_folders
from bridge.rpi.errors import Unavailable
from bridge.rpi.versions import INSTALL_COMMAND

_ON_PATH = "on PATH"


class Found(Struct, frozen=True):
    command: tuple[str, ...]
    how: str


def find_rpi(config: Config) -> Found:
    if config.rpi_command:
        return Found(config.rpi_command, "given by the caller")
    if named := config.env.get("RPI_BIN", "").strip():
        if os.path.dirname(named):
            path = find_program(os.path.abspath(named), ()) or os.path.abspath(named)
        elif not (path := find_program(named, path_folders(config.env)) or ""):
            raise Unavailable(f"RPI_BIN names {named}, which is not on PATH. Give it the whole path of rpi.")
        if _is_this_bridge(path):
            raise Unavailable(f"RPI_BIN names this bridge itself ({named}). Point it at the rpi coding agent.")
        return Found((path,), "RPI_BIN")
    if packed := late.packed_rpi():
        return Found((packed,), "packed in this executable")
    tried = []
    for folder, how in _folders(config):
        found = find_program("rpi", [folder])
        if found and not _is_this_bridge(found):
            return Found((found,), how)
        if how != _ON_PATH:
            tried.append(folder)
    raise Unavailable(
        f"rpi was not found. Install it with `{INSTALL_COMMAND}`, or point RPI_BIN at it. "
        f"It is not on PATH, nor in {', '.join(dict.fromkeys(tried))}."
    )


def neutral_folder(config: Config) -> Path:
    """Not our own working folder: that is a project, and rpi would load its code."""
    return Path(config.agent_dir.anchor)


def _folders(config: Config) -> Iterator[tuple[str, str]]:
    if own := bundle.own_executable():
        yield os.path.dirname(own), "beside this executable"
    for folder in path_folders(config.env):
        yield folder, _ON_PATH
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
