"""Where Zed's settings are, and replacing them safely."""

import errno
import os
import stat
import sys
from contextlib import suppress
from pathlib import Path

from bridge.cli.zed.jsonc import BrokenSettings
from bridge.config import Config
from bridge.host.files import write_atomically

MAX_BYTES = 1024 * 1024


def settings_path(named: str | None, config: Config, platform: str = sys.platform) -> Path:
    env = config.env
    if named := named or env.get("ZED_SETTINGS", "").strip():
        return Path(os.path.abspath(os.path.expanduser(named)))
    usual = config.home / ".config"
    if platform == "win32":
        folder = Path(env.get("APPDATA") or config.home / "AppData" / "Roaming") / "Zed"
    elif platform == "darwin":
        folder = usual / "zed"
    else:
        bases = (env.get("FLATPAK_XDG_CONFIG_HOME", ""), env.get("XDG_CONFIG_HOME", ""))
        folder = Path(next(filter(os.path.isabs, bases), usual)) / "zed"
        flatpak = config.home / ".var" / "app" / "dev.zed.Zed" / "config" / "zed"
        if not folder.is_dir() and flatpak.is_dir():
            folder = flatpak
    return folder / "settings.json"


def read_settings(path: Path) -> str | None:
    """None only if there is no such file. Unreadable never means empty."""
    try:
        with path.open("rb") as file:
            data = file.read(MAX_BYTES + 1)
        if len(data) > MAX_BYTES:
            raise BrokenSettings(f"it is larger than {MAX_BYTES >> 20} MiB")
        return data.decode()
    except FileNotFoundError:
        return None
    except UnicodeError:
        raise BrokenSettings("it is not UTF-8, which Zed needs") from None


def _backup_of(path: Path) -> Path:
    return path.with_name(f"{path.name}.rpi-bak")


def read_backup(path: Path) -> str | None:
    """The settings as they were before our first edit. It is only a hint, so a damaged one counts as none."""
    try:
        return read_settings(_backup_of(path))
    except (OSError, BrokenSettings):
        return None


def replace_settings(path: Path, before: str | None, after: str | None) -> Path | None:
    """None stands for no file. Gives the backup, which holds the file as it was before our first edit."""
    target = Path(os.path.realpath(path))  # A link stays a link.
    if before is None:
        assert after is not None
        write_atomically(target, after.encode(), durable=True)
        return None
    status = target.stat()
    mode = stat.S_IMODE(status.st_mode)
    if not mode & stat.S_IWUSR or not os.access(target, os.W_OK):
        raise PermissionError(errno.EACCES, "it is read-only")
    backup = _backup_of(path)
    if after is not None and not os.path.lexists(backup):
        write_atomically(backup, before.encode(), mode=mode, durable=True)
    if read_settings(target) != before:
        raise BrokenSettings("it changed while it was being edited; try again")
    if after is None:
        target.unlink()
        return None
    write_atomically(target, after.encode(), mode=mode, durable=True)
    if sys.platform != "win32":
        with suppress(PermissionError):
            os.chown(target, status.st_uid, status.st_gid)
    return backup
