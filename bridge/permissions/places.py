"""What a path means to the policy. File tools and commands are both judged by these functions."""

import os
from collections.abc import Iterable
from typing import Literal

from bridge.permissions.ruling import Rule
from bridge.permissions.situation import Bounds, Situation
from bridge.workspace.guarded import is_guarded, is_secret_path
from bridge.workspace.paths import Place, folded, is_below, relative_to

Change = Literal["scratch", "ordinary", "guarded", "secret", "outside"]

MAX_PATH_CHARS = 4096  # Linux opens no longer path.
SYSTEM_FOLDERS = ("/usr", "/bin", "/sbin", "/lib", "/lib64", "/opt", "/nix", "/System", "/Library")
STREAMS = ("/dev/stdin", "/dev/stdout", "/dev/stderr", "/dev/fd/0", "/dev/fd/1", "/dev/fd/2")
_SYSTEM_FILES = (*STREAMS, "/dev/zero", "/dev/random", "/dev/urandom", "/proc/cpuinfo", "/proc/meminfo")


def unresolved(path: str) -> str:
    """What stands for the real path if there is no telling. It lies in no folder, and so outside all bounds."""
    return f"\0{path}"


def is_untouchable(path: str, bounds: Bounds) -> bool:
    """Merely looking at a UNC path makes Windows log in to its host. And no file has a NUL in its name."""
    if path[:2] in ("//", "\\\\", "/\\", "\\/") or path.startswith("\\??\\"):
        return "\0" in path or not is_below(os.path.normpath(path), _roots(bounds))
    return "\0" in path


def locate(path: str, situation: Situation) -> Place:
    """Where an absolute path leads. Its `..` are taken as the system takes them, after links."""
    if len(path) > MAX_PATH_CHARS:
        return Place(os.path.normpath(path), unresolved(path))
    if is_untouchable(path, situation.bounds):
        plain = os.path.normpath(path) if os.name == "nt" else path
        return Place(plain, unresolved(path) if "\0" in path else plain)
    return Place(os.path.normpath(path), situation.disk.real_path(_in_private_tmp(path, situation) or path))


def _in_private_tmp(path: str, situation: Situation) -> str | None:
    """Where a path below /tmp leads for a confined command, which has the scratch folder there.

    It is None for a file that only the real /tmp has. The model means that one, so the command must ask to leave.
    """
    bounds, exists = situation.bounds, situation.disk.exists
    names = os.path.normpath(path).split("/")
    if not (situation.is_confined and situation.private_tmp and bounds.scratch and names[:2] == ["", "tmp"]):
        return None
    top, private = "/".join(names[:3]), "/".join([bounds.scratch, *names[2:]])
    if top == "/tmp":
        return None if "/tmp" in _roots(bounds) else private
    # The sandbox shows these folders at their own paths, also below /tmp.
    shown = [*_roots(bounds), *bounds.readable, bounds.scratch]
    if is_below(top, shown) or any(is_below(folder, [top]) for folder in shown):
        return None
    return private if exists(private) or not exists(top) else None


def _roots(bounds: Bounds) -> list[str]:
    return [folder for root in bounds.workspace for folder in (root.spelled, root.real)]


def _is_below_in_any_case(path: str, folders: Iterable[str]) -> bool:
    """For what must be protected, since a file system may take `~/.RPI` for `~/.rpi`."""
    return is_below(folded(path), map(folded, folders))


def _private_folders(bounds: Bounds) -> list[str]:
    # Opening your home folder must not open rpi's credentials. Opening rpi's folder itself is a choice.
    return [folder for folder in bounds.private if not any(is_below(root.real, [folder]) for root in bounds.workspace)]


def is_private(path: str, bounds: Bounds) -> bool:
    return _is_below_in_any_case(path, _private_folders(bounds))


def holds_private(folder: str, bounds: Bounds) -> bool:
    return any(_is_below_in_any_case(private, [folder]) for private in _private_folders(bounds))


def in_workspace(path: str, bounds: Bounds) -> bool:
    return is_below(path, (root.real for root in bounds.workspace)) and not is_private(path, bounds)


def in_scratch(path: str, bounds: Bounds) -> bool:
    return bounds.scratch is not None and is_below(path, [bounds.scratch])


def is_lasting(path: str, situation: Situation) -> bool:
    """Whether a file there may be somebody's work, unlike a device or a temporary file."""
    bounds = situation.bounds
    if is_untouchable(path, bounds):
        return False
    if in_workspace(path, bounds):
        return True
    is_temporary = in_scratch(path, bounds) or os.path.dirname(path) in situation.temporary_folders
    return not is_temporary and not is_below(path, ("/dev", "/proc", "/sys"))


def _names_on_the_way(file: Place, folders: list[str]) -> list[str]:
    """The names on the way to the file, below whichever of the folders hold it."""
    rests = (relative_to(path, folder) for path in (file.spelled, file.real) for folder in folders)
    return [name for rest in rests if rest for name in rest.split(os.sep)]


def holds_secrets(file: Place) -> bool:
    return is_secret_path(file.spelled) or is_secret_path(file.real)


def is_freely_readable(file: Place, bounds: Bounds) -> bool:
    if holds_secrets(file):
        return False
    if in_workspace(file.real, bounds) or in_scratch(file.real, bounds) or is_below(file.real, bounds.readable):
        return True
    # A link in the user's own skill folder is the user's own doing. One in the workspace may be a stranger's.
    planted = is_below(file.spelled, _roots(bounds)) and not is_private(file.spelled, bounds)
    return is_below(file.spelled, bounds.readable) and not planted and not is_private(file.real, bounds)


def is_installed_software(file: Place, situation: Situation) -> bool:
    """Every confined command can read the system and the user's toolchains."""
    if holds_secrets(file) or is_private(file.real, situation.bounds):
        return False
    return (
        file.spelled in _SYSTEM_FILES
        or is_below(file.real, SYSTEM_FOLDERS)
        or is_below(file.real, situation.toolchains)
    )


def reading_reach(file: Place, bounds: Bounds, *, is_folder: bool = False) -> tuple[Literal["secret", "folder"], str]:
    """What an "always" about reading this covers."""
    if holds_secrets(file) or is_private(file.real, bounds) or is_untouchable(file.real, bounds):
        return "secret", file.real
    return "folder", file.real if is_folder else os.path.dirname(file.real)


def reading_rejection(file: Place, situation: Situation) -> Rule | None:
    """The rule that rejects reading a file or folder which is not free to read."""
    rejection = situation.rejection
    folder = os.path.dirname(file.real)
    return rejection("secret", file.real) or rejection("folder", folder) or rejection("folder", file.real)


def change_rejection(file: Place, situation: Situation) -> Rule | None:
    if in_workspace(file.real, situation.bounds) and (rejection := situation.rejection("edits")):
        return rejection
    return situation.rejection("file", file.real)


def kind_of_change(file: Place, situation: Situation) -> Change:
    bounds = situation.bounds
    if bounds.scratch and in_scratch(file.real, bounds):
        return "guarded" if any(map(is_guarded, _names_on_the_way(file, [bounds.scratch]))) else "scratch"
    if not in_workspace(file.real, bounds):
        return "outside"
    if (
        _is_below_in_any_case(file.real, bounds.private)
        or any(map(is_guarded, _names_on_the_way(file, _roots(bounds))))
        or _is_users_setting(file.real, situation)
        or _has_guarded_name_elsewhere(file.real, situation)
    ):
        return "guarded"
    return "secret" if holds_secrets(file) else "ordinary"


def _is_users_setting(path: str, situation: Situation) -> bool:
    """Where the home folder itself is open, its settings are those of every program that the user runs."""
    if not situation.home or not in_workspace(home := situation.disk.real_path(situation.home), situation.bounds):
        return False
    rest = folded(relative_to(path, home) or "")
    return rest.startswith(".") or rest.partition(os.sep)[0] in ("library", "appdata", "bin")


def _has_guarded_name_elsewhere(path: str, situation: Situation) -> bool:
    """A hook is often a link to a script of the project's, and a change to that script is a change to the hook."""
    if situation.disk.has_other_names(path):
        return True
    folders = {root.real for root in situation.bounds.workspace}
    folder = os.path.dirname(path)
    while folder not in folders and in_workspace(folder, situation.bounds):
        folders.add(folder)
        folder = os.path.dirname(folder)
    return any(_is_below_in_any_case(path, situation.guarded_targets(folder)) for folder in folders)


def shown(path: str, bounds: Bounds) -> str:
    return relative_to(path, bounds.workspace[0].real) or path.lstrip("\0")
