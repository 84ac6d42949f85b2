"""What passed between Zed and its bridges, as `tee.py` recorded it."""

import json
from dataclasses import dataclass

from tests.support.schema import check_frame


@dataclass(eq=False)
class Message:
    """A request or a notification. A request's `response` is filled in when it comes."""

    bridge: int  # Zed starts one for each thread.
    method: str
    params: dict
    response: dict | None = None

    @property
    def result(self):
        assert "result" in self.response, f"{self.method} failed: {self.response}"
        return self.response["result"]


class Wire:
    """Owns the record. `since` is a value of `mark()`, and leaves out what came before it."""

    def __init__(self, path):
        self.path = path
        path.touch()
        self._read_to = 0
        self._messages = []
        self._requests = {}
        self._from_bridge = []

    def mark(self):
        return len(self._catch_up())

    def messages(self, *methods, since=0):
        return [each for each in self._catch_up()[since:] if not methods or each.method in methods]

    def answered(self, *methods, since=0):
        return [each for each in self.messages(*methods, since=since) if each.response]

    def updates(self, *kinds, since=0):
        updates = (each.params["update"] for each in self.messages("session/update", since=since))
        return [update for update in updates if not kinds or update["sessionUpdate"] in kinds]

    def text(self, kind="agent_message_chunk", since=0):
        return "".join(update["content"].get("text", "") for update in self.updates(kind, since=since))

    def tool_calls(self, since=0):
        """Each as Zed holds it, after all its updates."""
        calls = {}
        for update in self.updates("tool_call", "tool_call_update", since=since):
            calls.setdefault(update["toolCallId"], {}).update(update)
        return list(calls.values())

    def check_frames(self):
        self._catch_up()
        for frame, answers in self._from_bridge:
            check_frame(frame, answers)

    def _catch_up(self):
        with self.path.open("rb") as file:
            file.seek(self._read_to)
            while (line := file.readline()).endswith(b"\n"):
                self._read_to += len(line)
                bridge, sender, frame = line.split(b" ", 2)
                self._take(int(bridge), sender == b"bridge", json.loads(frame))
        return self._messages

    def _take(self, bridge, from_bridge, frame):
        answers = None
        if "method" in frame:
            self._messages.append(Message(bridge, frame["method"], frame.get("params") or {}))
            if "id" in frame:
                self._requests[bridge, from_bridge, frame["id"]] = self._messages[-1]
        elif request := self._requests.pop((bridge, not from_bridge, frame["id"]), None):
            request.response, answers = frame, request.method
        if from_bridge:
            self._from_bridge.append((frame, answers))
