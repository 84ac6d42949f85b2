"""What a confined command may do. The policy decides it, and the sandbox enforces it."""

from msgspec import Struct


class Access(Struct, frozen=True):
    """Every confined command reads the workspace and the installed software, and writes the scratch folder.

    A command that runs with all the user's rights has None in place of an `Access`. Paths are real ones.
    """

    writes_workspace: bool = False  # As far as a checkpoint holds it, or a tool makes it again.
    beyond_undo: tuple[str, ...] = ()  # It may write here too, although no checkpoint holds it.
    git: tuple[str, ...] = ()  # Then git alone runs, with these arguments. It writes only the repository.
    folders: tuple[str, ...] = ()  # Further folders that it may read, such as the user's skills.
    network: bool = False  # It reaches the hosts that the user allows, who is asked as it connects.
    caches: bool = False  # It has the project's caches, writable, in place of the user's own.
    committed_secrets: bool = False  # It reads the secret files that hold just what git's history shows anyway.
    secrets: tuple[str, ...] = ()  # It reads these secret files and folders too.


READ_ONLY = Access()
