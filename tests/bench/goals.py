"""The project's goals, each beside its peer."""

import re
import shutil
import time
from functools import partial
from statistics import median, quantiles

import psutil

from tests.bench.client import Client, commands, world
from tests.bench.own_tools import MAY_WRITE, per_call
from tests.bench.report import bounded, compare, interleaved, show
from tests.support import fake_rpi, tools
from tests.support.mcp import plain_server
from tests.support.model import bash, call


def start():
    def until(name, session):
        with Client(commands()[name], home) as client:
            if session:
                client.open()
            return client.answered - client.began

    with world() as (home, _):
        runs = {name: partial(until, name, False) for name in commands()}
        runs |= {f"{name} open": partial(until, name, True) for name in ("ours", "Rust")}
        times = interleaved(31, **runs)
        compare("Start to an open session", times["ours open"], "pi-acp's initialize", times["pi-acp"], 1.2)
        compare("Start to an open session", times["ours open"], "Rust", times["Rust open"])
        compare("Start to the initialize answer", times["ours"], "pi-acp", times["pi-acp"], 2)
        compare("Start to the initialize answer", times["ours"], "Rust", times["Rust"])


def opening():
    """Needs no peer. Where libraries are cached, as on macOS, the first start fills the cache."""

    def until_open():
        with Client(commands()["ours"], home) as client:
            client.open()
            return client.answered - client.began

    with world() as (home, _):
        show("First start to an open session", until_open())
        show("Later starts to an open session", interleaved(11, ours=until_open)["ours"])


def relay():
    def burst(name, tokens):
        words = [f"w{number} " for number in range(tokens)]
        with Client(commands()[name], home) as client:
            for _ in range(8):  # The Rust bridge fails a turn in which rpi drops a frame.
                model.script(words)
                try:
                    client.prompt(client.open())
                except AssertionError:
                    if name == "ours":
                        raise
                    continue
                assert "".join(text for _, text in client.texts()) == "".join(words)
                time.sleep(0.02)
                return client.answered - float((home.root / "released").read_text())
        raise AssertionError("the Rust bridge failed eight times")

    with world() as (home, model):
        home.env["RELEASED"] = str(home.root / "released")
        fake_rpi.install(home, "Burst")
        times = interleaved(7, **{name: partial(burst, name, 20_000) for name in ("ours", "Rust")})
        compare("Relay of a 20,000-token burst", times["ours"], "Rust", times["Rust"], 10)
        show("Relay of a 100,000-token burst", interleaved(3, ours=partial(burst, "ours", 100_000))["ours"])


def make_history(home, model, messages):
    """About 8 KB a message: prompts, answers, commands and their output."""
    home.settings(compaction={"enabled": False})
    steps = max(1, messages // 300)  # Long turns, since each request repeats the whole history.
    with Client(commands()["ours"], home, "--bypass") as client:
        session = client.open()
        while messages > 0:
            printing = [
                call("bash", command=f"seq {number} 3000 | head -c 16000 | tr '\\n' ' '")
                for number in range(steps * 27)
            ]
            model.script(["thinking it over " * 4000 * steps, *printing], "the answer, at length " * 3000 * steps)
            client.prompt(session, "a question " * 100)
            model.requests.clear()
            messages -= 3 + len(printing)
    return session


def make_conversation(home, model):
    with Client(commands()["ours"], home, "--bypass") as client:
        session = client.open()
        for _ in range(150):
            model.script(
                ["thinking it over " * 480, call("bash", command="seq 4000 | head -c 16000 | tr '\\n' ' '")],
                "the answer " * 750,
            )
            client.prompt(session, "a question " * 100)
            model.requests.clear()
    return session


def load():
    def loading(name, session):
        with Client(commands()[name], home) as client:
            client.call("session/list")  # As editors do; it also keeps start-up out of this figure.
            return client.time("session/load", sessionId=session, cwd=str(home.project), mcpServers=[])

    with world() as (home, model):
        session = make_conversation(home, model)
        times = interleaved(9, **{name: partial(loading, name, session) for name in ("ours", "Rust")})
        compare("session/load of 600 messages, 5 MB", times["ours"], "Rust", times["Rust"], 2)
        small, large = (
            interleaved(3, ours=partial(loading, "ours", make_history(home, model, size)))["ours"]
            for size in (300, 3000)
        )
        show("session/load of 3,000 messages, 50 MB", large, f"{large / small:.1f}x the time of a tenth of it")


def approval():
    def calls(client):
        asked = client.questions
        seconds = per_call(client, model, client.open(), MAY_WRITE)
        assert client.questions == asked + 20
        return seconds

    with world() as (home, model):
        (home.agent / "extensions").mkdir()
        shutil.copy(tools.extension("rpi-permission-gate"), home.agent / "extensions")
        with Client(commands()["ours"], home) as ours, Client(commands()["Rust"], home) as rust:
            times = interleaved(5, ours=partial(calls, ours), Rust=partial(calls, rust))
        compare("An approved tool call, answered at once", times["ours"], "Rust", times["Rust"], 5)


def _delays(client):
    return [when - float(stamp) for when, text in client.texts() for stamp in re.findall(r"<([\d.]+)>", text)]


def _stream(client, model, sessions, chunks, meanwhile=lambda: None):
    model.fallback = lambda request: ["STAMP" + "x" * 64, lambda: time.sleep(0.025)] * chunks
    opened = [client.open() for _ in range(sessions)]
    client.chunks.clear()
    requests = [
        client.send("session/prompt", sessionId=each, prompt=[{"type": "text", "text": "go"}]) for each in opened
    ]
    meanwhile()
    for request in requests:
        client.wait(request)
    return _delays(client)


def latency():

    with world() as (home, model):
        fake_rpi.install(home, "Stamping")
        with Client(commands()["ours"], home) as client:
            bounded("Delay added to a chunk, median", median(_stream(client, model, 1, 120)), 0.001)
            delays = _stream(client, model, 20, 200)
            bounded("Delay added to a chunk, median with 20 sessions", median(delays), 0.001)
            bounded("Delay added to a chunk, p99 with 20 sessions", quantiles(delays, n=100)[98], 0.010)
            servers = [plain_server(home, {})]
            importing = partial(client.send, "session/new", cwd=str(home.project), mcpServers=servers)
            show("Longest delay while the MCP SDK is imported", max(_stream(client, model, 1, 100, importing)))


def memory():
    def idle(measure, name, *replies, goal=None):
        with world() as (home, model), Client(commands()[name], home) as client:
            model.script(*replies, "done")
            client.prompt(client.open())
            time.sleep(1.5)
            root = psutil.Process(client.process.pid)
            own = [each for each in (root, *root.children(recursive=True)) if "--mode" not in each.cmdline()]

            def wake_ups():
                tasks = (psutil.Process(thread.id) for each in own for thread in each.threads())
                return sum(sum(task.num_ctx_switches()) for task in tasks)

            before = wake_ups()
            time.sleep(3)
            size = sum(each.memory_info().rss for each in own) / 1e6
            verdict = f"; goal {goal} MB {'met' if size <= goal else 'MISSED'}" if goal else ""
            print(f"{measure:<58}{size:>10.1f} MB  {wake_ups() - before} wake-ups in 3 s{verdict}")

    idle("One idle session, ours", "ours", goal=40)
    idle("One idle session, Rust", "Rust")
    idle("One idle session, after a command and a write", "ours", [bash("ls"), call("write", path="a", content="a")])
