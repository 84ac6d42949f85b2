"""Tools that rpi cannot take stay reachable, through one tool that finds them and one that calls them."""

from collections.abc import Container

from msgspec.json import encode

from bridge.mcp.schemas import is_plain
from bridge.rpi.tool_names import MCP_CALL, MCP_SEARCH, as_object, text_argument
from bridge.tools.external import ExternalTool, Progress
from bridge.tools.tool import Arguments, ToolOutput, object_schema

_MAX_TOOLS = 128  # OpenAI refuses a request with more, whoever the tools belong to.
_MAX_DEFINITION_BYTES = 240 * 1024  # rpi takes 256 KiB; the rest is for the two tools below.
_MATCHES = 8


def within_limits(
    ours: list[ExternalTool], offered: list[ExternalTool], unfit: Container[dict[str, object]], own_count: int
) -> list[ExternalTool]:
    """The external tools to give rpi. `unfit` holds the definitions that rpi has refused.

    `own_count` is how many other tools the model gets, which are rpi's own and its extensions'.
    """
    places = _MAX_TOOLS - own_count - len(ours)
    direct, rest = _divide(offered, unfit, places)
    if not rest:
        return ours + direct
    direct, rest = _divide(offered, unfit, places - 2)  # Searching and calling take a place each.
    return ours + direct + _search_and_call(rest)


def _divide(
    offered: list[ExternalTool], unfit: Container[dict[str, object]], places: int
) -> tuple[list[ExternalTool], list[ExternalTool]]:
    """The tools that the model gets directly, and the rest."""
    direct: list[ExternalTool] = []
    rest, room = [], _MAX_DEFINITION_BYTES
    for tool in offered:
        may_be_direct = len(direct) < places and is_plain(tool.input_schema) and tool.definition not in unfit
        if may_be_direct and (size := len(encode(tool.definition))) <= room:
            direct.append(tool)
            room -= size
        else:
            rest.append(tool)
    return direct, rest


def _search_and_call(tools: list[ExternalTool]) -> list[ExternalTool]:
    by_name = {tool.name: tool for tool in tools}

    async def search(arguments: Arguments, progress: Progress) -> ToolOutput:
        words = text_argument(arguments, "query").lower().split()

        def score(tool: ExternalTool) -> int:
            name, description = tool.name.lower(), tool.description.lower()
            return 3 * sum(word in name for word in words) + sum(word in description for word in words)

        found = sorted(filter(score, tools), key=score, reverse=True)[:_MATCHES]
        if not found:
            return ToolOutput([f"Nothing matches. The tools are: {', '.join(by_name)}"])
        return ToolOutput([encode(tool.definition).decode() for tool in found])

    async def call(arguments: Arguments, progress: Progress) -> ToolOutput:
        if not (tool := by_name.get(text_argument(arguments, "name"))):
            return ToolOutput([f"That is not one of the tools that {MCP_SEARCH} finds."], failed=True)
        return await tool.run(as_object(arguments.get("arguments")), progress)

    examples = ", ".join(list(by_name)[:40])
    return [
        ExternalTool(
            MCP_SEARCH,
            f"Find MCP tools that are not in your list, and their input schemas. There are {len(tools)}, such as: "
            f"{examples}. Call one with {MCP_CALL}.",
            object_schema({"query": {"type": "string", "description": "Words of its name or purpose"}}),
            search,
        ),
        ExternalTool(
            MCP_CALL,
            f"Call a tool that {MCP_SEARCH} found.",
            object_schema({"name": {"type": "string"}}, {"arguments": {"type": "object"}}),
            call,
        ),
    ]
