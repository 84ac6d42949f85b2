"""What the model is told of the sandbox: its limits once, and then only what a command really lacked."""

import re

import pytest

from tests.support.approvals import outcome, printed
from tests.support.home import write
from tests.support.model import bash

pytestmark = [pytest.mark.posix, pytest.mark.each_sandbox]


@pytest.fixture
def auto(start):
    return start("--start-mode", "auto", env={"API_TOKEN": "hush"}).open()


def notes(heard):
    return re.findall(r"(?m)^\[(.*)\]$", heard)


def test_the_limits_are_in_the_standing_note_and_not_in_an_ordinary_failure(auto, model):
    assert notes(printed(auto, model, "sh -c 'echo a.py:1: unused import; exit 1'")) == []
    for words in ("cannot change .git", "API_TOKEN", "$TMPDIR, which is /"):
        assert words in model.heard("system")[-1]


def test_a_refusal_gets_one_line_although_the_command_ends_in_tail(auto, model, home, on_seatbelt):
    write(home.root / "home/data.csv", "")
    write(home.project / ".vscode/settings.json", "{}")
    for command, words in {
        "touch ~/made": "write only the workspace",
        "rm .vscode/settings.json": "keeps '.vscode' from being changed",
        "cat ~/data.csv": "data.csv' exists, but the sandbox does not show it",
        "echo ${API_TOKEN:?}": "The user has set API_TOKEN",
        **({} if on_seatbelt else {"touch a; ln a $TMPDIR/a": "separate mounts"}),
    }.items():
        write(home.project / "build.sh", command)
        heard = printed(auto, model, "sh build.sh 2>&1 | tail -3")
        assert [words in note for note in notes(heard)] == [True], heard


def test_a_search_that_finds_such_words_gets_no_note(auto, model, home):
    write(home.project / "log", "Read-only file system\n")
    assert printed(auto, model, "grep Read log") == "Read-only file system\n"


def test_a_command_outside_hears_where_a_temporary_file_of_the_sandbox_is(auto, model, home):
    home.in_terminal("git init -q; git config user.name Test; git config user.email t@example.com; touch a; git add a")
    printed(auto, model, 'echo Words > "$TMPDIR/message"')
    assert (
        outcome(auto, model, bash('git commit -F "$TMPDIR/message" | tail', outside_sandbox=True), "allow_once")
        == "asks"
    )
    path = re.search(r"written inside is at '(.*)'", model.heard("tool")[-1])[1]
    outcome(auto, model, bash(f"git commit -F {path} | tail", outside_sandbox=True), "allow_once")
    home.in_terminal("git log | grep -q Words")


def test_looking_for_a_job_names_it_and_stop_job(auto, model):
    printed(auto, model, bash("sh -c 'sleep 100'", background=True))
    for command in ("ps aux | grep sleep", "pkill sleep", "kill 4321"):
        (note,) = notes(printed(auto, model, command))
        assert "Job 1 is running" in note
        assert "`stop_job`" in note
