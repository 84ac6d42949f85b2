"""One open session, whose parts one prompt at a time may use."""

import math
import os
from collections.abc import Callable, Mapping
from contextlib import suppress
from typing import TYPE_CHECKING

import anyio
from anyio.abc import TaskGroup
from anyio.to_thread import run_sync
from msgspec.structs import replace

from bridge.config import Config
from bridge.editor.protocol import Editor, Options
from bridge.errors import BridgeError
from bridge.host.tasks import background
from bridge.importing import import_in_thread
from bridge.permissions.permissions import Folders, Permissions
from bridge.permissions.rules import Rules
from bridge.permissions.trust import Trust
from bridge.prompt.blocks import Block, has_content
from bridge.rpi.errors import RpiError
from bridge.rpi.failures import as_bridge_error
from bridge.rpi.settings import OTHER_SKILL_FOLDERS
from bridge.session.agent import Agent
from bridge.session.mcp_link import McpLink
from bridge.session.options import SessionOptions, first_mode, more_careful, saved_mode
from bridge.session.queue import Turn, TurnQueue
from bridge.session.setup import Setup
from bridge.session.supervisor import Supervisor
from bridge.session.turn_state import StopReason
from bridge.store.folder import SessionFolder
from bridge.workspace.paths import Workspace, is_below

if TYPE_CHECKING:
    from bridge.session.prompt_path import PromptPath
    from bridge.session.thread import Stored

OpenEditor = Callable[[Workspace, Mapping[str, str], Callable[[], bool]], Editor]

# Zed drops updates for a session that it has not registered yet, even just after our answer.
_ANNOUNCE_AFTER_S = (0.1, 0.9)
_SPAWNING_S = 0.004  # Work in another thread before then would only hold up the start of rpi.
_IDLE_WAIT_S = 2  # Enough for a change of model. A rewind that waits for the user counts as busy.


class Session:
    """Owns one worksite, its permissions, the queue of turns, an agent and its rpi, also as they move between bridges.

    What only a prompt needs is in `PromptPath`, which is imported and made after the session has opened.
    """

    def __init__(
        self,
        config: Config,
        folder: SessionFolder,
        setup: Setup,
        open_editor: OpenEditor,
        tasks: TaskGroup,
        *,
        is_new: bool,
    ) -> None:
        self.config = config
        self.folder = folder
        self.setup = setup
        self.tasks = tasks
        self.workspace = Workspace(setup.cwd, folder.real_cwd, str(config.home))
        self.real_roots: list[str] = []
        self.turns = TurnQueue()
        self._tool_titles = dict(folder.record.tool_titles)
        self.editor = editor = open_editor(self.workspace, self._tool_titles, self._in_turn)
        rules = Rules(config.permissions_file, self.workspace.real_cwd)
        mode = first_mode(config, None if is_new else folder.record)
        self.permissions = Permissions(config, mode, rules, editor, self._folders)
        self.trust = Trust(config, setup.cwd, self.permissions, editor)
        self.agent = Agent(folder, editor, self.workspace, self._tool_titles, self.permissions, self._in_turn)
        self.supervisor = Supervisor(
            config,
            folder,
            self.trust,
            tasks,
            setup=lambda: self.setup,
            standing_note=self.agent.notes.standing,
            notice_once=editor.notice_once,
            may_lack_plugin=lambda: config.bypass and self.permissions.mode == "bypass",
            on_wanted_elsewhere=self._hand_over,
            on_taken_back=self._taken_back,
        )
        self.options = SessionOptions(folder, self.permissions, self.supervisor, self.trust, editor)
        self.mcp = McpLink(config, editor, self.turns, self.agent.notes, tasks)
        self._is_new = is_new
        self._prompt_path: PromptPath | None = None
        folder.on_unsaved = editor.notice
        self.permissions.on_switch = self.options.mode_switched
        self.permissions.open_folder = self._open_folder
        tasks.start_soon(self._disassemble_at_the_end)

    async def open(self, setup: Setup, *, show_history: bool, before_prompt: str | None = None) -> Options:
        """Also for a session that is open already, busy or not. `before_prompt` is where a fork's history ends."""
        servers = self.setup.mcp_servers if setup.mcp_servers is None else setup.mcp_servers
        self.setup = replace(setup, cwd=self.setup.cwd, mcp_servers=servers, added=self.setup.added)
        self.real_roots = await run_sync(self._take_roots)
        await self.trust.look()
        stored = None
        if self._is_new:
            await self.supervisor.running()
        else:
            async with background() as tasks:
                reading = tasks.start_soon(self._read_stored, show_history)
                record = self.folder.record
                await self.supervisor.running(model_key=record.model if record.thinking_level else None)
                stored = await reading
        await self._apply_choices()
        rpi = self.supervisor.latest
        if before_prompt is not None:
            await rpi.go_to(await rpi.entry_before(before_prompt))
            await rpi.read_state()
            await self.agent.notes.follow_history(await rpi.latest_messages())
        if stored:
            await self.agent.thread.restore(rpi, stored, show=show_history)
            await self.folder.save_if_possible(cost=self.agent.thread.cost)
        await self.folder.save_if_possible(additional_directories=setup.additional)
        if not self.turns.busy:
            self.mcp.follow(self.setup)
        self.tasks.start_soon(self._announce, self._is_new)
        self._is_new = False
        return self.options.tell()

    async def prompt(self, blocks: list[Block]) -> StopReason:
        if not has_content(blocks):
            raise BridgeError("empty_prompt", "The prompt is empty. Send some text, a file or a picture.")

        async def take_turn(turn: Turn) -> StopReason:
            self.editor.begin_turn()
            try:
                path = await self._current_path()
                self.mcp.follow(self.setup)
                return await path.run(turn, blocks)
            except Exception as error:
                if self.editor.show_failure(failure := as_bridge_error(error)):
                    return "end_turn"
                raise failure from None

        return await self.turns.run(take_turn)

    async def steer(self, blocks: list[Block]) -> bool:
        """Whether a running turn took the message."""
        return await (await self._path()).steer(self.turns.active, blocks)

    async def rewind(self, prompt_id: str) -> str | None:
        """Go back to before that prompt. Gives the reason if it did not."""
        if self.turns.busy:
            return "A turn is running. Cancel it first."
        async with self.turns.idle:
            return await (await self._current_path()).rewind(await self.supervisor.running(), prompt_id)

    async def turn_status(self) -> str:
        if not self.turns.busy:
            last = await (await self.supervisor.running()).latest_messages(2)
            roles = [message.role for message in last if message.role != "compaction"]
            if not self.turns.busy:
                return "completed" if roles[-1:] == ["assistant"] else "interrupted"
        self.turns.report_next_end(
            lambda reason, failure: self.editor.report_turn_end(
                reason, (failure.kind, str(failure)) if failure else None
            )
        )
        return "running"

    async def set_option(self, option: str, value: object) -> Options:
        if option == "model" and not self.options.has_model(value):  # It may have been added since rpi started.
            await self._apply_choices(up_to_date=True)
        await self.options.choose(option, value)
        if option != "mode":
            await self._apply_choices()
        return self.options.tell()

    async def set_mode(self, mode: str) -> None:
        self.editor.show_options(await self.set_option("mode", mode))

    async def rename(self, title: str) -> None:
        await self.folder.save(title=title)
        self.editor.show_title(title)

    async def _read_stored(self, show_history: bool) -> "Stored":
        """While rpi reads the transcript, which takes most of the time of a load."""
        if not self.supervisor.is_alive:
            await anyio.sleep(_SPAWNING_S)
        await import_in_thread("bridge.session.thread", "bridge.conversation.terminal_text")
        return await run_sync(self.agent.thread.read_stored, show_history)

    def _in_turn(self) -> bool:
        return self.turns.active is not None

    def _folders(self) -> Folders:
        settings = self.trust.project.settings
        others = (self.config.home / name for name in OTHER_SKILL_FOLDERS)
        skills = map(os.path.normpath, (*settings.user_folders("skills"), *settings.flag_folders("skills"), *others))
        return Folders(self.setup.roots, (*skills, *self.folder.readable))

    async def _apply_choices(self, *, up_to_date: bool = False) -> None:
        """Now if rpi is idle and ours. Otherwise the next prompt does it."""
        if not self.turns.busy:
            async with self.turns.idle:
                if not self.supervisor.given_up:
                    await self.options.apply(await self.supervisor.running(up_to_date=up_to_date))

    async def _hand_over(self) -> bool:
        """Leave the session to another bridge. False if it is busy."""
        if self.turns.busy:
            return False
        with anyio.move_on_after(_IDLE_WAIT_S) as waiting:
            async with self.turns.idle:
                waiting.deadline = math.inf
                # For the last entry, by which we later see whether the thread went on.
                with suppress(RpiError, BridgeError, OSError):
                    await (await self.supervisor.running()).read_state()
                # The other bridge gets the sandbox's folder and the checkpoints, and cannot see or stop our jobs.
                await self._disassemble("the thread moved to another window")
                await self.supervisor.give_up()
        return not waiting.cancelled_caught

    async def _taken_back(self, went_on: bool) -> None:
        """The record is the other bridge's now. A right that was taken away there stays away, and none is added."""
        record = self.folder.record
        self._tool_titles.update(record.tool_titles)
        self.agent.thread.cost = max(self.agent.thread.cost, record.cost)
        if went_on:
            self.editor.notice("This thread went on in another window. The model knows of it; open it again to see it.")
        mode = more_careful(self.permissions.mode, saved_mode(record))
        if mode != self.permissions.mode:
            await self.permissions.switch_mode(mode)

    async def _current_path(self) -> "PromptPath":
        """For whoever holds `turns.idle`: the session is ours again, and the path is made for today's folders."""
        if self.supervisor.given_up:
            await self.supervisor.running()
        by_rule = await run_sync(self._folders_by_rule)
        if not set(by_rule).issuperset(self.setup.added):
            self.real_roots = await run_sync(self._take_roots)
        if self._prompt_path and self._prompt_path.worksite.roots != self.real_roots:
            await self._disassemble("the workspace's folders changed")
        for folder in by_rule:  # Another thread may have added one.
            try:
                await self._open_folder(folder)
            except BridgeError as error:
                self.editor.notice_once(str(error))
        return await self._path()

    def _folders_by_rule(self) -> list[str]:
        """It blocks. A link in a folder's place could lead anywhere."""
        rules = [rule for rule in self.permissions.rules.all() if rule.reach == "workspace"]
        rejected = [rule.value for rule in rules if not rule.allow]
        folders = dict.fromkeys(rule.value for rule in rules if not is_below(rule.value, rejected))
        return [each for each in folders if os.path.realpath(each) == each and os.path.isdir(each)]

    def _take_roots(self) -> list[str]:
        """It blocks, and gives their real paths. The folders that are open already keep their order."""
        given = [os.path.realpath(root) for root in (self.setup.cwd, *self.setup.additional)]
        by_rule = [folder for folder in self._folders_by_rule() if not is_below(folder, given)]
        added = tuple(folder for folder in dict.fromkeys([*self.real_roots, *by_rule]) if folder in by_rule)
        self.setup = replace(self.setup, added=added)
        return [*given, *added]

    async def _open_folder(self, path: str) -> None:
        if not is_below(path, self.real_roots):
            await (await self._path()).worksite.add_folder(path)
            self.setup = replace(self.setup, added=(*self.setup.added, path))
            self.real_roots = [*self.real_roots, path]

    async def _path(self) -> "PromptPath":
        if not self._prompt_path:
            await import_in_thread("bridge.session.assembly")
            from bridge.session.assembly import assemble

            if not self._prompt_path:
                self._prompt_path = assemble(self)
        return self._prompt_path

    async def _disassemble(self, why: str) -> None:
        """End the jobs, the sandbox and the checkpoints. The next prompt makes them anew."""
        path, self._prompt_path = self._prompt_path, None
        if not path:
            return
        for job in path.worksite.jobs:
            if not job.ending:
                self.editor.notice(f"{job.title} was stopped, because {why}.")
        with anyio.CancelScope(shield=True):
            await path.worksite.aclose()

    async def _disassemble_at_the_end(self) -> None:
        try:
            await anyio.sleep_forever()
        finally:
            await self._disassemble("the session ended")

    async def _announce(self, is_new: bool) -> None:
        """Optional work: whatever goes wrong in it is reported, and the session goes on."""
        try:
            for pause in _ANNOUNCE_AFTER_S:
                await anyio.sleep(pause)
                await (await self._path()).commands.announce(repeat=True)
                if is_new and not self.turns.count:
                    self.agent.thread.show_usage(self.supervisor.latest, 0)
                is_new = False
        except Exception as error:
            self.editor.notice("The slash commands could not be listed.", str(as_bridge_error(error)))
