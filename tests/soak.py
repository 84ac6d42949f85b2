"""`task soak`: many sessions at once, with random cancels, closes, reloads and killed children."""

import random
import re
import sys
import tempfile
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from pathlib import Path

import psutil

from tests.support import tools
from tests.support.editor import ZED, Editor, Failure, Thread, eventually
from tests.support.home import Home
from tests.support.model import Model, call, text_of
from tests.support.processes import alive, descendants, rpis, started_in

SESSIONS, ROUNDS, TURNS_A_ROUND = 50, 8, 5
MAX_GROWTH_BYTES = 8e6  # Histories grow, and the allocator keeps the most that fifty replays have needed at once.


def reply(request):
    tag = text_of([message for message in request["messages"] if message["role"] == "user"][-1])
    words = [f"{tag} " * 20, lambda: time.sleep(0.02), tag]
    if request["messages"][-1]["role"] == "tool":
        return words
    return [*words, call("bash", command=f"echo '{tag}'"), call("write", path=tag.strip("<>"), content=tag)]


def disturb(thread, disturbance):
    if disturbance == "cancel":
        thread.cancel()
    elif disturbance == "close":
        thread.call("session/close")
    elif disturbance == "kill":
        for rpi in rpis(thread.editor):
            with suppress(psutil.Error):
                if any(thread.id in word for word in rpi.cmdline()):
                    rpi.kill()


def take_turn(thread, tag, chance):
    disturbance = chance.choices(["none", "cancel", "close", "reload", "kill"], [60, 20, 7, 7, 6])[0]
    request = thread.start(tag)
    time.sleep(chance.random() * 0.5)
    disturb(thread, disturbance)
    if disturbance == "reload":
        thread.editor.load(thread)
    try:
        outcome = thread.finish(request)
    except Failure as failure:
        outcome = failure.kind
    allowed = {"cancel": ["cancelled"], "close": ["cancelled"], "kill": ["agent_exited", "agent_unavailable"]}
    assert outcome in ("end_turn", *allowed.get(disturbance, ())), (disturbance, outcome)
    heard = set(re.findall(r"<\d+-\d+>", str(thread.updates("agent_message_chunk", "tool_call", "tool_call_update"))))
    assert all(each.split("-")[0] == tag.split("-")[0] for each in heard), f"cross-talk: {tag} heard {heard}"
    assert disturbance == "reload" or heard <= {tag}, f"{tag} heard another turn: {heard}"
    assert disturbance != "none" or thread.text.count(tag) == 42
    if disturbance in ("close", "kill"):
        thread.call("session/close")
        thread.editor.load(thread)
    return f"{disturbance}: {outcome}"


def main(seed):
    model, outcomes, samples = Model(), Counter(), []
    model.fallback = reply
    with tempfile.TemporaryDirectory() as folder, ThreadPoolExecutor(SESSIONS) as pool:
        home = Home(Path(folder), model.url, tools.need(tools.RPI))
        editor = Editor(tools.bridge_command(), home).initialize(ZED)
        python = psutil.Process(editor.process.pid).children()[0]
        ids = [thread.id for thread in pool.map(lambda _: editor.open(), range(SESSIONS))]

        def play(number, first):
            chance, thread = random.Random(f"{seed} {number} {first}"), Thread(editor, ids[number], {}, 0)
            return [take_turn(thread, f"<{number}-{turn}>", chance) for turn in range(first, first + TURNS_A_ROUND)]

        try:
            for first in range(0, ROUNDS * TURNS_A_ROUND, TURNS_A_ROUND):
                for played in pool.map(play, range(SESSIONS), [first] * SESSIONS):
                    outcomes.update(played)
                model.requests.clear()
                samples.append((python.memory_info().rss, python.num_fds(), len(alive(descendants(editor)))))
                print(
                    f"{outcomes.total():5} turns: %.1f MB, %d descriptors, %d processes"
                    % (samples[-1][0] / 1e6, *samples[-1][1:]),
                    flush=True,
                )
        finally:
            editor.close()
        assert "Traceback" not in editor.log, editor.log
        eventually(lambda: not started_in(home), 5)
    print(*(f"{count:5} {outcome}" for outcome, count in sorted(outcomes.items())), sep="\n")
    assert len({sample[1:] for sample in samples}) == 1, "descriptors or processes grew"
    assert samples[-1][0] - samples[1][0] < MAX_GROWTH_BYTES, "memory grew"
    print("No hang, no cross-talk, no growth.")


if __name__ == "__main__":
    main(sys.argv[1] if sys.argv[1:] else "0")
