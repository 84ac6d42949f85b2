"""MCP servers, described as an editor describes them."""

import json
import sys
from pathlib import Path

from tests.support import tools
from tests.support.home import write
from tests.support.model import call

SDK_SERVER = str(Path(__file__).with_name("mcp_server.py"))


def stdio(name, command, *args, **env):
    variables = [{"name": key, "value": value} for key, value in env.items()]
    return {"name": name, "command": str(command), "args": [*map(str, args)], "env": variables}


def sdk_server(name="sdk", **env):
    return stdio(name, sys.executable, "-P", SDK_SERVER, "stdio", **env)


def plain_server(home, schemas, name="plain", **env):
    listed = [{"name": tool, "description": f"About {tool}", "inputSchema": schema} for tool, schema in schemas.items()]
    return listing_server(home.root, listed, name, **env)


def npm_server(name, *args):
    script = tools.npm_package(f"@modelcontextprotocol/server-{name}") / "dist" / "index.js"
    return stdio(name, "node", tools.need(script), *args)


def listing_server(folder, listed, name="plain", **env):
    """The plain server, with its tools or its pages exactly as given."""
    file = write(folder / f"tools-{len(list(folder.glob('tools-*')))}.json", json.dumps(listed))
    return stdio(name, sys.executable, "-S", Path(__file__).with_name("mcp_plain_server.py"), file, **env)


def use(thread, model, tool, /, **arguments):
    """Has the model call a tool, and gives what it is told."""
    model.script(call(tool, **arguments), "done")
    assert thread.prompt("go") == "end_turn"
    return model.heard("tool")[-1]
