"""Tools that rpi cannot take stay reachable, through one tool that finds them and one that calls them."""

from collections.abc import Container

from msgspec.json import encode

from bridge.mcp.schemas import is_plain
from bridge.rpi.tool_names import MCP_CALL, MCP_SEARCH, as_object, text_argument
from bridge.tools.external import ExternalTool, Progress, object_schema
from bridge.tools.tool import Arguments, ToolOutput

MAX_TOOLS = 128  # OpenAI refuses a request with more, whoever the tools belong to.
MAX_DEFINITION_BYTES = 240 * 1024  # rpi takes 256 KiB; the rest is for the two tools below.
_MATCHES = 8


def within_limits(
    ours: list[ExternalTool], offered: list[ExternalTool], unfit: Container[dict[str, object]], own_count: int
) -> list[ExternalTool]:
    """The external tools to give rpi. `unfit` holds the definitions that rpi has refused.

    `own_count` is how many other tools the model gets, which are rpi's own and its extensions'.
    """
    places = MAX_TOOLS - own_count - len(ours)
    direct, rest = _divide(offered, unfit, places)
    if not rest:
        return ours + direct
    direct, rest = _divide(offered, unfit, places - 2)
    return ours + direct + _reaching(rest)


def _divide(
    offered: list[ExternalTool], unfit: Container[dict[str, object]], places: int
) -> tuple[list[ExternalTool], list[ExternalTool]]:
    direct: list[ExternalTool] = []
    rest, room = [], MAX_DEFINITION_BYTES
    for tool in offered:
        size = len(encode(tool.definition))
        if len(direct) < places and size <= room and is_plain(tool.input_schema) and tool.definition not in unfit:
            direct.append(tool)
            room -= size
        else:
            rest.append(tool)
    return direct, rest


def _reaching(tools: list[ExternalTool]) -> list[ExternalTool]:
    by_name = {tool.name: tool for tool in tools}

    async def search(arguments: Arguments, progress: Progress) -> ToolOutput:
        words = text_argument(arguments, "query").lower().split()

        def score(tool: ExternalTool) -> int:
            return sum(3 * (word in tool.name.lower()) + (word in tool.description.lower()) for word in words)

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
