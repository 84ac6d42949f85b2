"""Random histories of turns, the user's changes, undos, redos, restarts and pruning, against a model of whole trees."""

import os
import shutil
import tempfile
from pathlib import Path

from hypothesis import settings
from hypothesis import strategies as st
from hypothesis.stateful import RuleBasedStateMachine, invariant, precondition, rule

from bridge.checkpoints.store import Store
from tests.checkpoints.support import Thread
from tests.support.undoing import tree

POSIX = os.name == "posix"  # Windows has no modes, no `*` in a name, and links only for some users.
NAMES = st.sampled_from(["a", "b", "é *" if POSIX else "é ["])
CONTENTS = st.sampled_from([b"", b"1\n", b"2\n", b"\r\n\0\xff"])
FILES = st.tuples(st.just("file"), st.sampled_from([0o600, 0o644, 0o755, 0o4751] if POSIX else [0o666]), CONTENTS)
FOLDERS = st.tuples(st.just("folder"), st.sampled_from([0o700, 0o755] if POSIX else [0o777]), st.none())
LINKS = st.tuples(st.just("link"), st.just(0), st.sampled_from(["a", "..", "nowhere"]))
EDITS = st.tuples(
    st.lists(NAMES, min_size=1, max_size=3), st.none() | FILES | FOLDERS | (LINKS if POSIX else st.nothing())
)


def put(root, parts, value):
    path = root
    for part in parts[:-1]:
        path /= part
        if path.is_symlink() or not path.is_dir():
            path.unlink(missing_ok=True)
            path.mkdir()
    path /= parts[-1]
    kind, mode, data = value or (None, 0, None)
    if path.is_symlink() or (path.is_file() and kind != "file"):
        path.unlink()
    elif path.is_dir() and kind != "folder":
        shutil.rmtree(path)
    if kind == "link":
        path.symlink_to(data)
    elif kind == "file":
        path.write_bytes(data)
        path.chmod(mode)
    elif kind == "folder":
        path.mkdir(exist_ok=True)
        path.chmod(mode)


def is_leaf(value):
    return value is not None and value[0] != "folder"


class Histories(RuleBasedStateMachine):
    def __init__(self):
        super().__init__()
        self.base = Path(tempfile.mkdtemp()).resolve()
        self.agent = Thread(self.base)
        self.project = self.agent.project
        self.turns = []  # The tree before and after each.
        self.undos = []  # The turns that went, and the tree before and after.

    def teardown(self):
        self.agent.close()
        shutil.rmtree(self.base)

    @rule(edits=st.lists(EDITS, max_size=4), written=st.none() | st.tuples(NAMES, CONTENTS))
    def turn(self, edits, written):
        before = tree(self.project)
        with self.agent.turn():
            with self.agent.during("command", "tool"):
                for edit in edits:
                    put(self.project, *edit)
            if written and tree(self.project).get(written[0], ["file"])[0] == "file":
                self.agent.write(*written)
        self.turns.append((before, tree(self.project)))
        self.undos.clear()

    @rule(edit=EDITS)
    def user_edits(self, edit):
        put(self.project, *edit)

    @rule()
    def restart(self):
        self.agent.restart()

    @rule()
    def prune(self):
        Store(self.agent.store).prune()

    @precondition(lambda self: self.turns)
    @rule(back=st.integers(1, 3))
    def undo(self, back):
        keep = max(len(self.turns) - back, 0)
        going, self.turns = self.turns[keep:], self.turns[:keep]
        now = tree(self.project)
        self.apply_and_check(now, going, self.agent.ask("plan_undo", keep + 1))
        self.undos.append((going, now, tree(self.project)))

    @precondition(lambda self: self.undos)
    @rule()
    def redo(self):
        turns, before, after = self.undos.pop()
        was = tree(self.project)
        self.apply_and_check(was, [(before, after)], self.agent.ask("plan_redo"))
        now = tree(self.project)
        # What the redo has replaced of the user's is what those turns now started from.
        for path in was.keys() | now.keys():
            mine = was.get(path)
            if mine not in (now.get(path), after.get(path)) and (mine is None or is_leaf(mine)):
                for place, (start, end) in enumerate(turns):
                    if start.get(path) != end.get(path):
                        turns[place] = ({name: value for name, value in (start | {path: mine}).items() if value}, end)
                        break
        self.turns += turns

    def apply_and_check(self, was, spans, plan):
        """`spans` are the changes that `plan` is to take back from the tree `was`."""
        spared = self.agent.apply(plan).failed  # Files that may be renamed ones, and their folders.
        assert not spared or (plan.cannot and any("not restored" in each.reason for each in spared))
        now = tree(self.project)
        if [after for _, after in spans] == [*(before for before, _ in spans[1:]), was]:
            assert (now, plan.doubts, plan.cannot) == (spans[0][0], [], [])
        first, last = {}, {}
        for before, after in spans:
            for path in before.keys() | after.keys():
                if before.get(path) != after.get(path):
                    first.setdefault(path, before.get(path))
                    last[path] = after.get(path)
        doubts, cannot = (
            {os.path.relpath(r.path, self.project) for r in rs} for rs in (plan.doubts, [*plan.cannot, *spared])
        )
        changed = {path for path in was.keys() | now.keys() if was.get(path) != now.get(path)}
        assert changed == {os.path.relpath(path, self.project) for path in {*plan.paths} - {r.path for r in spared}}
        for path in was.keys() | now.keys() | first.keys():
            wanted = first[path] if path in first and first[path] != last[path] else was.get(path)
            if path in cannot:
                assert path not in changed
            elif now.get(path) != wanted:  # Only a folder that a restored file needs may differ.
                assert wanted is None
                assert any(other.startswith(path + os.sep) for other in changed & now.keys())
            if path in changed and is_leaf(was.get(path)) and was[path] != last[path]:
                assert path in doubts

    @invariant()
    def turns_are_listed(self):
        assert len(self.agent.ask("turns")) == len(self.turns)


Histories.TestCase.settings = settings(max_examples=40 if POSIX else 10, stateful_step_count=25)
TestHistories = Histories.TestCase
