"""Session modes."""

from typing import Literal

Mode = Literal["ask", "acceptEdits", "auto", "plan", "bypass"]

# The name and the description that an editor shows.
MODES: dict[Mode, tuple[str, str]] = {
    "ask": ("Ask", "Read freely; ask before edits and other commands"),
    "acceptEdits": ("Accept edits", "Edit the workspace without asking; ask before commands that do more than read"),
    "auto": ("Auto", "Edit, and run commands in a sandbox, without asking; ask before leaving it"),
    "plan": ("Plan", "Explore and propose; change nothing"),
    "bypass": ("Bypass", "Run every tool without asking"),
}
