"""On a disk that ignores case and Unicode form, a file has one identity, spelt as the disk spells it."""

import pytest

from tests.support.clients import REAL_ZED
from tests.support.folding_disk import folding
from tests.support.home import write
from tests.support.model import call, edit
from tests.support.undoing import diffs_by_file, say, tree, turn, undo_everything

pytestmark = pytest.mark.posix

COMPOSED, DECOMPOSED = "caf\u00e9.md", "cafe\u0301.md"


@pytest.fixture(autouse=True)
def project(home):
    with folding(home.project):
        write(home.project / "Src" / "Foo.ts", "old\n")
        write(home.project / DECOMPOSED, "old\n")
        yield home.project


def rewrite(path):
    return [call("read", path=path), call("write", path=path, content="new\n")]


@pytest.mark.parametrize(
    "steps",
    [
        [*rewrite("src/foo.ts"), "rm Src/Foo.ts"],
        [*rewrite(COMPOSED), f"rm {DECOMPOSED}"],
        [*rewrite("SRC/FOO.TS"), "mv Src/Foo.ts Src/foo.ts"],
        ["rm src/foo.ts", call("write", path="src/foo.ts", content="new\n")],
        [call("write", path="src/deep/new.ts", content="new\n"), "mv Src src"],
    ],
)
def test_an_undo_brings_back_the_text_and_the_name(start, model, project, steps):
    thread, before = start("--start-mode", "auto").open(), tree(project)
    turn(thread, model, "go", *steps)
    after = tree(project)
    assert after != before
    undo_everything(thread)
    assert tree(project) == before
    thread.prompt("/redo")
    assert tree(project) == after


def test_the_editor_and_the_model_deal_with_one_file(start, model, project):
    thread = start(can=REAL_ZED).open()
    elsewhere = str(project / "SRC" / "FOO.ts")
    turn(thread, model, "go", call("read", path="src/foo.ts"), call("write", path=elsewhere, content="new\n"))
    turn(thread, model, "go", edit("src/FOO.ts", "new", "newer"))
    requests = [*thread.editor.received("fs/read_text_file"), *thread.editor.received("fs/write_text_file")]
    assert {each["params"]["path"] for each in requests} == {str(project / "Src" / "Foo.ts")}
    assert diffs_by_file(thread).keys() == {"Foo.ts"}
    assert say(thread, "/diff src/foo.ts").startswith("This thread has changed 1 file")
    assert diffs_by_file(thread) == {"Foo.ts": ("old\n", "newer\n")}


def test_a_project_that_is_opened_by_another_spelling_is_still_the_project(start, model, project):
    thread, before = start("--start-mode", "acceptEdits").open(cwd=str(project / "src")), tree(project)
    turn(thread, model, "go", *rewrite(str(project / "SRC" / "foo.ts")))
    assert (thread.asked, (project / "Src" / "Foo.ts").read_text()) == ([], "new\n")
    say(thread, "/undo")
    assert tree(project) == before
