"""What one server offers, as tools for the model and as slash commands."""

import json
from collections.abc import Awaitable, Callable, Iterator
from functools import partial
from typing import Any

import mcp_types as types
from mcp import Client

from bridge.errors import BridgeError
from bridge.markdown import one_line
from bridge.mcp.catalog import all_pages
from bridge.mcp.connection import Connection, RequestFailed
from bridge.mcp.content import parts_of
from bridge.mcp.host import McpPrompt
from bridge.mcp.names import tool_name
from bridge.prompt.templates import split_words
from bridge.rpi.content import Part, cut_to_bytes
from bridge.tools.external import ExternalTool, Progress
from bridge.tools.tool import Arguments, ToolOutput, object_schema

ClientCall = Callable[[Client, Arguments, Progress], Awaitable[ToolOutput]]

_MAX_DESCRIPTION_BYTES = 8192
_MAX_PROGRESS_CHARS = 2000
_MAX_MENU_CHARS = 200
_TEXT = {"type": "string"}
_URI = object_schema({"uri": _TEXT})
_TEXTS = {"type": "object", "additionalProperties": _TEXT}


def tools_of(connection: Connection, prefix: str) -> list[ExternalTool]:
    def external(
        name: str, about: str, schema: dict[str, Any], work: ClientCall, clashes: bool = False
    ) -> ExternalTool:
        async def run(arguments: Arguments, progress: Progress) -> ToolOutput:
            try:
                return await connection.use(lambda client: work(client, arguments, progress))
            except RequestFailed as error:
                return ToolOutput([str(error)], failed=True)

        description = cut_to_bytes(about, _MAX_DESCRIPTION_BYTES)
        return ExternalTool(
            tool_name(prefix, name, clashes=clashes), description, schema, run, f"{connection.name}: {name}"
        )

    own = {tool.name: tool for tool in connection.catalog.tools}
    tools = [
        external(name, tool.description or tool.title or name, tool.input_schema, partial(_call, name))
        for name, tool in own.items()
    ]
    for name, about, schema, work in _added_tools(connection):
        about = f"{about} of the MCP server {connection.name}."
        tools.append(external(name, about, schema, partial(_if_complete, schema, work), clashes=name in own))
    return tools


async def _if_complete(
    schema: dict[str, Any], work: ClientCall, client: Client, arguments: Arguments, progress: Progress
) -> ToolOutput:
    """rpi checks the arguments of a direct call, but not those of one that comes through `mcp__call_tool`."""
    if missing := [name for name in schema.get("required", ()) if name not in arguments]:
        return ToolOutput([f"The call did not run, because it lacks {' and '.join(missing)}."], failed=True)
    return await work(client, arguments, progress)


async def _call(name: str, client: Client, arguments: Arguments, report: Progress) -> ToolOutput:
    async def on_progress(progress: float, total: float | None, message: str | None) -> None:
        count = f"{_number(progress)}/{_number(total)}" if total else _number(progress)
        report(f"{count} {message[:_MAX_PROGRESS_CHARS]}" if message else count)

    result = await client.call_tool(name, arguments, progress_callback=on_progress)
    return ToolOutput(parts_of(result.content), failed=result.is_error)


def _number(value: float) -> str:
    return f"{round(value, 3):.15g}"  # A count of bytes keeps all its digits.


def _added_tools(connection: Connection) -> Iterator[tuple[str, str, dict[str, Any], ClientCall]]:
    """The name, description, schema and work of the tools through which the model reaches resources and prompts."""

    async def subscribe(wanted: bool, client: Client, arguments: Arguments, progress: Progress) -> ToolOutput:
        await connection.catalog.subscribe(client, arguments["uri"], wanted=wanted)
        return ToolOutput(["You will get a note when it changes." if wanted else "Unsubscribed."])

    offers, nothing = connection.catalog.capabilities, object_schema({})
    if offers.resources:
        yield "list_resources", "List the resources", nothing, partial(_list, "resources")
        yield "list_resource_templates", "List the resource templates", nothing, partial(_list, "resource_templates")
        yield "read_resource", "Read a resource", _URI, _read_resource
        if offers.resources.subscribe:
            yield "subscribe_resource", "Hear of changes to a resource", _URI, partial(subscribe, True)
            yield "unsubscribe_resource", "Stop hearing of changes to a resource", _URI, partial(subscribe, False)
    if offers.prompts:
        yield "list_prompts", "List the prompts", nothing, partial(_list, "prompts")
        yield "get_prompt", "Get a prompt", object_schema({"name": _TEXT}, {"arguments": _TEXTS}), _get_prompt
    if offers.completions:
        kind = {"type": "string", "enum": ["ref/prompt", "ref/resource"]}
        reference = object_schema({"type": kind}, {"name": _TEXT, "uri": _TEXT})
        schema = object_schema({"ref": reference, "argument": object_schema({"name": _TEXT, "value": _TEXT})})
        yield "complete", "Complete an argument of a prompt or a resource template", schema, _complete


def _as_json(value: Any) -> str:
    return json.dumps(value.model_dump(by_alias=True, mode="json", exclude_none=True), ensure_ascii=False)


async def _list(member: str, client: Client, arguments: Arguments, progress: Progress) -> ToolOutput:
    items = await all_pages(getattr(client, f"list_{member}"), member)
    return ToolOutput(["\n".join(map(_as_json, items)) or "There are none."])


async def _read_resource(client: Client, arguments: Arguments, progress: Progress) -> ToolOutput:
    return ToolOutput(parts_of((await client.read_resource(arguments["uri"])).contents))


async def _get_prompt(client: Client, arguments: Arguments, progress: Progress) -> ToolOutput:
    messages = (await client.get_prompt(arguments["name"], arguments.get("arguments"))).messages
    is_dialogue = any(message.role != "user" for message in messages)
    parts: list[Part] = []
    for message in messages:
        if is_dialogue:
            parts.append(f"[{message.role}]")
        parts += parts_of([message.content])
    return ToolOutput(parts)


async def _complete(client: Client, arguments: Arguments, progress: Progress) -> ToolOutput:
    kind = types.PromptReference if arguments["ref"]["type"] == "ref/prompt" else types.ResourceTemplateReference
    return ToolOutput(
        [_as_json((await client.complete(kind.model_validate(arguments["ref"]), arguments["argument"])).completion)]
    )


def prompts_of(connection: Connection, prefix: str) -> list[McpPrompt]:
    return [_as_command(connection, tool_name(prefix, prompt.name), prompt) for prompt in connection.catalog.prompts]


def _as_command(connection: Connection, command: str, prompt: types.Prompt) -> McpPrompt:
    expected = prompt.arguments or []
    hint = " ".join(each.name if each.required else f"[{each.name}]" for each in expected)

    async def expand(text: str) -> list[Part]:
        words = split_words(text)
        values = {each.name: word for each, word in zip(expected, words, strict=False)}
        if 0 < len(expected) < len(words):
            values[expected[-1].name] = _text_after(words[: len(expected) - 1], text)
        if any(each.required and each.name not in values for each in expected):
            raise BridgeError("invalid_params", f"An argument is missing. Use: /{command} {hint}")
        request = {"name": prompt.name, "arguments": values}
        try:
            output = await connection.use(lambda client: _get_prompt(client, request, lambda text: None))
        except RequestFailed as error:
            raise BridgeError("command_failed", str(error), server=connection.name) from None
        return [*output.parts, text] if text and not expected else output.parts

    about = one_line(prompt.description or prompt.title or prompt.name, _MAX_MENU_CHARS)
    return McpPrompt(command, f"{about} ({connection.name})", hint, expand)


def _text_after(first_words: list[str], text: str) -> str:
    """The rest as it was typed, because it may be pasted code, whose lines, indentation and quotes matter."""
    # A word that was in quotes may be empty or hold spaces, so count its pieces with the quotes back in place.
    pieces = sum(len(f'"{word}"'.split()) for word in first_words)
    return text.split(maxsplit=pieces)[-1]
