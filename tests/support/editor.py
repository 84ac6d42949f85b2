"""A scripted editor that drives an agent over stdio, and keeps every frame."""

import itertools
import json
import os
import signal
import subprocess
import sys
import threading
import time
from contextlib import suppress

import psutil

from tests.support.buffers import Refused, WellBehaved
from tests.support.clients import Profile
from tests.support.schema import check_frame

WAIT_S = 45
ASK = "session/request_permission"
# A client that can do all that we use, which is more than Zed itself: `clients.REAL_ZED` is what that announces.
ZED = {
    "fs": {"readTextFile": True, "writeTextFile": True},
    "terminal": True,
    "auth": {"terminal": True},
    "session": {"configOptions": {"boolean": {}}, "notices": {}, "compaction": {}},
    "elicitation": {"form": {}, "url": {}},
    "_meta": {"terminal_output": True, "terminal-auth": True},
}
NOT_FOUND = {"code": -32002, "message": "Resource not found"}
LATER = object()  # A handler's way to say that the test will answer.


class Failure(Exception):
    def __init__(self, error):
        super().__init__(error["message"])
        self.error = error
        self.code = error["code"]
        self.data = error.get("data", {})
        self.kind = self.data.get("errorKind") if isinstance(self.data, dict) else None


def selected(option_id):
    return {"outcome": {"outcome": "selected", "optionId": option_id}}


def choose(kind, *, last=False):
    def pick(params):
        options = reversed(params["options"]) if last else params["options"]
        return selected(next(each["optionId"] for each in options if each["kind"] == kind))

    return pick


def blocks(*parts):
    return [{"type": "text", "text": part} if isinstance(part, str) else part for part in parts]


def eventually(condition, seconds=WAIT_S):
    """For things that send us no event, such as a file appearing or a process ending."""
    deadline = time.monotonic() + seconds
    while not (value := condition()):
        assert time.monotonic() < deadline, "it did not happen in time"
        time.sleep(0.01)
    return value


class Editor:
    """Owns one agent's process and all that it has sent.

    `handlers` answers the agent's requests, by method. While `reading` is cleared, the agent's output is not read.
    """

    def __init__(self, command, home, env=None):
        self.home = home
        self.frames = []
        self.files = WellBehaved(home.project)
        self.handlers = {
            ASK: choose("allow_once"),
            "fs/read_text_file": self._read_file,
            "fs/write_text_file": self._write_file,
        }
        self.reading = threading.Event()
        self.reading.set()
        self._methods = {}
        self._responses = {}
        self._ids = itertools.count(1)  # The agent counts from 1 too, and must not take our ids for its own.
        self._arrived = threading.Condition()
        self._writing = threading.Lock()
        self._ended = False
        self._stderr = home.root / f"stderr-{time.monotonic_ns()}"
        env = {name: value for name, value in (home.env | (env or {})).items() if value is not None}
        with self._stderr.open("wb") as stderr:
            pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "stderr": stderr}
            self.process = subprocess.Popen(command, cwd=home.root, env=env, start_new_session=True, **pipes)
        self._reader = threading.Thread(target=self._read, daemon=True)
        self._reader.start()

    @property
    def log(self):
        return self._stderr.read_text(encoding="utf-8")

    def write(self, data):
        with self._writing, suppress(OSError, ValueError):
            self.process.stdin.write(data if isinstance(data, bytes) else json.dumps(data).encode() + b"\n")
            self.process.stdin.flush()

    def expect(self, method):
        """An id, for a request that the test writes by hand."""
        request_id = next(self._ids)
        self._methods[request_id] = method
        return request_id

    def send(self, method, /, **params):
        request_id = self.expect(method)
        self.write({"jsonrpc": "2.0", "id": request_id, "method": method, "params": params})
        return request_id

    def notify(self, method, /, **params):
        self.write({"jsonrpc": "2.0", "method": method, "params": params})

    def answer(self, request, result):
        self.write({"jsonrpc": "2.0", "id": request["id"], "result": result})

    def until(self, condition):
        with self._arrived:
            self._arrived.wait_for(lambda: condition() or self._ended, WAIT_S)
            value = condition()
        assert value, f"it did not come.\nlast frames: {json.dumps(self.frames[-4:])[:2000]}\nlog: {self.log[-3000:]}"
        return value

    def answered(self, request_id):
        return request_id in self._responses

    def result(self, request_id):
        response = self.until(lambda: self._responses.get(request_id))
        if "error" in response:
            raise Failure(response["error"])
        return response["result"]

    def call(self, method, /, **params):
        return self.result(self.send(method, **params))

    def failure(self, method, /, **params):
        try:
            result = self.call(method, **params)
        except Failure as failure:
            return failure
        raise AssertionError(f"{method} succeeded: {result}")

    def received(self, method, since=0):
        return [frame for frame in self.frames[since:] if frame.get("method") == method]

    def initialize(self, can=None):
        """`can` is the client's capabilities, or the `Profile` of a real client."""
        about = {}
        if isinstance(can, Profile):
            self.files = can.files(self.home.project)
            self.handlers[ASK] = choose("allow_once", last=can.picks_last)
            about, can = {"clientInfo": {"name": can.name, "version": "1"}}, can.can
        self.greeting = self.call("initialize", protocolVersion=1, clientCapabilities=can or {}, **about)
        return self

    def open(self, method="session/new", /, **params):
        mark = len(self.frames)
        state = self.call(method, **{"cwd": str(self.home.project), "mcpServers": []} | params)
        return Thread(self, state.get("sessionId") or params["sessionId"], state, mark)

    def failed_open(self):
        return self.failure("session/new", cwd=str(self.home.project), mcpServers=[])

    def load(self, thread, **params):
        return self.open("session/load", sessionId=thread.id, **params)

    def listed(self, **params):
        return [each["sessionId"] for each in self.call("session/list", **params)["sessions"]]

    def kill(self):
        """As Zed does it. A frozen bridge is two processes, and Windows has no group that holds both."""
        if os.name == "nt":
            with suppress(psutil.Error):
                for child in psutil.Process(self.process.pid).children():
                    if child.cmdline()[0] == self.process.args[0] != sys.executable:
                        child.kill()
            self.process.kill()
        else:
            with suppress(ProcessLookupError):
                os.killpg(self.process.pid, signal.SIGKILL)
        self.process.wait()

    def close(self):
        self.reading.set()
        with suppress(OSError):
            self.process.stdin.close()
        try:
            self.process.wait(15)
        except subprocess.TimeoutExpired:
            self.kill()
            raise
        self._reader.join(10)
        self.process.stdout.close()

    def check_frames(self):
        answered, tool_calls = set(), set()
        for frame in self.frames:
            is_response = "method" not in frame
            check_frame(frame, self._methods.get(frame["id"]) if is_response else None)
            if is_response and frame["id"] is not None:
                assert frame["id"] not in answered, f"answered twice: {frame}"
                answered.add(frame["id"])
            params = frame.get("params", {})
            tool_call = params.get("update") or params.get("toolCall") or {}
            key = params.get("sessionId"), tool_call.get("toolCallId")
            if tool_call.get("sessionUpdate") == "tool_call":
                tool_calls.add(key)
            assert key[1] is None or key in tool_calls, f"no tool_call came before {frame}"

    def _read(self):
        with suppress(ValueError, OSError):
            while self.reading.wait() and (line := self.process.stdout.readline()).endswith(b"\n"):
                frame = self._parse(line)
                with self._arrived:
                    self.frames.append(frame)
                    if "method" not in frame:
                        self._responses[frame.get("id")] = frame
                    self._arrived.notify_all()
                if "method" in frame and "id" in frame:
                    self._handle(frame)
        with self._arrived:
            self._ended = True
            self._arrived.notify_all()

    @staticmethod
    def _parse(line):
        try:
            return json.loads(line.decode())
        except ValueError:
            return {"not json": repr(line[:200]), "id": None}  # Fails `check_frames`.

    def _handle(self, request):
        try:
            if request["method"] not in self.handlers:
                raise Failure({"code": -32601, "message": "Method not found"})
            result = self.handlers[request["method"]](request["params"])
        except StopIteration:  # `choose` found no such option. The turn goes on, and `check_frames` fails.
            self.frames.append({"not offered": request, "id": None})
            self.answer(request, {"outcome": {"outcome": "cancelled"}})
        except Refused as refusal:
            self.write({"jsonrpc": "2.0", "id": request["id"], "error": {"code": -32603, "message": str(refusal)}})
        except Failure as failure:
            self.write({"jsonrpc": "2.0", "id": request["id"], "error": failure.error})
        else:
            if result is not LATER:
                self.answer(request, result)

    def _read_file(self, params):
        if (text := self.files.read(params["path"])) is None:
            raise Failure(NOT_FOUND)
        return {"content": text}

    def _write_file(self, params):
        if not self.files.write(params["path"], params["content"]):
            raise Failure(NOT_FOUND)


class Thread:
    """One session. What it reports covers the time since it was opened, or since its last prompt began."""

    def __init__(self, editor, session_id, state, mark):
        self.editor = editor
        self.id = session_id
        self.state = state
        self._mark = mark

    def start(self, *parts):
        self._mark = len(self.editor.frames)
        return self.editor.send("session/prompt", sessionId=self.id, prompt=blocks(*parts))

    def finish(self, request_id):
        reason = self.editor.result(request_id)["stopReason"]
        assert all(each["status"] in ("completed", "failed") for each in self.tool_calls), self.tool_calls
        return reason

    def prompt(self, *parts):
        return self.finish(self.start(*parts))

    def failed_prompt(self, *parts):
        self._mark = len(self.editor.frames)
        return self.editor.failure("session/prompt", sessionId=self.id, prompt=blocks(*parts))

    def cancel(self):
        self.editor.notify("session/cancel", sessionId=self.id)

    def call(self, method, /, **params):
        return self.editor.call(method, sessionId=self.id, **params)

    def set(self, option, value):
        listed = self.call("session/set_config_option", configId=option, value=value)["configOptions"]
        return {each["id"]: each for each in listed}

    @property
    def options(self):
        return {each["id"]: each for each in self.state["configOptions"]}

    def received(self, method):
        frames = self.editor.received(method, self._mark)
        return [frame for frame in frames if frame["params"].get("sessionId") == self.id]

    @property
    def asked(self):
        return [frame["params"] for frame in self.received(ASK)]

    def wait_for_question(self):
        return self.editor.until(lambda: self.received(ASK))[-1]

    def updates(self, *kinds):
        updates = (frame["params"]["update"] for frame in self.received("session/update"))
        return [update for update in updates if not kinds or update["sessionUpdate"] in kinds]

    def _joined(self, kind):
        return "".join(update["content"].get("text", "") for update in self.updates(kind))

    @property
    def text(self):
        return self._joined("agent_message_chunk")

    @property
    def thoughts(self):
        return self._joined("agent_thought_chunk")

    @property
    def user_text(self):
        return self._joined("user_message_chunk")

    @property
    def commands(self):
        listed = self.editor.until(lambda: self.updates("available_commands_update"))[-1]["availableCommands"]
        return {command["name"]: command for command in listed}

    @property
    def tool_calls(self):
        """As the editor would hold them, with a terminal's text under `output` and its end under `exit`."""
        tool_calls = {}
        for update in self.updates("tool_call", "tool_call_update"):
            tool_call = tool_calls.setdefault(update["toolCallId"], {"output": ""})
            meta = update.get("_meta", {})
            tool_call |= update | ({"exit": meta["terminal_exit"]} if "terminal_exit" in meta else {})
            tool_call["output"] += meta.get("terminal_output", {}).get("data", "")
        return list(tool_calls.values())


def shown_text(tool_call):
    return "\n".join(
        item["content"].get("text", "") for item in tool_call.get("content", []) if item["type"] == "content"
    )
