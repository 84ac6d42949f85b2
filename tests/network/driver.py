"""Uses `bridge.network` as a session does, in a process that a test can put on its own machine, and can kill.

It takes orders and tells what happens, each as a line of JSON.
"""

import json
import os
import platform
import shutil
import socket
import subprocess
import sys
import tempfile
from pathlib import Path

import anyio

from bridge.host.bash import nameless_file
from bridge.host.tasks import Signal, background
from bridge.importing import import_in_thread
from bridge.network.destinations import Unreached, parse_destination
from bridge.network.doors import NamespaceNetwork
from bridge.network.namespace import Namespace
from bridge.sandbox.seccomp import seccomp_filter


def tell(kind, *what):
    print(json.dumps([kind, *what]), flush=True)


class Driver:
    def __init__(self, tasks, folder):
        self.policy = {"allowed": [], "held": [], "reserved": [], "vetoed": []}
        self.changed, self.running, self.kept = Signal(), {}, []
        self.namespace = Namespace(shutil.which("bwrap"), folder)
        self.network = NamespaceNetwork(tasks, self, os.environ, self.namespace)

    async def judge(self, to, command=None):
        tell("judged", str(to), command)
        try:
            await self.changed.until(lambda: to.host not in self.policy["held"])
        except anyio.get_cancelled_exc_class():
            tell("withdrawn", str(to))
            raise
        return None if {"*", to.host, str(to)} & {*self.policy["allowed"]} else "the user said no"

    def is_reserved(self, port):
        return port in self.policy["reserved"]

    def may_open(self, port, command):
        return port not in self.policy["vetoed"]

    def report(self, event, command):
        if isinstance(event, Unreached):
            tell("unreached", str(event), command)
        else:
            tell("port", event.port, event.state, command)

    async def set(self, name, policy):
        self.policy |= policy
        self.changed.fire()
        await self.network.refresh()

    async def run(self, name, script, granted):
        variables = await self.network.begin(name, [parse_destination(each) for each in granted])
        here, mounts = (
            os.getcwd(),
            (word for at, file in self.namespace.mounts.items() for word in ("--ro-bind", file, at)),
        )
        with nameless_file(seccomp_filter(platform.machine())) as seccomp, tempfile.TemporaryFile() as output:
            argv = ["nsenter", *self.namespace.nsenter_options, "bwrap", "--unshare-user", "--unshare-pid"]
            argv += [
                "--die-with-parent",
                "--cap-drop",
                "ALL",
                "--seccomp",
                str(seccomp.fileno()),
                "--ro-bind",
                "/",
                "/",
            ]
            argv += ["--dev", "/dev", "--proc", "/proc", "--bind", here, here, *mounts, "bash", "-c", script]
            env = {key: value for key, value in os.environ.items() if not key.lower().endswith("_proxy")} | variables
            pipes = {"stdin": subprocess.DEVNULL, "stdout": output, "stderr": output, "pass_fds": [seccomp.fileno()]}
            self.running[name] = await anyio.open_process(argv, env=env, **pipes)
            status = await self.running[name].wait()
            self.network.end(name)
            output.seek(0)
            return status, output.read().decode(errors="replace")

    async def kill(self, name, command):
        self.running[command].kill()

    async def listen(self, name, port):
        self.kept.append(socket.create_server(("127.0.0.1", port)))

    async def fetch(self, name, url):
        await import_in_thread("bridge.network.fetch")
        from bridge.network.fetch import FetchError, fetch

        try:
            return (await fetch(url, self.judge, os.environ, self.is_reserved)).text
        except (FetchError, Unreached) as error:
            return str(error)


async def main():
    async def obey(order, name, *arguments):
        tell("done", name, await getattr(driver, order)(name, *arguments))

    async with background() as tasks:
        driver = Driver(tasks, Path(sys.argv[1]))
        async for line in anyio.wrap_file(sys.stdin):
            tasks.start_soon(obey, *json.loads(line))
    driver.namespace.close()


if __name__ == "__main__":
    anyio.run(main)
