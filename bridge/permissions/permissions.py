"""The one place that asks the user whether something may run."""

import os
import uuid
from collections.abc import Awaitable, Callable, Sequence
from copy import copy
from typing import TYPE_CHECKING

import anyio
from anyio.lowlevel import checkpoint, checkpoint_if_cancelled
from anyio.to_thread import run_sync
from msgspec import Struct, structs

from bridge.config import Config
from bridge.conversation.tool_call import ToolCall
from bridge.editor.protocol import Choice, Editor, Topic
from bridge.errors import BridgeError
from bridge.host.tasks import Signal, background
from bridge.markdown import code, first_few, literal, one_line, prose
from bridge.permissions.actions import Action, ChangeFile, LoadProjectCode, RunCommand
from bridge.permissions.labels import listed
from bridge.permissions.rules import Rules
from bridge.permissions.ruling import Mode, Offer, Rule, Ruling
from bridge.rpi.tool_names import text_argument
from bridge.workspace.paths import Place, relative_to

if TYPE_CHECKING:
    from bridge.permissions.situation import Situation, Surroundings

_ALLOW, _REJECT = Choice("allow_once", "Allow", "allow_once"), Choice("reject_once", "Reject", "reject_once")
_ALLOW_FOR_TURN = Choice("allow_once", "Allow for this turn", "allow_once")
_TRUST = (
    Choice("allow_always", "Trust this project", "allow_always"),
    Choice("reject_once", "Not now", "reject_once"),
    Choice("reject_always", "Do not trust this project", "reject_always"),
)
# It holds for later calls too, so a client that answers by the kind `allow_once` never switches by accident.
_OFFER_AUTO = Choice("auto", "Allow, and switch to Auto mode", "allow_always")
_ABOUT_AUTO = "Auto mode is on: edits and sandboxed commands run without asking, and /undo takes them back."
_UNCONFINED = "This runs with all your rights."
_SECRETS = (
    Choice("allow_always", "Always allow in this project", "allow_always"),
    Choice("reject_once", "Not in this thread", "reject_once"),
    Choice("reject_always", "Always keep them hidden", "reject_always"),
)
_ABOUT_SECRETS = (
    "If you allow it, builds and tests read them as they do in your terminal, except in Plan mode. "
    "Without them, a result may differ.\n\n"
    "Values of twelve characters or more are masked for the model. That stops only accidents, "
    "since a program can print them in another form. `/permissions` takes your answer back."
)


class Expired(Exception):
    """Nobody answered in time, so the turn must end."""


class Decision(Struct, frozen=True):
    ruling: Ruling  # It allows or refuses.
    asked: bool = False

    @property
    def allowed(self) -> bool:
        return self.ruling.refusal is None


_REFUSED = Decision(Ruling("refuse", "", refusal="user"), asked=True)


class Folders(Struct, frozen=True):
    workspace: Sequence[str]  # Commands start in the first.
    readable: Sequence[str]  # Besides the workspace: the user's skills, and the session's logs.


class Permissions:
    """Owns a session's mode, its rules, the folders that are free to read, and every question about what may run."""

    def __init__(
        self, config: Config, mode: Mode, rules: Rules, editor: Editor, folders: Callable[[], Folders]
    ) -> None:
        self.mode = mode
        self.rules = rules
        self.mode_changed = Signal()
        self.named_files: set[str] = set()  # What rpi has told the model to read, by real path.
        self.on_switch: Callable[[], Awaitable[None]] = checkpoint
        self.open_folder: Callable[[str], Awaitable[None]] = lambda path: checkpoint()  # Raises `BridgeError`.
        self._secrets_put_off: set[str] = set()
        self._asking_about_secrets = anyio.Lock(fast_acquire=True)
        self._config = config
        self._editor = editor
        self.folders = folders
        self._one_question = anyio.Lock(fast_acquire=True)
        self._parent: Permissions | None = None

    def for_planning(self) -> "Permissions":
        """For a sub-agent: the same rules and questions, in plan mode. It also asks wherever this one would."""
        planning = copy(self)
        planning.mode, planning._parent = "plan", self
        return planning

    def set_mode(self, mode: Mode) -> None:
        self.mode = mode
        self.mode_changed.fire()

    async def switch_mode(self, mode: Mode) -> None:
        """For a change that the user makes in answer to a question, of which the editor does not know yet."""
        self.set_mode(mode)
        await self.on_switch()

    async def check(
        self,
        action: Action,
        subject: ToolCall | Topic,
        around: "Surroundings | None" = None,
        *,
        ask_again: bool = False,
    ) -> Decision:
        """Apply the policy, and ask if it says so. Raises `Expired`.

        `around` is needed for a command or a file.
        `ask_again` is for what the user has approved once, and is no longer what they saw.
        """

        async def first_ruling() -> Ruling:
            ruling = await self.rule(action, around)
            if ask_again and ruling.verdict == "allow":
                return Ruling("ask", "The file changed while you were deciding.", changes_files=True)
            return ruling

        ruling = await first_ruling()
        if not self._secrets_put_off.issuperset(ruling.secrets_in_question):
            ruling = await self._after_asking_about_secrets(action, around)
        if ruling.verdict != "ask":
            return await self._decide(action, subject, ruling, around)
        must_wait = self._one_question.locked()  # For another agent's question, whose answer may settle this one too.
        async with self._one_question:
            return await self._decide(action, subject, await first_ruling() if must_wait else ruling, around)

    async def _decide(
        self, action: Action, subject: ToolCall | Topic, ruling: Ruling, around: "Surroundings | None"
    ) -> Decision:
        asked = ruling.verdict == "ask"
        while ruling.verdict == "ask":
            mode = self.mode
            chosen = await self._ask(action, subject, ruling, around)
            if chosen and not chosen.allows:
                return _REFUSED
            if not chosen and self.mode == mode:  # The user dismissed it. A change of mode withdraws it instead.
                return _REFUSED
            # The mode may have changed meanwhile, or another window may have added a rule that rejects the action.
            now = await self.rule(action, around)
            ruling = structs.replace(ruling, verdict="allow") if chosen and now.verdict != "refuse" else now
        await checkpoint_if_cancelled()  # An allow that comes after a cancel runs nothing.
        return Decision(ruling, asked)

    async def _after_asking_about_secrets(self, action: Action, around: "Surroundings | None") -> Ruling:
        from bridge.permissions.secret_files import answer

        async with self._asking_about_secrets:  # Another agent's call may be asking the same.
            in_question = (await self.rule(action, around)).secrets_in_question
            if paths := tuple(path for path in in_question if path not in self._secrets_put_off):
                root, mode = await run_sync(os.path.realpath, self.folders().workspace[0]), self.mode
                names = "".join(f"- {code(relative_to(path, root) or path)}\n" for path in paths)
                hosts = [rule for rule in await run_sync(self.rules.all) if rule.is_of_a_host and rule.allow]
                named = listed(sorted({code(rule.value) for rule in hosts}), len(hosts)) if hosts else ""
                pair = f"**They could then be sent to {named}, which you have allowed.**\n\n" if hosts else ""
                files = first_few(paths, 1, lambda path: code(os.path.basename(path)))
                topic = Topic(
                    f"May programs in the sandbox read the secrets in {files}?", f"{names}\n{pair}{_ABOUT_SECRETS}"
                )
                chosen = await self.choose(topic, _SECRETS)
                if chosen and chosen.kind.endswith("always"):
                    await self._remember(Offer("", answer(paths, hosts, allow=chosen.allows)))
                elif self.mode == mode:
                    await checkpoint_if_cancelled()  # A cancel is no answer.
                    self._secrets_put_off.update(paths)
        return await self.rule(action, around)

    async def choose(self, subject: ToolCall | Topic, choices: Sequence[Choice]) -> Choice | None:
        """A question that no rule can answer. A change of mode withdraws it. Raises `Expired`."""

        async def is_settled() -> bool:
            return True

        return await self._question(subject, choices, "", is_settled)

    async def rule(self, action: Action, around: "Surroundings | None" = None) -> Ruling:
        """What the policy says now. It asks nobody."""
        from bridge.permissions.policy import decide  # A session opens without the policy.

        while True:
            mode = self.mode
            ruling = await run_sync(lambda: decide(action, self.situation(mode, around)))  # noqa: B023
            if mode == self.mode:
                break
        if ruling.verdict == "allow" and self._parent and (await self._parent.rule(action, around)).verdict == "ask":
            return structs.replace(ruling, verdict="ask")
        return ruling

    def situation(self, mode: Mode, around: "Surroundings | None") -> "Situation":
        """All that a decision depends on. It blocks."""
        from bridge.permissions.disk import LocalDisk
        from bridge.permissions.situation import Bounds, Situation, Surroundings

        config, folders = self._config, self.folders()
        bounds = Bounds(
            workspace=tuple(Place(root, os.path.realpath(root)) for root in folders.workspace),
            readable=(*folders.readable, *map(os.path.realpath, folders.readable), *self.named_files),
            private=tuple(map(os.path.realpath, (config.agent_dir, config.session_dir))),
            home=os.path.realpath(config.home),
        )
        around = around or Surroundings(LocalDisk.of(config.env, folders.workspace))
        return Situation(
            mode,
            [*self.rules.all(), *self.rules.for_turn],
            bounds,
            around.disk,
            config.env,
            around.view,
            around.unheld,
            around.secrets,
            around.missed,
        )

    async def _ask(
        self, action: Action, subject: ToolCall | Topic, ruling: Ruling, around: "Surroundings | None"
    ) -> Choice | None:
        async def is_settled() -> bool:
            return await self.rule(action, around) != ruling

        if ruling.title and isinstance(subject, Topic):
            subject = Topic(literal(ruling.title), "\n\n".join(filter(None, (prose(ruling.why), subject.body))))
        choices = _TRUST if isinstance(action, LoadProjectCode) else self._choices(ruling)
        chosen = await self._question(subject, choices, _why(action, subject, ruling), is_settled)
        if chosen == _OFFER_AUTO:
            await self.switch_mode("auto")
            self._editor.notice(_ABOUT_AUTO)
        elif chosen == _ALLOW_FOR_TURN:
            self.rules.for_turn += ruling.for_turn
        elif chosen and chosen.kind.endswith("always"):
            await self._remember(ruling.always_allow if chosen.allows else ruling.always_reject)
        return chosen

    async def _question(
        self, subject: ToolCall | Topic, choices: Sequence[Choice], why: str, is_settled: Callable[[], Awaitable[bool]]
    ) -> Choice | None:
        """Put the question to the user. It is withdrawn if `is_settled` says so after a change of mode."""

        async def follow_mode(mode: Mode) -> None:
            await self.mode_changed.until(lambda: self.mode != mode)
            tasks.start_soon(follow_mode, self.mode)
            if await is_settled():
                tasks.cancel_scope.cancel()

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
        choices = [_ALLOW_FOR_TURN if ruling.for_turn else _ALLOW]
        if ruling.always_allow:
            choices.append(Choice("allow_always", ruling.always_allow.label, "allow_always"))
        if ruling.auto_would_allow:
            choices.append(_OFFER_AUTO)
        choices.append(_REJECT)
        if ruling.always_reject:
            choices.append(Choice("reject_always", ruling.always_reject.label, "reject_always"))
        return choices

    async def add(self, rules: Sequence[Rule]) -> None:
        """Raises `BridgeError`. A folder is opened first, so that one that cannot be is not remembered."""
        for rule in rules:
            if rule.reach == "workspace" and rule.allow:
                await self.open_folder(rule.value)
        await run_sync(self.rules.add, rules)

    async def _remember(self, offer: Offer | None) -> None:
        try:
            await self.add(offer.rules if offer else ())
        except BridgeError as error:
            self._editor.notice(str(error))


def _why(action: Action, subject: ToolCall | Topic, ruling: Ruling) -> str:
    """The reason, in Markdown. A topic needs none, and neither does an ordinary edit, which shows its diff."""
    if isinstance(subject, Topic) or (isinstance(action, ChangeFile) and ruling.auto_would_allow):
        return ""
    description = text_argument(subject.arguments, "description") if isinstance(action, RunCommand) else ""
    details = (offer.details for offer in (ruling.always_allow, ruling.always_reject) if offer)
    said = description and f"The model says: {one_line(description, 300)}"
    why = f"{_UNCONFINED} {ruling.why}" if isinstance(action, RunCommand) and not ruling.access else ruling.why
    return prose("\n".join(filter(None, (why, said, *details))))
