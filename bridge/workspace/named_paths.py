"""The paths in a command's text, as the policy finds them for the checkpoints."""

from msgspec import Struct

FILE_BYTES = 32 * 1024 * 1024  # No copy is kept of a larger file that a command changes.
MADE_AGAIN = "__pycache__"  # Nothing is lost with such a folder.


class NamedPaths(Struct, frozen=True):
    """Real paths, which need not exist. A command may touch any number of others."""

    targets: tuple[str, ...] = ()  # It writes or removes these.
    inputs: tuple[str, ...] = ()  # It is given these, and may do anything with them.


NO_PATHS = NamedPaths()
