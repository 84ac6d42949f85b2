"""In `auto`, git records work unasked, in a sandbox in which it can do nothing else."""

import subprocess

import pytest

from tests.support.approvals import answer_about_secrets, outcome, printed
from tests.support.editor import ZED, shown_text
from tests.support.home import write
from tests.support.model import bash
from tests.support.undoing import say, turn, undo_everything

pytestmark = [pytest.mark.posix, pytest.mark.each_sandbox]

HOOK = "printf '#!/bin/sh\\ntouch ran' > .git/hooks/{0}; chmod +x .git/hooks/{0}"
MESSAGE = "Mend it\n\n1) It's $HOME, and `true`."


@pytest.fixture
def git(home):
    write(home.root / "identity", "[user]\nname = Someone\nemail = s@example.com")
    home.in_terminal(f"git config --global include.path {home.root / 'identity'}")
    home.in_terminal("git init -qb main; echo 1 > a; echo KEY=1 > .env; git add .; git commit -qm one; echo 2 > a")
    return lambda line: subprocess.check_output(f"git {line}", shell=True, cwd=home.project, env=home.env, text=True)


@pytest.fixture
def auto(start, git):
    return start("--start-mode", "auto", can=ZED).open()


@pytest.mark.parametrize(
    "command",
    [
        f"git add -A && git commit -m \"$(cat <<'EOF'\n{MESSAGE}\nEOF\n)\"",
        f"git commit -qaF - <<'EOF'\n{MESSAGE}\nEOF",
        "git switch -c topic; git add a\ngit commit -F message && git status --short | head",
    ],
)
def test_a_commit_runs_unasked_as_in_the_terminal_and_is_taken_back(auto, model, home, git, command):
    write(home.project / "message", MESSAGE)
    write(home.project / ".git/info/exclude", "message")
    assert outcome(auto, model, bash(command, outside_sandbox=True)) == "confined"
    assert git("log -1 --format=%an:%B --name-status").split("\n\n\n") == [f"Someone:{MESSAGE}", "M\ta\n"]
    undo_everything(auto)
    assert (git("status -sb"), git("log --all --format=%s")) == ("## main\n M a\n", "one\n")
    say(auto, "/redo")
    assert (git("status -s"), git("log --format=%s")) == ("", "Mend it\none\n")


def test_tags_and_branches_are_made_unasked(auto, model, git):
    turn(auto, model, "p1", "git tag v1", "git tag -a v2 -m Two", "git branch one", "git checkout -b two")
    assert (auto.asked, git("tag"), git("branch")) == ([], "v1\nv2\n", "  main\n  one\n* two\n")
    undo_everything(auto)
    assert (git("tag"), git("branch")) == ("", "* main\n")


def test_a_linked_worktree_commits_unasked(start, model, home, git):
    git("worktree add -q ../tree")
    thread = start("--start-mode", "auto").open(cwd=str(home.root / "tree"))
    printed(thread, model, "echo 3 > a && git commit -qam three")
    assert git("log --format=%s tree") == "three\none\n"


@pytest.mark.parametrize(
    ("prepare", "command", "named"),
    [
        (HOOK.format("pre-commit"), "git commit -am x", "pre-commit"),
        (HOOK.format("post-index-change"), "git add a", "post-index-change"),
        (HOOK.format("post-checkout"), "git switch -c x", "post-checkout"),
        ("git config --global filter.f.clean cat; echo 'a filter=f' > .gitattributes", "git add a", "filter"),
        ("git config --global commit.gpgSign true", "git commit -am x", "sign"),
        ("git config tag.gpgSign yes", "git tag -m x v1", "sign"),
        ("git init -q inner; git -C inner commit -qm x --allow-empty", "git add .", "inner"),
        ("echo KEY=2 > .env", "git commit -am x", ".env"),
        ("echo k > id_rsa", "git add -A && git commit -m x", "id_rsa"),
        ("mkdir .vscode; echo {} > .vscode/tasks.json", "git add .", "tasks.json"),
        ("", "git commit -aF .env", ""),
        ("", "git add -f a", ""),
        ("", "git -c core.hooksPath=. commit -am x", ""),
        ("", "git switch -c x HEAD~", ""),
        ("", "git tag -f v1", ""),
        ("", "git add a > .git/config", ""),
        ("", "git add a && git push", ""),
    ],
)
def test_anything_more_asks(start, model, home, git, prepare, command, named):
    home.in_terminal(prepare)
    thread = start("--start-mode", "auto").open()
    assert (outcome(thread, model, command), git("diff --cached")) == ("asks", "")
    assert named in shown_text(thread.asked[0]["toolCall"]).replace("\\", "")


def test_a_part_of_a_repository_asks(start, model, home, git):
    write(home.project / "part/b", "")
    assert outcome(start("--start-mode", "auto").open(cwd=str(home.project / "part")), model, "git add b") == "asks"


def test_other_parts_of_the_command_gain_nothing(auto, model, home, git):
    write(home.project / ".env", "KEY=2")
    answer_about_secrets(auto, model, "reject_always")
    heard = printed(auto, model, "git add a; sh -c 'echo x > .git/planted; cat .env'; git commit -qm two")
    assert ("KEY" in heard, (home.project / ".git/planted").exists()) == (False, False)
    assert git("log --format=%s") == "two\none\n"


def test_a_secret_that_an_earlier_part_makes_is_not_staged(auto, model, git):
    assert outcome(auto, model, "sh -c 'echo k > id_rsa' && git add .") == "asks"
    assert git("diff --cached") == ""


def test_a_failing_part_ends_the_chain(auto, model, git):
    heard = printed(auto, model, "git add missing && git commit -am two")
    assert ("exited with code 128" in heard, git("log --format=%s")) == (True, "one\n")


@pytest.mark.parametrize("command", ["git commit --amend", "git rebase -i --root", "git -c core.editor=vi commit -a"])
def test_nothing_waits_in_an_editor(start, model, home, git, command):
    home.in_terminal("git stash -q; git config core.editor 'sleep 600;'; git config sequence.editor 'sleep 600;'")
    thread = start("--bypass", env={"GIT_SEQUENCE_EDITOR": "sleep 600;", "VISUAL": "sleep 600;"}).open()
    assert "time" not in printed(thread, model, bash(command, timeout=20))


def test_the_user_and_the_model_hear_what_stays(start, model, home, git):
    git("stash -q")
    thread = start("--bypass").open()
    turn(thread, model, "p1", "git stash pop")
    assert "`git stash store -m " in say(thread, "/undo", "leave")
    thread.prompt("next")
    assert "git stash store" in str(model.requests[-1])


@pytest.mark.linux
def test_that_git_can_start_no_program_and_cannot_write_the_tree(start, model, home, git):
    """A stand-in does here what a setting that the guard does not know of could make the real one do."""
    script = "import os, sys\nif 'tag' not in sys.argv: os.execv('/usr/bin/git', sys.argv)\n"
    script += "for try_it in (os.fork, lambda: os.posix_spawn('/bin/true', ['x'], {}), lambda: open('a', 'w')):\n"
    script += "    try: try_it()\n    except OSError as error: print(error.strerror)"
    write(home.root / "bin/git", f"#!/usr/bin/python3\n{script}").chmod(0o755)
    thread = start("--start-mode", "auto", env={"PATH": f"{home.root / 'bin'}:{home.env['PATH']}"}).open()
    heard = printed(thread, model, "git tag v1")
    assert heard.splitlines()[:3] == ["Operation not permitted"] * 2 + ["Read-only file system"]
