"""Random turns that spell each name in several ways, on a disk that takes them for one."""

import shutil
import tempfile
from pathlib import Path

import pytest
from hypothesis import example, given, settings
from hypothesis import strategies as st

from tests.checkpoints.support import Thread
from tests.support.folding_disk import folding
from tests.support.undoing import tree

pytestmark = pytest.mark.posix

FILES = st.sampled_from(["a", "A", "\u00e9", "e\u0301", "\u00c9"])
FOLDERS = st.sampled_from(["d", "D"])
PATHS = FILES | st.builds("{}/{}".format, FOLDERS, FILES)
COMMANDS = st.one_of(
    st.builds("rm -rf {}".format, PATHS | FOLDERS),
    st.builds("mkdir -p {}".format, FOLDERS),
    st.builds("echo {} > {}".format, st.integers(1, 3), PATHS),
    # By way of another name, because GNU mv refuses to rename a file to itself.
    st.builds("mv {} t && {{ mv t {} || rm -r t; }}".format, PATHS, PATHS),
    st.builds("mv {} t && mv t {}".format, FOLDERS, FOLDERS),
)
WRITES = st.tuples(PATHS, st.sampled_from([b"4\n", b"5\n"]))


@pytest.fixture(scope="module")
def disk(tmp_path_factory):
    with folding(tmp_path_factory.mktemp("disk")) as folder:
        yield folder


@settings(max_examples=40)
@example(turns=[["mv D t && mv t d"]], back=1)
@given(
    turns=st.lists(st.lists(COMMANDS | WRITES, min_size=1, max_size=4), min_size=1, max_size=3), back=st.integers(1, 3)
)
def test_an_undo_and_a_redo_give_each_text_and_each_spelling_back(disk, turns, back):
    with tempfile.TemporaryDirectory() as base:
        project = disk / Path(base).name
        project.mkdir()
        Path(base, "project").symlink_to(project)
        agent, trees = Thread(Path(base).resolve()), []
        try:
            agent.shell("mkdir D; echo 0 > A; echo 0 > D/\u00c9")
            for steps in turns:
                trees.append(tree(project))
                with agent.turn():
                    for step in steps:
                        if isinstance(step, str):
                            agent.run(f"{{ {step}; }} 2> /dev/null || true")
                        else:
                            agent.write(*step)
            assert agent.ask("changed_by_others") == []
            after, keep = tree(project), max(len(turns) - back, 0)
            plan = agent.undo(keep + 1)
            assert (tree(project), plan.doubts, plan.cannot) == (trees[keep], [], [])
            agent.redo()
            assert tree(project) == after
        finally:
            agent.close()
            shutil.rmtree(project)
