"""SIGKILL at any moment of a turn that edits, runs confined commands and starts a job."""

import random
import time

import pytest

from tests.support.editor import ASK, eventually, selected
from tests.support.home import write
from tests.support.model import bash, call
from tests.support.processes import started_in
from tests.support.undoing import tree

pytestmark = pytest.mark.posix

OLD, NEW = "old line\n" * 20_000, "new line\n" * 20_000
NAMES = [f"file{number}.txt" for number in range(4)]


def take_everything_back(question):
    """A kill puts changes in doubt, so the undo may ask."""
    return selected([each["optionId"] for each in question["options"] if each["kind"].startswith("allow")][-1])


@pytest.mark.parametrize("seed", range(8))
def test_after_a_kill_nothing_lives_no_file_is_torn_and_the_turn_can_be_undone(start, model, home, seed):
    for name in NAMES:
        write(home.project / name, OLD)
    before, chance = tree(home.project), random.Random(seed)
    steps = [
        call("write", path=NAMES[0], content=NEW),
        bash("(setsid sleep 600 &); sleep 600", background=True),
        [call("write", path=name, content=NEW) for name in NAMES[1:]],
        bash("mkdir made; for n in $(seq 50); do echo $n > made/$n; done; sleep 600"),
    ]
    model.script(*steps)
    thread = start("--start-mode", "auto").open()
    thread.start(OLD)  # The model may replace only a text that it has seen.
    eventually(lambda: len(model.requests) > seed % len(steps))
    time.sleep(chance.random() * 0.1)
    thread.editor.kill()
    eventually(lambda: not started_in(home), 10)
    assert not thread.asked
    assert not any("have not read" in result for result in model.heard("tool"))
    assert {(home.project / name).read_text() for name in NAMES} <= {OLD, NEW}

    loaded = start().load(thread)
    assert loaded.user_text == OLD
    loaded.editor.handlers[ASK] = take_everything_back
    assert loaded.prompt("/undo") == "end_turn"
    assert tree(home.project) == before
