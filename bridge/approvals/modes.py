"""Session modes."""

from typing import Literal

Mode = Literal["ask", "acceptEdits", "plan", "bypass"]

MODES: dict[Mode, tuple[str, str]] = {
    "ask": ("Ask", "Ask before every edit and command"),
    "acceptEdits": ("Accept edits", "Edit the workspace without asking; ask about everything else"),
    "plan": ("Plan", "Explore and propose; change nothing"),
    "bypass": ("Bypass", "Run every tool without asking"),
}

PLAN_NOTE = (
    "Plan mode is on. Explore, and then propose a plan. Change nothing: the editor refuses `edit` and `write`, "
    "and commands are for looking only. The user will switch mode when they want the plan carried out."
)
PLAN_OVER_NOTE = "Plan mode is now off. You may make changes."
