"""A session's slash commands, from all their sources."""

from collections.abc import Awaitable, Callable, Mapping, Sequence
from functools import partial

from anyio.to_thread import run_sync

from bridge.commands.command import Runner, SlashCommand
from bridge.commands.extension import run_extension_command
from bridge.commands.file_commands import file_commands
from bridge.editor.protocol import CommandInfo, Editor
from bridge.frozen import bundle
from bridge.guidance.guide import Guide
from bridge.mcp.host import McpPrompt
from bridge.permissions.trust import Trust
from bridge.rpi.client import RpiClient
from bridge.rpi.content import Part
from bridge.rpi.failures import as_bridge_error


class Commands:
    """Owns the list that the editor has been told. Of two commands with one name, the earlier source wins."""

    def __init__(
        self,
        editor: Editor,
        built_in: Mapping[str, SlashCommand],
        trust: Trust,
        guide: Guide,
        *,
        rpi: Callable[[], RpiClient],
        mcp_prompts: Callable[[], Sequence[McpPrompt]],
        approval_wait_s: float,
    ) -> None:
        self._editor = editor
        self._built_in = built_in
        self._trust = trust
        self._guide = guide
        self._rpi = rpi
        self._mcp_prompts = mcp_prompts
        self._approval_wait_s = approval_wait_s
        self._announced: list[CommandInfo] = []

    async def find(self, name: str) -> SlashCommand | None:
        return (await self.announce()).get(name)

    async def announce(self, *, repeat: bool = False) -> dict[str, SlashCommand]:
        """Look again, and tell the editor if the list has changed. With `repeat`, tell it in any case."""
        commands: dict[str, SlashCommand] = {}
        for source in (self._built_in, self._of_extensions(), await self._of_files(), self._of_mcp_servers()):
            for name, command in source.items():
                commands.setdefault("-".join(name.split()), command)
        listed = [CommandInfo(name, command.description, command.hint) for name, command in commands.items()]
        if repeat or listed != self._announced:
            self._announced = listed
            self._editor.show_commands(listed)
        return commands

    def _of_extensions(self) -> dict[str, SlashCommand]:
        run = partial(run_extension_command, self._editor, self._approval_wait_s)
        return {
            (name := command.name.lstrip("/")): SlashCommand(
                command.description or "", "arguments", partial(run, name), is_turn=True
            )
            for command in self._rpi().commands
        }

    async def _of_files(self) -> dict[str, SlashCommand]:
        """Whatever goes wrong with these, the other commands still work."""
        find = partial(file_commands, self._trust.project.settings, self._trust.is_given, self._guide)
        try:
            return await run_sync(find, abandon_on_cancel=True)
        except Exception as error:
            cause = error if isinstance(error, bundle.RestartNeeded) else as_bridge_error(error)
            self._editor.notice_once(f"Templates and skills cannot be read: {cause}")
            return {}

    def _of_mcp_servers(self) -> dict[str, SlashCommand]:
        async def expand(prompt: Callable[[str], Awaitable[list[Part]]], runner: Runner, arguments: str) -> list[Part]:
            return await prompt(arguments)

        prompts = self._mcp_prompts()
        return {each.name: SlashCommand(each.description, each.hint, partial(expand, each.expand)) for each in prompts}
