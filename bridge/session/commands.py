"""The session's slash commands, from all their sources."""

from collections.abc import Awaitable, Callable
from dataclasses import dataclass
from functools import partial

import anyio.to_thread

from bridge.acp.updates import Command, CommandInput, Commands
from bridge.errors import BridgeError
from bridge.frozen import bundle
from bridge.markdown import one_line
from bridge.prompt.templates import expand_skill, expand_template
from bridge.rpi.content import Part
from bridge.rpi.resources import Resource, find_skills, find_templates
from bridge.session.agent import Agent
from bridge.session.builtin_commands import BUILT_IN
from bridge.session.context import Context
from bridge.session.extension_commands import run_extension_command
from bridge.session.mcp_link import McpLink
from bridge.session.trust import project_and_trust
from bridge.session.turn import Turn


@dataclass(frozen=True)
class SlashCommand:
    description: str
    hint: str
    # Gives the prompt that it stands for, or None if it has done all that there is to do.
    run: Callable[[Turn, str], Awaitable[list[Part] | None]]


def _from_file(resource: Resource, expand: Callable[[str], str], hint: str) -> SlashCommand:
    async def run(turn: Turn, arguments: str) -> list[Part]:
        if resource.problem or not resource.body:
            raise BridgeError("command_failed", resource.problem or f"{resource.path} is empty. Write a prompt in it.")
        return [expand(arguments)]

    about = resource.problem or resource.description or resource.body.partition("\n")[0]
    return SlashCommand(about, resource.argument_hint or hint, run)


def _file_commands(context: Context) -> dict[str, SlashCommand]:
    settings, trusted, found = context.settings(), project_and_trust(context)[1], {}
    with bundle.late_imports():
        for name, template in find_templates(settings, trusted=trusted).items():
            found[name] = _from_file(template, partial(expand_template, template.body), "arguments")
        for name, skill in find_skills(settings, trusted=trusted).items():
            expand = partial(expand_skill, name, str(skill.path), str(skill.path.parent), skill.body)
            found[f"skill:{name}"] = _from_file(skill, expand, "instructions")
    return found


class CommandList:
    def __init__(self, context: Context, mcp: McpLink) -> None:
        self._context = context
        self._mcp = mcp
        self._announced: Commands | None = None

    async def refresh(self, agent: Agent, *, repeat: bool = False) -> dict[str, SlashCommand]:
        """Look again, and tell the editor if the list has changed. Of two with one name, the earlier source wins."""
        context = self._context
        built_in = {
            name: SlashCommand(about, hint, partial(run, context)) for name, (about, hint, run) in BUILT_IN.items()
        }
        built_in["mcp"] = SlashCommand(
            "List MCP servers, or log in to one", "login NAME | logout NAME", lambda _, text: self._mcp.command(text)
        )
        extensions = {
            (name := command.name.lstrip("/")): SlashCommand(
                command.description or "", "arguments", partial(run_extension_command, context, name)
            )
            for command in agent.commands
        }
        try:
            files = await anyio.to_thread.run_sync(_file_commands, context, abandon_on_cancel=True)
        except bundle.RestartNeeded as error:
            context.voice.notice("Templates and skills cannot be read.", str(error))
            files = {}
        prompts = {
            prompt.name: SlashCommand(prompt.description, prompt.hint, partial(_without_turn, prompt.expand))
            for prompt in self._mcp.prompts
        }
        commands: dict[str, SlashCommand] = {}
        for source in (built_in, extensions, files, prompts):
            for name, command in source.items():
                commands.setdefault("-".join(name.split()), command)
        update = Commands(
            [
                Command(name, one_line(command.description, 200), CommandInput(command.hint) if command.hint else None)
                for name, command in commands.items()
            ]
        )
        if repeat or update != self._announced:
            self._announced = update
            context.editor.show([update])
        return commands


async def _without_turn(expand: Callable[[str], Awaitable[list[Part]]], turn: Turn, arguments: str) -> list[Part]:
    return await expand(arguments)
