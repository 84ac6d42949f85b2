"""What the policy and the checkpoints share: the paths in a command's text, and which files are worth a copy."""

from msgspec import Struct

FILE_BYTES = 32 * 1024 * 1024  # No copy is kept of a larger file that a command changes.
MADE_AGAIN = "__pycache__"  # Nothing is lost with such a folder.


class NamedPaths(Struct, frozen=True):
    """Real paths. A command may touch any number of others."""

    overwritten: frozenset[str] = frozenset()  # Ordinary files of the workspace, which `auto` lets it replace unasked.
    inputs: tuple[str, ...] = ()  # It may copy from these, if they exist.


NO_PATHS = NamedPaths()
