"""An undo that is refused in part, or whose writes fail, loses no content and is not taken for done."""

import errno
import itertools
import os
import random
import sys
from contextlib import suppress

import pytest

from bridge.checkpoints import recording, restore
from bridge.errors import BridgeError
from bridge.workspace import replacing
from tests.checkpoints.support import Thread, names
from tests.support.undoing import tree

pytestmark = pytest.mark.posix

START = "mkdir d e; for f in a b c d/a d/b e/a; do echo $f > $f; done"
MOVES = [
    "mv a z",
    "mv a t; mv b a; mv t b",
    "mv a t; mv b a; mv c b; mv t c",
    "mv b c",
    "mv d f",
    "mv d/a t; rm -r d; mv t d",
    "mv c t; mkdir c; mv t c/c",
    "mv d t; mv e d; mv t e",
    "mv a A",
    "cp b y; echo new > b",
]


def contents(folder):
    return {value for kind, _, value in tree(folder).values() if kind == "file"}


def fail_once(patch, countdown, number):
    """The write to the workspace that has this number fails."""
    count = itertools.count(1)

    def failing(act):
        def attempt(*args, **named):
            is_ours = sys._getframe(1).f_globals["__name__"] in (replacing.__name__, restore.__name__)
            if is_ours and next(count) == countdown:
                raise OSError(number, os.strerror(number))
            return act(*args, **named)

        return attempt

    for owner, name in ((replacing, "_write_at"), (os, "replace"), (os, "mkdir"), (os, "unlink"), (os, "rmdir")):
        patch.setattr(owner, name, failing(getattr(owner, name)))


@pytest.mark.parametrize("seed", range(4))
def test_no_content_is_gone_whatever_is_left_and_whichever_write_fails(tmp_path, monkeypatch, seed):
    chance = random.Random(seed)
    for attempt in range(40):
        (base := tmp_path / str(attempt)).mkdir()
        agent = Thread(base)
        agent.shell(START)
        before = contents(agent.project)
        script = "set +e; exec 2> /dev/null; " + "; ".join(chance.sample(MOVES, chance.randint(1, 3))) + "; true"
        agent.do(script)
        in_both = before & contents(agent.project)
        plan = agent.ask("plan_undo")
        leave = [path for path in plan.paths if chance.random() < chance.choice([0, 0.3])]
        with monkeypatch.context() as patch, suppress(BridgeError):
            fail_once(patch, chance.randint(1, 14), chance.choice([errno.ENOSPC, errno.EPERM]))
            agent.apply(plan, leave=leave)
        agent.close()
        assert in_both <= contents(agent.project), (script, leave)


def test_a_renamed_and_changed_file_stays_if_its_old_name_cannot_be_had(agent, monkeypatch):
    agent.shell("echo 1 > a")
    agent.do("mv a b; echo 2 >> b")
    fail_once(monkeypatch, 2, errno.EPERM)
    assert names(agent.apply(agent.ask("plan_undo")).failed) == ["a", "b"]
    assert contents(agent.project) == {b"1\n2\n"}


@pytest.mark.parametrize("countdown", [1, 2, 3, 4])
def test_an_undo_that_lacked_room_is_the_one_that_the_next_undo_does(agent, monkeypatch, countdown):
    agent.shell("echo 0 > a; echo 0 > b")
    agent.do("echo 1 > a")
    before = tree(agent.project)
    agent.do("echo 2 > a; mv b c")
    with monkeypatch.context() as patch, pytest.raises(BridgeError, match="give the command again"):
        fail_once(patch, countdown, errno.ENOSPC)
        agent.undo()
    agent.restart()
    assert (agent.undo().titles, tree(agent.project)) == (["Prompt 2"], before)


def test_a_doubted_rename_that_is_left_stays_whole(agent, monkeypatch):
    monkeypatch.setattr(recording, "BRIEF_S", 0)
    agent.shell("mkdir lib; echo 1 > lib/a")
    agent.do("mv lib core")
    plan = agent.ask("plan_undo")
    agent.apply(plan, leave=[doubt.path for doubt in plan.doubts])
    assert (agent.project / "core/a").read_text() == "1\n"


def test_an_undo_follows_a_renamed_project_and_never_makes_the_old_folder(agent, open_thread, tmp_path):
    agent.shell("echo 1 > a; echo 1 > b")
    before = tree(agent.project)
    agent.do("echo 2 > a; rm b; echo 3 > c")
    began_in = str(old := agent.project)
    for name in ("renamed", "again"):
        new = old.rename(tmp_path / name)
        with pytest.raises(BridgeError, match="has been moved"):
            agent.undo()
        agent.roots, agent.began_in = [str(new)], began_in
        agent.restart()
        agent.undo()
        assert (tree(new), old.exists()) == (before, False)
        agent.redo()
        old = new


@pytest.mark.linux
def test_an_undo_keeps_attributes_and_the_links_that_a_write_kept(agent, tmp_path):
    agent.shell("echo 1 > a; echo 1 > b; ln b ../other; echo mine > c; echo 1 > d")
    os.setxattr(agent.project / "a", "user.tag", b"red")
    with agent.turn():
        agent.write("b", b"2")
        agent.run("echo 2 > a; ln -f c d")
    agent.undo()
    assert os.getxattr(agent.project / "a", "user.tag") == b"red"
    assert [(agent.project / name).read_text() for name in ("../other", "c", "d")] == ["1\n", "mine\n", "1\n"]
