"""The one place that asks the user whether something may run."""

import os
import uuid
from collections.abc import Awaitable, Callable, Sequence
from dataclasses import replace
from typing import TYPE_CHECKING, Protocol, TypeVar

import anyio
from anyio.lowlevel import checkpoint, checkpoint_if_cancelled
from anyio.to_thread import run_sync
from msgspec import Struct, structs

from bridge.config import Config
from bridge.conversation.tool_call import ToolCall
from bridge.editor.protocol import Choice, Editor, Topic
from bridge.errors import BridgeError
from bridge.host.tasks import Signal, background
from bridge.markdown import one_line, prose
from bridge.permissions.actions import Action, ChangeFile, LoadProjectCode, RunCommand
from bridge.permissions.rules import Rules
from bridge.permissions.ruling import Confinement, Mode, Offer, Refusal, Ruling
from bridge.rpi.tool_names import text_argument
from bridge.workspace.named_paths import NO_PATHS, NamedPaths
from bridge.workspace.paths import Place

if TYPE_CHECKING:
    from bridge.permissions.situation import Situation

T = TypeVar("T")

_ALLOW, _REJECT = Choice("allow_once", "Allow", "allow_once"), Choice("reject_once", "Reject", "reject_once")
_TRUST = (
    Choice("allow_always", "Trust this project", "allow_always"),
    Choice("reject_once", "Not now", "reject_once"),
    Choice("reject_always", "Do not trust this project", "reject_always"),
)
# Some clients pick an option by its kind, taking the first or the last that has it. The offer of `auto` is the last of
# its kind in an approval and the first in the confirmation, so neither sort of client can switch by accident.
_OFFER_AUTO = Choice("auto", "Allow, and switch to Auto mode…", "allow_once")
_CONFIRM_AUTO = (Choice("auto", "Switch to Auto", "allow_once"), Choice("stay", "Keep asking", "allow_once"))
_ABOUT_AUTO = Topic(
    "Switch this thread to Auto mode?",
    "Edits in the workspace and commands in the sandbox will run without asking. `/undo` takes them back, except in "
    "ignored folders. The network, secrets, your other files and any change outside the workspace still ask.",
)


class Expired(Exception):
    """Nobody answered in time, so the turn must end."""


class Folders(Struct, frozen=True):
    workspace: Sequence[str]  # Commands start in the first.
    readable: Sequence[str]  # Besides the workspace: the user's skills, and the session's logs.


class Decision(Struct, frozen=True):
    refusal: Refusal | None  # None allows.
    why: str = ""
    confinement: Confinement | None = None
    changes_files: bool = False
    named: NamedPaths = NO_PATHS
    asked: bool = False

    @classmethod
    def following(cls, ruling: Ruling, *, asked: bool) -> "Decision":
        return cls(ruling.refusal, ruling.why, ruling.confinement, ruling.changes_files, ruling.named, asked)

    @property
    def allowed(self) -> bool:
        return self.refusal is None


class Safeguards(Protocol):
    """What makes a command safe to run unasked."""

    @property
    def scratch(self) -> str | None:
        """The real path of the folder that confined commands have for temporary files."""

    @property
    def has_private_tmp(self) -> bool:
        """Whether a confined command sees the scratch folder at /tmp."""

    async def has_sandbox(self) -> bool: ...

    async def has_snapshots(self) -> bool:
        """This may wait for the first snapshot."""

    def checkpoint_holds(self, paths: Sequence[str]) -> bool:
        """Whether deleting these files and whole folders could be undone. It blocks."""


class Permissions:
    """Owns a session's mode, its rules, the folders that are free to read, and every question about what may run."""

    def __init__(
        self, config: Config, mode: Mode, rules: Rules, editor: Editor, folders: Callable[[], Folders]
    ) -> None:
        self.mode = mode
        self.rules = rules
        self._mode_changed = Signal()
        self.safeguards: Safeguards | None = None  # There are none before the first prompt.
        self.named_files: set[str] = set()  # What rpi has told the model to read, by real path.
        self.on_switch: Callable[[], Awaitable[None]] = checkpoint
        self._config = config
        self._editor = editor
        self.folders = folders

    def set_mode(self, mode: Mode) -> None:
        self.mode = mode
        self._mode_changed.fire()

    async def switch_mode(self, mode: Mode) -> None:
        """For a change that the user makes in answer to a question, of which the editor does not know yet."""
        self.set_mode(mode)
        await self.on_switch()

    async def check(self, action: Action, subject: ToolCall | Topic, *, ask_again: bool = False) -> Decision:
        """Apply the policy, and ask if it says so. Raises `Expired`.

        `ask_again` is for what the user has approved once, and is no longer what they saw.
        """
        ruling = await self.rule(action)
        if ask_again and ruling.verdict == "allow":
            ruling = Ruling("ask", "The file changed while you were deciding.", changes_files=True)
        asked = ruling.verdict == "ask"
        while ruling.verdict == "ask":
            mode = self.mode
            chosen = await self._ask(action, subject, ruling)
            if chosen and not chosen.allows:
                return Decision("user")
            if not chosen and self.mode == mode:  # The user dismissed it. A change of mode withdraws it instead.
                return Decision("user")
            # The mode may have changed meanwhile, or another window may have added a rule that rejects the action.
            now = await self.rule(action)
            ruling = structs.replace(ruling, verdict="allow") if chosen and now.verdict != "refuse" else now
        await checkpoint_if_cancelled()  # An allow that comes after a cancel runs nothing.
        return Decision.following(ruling, asked=asked)

    async def choose(self, subject: ToolCall | Topic, choices: Sequence[Choice]) -> Choice | None:
        """A question that no rule can answer. A change of mode withdraws it. Raises `Expired`."""

        async def is_settled() -> bool:
            return True

        return await self._question(subject, choices, "", is_settled)

    async def rule(self, action: Action) -> Ruling:
        """What the policy says now. It asks nobody."""
        while True:
            mode = self.mode
            ruling = await self._rule_in(mode, action)
            if mode == self.mode:
                return ruling

    async def examine(self, work: "Callable[[Situation], T]") -> T:
        """Give `work`, in a thread, all that a decision about a command would depend on."""
        safeguards = self.safeguards
        has_sandbox = safeguards is not None and await safeguards.has_sandbox()
        has_snapshots = safeguards is not None and await safeguards.has_snapshots()
        return await run_sync(lambda: work(self._situation(self.mode, has_sandbox, has_snapshots)))

    async def _rule_in(self, mode: Mode, action: Action) -> Ruling:
        from bridge.permissions.policy import decide  # A session opens without the policy.

        safeguards = self.safeguards if isinstance(action, RunCommand) and mode != "bypass" else None
        has_sandbox = safeguards is not None and await safeguards.has_sandbox()
        ruling = await run_sync(lambda: decide(action, self._situation(mode, has_sandbox, has_snapshots=True)))
        # Only a command that may write the workspace unasked rests on the first snapshot, so only it waits for that.
        if safeguards and ruling.confinement == "workspace" and not await safeguards.has_snapshots():
            return await run_sync(lambda: decide(action, self._situation(mode, has_sandbox, has_snapshots=False)))
        return ruling

    def _situation(self, mode: Mode, has_sandbox: bool, has_snapshots: bool) -> "Situation":
        from bridge.permissions.disk import LocalDisk
        from bridge.permissions.situation import Bounds, Situation

        config, safeguards, folders = self._config, self.safeguards, self.folders()
        bounds = Bounds(
            workspace=tuple(Place(root, os.path.realpath(root)) for root in folders.workspace),
            readable=(*folders.readable, *map(os.path.realpath, folders.readable), *self.named_files),
            scratch=safeguards.scratch if safeguards else None,
            private=tuple(map(os.path.realpath, (config.agent_dir, config.session_dir))),
        )
        situation = Situation(mode, self.rules.all(), bounds, LocalDisk(), config.env, has_sandbox, has_snapshots)
        if not safeguards:
            return situation
        return replace(
            situation,
            checkpoint_holds=safeguards.checkpoint_holds,
            private_tmp=safeguards.has_private_tmp,
        )

    async def _ask(self, action: Action, subject: ToolCall | Topic, ruling: Ruling) -> Choice | None:
        async def is_settled() -> bool:
            return await self.rule(action) != ruling

        choices = _TRUST if isinstance(action, LoadProjectCode) else self._choices(ruling)
        chosen = await self._question(subject, choices, _why(action, subject, ruling), is_settled)
        if chosen == _OFFER_AUTO and await self.choose(_ABOUT_AUTO, _CONFIRM_AUTO) == _CONFIRM_AUTO[0]:
            await self.switch_mode("auto")
        if chosen and chosen.kind.endswith("always"):
            await self._remember(ruling.always_allow if chosen.allows else ruling.always_reject)
        return chosen

    async def _question(
        self, subject: ToolCall | Topic, choices: Sequence[Choice], why: str, is_settled: Callable[[], Awaitable[bool]]
    ) -> Choice | None:
        """Put the question to the user. It is withdrawn if `is_settled` says so after a change of mode."""

        async def follow_mode(mode: Mode) -> None:
            await self._mode_changed.until(lambda: self.mode != mode)
            tasks.start_soon(follow_mode, self.mode)
            if await is_settled():
                tasks.cancel_scope.cancel()

        if self._editor.client.habits.keeps_one_option_a_kind:  # The first of a kind is always the most careful.
            firsts: dict[str, Choice] = {}
            for choice in choices:
                firsts.setdefault(choice.kind, choice)
            choices = list(firsts.values())
        chosen, dialog_id = None, f"approval-{uuid.uuid4()}"
        try:
            with anyio.move_on_after(self._config.approval_wait_s) as waiting:
                async with background() as tasks:
                    tasks.start_soon(follow_mode, self.mode)
                    chosen = await self._editor.ask(subject, choices, why=why, dialog_id=dialog_id)
        finally:
            self._editor.dialog_closed(dialog_id)
        if waiting.cancelled_caught:
            raise Expired
        return chosen

    def _choices(self, ruling: Ruling) -> list[Choice]:
        choices = [_ALLOW]
        if ruling.always_allow:
            choices.append(Choice("allow_always", ruling.always_allow.label, "allow_always"))
        choices.append(_REJECT)
        if ruling.always_reject:
            choices.append(Choice("reject_always", ruling.always_reject.label, "reject_always"))
        if ruling.auto_would_allow and self.mode == "ask":
            choices.append(_OFFER_AUTO)
        return choices

    async def _remember(self, offer: Offer | None) -> None:
        try:
            await run_sync(self.rules.add, offer.rules if offer else ())
        except BridgeError as error:
            self._editor.notice(str(error))


def _why(action: Action, subject: ToolCall | Topic, ruling: Ruling) -> str:
    """The reason, in Markdown. A topic needs none, and neither does an ordinary edit, which shows its diff."""
    if isinstance(subject, Topic) or (isinstance(action, ChangeFile) and ruling.always_allow):
        return ""
    description = text_argument(subject.arguments, "description") if isinstance(action, RunCommand) else ""
    return prose(f"{ruling.why}\nThe model says: {one_line(description, 300)}" if description else ruling.why)
