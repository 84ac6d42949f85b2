"""Names that need care wherever they lie in a workspace. The policy and the sandbox both go by this module."""

# Editors, shells, git or agents run things from these files and folders.
_GUARDED = frozenset(".git .rpi .zed .vscode .mcp.json .husky .envrc".split())
_EXAMPLES = (".example", ".sample", ".template", ".dist")


def _plain(name: str) -> str:
    """macOS and Windows ignore case, and Windows also a trailing dot or space and a stream's name."""
    return name.casefold().partition(":")[0].rstrip(". ")


def is_guarded(name: str) -> bool:
    """Whether changing the file or folder of this name, or anything in it, could make another program run code."""
    return _plain(name) in _GUARDED


def is_secret(name: str) -> bool:
    """Whether a file of this name holds secrets by convention."""
    name = _plain(name)
    return (name == ".env" or name.startswith(".env.")) and not name.endswith(_EXAMPLES)
