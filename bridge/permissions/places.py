"""What a path means to the policy. File tools and commands are both judged by these functions."""

import os
from collections.abc import Iterable
from typing import Literal

from bridge.permissions.ruling import Reach, Rule
from bridge.permissions.situation import Bounds, Situation
from bridge.workspace.guarded import is_guarded, is_secret_path, is_users_setting
from bridge.workspace.paths import Place, folded, is_below, relative_to

KindOfChange = Literal["scratch", "ordinary", "guarded", "secret", "outside"]

MAX_PATH_CHARS = 4096  # Linux opens no longer path.
STREAMS = ("/dev/stdin", "/dev/stdout", "/dev/stderr", "/dev/fd/0", "/dev/fd/1", "/dev/fd/2")
OWN_IN_SANDBOX = ("/dev", "/proc")  # A confined command has its own, with nothing of the user's in them.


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
    view, disk = situation.view, situation.disk
    meant = view.file_meant(path, disk.exists) if view and situation.is_confined else path
    return Place(os.path.normpath(path), disk.real_path(meant))


def _roots(bounds: Bounds) -> list[str]:
    return [folder for root in bounds.workspace for folder in (root.spelled, root.real)]


def _is_below_in_any_case(path: str, folders: Iterable[str]) -> bool:
    """For what must be protected, since a file system may take `~/.RPI` for `~/.rpi`."""
    return is_below(folded(path), map(folded, folders))


def _private_folders(bounds: Bounds) -> list[str]:
    # Opening your home folder must not open rpi's credentials. Opening rpi's folder itself is a choice.
    return [folder for folder in bounds.private if not any(is_below(root.real, [folder]) for root in bounds.workspace)]


def is_private(path: str, bounds: Bounds) -> bool:
    """Opening the home folder does not open the settings, logins and histories in it."""
    name = (relative_to(path, bounds.home) or "").partition(os.sep)[0] if bounds.home else ""
    setting = os.path.join(bounds.home, name)
    is_setting = is_users_setting(name) and is_below(bounds.home, (root.real for root in bounds.workspace))
    if is_setting and not any(
        is_below(path, [root.real]) for root in bounds.workspace if is_below(root.real, [setting])
    ):
        return True
    return _is_below_in_any_case(path, _private_folders(bounds))


def holds_private(folder: str, bounds: Bounds) -> bool:
    return any(
        _is_below_in_any_case(private, [folder]) for private in (*_private_folders(bounds), bounds.home) if private
    )


def in_workspace(path: str, bounds: Bounds) -> bool:
    return is_below(path, (root.real for root in bounds.workspace)) and not is_private(path, bounds)


def in_scratch(path: str, situation: Situation) -> bool:
    return situation.view is not None and is_below(path, [situation.view.scratch])


def _names_on_the_way(file: Place, folders: list[str]) -> list[str]:
    """The names on the way to the file, below whichever of the folders hold it."""
    rests = (relative_to(path, folder) for path in (file.spelled, file.real) for folder in folders)
    return [name for rest in rests if rest for name in rest.split(os.sep)]


def holds_secrets(file: Place) -> bool:
    return is_secret_path(file.spelled) or is_secret_path(file.real)


def holds_token(file: Place, situation: Situation) -> bool:
    """A repository's settings often have a login in the address of a remote."""
    is_settings = os.path.basename(file.real) == "config" and ".git" in file.real.split(os.sep)
    return is_settings and situation.disk.holds_token(file.real)


def is_freely_readable(file: Place, situation: Situation) -> bool:
    """That includes whatever every confined command can read, such as the system and the user's toolchains."""
    bounds = situation.bounds
    if holds_secrets(file) or holds_token(file, situation):
        return False
    if in_workspace(file.real, bounds) or is_below(file.real, bounds.readable):
        return True
    if situation.view and situation.view.shows(file.real):
        return True
    # A link in the user's own skill folder is the user's own doing. One in the workspace may be a stranger's.
    planted = is_below(file.spelled, _roots(bounds)) and not is_private(file.spelled, bounds)
    return is_below(file.spelled, bounds.readable) and not planted and not is_private(file.real, bounds)


def reading_reach(file: Place, situation: Situation, *, is_folder: bool = False) -> tuple[Reach, str]:
    """What an "always" about reading this covers."""
    bounds = situation.bounds
    is_secret = holds_secrets(file) or holds_token(file, situation)
    if is_secret or is_private(file.real, bounds) or is_untouchable(file.real, bounds):
        return "secret", file.real
    return "folder", file.real if is_folder else os.path.dirname(file.real)


def reading_rejection(file: Place, situation: Situation) -> Rule | None:
    """The rule that rejects reading a file or folder which is not free to read."""
    rejection = situation.rejection
    folder = os.path.dirname(file.real)
    by_file = rejection("secret", file.real) or rejection("folder", folder) or rejection("folder", file.real)
    return by_file or _folder_rejection(file, situation)


def _folder_rejection(file: Place, situation: Situation) -> Rule | None:
    rules = (rule for rule in situation.rules if rule.reach == "workspace" and not rule.allow)
    is_outside = not in_workspace(file.real, situation.bounds)
    return next((rule for rule in rules if is_outside and is_below(file.real, [rule.value])), None)


def change_rejection(file: Place, situation: Situation) -> Rule | None:
    if in_workspace(file.real, situation.bounds) and (rejection := situation.rejection("edits")):
        return rejection
    return situation.rejection("file", file.real) or _folder_rejection(file, situation)


def kind_of_change(file: Place, situation: Situation) -> KindOfChange:
    bounds = situation.bounds
    if situation.view and in_scratch(file.real, situation):
        return "guarded" if any(map(is_guarded, _names_on_the_way(file, [situation.view.scratch]))) else "scratch"
    if not in_workspace(file.real, bounds):
        return "outside"
    if (
        _is_below_in_any_case(file.real, bounds.private)
        or any(map(is_guarded, _names_on_the_way(file, _roots(bounds))))
        or _is_below_in_any_case(file.real, situation.run_from_outside)
        or (in_workspace(bounds.home, bounds) and _is_below_in_any_case(file.real, [os.path.join(bounds.home, "bin")]))
        or _has_guarded_name_elsewhere(file.real, situation)
    ):
        return "guarded"
    return "secret" if holds_secrets(file) else "ordinary"


def _has_guarded_name_elsewhere(path: str, situation: Situation) -> bool:
    """A hook is often a link to a script of the project's, and a change to that script is a change to the hook."""
    if situation.disk.has_other_names(path):
        return True
    folders = {root.real for root in situation.bounds.workspace}
    folder = os.path.dirname(path)
    while folder not in folders and in_workspace(folder, situation.bounds):
        folders.add(folder)
        folder = os.path.dirname(folder)
    return any(_is_below_in_any_case(path, situation.run_through(folder)) for folder in folders)


def shown(path: str, bounds: Bounds) -> str:
    return relative_to(path, bounds.workspace[0].real) or path.lstrip("\0")
