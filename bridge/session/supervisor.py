"""The one rpi that serves a session: starting it, checking its plugin, replacing it, and giving it up."""

import os
from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import AsyncExitStack, asynccontextmanager, suppress
from pathlib import Path

import anyio
from anyio.abc import TaskGroup, TaskStatus
from anyio.to_thread import run_sync
from msgspec import Struct

from bridge.config import Config
from bridge.permissions.trust import Trust
from bridge.rpi import errors
from bridge.rpi.client import RpiClient, launch
from bridge.rpi.command_line import Start
from bridge.rpi.plugin_channel import PluginOffer
from bridge.rpi.plugin_library import install_plugin, missing_plugin
from bridge.session.setup import Setup, tools_for
from bridge.store import handover
from bridge.store.folder import SessionFolder


class _Wanted(Struct, frozen=True):
    """What rpi reads only as it starts."""

    start: Start
    is_held_back: bool
    models_changed: int  # When `models.json` last was.

    def is_met_by(self, running: "_Wanted | None") -> bool:
        """An edited `AGENTS.md` is no reason to restart: rpi's terminal also reads it only once."""
        return (
            running is not None
            and running.start.trusted == self.start.trusted
            and running.start.prompt == self.start.prompt
            and running.is_held_back == self.is_held_back
            and running.models_changed == self.models_changed
        )


class Supervisor:
    """Owns the session's rpi process, and this bridge's hold on the session."""

    latest: RpiClient  # It may have ended, but what it offered is still known.

    def __init__(
        self,
        config: Config,
        folder: SessionFolder,
        trust: Trust,
        tasks: TaskGroup,
        *,
        setup: Callable[[], Setup],
        standing_note: Callable[[], str],
        notice_once: Callable[[str], None],
        may_lack_plugin: Callable[[], bool],
        on_wanted_elsewhere: Callable[[], Awaitable[bool]],
        on_taken_back: Callable[[bool], Awaitable[None]],
    ) -> None:
        """`on_taken_back` is told whether the conversation went on in the other bridge."""
        self._config = config
        self._folder = folder
        self._trust = trust
        self._tasks = tasks
        self._setup = setup
        self._standing_note = standing_note
        self._notice_once = notice_once
        self._may_lack_plugin = may_lack_plugin
        self._on_wanted_elsewhere = on_wanted_elsewhere
        self._on_taken_back = on_taken_back
        self._changing = anyio.Lock(fast_acquire=True)
        self._stopped: anyio.Event | None = None
        self._started_for: _Wanted | None = None
        self._is_offered = False
        self.given_up = False

    @property
    def is_alive(self) -> bool:
        return self._stopped is not None and not self.latest.process.gone

    def retire(self) -> None:
        """Replace rpi before the next prompt. It reads credentials only as it starts."""
        self._started_for = None

    async def running(self, *, up_to_date: bool = False, model_key: str | None = None) -> RpiClient:
        """`up_to_date` also replaces an rpi that would be started differently now, or whose plugin has gone.

        `model_key` is for `RpiClient.inspect`, should an rpi have to be started.
        """
        async with self._changing:
            is_alive = self.is_alive
            if is_alive and not up_to_date:
                return self.latest
            wanted = await run_sync(self._wanted)
            if wanted.start.remark:
                self._notice_once(wanted.start.remark)
            if is_alive and wanted.is_met_by(self._started_for) and await self._is_still_guarded():
                return self.latest
            await self._stop()
            if self.given_up:
                await self._take_back(wanted)
            else:
                await self._tasks.start(self._run, wanted, model_key)
            if not self._is_offered:
                self._is_offered = True
                self._tasks.start_soon(self._offer)
            return self.latest

    async def give_up(self) -> None:
        """Leave the session to another bridge. The next call of `running` takes it back."""
        async with self._changing:
            await self._stop()
            self._folder.close()
            self.given_up = True

    async def _take_back(self, wanted: _Wanted) -> None:
        last_entry = self.latest.state.leaf_id
        await handover.claim(self._config.session_dir, self._folder.id)
        await self._tasks.start(self._run, wanted, None)
        with anyio.CancelScope(shield=True):  # rpi runs now, so no later call would come here.
            self.given_up = False
            await self._folder.reload()
            await self._on_taken_back(self.latest.state.leaf_id != last_entry)

    def _wanted(self) -> _Wanted:
        trust, models_changed = self._trust, 0
        with suppress(OSError):
            models_changed = os.stat(self._config.agent_dir / "models.json").st_mtime_ns
        start = trust.project.start(self._setup().full_system_prompt, trusted=trust.is_given)
        return _Wanted(start, trust.project.is_held_back, models_changed)

    async def _is_still_guarded(self) -> bool:
        """An extension can make rpi load its extensions again."""
        with suppress(errors.RpiError):
            await self.latest.read_commands()
            is_loaded = self.latest.has_plugin or self._may_lack_plugin()
            return is_loaded and not self.latest.process.plugin.has_closed
        return False

    async def _stop(self) -> None:
        if self._stopped:
            self.latest.process.give_up(errors.Unavailable("rpi was restarted."))
            await self._stopped.wait()
            self._stopped = None

    async def _offer(self) -> None:
        await handover.offer(self._folder.path, self._on_wanted_elsewhere)
        self._is_offered = False

    async def _run(self, wanted: _Wanted, model_key: str | None, *, task_status: TaskStatus[None]) -> None:
        stopped = anyio.Event()
        folder, cwd = self._folder, Path(self._setup().cwd)
        offer = PluginOffer(tools_for(self._trust.project.settings), self._standing_note)
        try:
            async with open_rpi(self._config, cwd, wanted.start, folder.path, folder.prepare_start, offer) as rpi:
                self._folder.started()
                await rpi.inspect(model_key)
                if not rpi.has_plugin and not self._may_lack_plugin():
                    raise missing_plugin(self._config)
                self.latest, self._stopped, self._started_for = rpi, stopped, wanted
                task_status.started()
                await rpi.process.ended.wait()
        finally:
            stopped.set()


@asynccontextmanager
async def open_rpi(
    config: Config, cwd: Path, start: Start, scratch: Path, prepare: Callable[[], list[str]], offer: PluginOffer
) -> AsyncIterator[RpiClient]:
    """With our plugin. `prepare` runs in a thread and gives more flags. `scratch` takes the system prompt's texts."""
    args = await run_sync(lambda: [*prepare(), *install_plugin(config.session_dir)])
    async with AsyncExitStack() as stack:
        async with start.arguments(scratch) as project_args:
            args += project_args
            try:
                rpi = await stack.enter_async_context(launch(config, cwd, args, offer))
            except errors.Exited as exit:
                if "Unsupported durable journal" not in exit.stderr:  # From rpi 0.22 on, of an old extension's.
                    raise
                rpi = await stack.enter_async_context(launch(config, cwd, ["--no-native-durable", *args], offer))
        yield rpi
