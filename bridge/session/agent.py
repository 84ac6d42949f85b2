"""The one rpi that serves a session: starting it, checking its gate, and replacing it."""

from collections.abc import AsyncIterator
from contextlib import AsyncExitStack, asynccontextmanager
from dataclasses import dataclass, field
from pathlib import Path

import anyio
import anyio.to_thread
from anyio.abc import TaskGroup, TaskStatus

from bridge.config import Config
from bridge.errors import BridgeError
from bridge.rpi import errors, messages
from bridge.rpi.command_line import Start, launch
from bridge.rpi.gate_wire import MARKER
from bridge.rpi.plugin_library import gate_bytes, install_gate
from bridge.rpi.process import Rpi
from bridge.rpi_flags import has_flag
from bridge.session.context import Context
from bridge.session.trust import project_and_trust


@dataclass
class Agent:
    """A running rpi, what it offers, and what it has been told. A new process starts from nothing again."""

    rpi: Rpi
    gated: bool
    commands: list[messages.Command]
    models: list[messages.Model]
    own_tools: list[str]
    state: messages.State
    levels: list[str] = field(default_factory=list)
    editor_files: bool = False
    lent: list[dict[str, object]] = field(default_factory=list)
    queue_checked: bool = False

    @property
    def model(self) -> messages.Model:
        current = messages.Model(self.state.model_id, self.state.provider)
        return next((model for model in self.models if model.key == current.key), current)

    @property
    def why_no_pictures(self) -> str | None:
        return None if "image" in self.model.input else f"{self.model.key} takes only text"


def gate_args(config: Config) -> list[str]:
    gate = install_gate(config.session_dir)
    return [f"--extension={gate}"] if gate else []


def missing_gate(config: Config) -> BridgeError:
    if has_flag(config.rpi_args, "--no-extensions", "-ne"):
        remedy = "Remove --no-extensions"
    elif not gate_bytes():
        remedy = "This installation has no gate: install the bridge again"
    else:
        remedy = f"Check that {config.session_dir} allows programs to run and that rpi is a glibc build on Linux"
    return BridgeError(
        "extension_setup_error",
        f"rpi did not load the approval gate, so its tools would run unasked. {remedy}, or start with --bypass.",
    )


async def inspect(rpi: Rpi) -> Agent:
    commands = (await rpi.ask("get_commands", messages.Commands)).commands
    return Agent(
        rpi,
        gated=any(command.name == MARKER for command in commands),
        commands=[command for command in commands if command.name != MARKER],
        models=(await rpi.ask("get_available_models", messages.Models)).models,
        own_tools=(await rpi.ask("get_available_tools", messages.Tools)).tools,
        state=await rpi.ask("get_state", messages.State),
    )


class AgentKeeper:
    def __init__(self, context: Context, tasks: TaskGroup) -> None:
        self._context = context
        self._tasks = tasks
        self._changing = anyio.Lock(fast_acquire=True)
        self._stopped = anyio.Event()
        self._launched_for: object = None
        self.latest: Agent | None = None

    def retire(self) -> None:
        """Replace rpi before the next prompt. It reads credentials only as it starts."""
        self._launched_for = None

    async def running(self, *, up_to_date: bool = False) -> Agent:
        """`up_to_date` also replaces an rpi that was started with other trust or another system prompt."""
        async with self._changing:
            agent = self.latest
            if agent and not agent.rpi.gone and (not up_to_date or self._launched_for == await self._wanted()):
                return agent
            if agent:
                agent.rpi.give_up(errors.Unavailable("rpi was restarted."))
                await self._stopped.wait()
            self._stopped = anyio.Event()
            started: Agent = await self._tasks.start(self._keep, self._stopped)
            self.latest = started
            return started

    async def _wanted(self) -> Start:
        project, trusted = await anyio.to_thread.run_sync(project_and_trust, self._context)
        return project.start(self._context.setup.full_system_prompt, trusted=trusted)

    async def _keep(self, stopped: anyio.Event, *, task_status: TaskStatus[Agent]) -> None:
        context = self._context
        try:
            wanted = await self._wanted()
            async with self._launch(wanted) as rpi:
                agent = await inspect(rpi)
                if not agent.gated and not (context.config.bypass and context.mode == "bypass"):
                    raise missing_gate(context.config)
                context.store.started()
                self._launched_for = wanted
                task_status.started(agent)
                await rpi.ended.wait()
        finally:
            stopped.set()

    @asynccontextmanager
    async def _launch(self, start: Start) -> AsyncIterator[Rpi]:
        context, config = self._context, self._context.config
        args = [*await anyio.to_thread.run_sync(context.store.prepare_start), *gate_args(config)]
        cwd = Path(context.setup.cwd)
        async with AsyncExitStack() as stack:
            async with start.arguments(context.folder) as project_args:
                args += project_args
                try:
                    rpi = await stack.enter_async_context(launch(config, cwd, args))
                except errors.Exited as exit:
                    if "Unsupported durable journal" not in exit.stderr:  # From rpi 0.22 on, of an old extension's.
                        raise
                    rpi = await stack.enter_async_context(launch(config, cwd, ["--no-native-durable", *args]))
            yield rpi
