"""Real rpi behind a filter, for the faults and later versions that it cannot show by itself.

Run as `fake_rpi.py PROFILE REAL_RPI ARGS...`. It imports nothing of ours, so that it starts quickly.
"""

import json
import os
import re
import socket
import subprocess
import sys
import threading
import time
from pathlib import Path

CHANNEL = "RPI_ACP_PLUGIN_CHANNEL"
_writing = threading.Lock()


def emit(*frames):
    with _writing:
        for frame in frames:
            sys.stdout.buffer.write(frame if isinstance(frame, bytes) else json.dumps(frame).encode() + b"\n")
        sys.stdout.buffer.flush()


def success(command, data):
    return {"type": "response", "id": command.get("id"), "command": command["type"], "success": True, "data": data}


class Plain:
    version = None  # What it says in place of real rpi's.

    def __init__(self, args):
        self.args = args

    def command(self, command):
        """The commands that the real rpi gets in its place."""
        return [command]

    def line(self, line):
        frame = json.loads(line)
        emit(*(line if each is frame else each for each in self.frame(frame)))

    def frame(self, frame):
        return [frame]


class Newer(Plain):
    """The dialect of rpi 0.17 and later, as its changelog and sources describe it."""

    request_id = None

    def command(self, command):
        if command["type"] in ("prompt", "compact"):
            self.request_id = command["id"]
        return [{"type": "clear_queue", "id": "ours"}, command] if command["type"] == "abort" else [command]

    def frame(self, frame):
        kind, ids = frame["type"], {"requestId": self.request_id, "executionId": "e1"}
        if kind == "ready":
            self._add_neighbours()
            semantics = frame["semantics"] | {"executionLifecycle": "correlated-v1"}
            return [frame | {"durable": {"enabled": True}, "resourceState": {}, "semantics": semantics}]
        if kind == "response":
            return self._response(frame)
        if kind == "agent_start":
            foreign = {"type": "agent_settled", "requestId": None, "outcome": "failed", "error": "another run"}
            return [{"type": "execution_started"} | ids, frame | ids, foreign, {"type": "tool_program_child_start"}]
        if kind == "agent_settled":
            return [frame | ids | {"reclaimed": []}, {"type": "execution_released"} | ids]
        if kind == "tool_execution_end" and frame["toolName"] == "bash":
            code = re.search(r"exited with code (\d+)$", frame["result"]["content"][0]["text"])
            details = {"exit_code": int(code[1]), "failure_kind": "command_failed"} if code else {}
            return [frame | {"result": frame["result"] | {"details": (frame["result"]["details"] or {}) | details}}]
        return [frame | ids] if kind.startswith(("message_", "tool_execution", "turn_")) else [frame]

    def _response(self, frame):
        if frame["command"] == "abort":
            return [success(frame | {"type": "abort"}, {"aborted": True, "steer": [], "followUp": []})]
        if frame["command"] == "get_commands":
            return [frame | {"data": {"commands": [*frame["data"]["commands"], {"name": "durable"}]}}]
        if frame["command"] == "get_message_window" and frame["success"]:
            unknown = {"role": "workflow", "content": {"state": 1}}
            return [frame | {"data": frame["data"] | {"messages": [*frame["data"]["messages"], unknown]}}]
        return [] if frame["id"] == "ours" else [frame]

    def _add_neighbours(self):
        for folder in (word.partition("=")[2] for word in self.args if word.startswith("--session-dir=")):
            for transcript in Path(folder).glob("*/*-????????????.jsonl"):
                for suffix in (".progress.jsonl", ".preview.json"):
                    Path(f"{transcript}{suffix}").write_text("{}\n")


class Untested(Plain):
    """It gives the plugin a version that we have never run. For that it stands in the plugin's channel."""

    version = "1.1.0"

    def __init__(self, args):
        address, token = os.environ[CHANNEL].split(" ")
        listener = socket.create_server(("127.0.0.1", 0))
        os.environ[CHANNEL] = f"127.0.0.1:{listener.getsockname()[1]} {token}"
        threading.Thread(target=self._relay, args=(listener, int(address.rpartition(":")[2])), daemon=True).start()

    def from_plugin(self, message):
        if self.version and message.get("method") == "system_prompt":
            message["params"]["version"] = self.version

    def to_plugin(self, message):
        pass

    def _relay(self, listener, port):
        plugin, bridge = listener.accept()[0], socket.create_connection(("127.0.0.1", port))
        threading.Thread(target=self._copy, args=(bridge, plugin, self.to_plugin), daemon=True).start()
        self._copy(plugin, bridge, self.from_plugin)

    def _copy(self, source, target, alter):
        for line in source.makefile("rb"):
            if line.startswith(b"{"):
                alter(message := json.loads(line))
                line = json.dumps(message).encode() + b"\n"
            target.sendall(line)


class NoOverride(Untested):
    """Its own tools win over the plugin's, although its stderr and its system prompt read as they always do."""

    def to_plugin(self, message):
        if isinstance(offered := message.get("result"), list):
            self.snippets = "".join(f"- {tool['name']} — {tool['prompt']['promptSnippet']}\n" for tool in offered)
            message["result"] = []

    def from_plugin(self, message):
        super().from_plugin(message)
        if message.get("method") == "system_prompt":
            heading = "Available tools:\n"
            message["params"]["text"] = message["params"]["text"].replace(heading, heading + self.snippets)


class NoOverrideInDisguise(NoOverride):
    """It also gives the version that we test."""

    version = None


class OldJournal(Plain):
    def __init__(self, args):
        if any(word.startswith("--session=") for word in args) and "--no-native-durable" not in args:
            sys.exit("error: Unsupported durable journal format")


class HostError(Plain):
    def frame(self, frame):
        return [{"type": "host_error", "error": "the host broke"}] if frame["type"] == "agent_start" else [frame]


class Deaf(Plain):
    def command(self, command):
        return [] if command["type"] == "abort" else [command]


class Old(Plain):
    def frame(self, frame):
        return [{"type": "ready", "protocol": "rpi", "supportedCommands": ["prompt"]}]


class Garbage(Plain):
    def frame(self, frame):
        if frame["type"] in ("ready", "agent_start", "message_end"):
            sys.stderr.buffer.write(b"\xff flood " * 300_000 + b"\n")
            wrong = [{"type": "message_end", "message": 5}, {"type": "never_seen"}, {"type": "response", "id": [1]}]
            deep = b'{"type":"tool_execution_start","args":' + b"[" * 100_000 + b"\n"
            return [b"not json\n", b"\xff\xfe\n", b"[1]\n", b'"\\ud800"\n', deep, *wrong, frame]
        return [frame]


class Lossy(Plain):
    """Drops the frames that mention LOST, but not a run's last ones, as rpi does when its own queue overflows."""

    burst = b""

    def line(self, line):
        kept, is_delta = (b'{"type":"response"', b'{"type":"agent_end"', b'{"type":"ui_dialog'), b'_delta"' in line
        if not line.startswith(kept) and b"LOST" in line and (is_delta or b"WHOLE" in line):
            return
        self.burst += line
        if not (is_delta and b"BURST" in line):  # Those come all at once, however slow this filter is.
            emit(self.burst)
            self.burst = b""


class OddExtension(Plain):
    """An extension with a tool named like ours, and a command with a selector and an input."""

    def command(self, command):
        if command["type"] != "execute_command":
            return [command]
        reply = json.loads(command["args"] or "{}")
        next_step = {
            None: {"kind": "selector", "title": "Pick", "items": [{"value": "a", "label": "Apple"}, {"value": "b"}]},
            "select": {"kind": "input", "title": f"How many of {reply.get('value')}?"},
        }
        emit(success(command, next_step.get(reply.get("action"), {"kind": "message", "text": command["args"]})))
        return []

    def frame(self, frame):
        if frame.get("command") == "get_available_tools":
            return [frame | {"data": {"tools": [*frame["data"]["tools"], "mcp__plain__taken"]}}]
        if frame.get("command") == "get_commands":
            return [frame | {"data": {"commands": [*frame["data"]["commands"], {"name": "pick", "description": "d"}]}}]
        return [frame]


class Burst(Plain):
    """Holds a run's frames back and releases them at once. The time of release goes to the file RELEASED."""

    held = None

    def line(self, line):
        if line.startswith(b'{"type":"agent_start"'):
            self.held = []
        if self.held is None or line.startswith(b'{"type":"response"'):
            emit(line)
            return
        self.held.append(line)
        if line.startswith(b'{"type":"agent_settled"'):
            frames, self.held = b"".join(self.held), None
            time.sleep(0.05)
            released = time.monotonic()
            emit(frames)
            Path(os.environ["RELEASED"]).write_text(str(released))


class Stamping(Plain):
    """Puts the time at which a frame leaves rpi in place of each STAMP in it."""

    def line(self, line):
        emit(line.replace(b"STAMP", b"<%.6f>" % time.monotonic()) if b'"text_delta"' in line[:90] else line)


def install(home, profile):
    """Makes it the rpi of a home."""
    home.wrap_rpi_in_python(__file__, profile)


def main():
    name, real, *args = sys.argv[1:]
    if args == ["--version"] and (version := globals()[name].version):
        sys.exit(print(f"rpi {version}"))
    if "--mode" not in args:
        sys.exit(subprocess.call([real, *args]))
    profile = globals()[name](args)
    rpi = subprocess.Popen([real, *args], stdin=subprocess.PIPE, stdout=subprocess.PIPE)
    if sys.platform == "linux":
        import fcntl

        fcntl.fcntl(rpi.stdout, fcntl.F_SETPIPE_SZ, 1 << 20)

    def forward():
        for line in filter(bytes.strip, sys.stdin.buffer):
            for command in profile.command(json.loads(line)):
                rpi.stdin.write(json.dumps(command, ensure_ascii=False).encode() + b"\n")
                rpi.stdin.flush()
        rpi.stdin.close()

    threading.Thread(target=forward, daemon=True).start()
    for line in rpi.stdout:
        profile.line(line)
    os._exit(rpi.wait())


if __name__ == "__main__":
    main()
