"""A hub in the test's own process, with a host that notes what it is told."""

import re
from contextlib import asynccontextmanager

import anyio
import anyio.to_thread

from bridge.host.tasks import background
from bridge.mcp.hub import Hub
from bridge.mcp.servers import read_servers
from tests.support.mcp_loopback import browse


def link_in(text):
    found = re.search(r"<(http://[^>]+)>", text)
    return found and found[1]


class Host:
    elicitation_modes = frozenset()

    def __init__(self, folder, entries, environment=None):
        self.roots, self.environment, self.token_folder = [folder], environment or {}, folder / "tokens"
        self.reports, self.progress = [], []
        self.report = self.reports.append
        self.hub = Hub(read_servers(entries), self)

    def offers_changed(self):
        pass

    def tell_model(self, note):
        pass

    @property
    def tools(self):
        return {tool.name.split("__", 2)[2]: tool for tool in self.hub.tools}

    async def call(self, tool="t", /, **arguments):
        output = await self.tools[tool].run(arguments, self.progress.append)
        return ("failed: " if output.failed else "") + "\n".join(map(str, output.parts))

    async def command(self, arguments=""):
        """Runs `/mcp`, and follows any link that it gives."""
        said = []
        async with background() as tasks:

            def say(text):
                said.append(text)
                if link := link_in(text):
                    tasks.start_soon(anyio.to_thread.run_sync, browse, link)

            await self.hub.command(arguments, say)
        return "".join(said)


@asynccontextmanager
async def hosting(folder, *entries, environment=None):
    host = Host(folder, list(entries), environment)
    async with background() as tasks:
        tasks.start_soon(host.hub.run)
        await host.hub.started()
        yield host
