"""A client that does as little as it can while the clock runs, so that it favours no agent."""

import itertools
import json
import os
import subprocess
import sys
import tempfile
import time
from contextlib import contextmanager
from pathlib import Path
from statistics import median

from tests.support import tools
from tests.support.home import Home
from tests.support.model import Model, bash

TERMINALS = {"_meta": {"terminal_output": True}}
_LIBRARY = (
    "import anyio, bridge; from bridge.host.stdio import Input, Output\n"
    "async def main(): await bridge.run_acp(Input(0), Output(1))\n"
    "anyio.run(main)"
)


def interfaces():
    """The script and the library run from the source."""
    script, library = [sys.executable, "-P", "-m", "bridge"], [sys.executable, "-P", "-c", _LIBRARY]
    return {"executable": tools.bridge_command(), "script": script, "library": library}


def commands():
    pi_acp = tools.npm_package("pi-acp") / "dist" / "index.js"
    return {"ours": tools.bridge_command(), "Rust": [str(tools.RUST_BRIDGE)], "pi-acp": ["node", str(pi_acp)]}


@contextmanager
def world():
    model = Model()
    with tempfile.TemporaryDirectory() as folder:
        home = Home(Path(folder), model.url, tools.need(tools.RPI))
        home.env["PYTHONPATH"] = str(tools.ROOT)
        yield home, model
    model.close()


def each_command(client, model, session, command, thinking_s, count=10):
    """From a reply of the model to its next request. `{}` in the command stands for a new number."""
    replied, asked = [], []

    def reply(number):
        def think(request):
            asked.append(time.monotonic())
            time.sleep(thinking_s)
            replied.append(time.monotonic())
            return bash(command.format(replied[-1])) if number < count else "done"

        return think

    model.script(*map(reply, range(count + 1)))
    client.prompt(session)
    return median(end - start for start, end in zip(replied, asked[1:], strict=False))


class Client:
    def __init__(self, command, home, *args, can=None, env=None):
        self.home = home
        self.chunks = []  # Each read, with its time.
        self._ids = itertools.count(1)
        self._rest = []
        self._answers = {}
        self.questions = 0
        self.answer = None  # The id of the option to choose, in place of a plain yes.
        began = time.monotonic()
        pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "stderr": subprocess.DEVNULL}
        self.process = subprocess.Popen([*command, *args], cwd=home.project, env=home.env | (env or {}), **pipes)
        self.call("initialize", protocolVersion=1, clientCapabilities=can or {})
        self.began, self.start_up = began, self.answered - began

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.process.stdin.close()
        self.process.wait()
        self.process.stdout.close()

    def send(self, method, /, **params):
        request_id = f"c{next(self._ids)}"
        line = json.dumps({"jsonrpc": "2.0", "id": request_id, "method": method, "params": params})
        self.sent = time.monotonic()
        self._write(line)
        return request_id

    def call(self, method, /, **params):
        self.chunks.clear()
        return self.wait(self.send(method, **params))

    def time(self, method, /, **params):
        self.call(method, **params)
        return self.answered - self.sent

    def open(self, **params):
        return self.call("session/new", **{"cwd": str(self.home.project), "mcpServers": []} | params)["sessionId"]

    def prompt(self, session, *parts):
        blocks = [{"type": "text", "text": part} if isinstance(part, str) else part for part in parts or ["go"]]
        return self.time("session/prompt", sessionId=session, prompt=blocks)

    def wait(self, request_id):
        while request_id not in self._answers:
            data = os.read(self.process.stdout.fileno(), 1 << 20)
            self.answered = time.monotonic()
            assert data, "the agent ended"
            whole, line_end, rest = data.rpartition(b"\n")
            if line_end:
                self.chunks.append((self.answered, b"".join([*self._rest, whole])))
                self._rest.clear()
                for line in self.chunks[-1][1].split(b"\n"):
                    if b'"method":"session/update"' not in line[:64]:
                        self._take(json.loads(line))
            self._rest.append(rest)
        answer = self._answers.pop(request_id)
        assert "result" in answer, answer
        return answer["result"]

    def texts(self):
        """The answer's chunks since the last call, each with the time that it was read."""
        frames = ((when, json.loads(line)) for when, lines in self.chunks for line in lines.split(b"\n"))
        updates = ((when, frame.get("params", {}).get("update", {})) for when, frame in frames)
        return [
            (when, each["content"]["text"])
            for when, each in updates
            if each.get("sessionUpdate") == "agent_message_chunk"
        ]

    def _write(self, line):
        self.process.stdin.write(line.encode() + b"\n")
        self.process.stdin.flush()

    def _take(self, frame):
        if "method" not in frame:
            self._answers[frame["id"]] = frame
        elif frame["method"] == "session/request_permission":
            self.questions += 1
            allow = self.answer or next(
                each["optionId"] for each in frame["params"]["options"] if each["kind"].startswith("allow")
            )
            result = {"outcome": {"outcome": "selected", "optionId": allow}}
            self._write(json.dumps({"jsonrpc": "2.0", "id": frame["id"], "result": result}))
