"""The words for what went wrong, which notices, diffs and plans share. Each reads on from a path and a colon."""

from bridge.checkpoints.state import Doubt, Unkept

WHY_UNKEPT: dict[Unkept, str] = {
    "toolmade": "a tool makes it, so no copy was kept",
    "ignored": "it is ignored, so no copy was kept",
    "large": "it is too large to keep",
    "crowded": "it holds too much to keep",
    "git": "git's own files are never touched",
    "special": "it is not a file, a folder or a link",
    "unreadable": "it could not be read",
    "unstored": "there was no room to keep a copy",
}
WHY_DOUBTED: dict[Doubt, str] = {
    "changed_since": "you or another program changed it since",
    "maybe_user": "it changed while a command or job ran, so the change may be yours",
    "maybe_thread": "another thread was at work, so the change may be that thread's",
    "interrupted": "the bridge was stopped while it could change, so the change may be yours",
    "in_use": "your own programs may write it, so some of what it holds may be yours",
    "only_copy": "it may be all that is left of something that cannot be restored",
}
FILES_STAY = "the folder holds files that stay"
HOLDS_CONTENT = "it may hold the content of a file that was not restored"
COPY_GONE = "its copy is no longer in the store"


def cause(error: Exception) -> str:
    return (error.strerror if isinstance(error, OSError) else None) or str(error)


def printable(name: str) -> str:
    """A name need not be UTF-8, but what goes to the editor must be."""
    return name.encode(errors="backslashreplace").decode()
