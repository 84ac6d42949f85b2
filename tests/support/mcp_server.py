"""An MCP server on the official SDK. Run as `mcp_server.py stdio`, or `mcp_server.py http|sse PORT [CERT KEY]`."""

import os
import sys
from pathlib import Path
from typing import Annotated

import anyio
import mcp_types as types
import uvicorn
from mcp import MCPError
from mcp.server.mcpserver import Context, Elicit, Image, ListRoots, MCPServer, Resolve, Sample
from pydantic import BaseModel

server = MCPServer("test", log_level="ERROR")


@server.tool(annotations=types.ToolAnnotations(read_only_hint=True))
def echo(text: str) -> str:
    """Says it back."""
    return f"echo: {text}"


@server.tool()
def whoami(ctx: Context) -> str:
    return f"{ctx.protocol_version} {os.environ.get('TOKEN') or (ctx.headers or {}).get('authorization')}"


@server.tool()
async def slow(seconds: float, log: str, ctx: Context) -> str:
    def note(word):
        with open(log, "a") as file:
            file.write(f"{word}\n")

    note("began")
    await ctx.report_progress(1, 2, "halfway")
    try:
        await anyio.sleep(seconds)
    except anyio.get_cancelled_exc_class():
        note("cancelled")
        raise
    return "slow result"


@server.tool()
def crash() -> str:
    print(f"dying with {os.environ.get('TOKEN')}", file=sys.stderr, flush=True)
    os._exit(3)


@server.tool(structured_output=False)
def picture(path: str):
    return Image(data=Path(path).read_bytes(), format="png")


@server.tool()
async def grow(ctx: Context) -> str:
    server.add_tool(echo, name="grown")
    await ctx.notify_tools_changed()
    await ctx.notify_resource_updated("note://one")
    await anyio.sleep(0.2)  # The two travel on another stream than the reply, and nothing acknowledges them.
    return "grew"


class Name(BaseModel):
    name: str


def ask_name() -> Elicit[Name]:
    return Elicit("Who?", Name)


def ask_model() -> Sample:
    message = types.SamplingMessage(role="user", content=types.TextContent(text="Write a haiku"))
    return Sample([message], max_tokens=50, system_prompt="You are a poet.")


def ask_roots() -> ListRoots:
    return ListRoots()


@server.tool()
def greet(who: Annotated[Name, Resolve(ask_name)]) -> str:
    return f"hello {who.name}"


@server.tool()
def haiku(reply: Annotated[types.CreateMessageResult, Resolve(ask_model)]) -> str:
    return f"{reply.model} wrote {reply.content.text}"


@server.tool()
def ending(reply: Annotated[types.CreateMessageResult, Resolve(ask_model)]) -> str:
    return f"{reply.stop_reason}: {reply.content.text}"


@server.tool()
def roots(listed: Annotated[types.ListRootsResult, Resolve(ask_roots)]) -> str:
    return " ".join(str(root.uri) for root in listed.roots)


@server.resource("note://one")
def note() -> str:
    return "the note"


@server.prompt()
def review(file: str, focus: str = "all") -> str:
    """Review a file."""
    if file == "missing":
        raise MCPError(types.INVALID_PARAMS, "![no](file) **here**")
    return f"Review {file} for {focus}"


if __name__ == "__main__":
    transport, *rest = sys.argv[1:]
    if transport == "stdio":
        server.run()
    else:
        app = server.sse_app() if transport == "sse" else server.streamable_http_app()
        tls = dict(zip(("ssl_certfile", "ssl_keyfile"), rest[1:], strict=False))
        uvicorn.run(app, host="127.0.0.1", port=int(rest[0]), log_level="error", **tls)
