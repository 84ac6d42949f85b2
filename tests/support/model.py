"""A scripted model on loopback that speaks OpenAI's chat completions, for real rpi to talk to."""

import itertools
import json
import threading
from collections import deque
from contextlib import suppress
from dataclasses import dataclass, field
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

_call_ids = itertools.count(1)


@dataclass
class Call:
    name: str
    arguments: dict
    id: str = field(default_factory=lambda: f"call_{next(_call_ids)}")


@dataclass
class Think:
    text: str


class Pause(threading.Event):
    """A step at which the model stops until `set` is called. `reached` says that it got there."""

    def __init__(self):
        super().__init__()
        self.reached = threading.Event()


@dataclass
class Reply:
    """Steps are text, `Think`, `Call`, `Pause`, a raw delta or a function to run. With no `finish`, it is cut off."""

    steps: list
    finish: str | None = "stop"
    prompt_tokens: int | None = 1000  # With None, no usage is reported.


@dataclass
class HttpError:
    status: int
    message: str


def call(name, /, **arguments):
    return Call(name, arguments)


def bash(command, **more):
    return call("bash", command=command, **more)


def agent(task, kind=None):
    """A call whose sub-agent is played by `Model.script_for(task, …)`."""
    return call("agent", description=task, prompt=f"Task: {task}", **({"kind": kind} if kind else {}))


def edit(path, old, new):
    return call("edit", path=path, edits=[{"oldText": old, "newText": new}])


def put(path):
    """A `write` whose content does not matter."""
    return call("write", path=str(path), content="new")


def text_of(message):
    content = message.get("content") or ""
    return content if isinstance(content, str) else "".join(part.get("text", "") for part in content)


def _deltas(step, index):
    if isinstance(step, str):
        yield {"content": step}
    elif isinstance(step, Think):
        yield {"reasoning_content": step.text}
    else:
        start = {"index": index, "id": step.id, "type": "function", "function": {"name": step.name, "arguments": ""}}
        yield {"tool_calls": [start]}
        arguments = json.dumps(step.arguments)
        for at in range(0, len(arguments), 16384):
            yield {"tool_calls": [{"index": index, "function": {"arguments": arguments[at : at + 16384]}}]}


class _Handler(BaseHTTPRequestHandler):
    disable_nagle_algorithm = True

    def log_message(self, *_):
        pass

    def do_POST(self):
        request = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        reply = self.server.model.reply_to(request)
        with suppress(OSError):  # rpi hangs up when a turn is cancelled.
            if isinstance(reply, HttpError):
                self.send_response(reply.status)
                self.end_headers()
                self.wfile.write(json.dumps({"error": {"message": reply.message}}).encode())
            else:
                self.send_response(200)
                self.send_header("Content-Type", "text/event-stream")
                self.end_headers()
                self._stream(reply)

    def _event(self, delta, finish=None, **more):
        chunk = {"choices": [{"index": 0, "delta": delta, "finish_reason": finish}], **more}
        self.wfile.write(b"data: " + json.dumps(chunk).encode() + b"\n\n")

    def _stream(self, reply):
        calls = 0
        for step in reply.steps:
            if isinstance(step, Pause):
                step.reached.set()
                step.wait(300)
            elif isinstance(step, dict):
                self._event(step)
            elif callable(step):
                step()
            else:
                for delta in _deltas(step, calls):
                    self._event(delta)
                calls += isinstance(step, Call)
        if reply.finish:
            usage = {"prompt_tokens": reply.prompt_tokens, "completion_tokens": 100} if reply.prompt_tokens else None
            self._event({}, "tool_calls" if calls and reply.finish == "stop" else reply.finish, usage=usage)
            self.wfile.write(b"data: [DONE]\n\n")


class _Server(ThreadingHTTPServer):
    request_queue_size = 256


class _Requests:
    def __init__(self):
        self.requests = []

    def heard(self, role, request=-1):
        return [text_of(message) for message in self.requests[request]["messages"] if message["role"] == role]

    @property
    def system_prompt(self):
        return text_of(self.requests[-1]["messages"][0])

    @property
    def tools(self):
        return {tool["function"]["name"]: tool["function"] for tool in self.requests[-1].get("tools", [])}


class Model(_Requests):
    def __init__(self):
        super().__init__()
        self.fallback = lambda request: "ok"
        self._replies = deque()
        self._replies_by_task = {}
        self._server = _Server(("127.0.0.1", 0), _Handler)
        self._server.model = self
        self.url = f"http://127.0.0.1:{self._server.server_port}/v1"
        threading.Thread(target=self._server.serve_forever, args=(0.01,), daemon=True).start()

    def script(self, *replies):
        """Queue replies. Each is a `Reply`, an `HttpError`, a list of steps, one step, or a function of the request."""
        self._replies.extend(replies)

    def script_for(self, task, *replies):
        """The same for the sub-agent that `agent(task)` starts. Gives the model as that sub-agent uses it."""
        self._replies_by_task[f"Task: {task}"] = deque(replies), (played := _Requests())
        return played

    def reply_to(self, request):
        first = next((text_of(each) for each in request["messages"] if each["role"] == "user"), "")
        replies, played = self._replies_by_task.get(first, (self._replies, self))
        played.requests.append(request)
        reply = replies.popleft() if replies else self.fallback
        if callable(reply):
            reply = reply(request)
        if isinstance(reply, Reply | HttpError):
            return reply
        return Reply(reply if isinstance(reply, list) else [reply])

    def close(self):
        self._server.shutdown()
        self._server.server_close()
