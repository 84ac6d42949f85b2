"""Another project joins the workspace, with its checkpoints and guards, while the thread goes on."""

import pytest

from tests.support.approvals import outcome, printed
from tests.support.editor import ASK, choose
from tests.support.home import write
from tests.support.model import bash, call, edit
from tests.support.undoing import say, undo_everything


@pytest.fixture
def other(home):
    for name, text in {
        "a": "1\n",
        ".env": "KEY=hidden",
        ".vscode/tasks.json": "{}",
        ".git/HEAD": "ref: refs/heads/x",
    }.items():
        write(home.home / "other" / name, text)
    return home.home / "other"


@pytest.fixture
def auto(start):
    return start("--start-mode", "auto").open()


def test_an_added_folder_is_edited_unasked_in_every_thread_until_it_is_removed(start, auto, model, other):
    assert outcome(auto, model, edit(str(other / "a"), "1", "2")) == "asks"
    say(auto, "/add-dir ~/other")
    printed(auto, model, edit(str(other / "a"), "1", "2"))
    assert repr(str(other))[1:-1] in repr(model.system_prompt)
    later = start("--start-mode", "auto").open()
    printed(later, model, edit(str(other / "a"), "2", "3"))
    assert outcome(later, model, edit(str(other / ".vscode/tasks.json"), "{}", "[]")) == "asks"
    say(later, "/permissions remove 1")
    assert outcome(auto, model, edit(str(other / "a"), "3", "4")) == "asks"


@pytest.mark.posix
@pytest.mark.each_sandbox
def test_commands_there_are_confined_guarded_and_taken_back_and_jobs_go_on(auto, model, other):
    printed(auto, model, bash("sleep 60", background=True))
    say(auto, f"/add-dir '{other}'")
    script = write(other / "script", "echo 2 > a; echo x > .vscode/tasks.json; echo x > .git/HEAD; cat .env")
    outcome(auto, model, f"cd {other} && sh {script}")
    assert len(auto.asked) == 1 and "May programs" in str(auto.asked)
    texts = [(other / name).read_text() for name in ("a", ".vscode/tasks.json", ".git/HEAD")]
    assert (texts, "KEY=hidden" in model.heard("tool")[-1]) == (["2\n", "{}", "ref: refs/heads/x"], False)
    assert "Job 1 is running" in say(auto, "/jobs")
    undo_everything(auto)
    assert (other / "a").read_text() == "1\n"


@pytest.mark.posix
@pytest.mark.parametrize("first", ["read", "edit", "command"])
def test_a_question_about_another_project_offers_to_add_it_within_the_turn(auto, model, other, first):
    (other / ".env").unlink()
    command = bash(f"cd {other} && echo $RPI_ACP_CONFINED >> log")
    steps = {"read": call("read", path=str(other / "a")), "edit": edit(str(other / "a"), "1", "2"), "command": command}
    auto.editor.handlers[ASK] = choose("allow_always")
    model.script(steps[first], command, "done")
    auto.prompt("go")
    (question,) = auto.asked
    assert "to the workspace" in str(question["options"])
    assert set((other / "log").read_text().splitlines()) == {"1"}
    undo_everything(auto)
    assert ((other / "a").read_text(), (other / "log").exists()) == ("1\n", False)


@pytest.mark.posix
def test_a_folder_that_is_added_while_a_job_runs_is_covered_from_the_start(auto, model, other):
    for number in range(500):  # Its first snapshot outlasts the edit.
        write(other / "many" / str(number), str(number))
    printed(auto, model, bash("sh -c 'sleep 60'", background=True))
    assert outcome(auto, model, edit(str(other / "a"), "1", "2"), "allow_always") == "asks"
    assert say(auto, "/diff last").startswith("The last turn has changed 1 file: 1 line added and 1 removed.\n")


@pytest.mark.parametrize(
    ("path", "why"),
    [
        ("~", "home folder"),
        ("~/..", "home folder"),
        ("~/.rpi", "credentials"),
        ("~/.ssh", "secrets"),
        ("nowhere", "no such"),
    ],
)
def test_some_folders_cannot_be_added(auto, home, path, why):
    (home.home / ".ssh").mkdir()
    assert (auto.prompt(f"/add-dir {path}"), why in auto.text) == ("end_turn", True)
    assert "No answers" in say(auto, "/permissions")


@pytest.mark.posix
def test_a_link_in_an_added_folders_place_adds_nothing(start, auto, model, home, other):
    say(auto, f"/add-dir {other}")
    other.rename(home.home / "moved")
    other.symlink_to(home.home / "moved")
    assert outcome(start("--start-mode", "auto").open(), model, edit(str(other / "a"), "1", "2")) == "asks"


def test_a_rejected_folder_is_neither_read_nor_changed(auto, model, other):
    say(auto, f"/permissions reject --folder {other}")
    assert outcome(auto, model, call("read", path=str(other / ".vscode/tasks.json"))) == "refused"
    assert outcome(auto, model, call("write", path=str(other / "new"), content="")) == "refused"
