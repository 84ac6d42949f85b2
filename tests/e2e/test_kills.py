"""SIGKILL at any moment of a turn that edits, runs confined commands and starts a job."""

import os
import random
import time

import pytest

from tests.support.editor import ASK, eventually, selected
from tests.support.home import write
from tests.support.model import bash, call
from tests.support.packages import URL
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


@pytest.mark.parametrize("mode", ["auto", "bypass"])
@pytest.mark.parametrize("ending", ["kill", "cancel"])
def test_a_git_that_is_cut_short_leaves_no_lock(start, model, home, mode, ending):
    write(home.project / "large", "")
    os.truncate(home.project / "large", 4 << 30)
    home.in_terminal("git init -q")
    thread = start("--start-mode", mode).open()
    model.script(bash("git add large"))
    prompt = thread.start("go")
    eventually((home.project / ".git/index.lock").exists)
    if ending == "kill":
        thread.editor.kill()
        eventually(lambda: not started_in(home), 10)
    else:
        thread.cancel()
        thread.finish(prompt)
    assert (thread.asked, list(home.project.glob(".git/**/*.lock"))) == ([], [])


@pytest.mark.linux
@pytest.mark.parametrize("seed", range(6))
def test_a_kill_among_hosts_ports_children_and_git_leaves_nothing(start, online, model, home, internet, seed):
    write(internet.folder / "word", "installed")
    write(home.project / "a", "1")
    home.in_terminal(
        "git init -q; git config user.name A; git config user.email a@example.com; git add .; git commit -qm one"
    )
    before, thread = tree(home.project / ".git/refs"), online()
    steps = [
        bash("python3 -m http.server 8000", background=True),
        bash(f"curl -s {URL}/word > a"),
        bash("git commit -qam two && git tag two"),
        call("agent", description="Work", prompt="Work"),
        bash("echo child > a; sleep 600"),
    ]
    model.script(*steps)
    thread.start("go")
    eventually(lambda: len(model.requests) > seed % len(steps))
    time.sleep(random.Random(seed).random() * 0.1)
    thread.editor.kill()
    eventually(lambda: not started_in(home), 10)
    with pytest.raises(ConnectionRefusedError):
        internet.near.connect("127.0.0.1", 8000)
    assert not list(home.project.glob(".git/**/*.lock"))

    loaded = start().load(thread)
    loaded.editor.handlers[ASK] = take_everything_back
    assert loaded.prompt("/undo") == "end_turn"
    assert ((home.project / "a").read_text(), tree(home.project / ".git/refs")) == ("1", before)
