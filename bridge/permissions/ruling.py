"""The policy's answer, and the modes and rules that it goes by."""

from typing import Literal, get_args

from msgspec import Struct

from bridge.workspace.access import Access

Mode = Literal["ask", "acceptEdits", "auto", "plan", "bypass"]

# The name and the description that an editor shows.
MODES: dict[Mode, tuple[str, str]] = {
    "ask": ("Ask", "Read freely; ask before edits and other commands"),
    "acceptEdits": ("Accept edits", "Edit the workspace without asking; ask before commands that do more than read"),
    "auto": ("Auto", "Edit, and run commands in a sandbox, without asking; ask before leaving it"),
    "plan": ("Plan", "Explore and propose; change nothing"),
    "bypass": ("Bypass", "Run every tool without asking"),
}

# What a rule is about. `labels.py` says each in words.
Lasting = Literal[
    "prefix", "anyArguments", "command", "extensions", "beyondUndo", "sandboxSecret", "host", "fetch", "workspace"
]
Reach = Lasting | Literal["edits", "file", "folder", "secret", "tool"]
MAX_PREFIX_WORDS = 8  # Before `anyArguments`.
Refusal = Literal["user", "rule", "plan"]


class Rule(Struct, frozen=True, rename="camel"):
    """One "always" of the user's."""

    reach: Reach
    value: str
    allow: bool
    in_plan_mode: bool = False  # It was given in `plan`, so it counts there too.
    outside_sandbox: bool = False  # It was given for leaving the sandbox, so it lets a command out in `auto`.
    while_self_contained: bool = False  # It does so only while the command runs no code that the model can change.
    always_outside: bool = False  # In `auto` it sends the command out, even if that does not ask to leave.
    with_secrets: bool = False  # The host was allowed although programs can read secret files.
    everywhere: bool = False  # It holds in every project.

    @property
    def lasts(self) -> bool:
        """Whether it outlives the session."""
        return self.reach in get_args(Lasting)

    @property
    def is_of_a_host(self) -> bool:
        return self.reach in ("host", "fetch")


class Offer(Struct, frozen=True):
    """An "always" that an approval offers: its plain-text label, and the rules that choosing it adds."""

    label: str
    rules: tuple[Rule, ...]
    details: str = ""  # What it covers, if that is too long for the label.


class Ruling(Struct, frozen=True):
    verdict: Literal["allow", "ask", "refuse"]
    why: str  # One plain-text sentence. It may quote the model's words, so escape it for Markdown.
    refusal: Refusal | None = None
    access: Access | None = None  # How a command runs, at once or when the user has allowed it. None is unconfined.
    changes_files: bool = False
    only_reads: bool = False  # It writes not even a temporary file.
    may_linger: bool = False  # It plainly leaves something running.
    steps: tuple[tuple[str, bool], ...] = ()  # To be judged and run one by one. Each says if it follows `&&`.
    secrets_in_question: tuple[str, ...] = ()  # Before it runs, the user says whether programs may read these.
    shows_secrets: bool = False  # It is meant to show a secret file, so nothing in its result is masked.
    title: str = ""  # Of the question, if its subject has none. Plain text.
    for_turn: tuple[Rule, ...] = ()  # What a plain yes allows until the turn ends.
    always_allow: Offer | None = None
    always_reject: Offer | None = None
    auto_would_allow: bool = False
