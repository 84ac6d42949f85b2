"""How soon a sub-agent starts, and whether several really run side by side."""

import time
from statistics import median

from tests.bench.client import Client, commands, world
from tests.bench.report import at_most, bounded, interleaved
from tests.support.model import agent

_THINKING_S = 1  # A quick reply of a real model.


def sub_agents():
    def until_model():
        """From the end of the parent's reply to the sub-agent's first request."""
        times = []

        def stamp(*_):
            times.append(time.monotonic())

        model.script([agent("start"), stamp], "done")
        model.script_for("start", lambda request: stamp() or "report")
        client.prompt(session)
        return times[1] - times[0]

    def turn_with(count):
        tasks = [f"task {number}" for number in range(count)]
        for task in tasks:
            model.script_for(task, [lambda: time.sleep(_THINKING_S), "report"])
        model.script(list(map(agent, tasks)), "done")
        seconds = client.prompt(session)
        assert model.heard("tool")[-count:] == ["report"] * count
        return seconds

    with world() as (home, model), Client(commands()["ours"], home) as client:
        session = client.open()
        bounded("A sub-agent reaches the model", median(until_model() for _ in range(21)), 0.05)
        times = interleaved(7, one=lambda: turn_with(1), four=lambda: turn_with(4))
        at_most(f"Four sub-agents that each wait {_THINKING_S} s", times["four"], "one", times["one"], 1.2)
