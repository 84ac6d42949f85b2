"""rpi's commands, typed."""

from collections.abc import AsyncIterator, Awaitable, Callable, Sequence
from contextlib import asynccontextmanager, suppress
from pathlib import Path
from typing import Any, Literal, TypeVar

import anyio
import anyio.to_thread
from anyio.lowlevel import checkpoint
from msgspec import DecodeError, Raw, json

from bridge.config import Config
from bridge.errors import BridgeError
from bridge.host.tasks import together
from bridge.jsonrpc.framing import read_as
from bridge.rpi import errors, events, messages
from bridge.rpi.command_line import rpi_arguments
from bridge.rpi.content import Part, as_blocks
from bridge.rpi.locate import find_rpi
from bridge.rpi.messages import Message, Model, Page, RpiState
from bridge.rpi.plugin_channel import MARKER, PluginChannel, PluginOffer
from bridge.rpi.process import RpiProcess, open_process
from bridge.rpi_flags import has_flag

T = TypeVar("T")
TakeMessages = Callable[[list[Message]], Awaitable[None]]

COMMAND_DEADLINE_S = 30
_BUSY_RETRY_S = (0.002, 0.005, 0.02, 0.05, 0.2, 0.5, 1)
_WINDOW = 100  # The most messages that rpi gives at once.
_ALL = 2**31


class RpiClient:
    """Owns what we know of one rpi process: what it offers, and what it has been told. A new one starts afresh."""

    def __init__(self, process: RpiProcess) -> None:
        self.process = process
        self.has_plugin = False
        self.was_queue_emptied = False
        self.commands: list[messages.RpiCommand] = []
        self.models: list[Model] = []
        self.tool_names: list[str] = []  # Its built-in tools and those of extensions, ours included.
        self.state = RpiState()
        self.levels: list[str] = []
        self._external_tools: list[dict[str, object]] | None = []

    @property
    def ready(self) -> messages.Ready:
        return self.process.ready

    @property
    def model(self) -> Model:
        current = Model(self.state.model_id, self.state.provider)
        return next((model for model in self.models if model.key == current.key), current)

    @property
    def why_no_pictures(self) -> str | None:
        return None if "image" in self.model.input else f"{self.model.key} takes only text"

    async def inspect(self, model_key: str | None = None) -> None:
        """`model_key` names a model to choose at once. The caller must then choose a thinking level too.

        rpi goes through the whole history to report its state, so that is left unasked if it has this model.
        """

        async def read_models() -> None:
            self.models = (await self._ask("get_available_models", messages.Models)).models

        async def read_tools() -> None:
            self.tool_names = (await self._ask("get_available_tools", messages.Tools)).tools

        async def read_choices() -> None:
            await together(self._read_levels, self.read_state)

        async def choose() -> None:
            await read_models()
            model = next((model for model in self.models if model.key == model_key), None)
            await (self.choose_model(model) if model else read_choices())

        await together(self.read_commands, read_tools, *([choose] if model_key else [read_models, read_choices]))

    async def read_commands(self) -> None:
        commands = (await self._ask("get_commands", messages.RpiCommands)).commands
        self.has_plugin = any(command.name == MARKER for command in commands)
        self.commands = [command for command in commands if command.name != MARKER]

    async def read_state(self) -> RpiState:
        self.state = await self._ask("get_state", RpiState)
        return self.state

    async def credentials(self) -> list[messages.Credential]:
        return (await self._ask("get_auth_status", messages.Credentials)).providers

    async def choose_model(self, model: Model) -> None:
        if model.key != self.model.key:
            await self._when_idle("set_model", provider=model.provider, modelId=model.id)
            self.state.provider, self.state.model_id, self.levels = model.provider, model.id, []
        if not self.levels:
            await self._read_levels()

    async def _read_levels(self) -> None:
        self.levels = (await self._ask("get_available_thinking_levels", messages.Levels)).levels

    async def choose_thinking_level(self, level: str) -> None:
        if level != self.state.thinking_level:
            await self._do("set_thinking_level", level=level)
            self.state.thinking_level = level

    async def offer_external_tools(self, definitions: list[dict[str, object]]) -> None:
        """Replaces the whole set. Raises `Refused` if rpi cannot take one of them, without saying which."""
        if definitions != self._external_tools:
            self._external_tools = None  # Unknown, should we be cancelled before rpi answers.
            await self._when_idle("configure_external_tools", tools=definitions)
            self._external_tools = definitions

    # Runs. `Run` is the only caller of these.

    async def start_run(self, command: Literal["prompt", "compact"], fields: dict[str, object]) -> None:
        await self._when_idle(command, **fields)

    async def execute_command(self, name: str, arguments: str) -> Any:
        """It has no deadline, since the command may be waiting for the user."""
        return json.decode(await self.process.request("execute_command", {"command": name, "args": arguments}, None))

    async def abort(self) -> None:
        with suppress(errors.Refused):  # rpi 0.16 says so when there is no run to abort.
            await self._do("abort")

    async def queue_message(self, text: str, deliver_as: Literal["steer", "nextTurn"]) -> str:
        return (await self._ask("queue_message", messages.Queued, message=text, deliverAs=deliver_as)).entry_id

    async def empty_queue(self) -> list[str]:
        """Gives the ids of what was left. One by one, because `clear_queue` keeps what waits for the next prompt."""
        left = [item.entry_id for item in (await self._ask("get_queue", messages.Queue)).items]
        for entry_id in left:
            await self.cancel_queued(entry_id)
        self.was_queue_emptied = True
        return left

    async def cancel_queued(self, entry_id: str) -> bool:
        """False if it was too late."""
        with suppress(errors.Refused):
            return (await self._ask("cancel_queued", messages.Unqueued, entryId=entry_id)).outcome == "cancelled"
        return False

    # Answers to rpi's requests. Those that go over RPC raise `TooLong`.

    def answer_dialog(self, dialog: events.Dialog, answer: object) -> None:
        self.process.tell("ui_dialog_response", requestId=dialog.request_id, answer=answer)

    def release(self, call: events.HeldCall) -> None:
        self.process.plugin.answer(call.request_id, {"allow": True})

    def give_result(self, call: events.PluginCall | events.ExternalCall, parts: list[Part], details: object) -> None:
        if isinstance(call, events.PluginCall):
            self.process.plugin.answer(call.request_id, {"content": as_blocks(parts), "details": details})
        else:
            result = {"content": as_blocks(parts)}
            self.process.tell("external_tool_response", requestId=call.request_id, result=result)

    def give_error(self, call: events.PluginCall | events.ExternalCall, words: str) -> None:
        if isinstance(call, events.PluginCall):
            self.process.plugin.fail(call.request_id, words)
        else:
            self.process.tell("external_tool_response", requestId=call.request_id, error=words)

    # The history.

    async def latest_messages(self, count: int = _ALL) -> list[Message]:
        return (await self._ask("get_messages", Page, limit=count)).messages()

    async def read_history(self, first_id: str, take: TakeMessages) -> None:
        """Oldest first, a window at a time: rpi makes those three times as fast, and the next while `take` works.

        `first_id` is the first message in the transcript. A conversation that was rewound past it is read in one piece.
        """

        async def take_after_asking(page: Page) -> None:
            await checkpoint()  # Lets the request for the next window go out first.
            await take(page.messages())

        page = None
        with suppress(errors.Refused):
            page = await self._ask("get_message_window", Page, anchorId=first_id, limit=_WINDOW)
        if page is None or page.has_more_before:
            page = await self._ask("get_messages", Page, limit=_ALL)
        while page.has_more_after:
            async with anyio.create_task_group() as tasks:
                tasks.start_soon(take_after_asking, page)
                after = {"afterId": page.last_id, "leafId": page.leaf_id}
                page = await self._ask("get_message_window", Page, limit=_WINDOW, **after)
        await take(page.messages())

    async def entry_before(self, prompt_id: str) -> str | None:
        """The entry that came before this prompt, if any did. A cursor is the id of a prompt."""
        before = None
        for message in await self.latest_messages():
            if message.entry_id == prompt_id and message.role == "user":
                return before
            before = message.entry_id
        raise BridgeError(
            "invalid_params", f"This session has no cursor {prompt_id[:80]!r}. Use one from a cursor_update."
        )

    async def go_to(self, entry_id: str | None) -> None:
        """Make that entry the conversation's last. With None the conversation is empty. Nothing is erased."""
        moved = read_as(messages.Navigated, await self._when_idle("navigate", targetId=entry_id))
        if moved.leaf_id != entry_id:
            raise errors.Refused(f"rpi could not go back in the conversation: {moved.error or moved.outcome}")

    async def _ask(self, command: str, shape: type[T], /, **fields: object) -> T:
        try:
            return read_as(shape, await self._do(command, **fields))
        except DecodeError as error:
            raise errors.Refused(f"rpi's answer to {command} is not one that we know: {error}") from None

    async def _do(self, command: str, /, **fields: object) -> Raw:
        return await self.process.request(command, fields, COMMAND_DEADLINE_S)

    async def _when_idle(self, command: str, /, **fields: object) -> Raw:
        """For a moment after a run has settled, rpi still refuses the commands that need it idle."""
        for pause in _BUSY_RETRY_S:
            try:
                return await self._do(command, **fields)
            except errors.Refused as refusal:
                if not str(refusal).endswith((" is active", " is already active")):
                    raise
            await anyio.sleep(pause)
        return await self._do(command, **fields)


@asynccontextmanager
async def launch(
    config: Config, cwd: Path, args: Sequence[str], offer: PluginOffer | None = None
) -> AsyncIterator[RpiClient]:
    """`offer` counts only if `args` load the plugin."""
    found = await anyio.to_thread.run_sync(find_rpi, config)
    # `--verbose` makes rpi say how many extensions it has loaded.
    argv = [*found.command, *rpi_arguments(config, ["--verbose", *args])]
    # Ours is the only gate: with the published one switched on too, each question would come twice.
    env = {name: value for name, value in config.env.items() if name != "RPI_PERMISSION_GATE"}
    plugin = PluginChannel(offer or PluginOffer(), default_system_prompt=not has_flag(argv, "--system-prompt"))
    async with open_process(argv, cwd, env, plugin) as process:
        yield RpiClient(process)
