"""Every other feature, at its usual size and at ten times that."""

import os
import subprocess
import time
import uuid
from statistics import median

import psutil

from tests.bench.client import TERMINALS, Client, commands, interfaces, world
from tests.bench.goals import make_history
from tests.bench.own_tools import MAY_WRITE, per_call
from tests.bench.report import bounded, show
from tests.support.home import write
from tests.support.mcp import plain_server
from tests.support.model import call
from tests.support.pictures import image_block, screenshot


def _own_cpu(client):
    """Seconds that our Python has computed for."""

    times = psutil.Process(client.process.pid).children()[0].cpu_times()
    return times.user + times.system


def tools_and_pictures():
    def turn(measure, *replies, parts=()):
        session = client.open()
        model.script(*replies, "done")
        before = _own_cpu(client)
        seconds = client.prompt(session, *parts)
        traffic = sum(len(lines) for _, lines in client.chunks) / 1e6
        show(measure, seconds, f"ours {(_own_cpu(client) - before) * 1000:.0f} ms of CPU, {traffic:.2f} MB sent")
        model.requests.clear()
        client.call("session/close", sessionId=session)

    with world() as (home, model), Client(commands()["ours"], home, can=TERMINALS) as client:
        home.settings(compaction={"enabled": False})
        turn("A turn with a one-word answer")
        for size in (1, 10):
            turn(f"A {size} MB write", call("write", path=f"{size}.txt", content="a line of text\n" * 66_667 * size))
        for size in (10, 100):
            turn(
                f"A command that prints {size} MB",
                call("bash", command=f"yes 'a line of output' | head -c {size}000000"),
            )
        write(home.project / "a.txt", "a\n" * 100)
        for count in (30, 300):
            turn(f"A turn of {count} approved commands", *(call("bash", command=MAY_WRITE) for _ in range(count)))
            turn(f"One batch of {count} reads", [call("read", path="a.txt") for _ in range(count)])
        for name, picture in (("text", screenshot()), ("5 MB", screenshot(photo=0.27))):
            turn(f"A prompt with a 3024x1964 screenshot, {name}", parts=[image_block(picture)])
        for size in (100_000, 1_000_000, 10_000_000):
            turn(f"A prompt of {size:,} characters", parts=["some words\n" * (size // 11)])


def mcp():
    with world() as (home, model), Client(commands()["ours"], home, "--bypass") as client:
        client.open()
        for count in (30, 300):
            servers = [plain_server(home, {f"t{number}": {"type": "object"} for number in range(count)})]
            began = time.monotonic()
            session = client.open(mcpServers=servers)
            show(f"session/new with a server of {count} tools", client.answered - client.sent)
            client.prompt(session)
            show("  to its first answer", client.answered - began, "with the SDK's import" if count == 30 else "")

        def per_tool(tool, **arguments):
            model.script([call(tool, **arguments) for _ in range(20)], "done")
            return client.prompt(session) / 20

        per_tool("mcp__plain__t0")
        assert model.heard("tool")[-1] == "t0"
        added = median(per_tool("mcp__plain__t0") - per_tool("docs", query="nothing") for _ in range(7))
        bounded("An MCP call, beyond a built-in tool's call", added, 0.005)


def methods():
    for messages in (300, 3000):
        with world() as (home, model):
            session = make_history(home, model, messages)
            for number in range(messages // 10):
                write(home.agent / "skills" / f"s{number}" / "SKILL.md", f"---\ndescription: skill {number}\n---\nbody")
            print(f"With {messages} messages and {messages // 10} skills:")
            with Client(commands()["ours"], home) as client:
                client.call("session/list")
                where = {"sessionId": session, "cwd": str(home.project)}
                for method, params in (
                    ("auth/status", {}),
                    ("authenticate", {"methodId": "rpi-stored-credentials"}),
                    ("session/new", where),
                    ("session/resume", where),
                    ("session/fork", where),
                    ("session/set_title", where | {"title": "t"}),
                    ("session/set_mode", where | {"modeId": "plan"}),
                    ("session/set_config_option", where | {"configId": "model", "value": "gateway/org/plain"}),
                    ("_session/loaded_turn/query", where),
                ):
                    show(f"  {method}", client.time(method, **params))
                for text in ("/name x", "/permissions", "/session", "/export", "/skill:s1", "hello"):
                    show(f"  {text}", client.prompt(session, text))
                for method in ("session/close", "session/delete"):
                    show(f"  {method}", client.time(method, **where))


def listing():
    with world() as (home, _), Client(commands()["ours"], home) as client:
        client.prompt(client.open())
        source, made = next(home.sessions.glob("*/*/*.jsonl")), 1
        for count in (500, 5000):
            for name in (str(uuid.uuid4()) for _ in range(count - made)):
                write(home.sessions / name / source.parent.name / f"t_{name}.jsonl", source.read_bytes())
            made = count
            for which, params in (("all", {}), ("one project's", {"cwd": str(home.project)})):
                seconds = median(client.time("session/list", **params) for _ in range(5))
                bounded(f"First page of session/list, {which} among {count:,}", seconds, 0.2)


def other_interfaces():
    for name, command in interfaces().items():
        with world() as (home, model):
            starts, openings, calls = [], [], []
            for _ in range(7):
                with Client(command, home) as client:
                    session = client.open()
                    starts.append(client.start_up)
                    openings.append(client.answered - client.began)
                    per_call(client, model, session, MAY_WRITE, 1)
                    calls.append(per_call(client, model, session, MAY_WRITE))
            show(f"Start to the initialize answer, {name}", median(starts))
            show(f"Start to an open session, {name}", median(openings))
            show(f"An approved tool call, {name}", median(calls))


def terminal():

    with world() as (home, _):

        def run(*args):
            began = time.monotonic()
            subprocess.run(
                [*commands()["ours"], *args], env=home.env, cwd=home.project, capture_output=True, check=True
            )
            return time.monotonic() - began

        for args in (["--version"], ["--doctor"], ["--setup"], ["--ask", "hi"], ["--print-zed"]):
            show(" ".join(args), median(run(*args) for _ in range(3)))
        for size in (10, 100):
            lines = "".join(f'  // a comment\n  "setting_{number}": {{"on": true}},\n' for number in range(size * 22))
            file = write(home.root / f"{size}.json", f"{{\n{lines}}}\n")
            show(
                f"--install-zed on {os.path.getsize(file) // 1000} KB of settings",
                run("--install-zed", "--settings", file),
            )
