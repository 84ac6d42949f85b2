"""A real session in this process, between a scripted rpi and a scripted editor. Nothing is started."""

import itertools
import json
from contextlib import asynccontextmanager

import anyio
from msgspec import convert, to_builtins

from bridge.editor.client import Client
from bridge.prompt.blocks import Block
from bridge.rpi import events
from bridge.rpi.client import RpiClient
from bridge.rpi.command_line import SystemPrompt
from bridge.rpi.errors import Unavailable
from bridge.rpi.plugin_channel import MARKER, PluginChannel, PluginOffer
from bridge.rpi.process import RpiProcess
from bridge.server.open_sessions import Sessions
from bridge.session.setup import Setup

_PROMPT_LIMITS = "maxImageBytes maxTotalImageBytes maxPromptBytes maxTextBytes maxImagePixels".split()
READY = {
    "type": "ready",
    "supportedCommands": ["configure_external_tools", "get_message_window"],
    "promptContent": dict.fromkeys(_PROMPT_LIMITS, 32768) | {"maxImages": 4, "maxImageSide": 2000},
    "limits": {"frameBytes": 1 << 20},
}
_ANSWERS = {
    "get_commands": {"commands": [{"name": MARKER}, {"name": "deploy"}]},
    "get_available_models": {"models": [{"id": "m", "provider": "p", "input": ["text", "image"]}]},
    "get_available_tools": {"tools": []},
    "get_available_thinking_levels": {"levels": ["off"]},
    "get_state": {"provider": "p", "modelId": "m"},
    "get_queue": {"items": []},
    "get_messages": {"messages": []},
    "queue_message": {"entryId": "queued"},
}
_ids = itertools.count(1)


async def until(condition):
    with anyio.fail_after(30):
        while not (value := condition()):
            await anyio.sleep(0.001)
    return value


class _Plugin(PluginChannel):
    def __init__(self):
        super().__init__(PluginOffer(), default_system_prompt=True)
        self.answers = []

    def answer(self, request_id, result):
        self.answers.append((request_id, "allowed"))

    def fail(self, request_id, words):
        self.answers.append((request_id, "blocked"))


class ScriptedRpi:
    """It takes every prompt, and runs until the test calls `settle` or the bridge aborts."""

    def __init__(self, refusals):
        self.commands = []
        self.refusals = refusals  # By command: rpi's error, or None for no answer at all.
        self.running = False
        self.plugin = _Plugin()
        self.process = RpiProcess("rpi", self._receive, self.plugin)

    def got(self, kind):
        return [command for command in self.commands if command["type"] == kind]

    def emit(self, **frame):
        self.process.take_line(json.dumps(frame).encode())

    def settle(self, outcome="completed"):
        self.running = False
        reply = {"role": "assistant", "content": "done", "stopReason": "stop"}
        self.emit(type="message_end", messageId=f"m{next(_ids)}", message=reply)
        self.emit(type="agent_settled", outcome=outcome)

    def hold(self, name="deploy_tool"):
        """The model calls an extension's tool, and the gate holds the call. Gives the request's id."""
        call_id = f"call{next(_ids)}"
        self.emit(type="tool_execution_start", toolCallId=call_id, toolName=name, args={})
        return self.hold_late(call_id, name)

    def hold_late(self, call_id, name="deploy_tool"):
        self.process.deliver(events.HeldCall(request_id := next(_ids), call_id, name, {}))
        return request_id

    def _receive(self, line):
        command = json.loads(line)
        kind = command["type"]
        self.commands.append(command)
        if kind in self.refusals:
            if self.refusals[kind]:
                self.emit(type="response", id=command["id"], success=False, error=self.refusals[kind])
            return
        self.emit(type="response", id=command["id"], success=True, data=_ANSWERS.get(kind, {}))
        if kind == "prompt":
            assert not self.running, "a prompt came while the last one ran"
            self.running = True
            self.emit(type="session_entry_committed", entryId=f"e{next(_ids)}", entryType="message")
        elif kind == "abort" and self.running:
            self.settle("aborted")


class Question:
    def __init__(self, params):
        self.params = params
        self.is_open = True
        self.option = None
        self.answered = anyio.Event()

    def choose(self, kind, *, last=False):
        self.option = [each["optionId"] for each in self.params["options"] if each["kind"] == kind][-1 if last else 0]
        self.answered.set()


class ScriptedPeer:
    """The editor's end. A question stays open until the test answers it."""

    def __init__(self):
        self.updates = []
        self.questions = []

    def notify(self, method, params):
        self.updates.append(to_builtins(params.get("update", {})))

    async def drained(self): ...

    async def request(self, method, params, shape):
        self.questions.append(question := Question(to_builtins(params)))
        try:
            await question.answered.wait()
        finally:
            question.is_open = False
        return convert({"outcome": {"outcome": "selected", "optionId": question.option}}, shape)

    async def question(self):
        return await until(lambda: next((each for each in self.questions if each.is_open and not each.option), None))


class Prompt:
    """`outcome` is the stop reason, or the error."""

    outcome = None

    async def run(self, stage, blocks):
        try:
            self.outcome = await stage.sessions.serve(stage.id, lambda session: session.prompt(blocks))
        except Exception as error:
            self.outcome = error

    async def ended(self):
        return await until(lambda: self.outcome)


class Stage:
    """Owns the session under test, and every rpi that it has started."""

    def __init__(self, tasks):
        self.tasks = tasks
        self.peer = ScriptedPeer()
        self.rpis = []
        self.refusals = {}
        self.with_ready = []

    @property
    def rpi(self):
        return self.rpis[-1]

    @asynccontextmanager
    async def launch(self, config, cwd, args, offer=None):
        self.rpis.append(rpi := ScriptedRpi(self.refusals))
        for frame in (READY, *self.with_ready):
            rpi.emit(**frame)
        try:
            yield RpiClient(rpi.process)
        finally:
            rpi.process.give_up(Unavailable("rpi was stopped."))

    def at_exchange(self, number, interrupt):
        """Start `interrupt` at the bridge's `number`th word to rpi or the editor from now. Gives the list of them."""
        exchanges = []

        def counting(send):
            def count(*words):
                exchanges.append(words)
                if len(exchanges) == number:
                    self.tasks.start_soon(interrupt)
                return send(*words)

            return count

        for end, name in ((self.rpi.process, "_send_line"), (self.rpi.plugin, "answer"), (self.peer, "notify")):
            setattr(end, name, counting(getattr(end, name)))
        return exchanges

    async def open(self, config, project):
        self.sessions = Sessions(config, self.peer, Client(), self.tasks)
        self.id = (await self.sessions.new(Setup(str(project), (), None, SystemPrompt())))["sessionId"]
        self.session = self.sessions.get(self.id)

    def prompt(self, *blocks):
        prompt = Prompt()
        blocks = [Block("text", each) if isinstance(each, str) else each for each in blocks or ["go"]]
        self.tasks.start_soon(prompt.run, self, blocks)
        return prompt

    async def running_prompt(self, *blocks):
        prompt = self.prompt(*blocks)
        await until(lambda: self.rpi.running or prompt.outcome)
        return prompt

    async def whole_turn(self):
        """Gives what rpi was sent."""
        prompt = await self.running_prompt()
        self.rpi.settle()
        assert await prompt.ended() == "end_turn"
        return json.dumps(self.rpi.got("prompt")[-1])
