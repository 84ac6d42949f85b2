"""An undo takes back what a turn did in git, with real git."""

import random
import subprocess
import sys

import pytest

from tests.checkpoints.support import names
from tests.support.home import write
from tests.support.tools import ROOT
from tests.support.undoing import tree

pytestmark = pytest.mark.not_on_wine("it needs real git")

SETTINGS = "[user]\nname = n\nemail = n@example.com\n[init]\ndefaultBranch = main\n[advice]\ndetachedHead = false"
SIDE = "git switch -qc side; echo side > a; git commit -qam side; git switch -q main"
REMOTE = "git init -q --bare ../remote; git remote add origin ../remote; git push -qu origin main"


@pytest.fixture
def agent(agent, tmp_path):
    write(tmp_path / "home/.gitconfig", SETTINGS)
    agent.shell("git init -q; echo 1 > a; echo 1 > b; git add .; git commit -qm one")
    return agent


def seen(agent):
    """All that the user can see of the repository and of the files."""
    script = "git status --porcelain=2 --branch; git ls-files -st; git show-ref; git stash list"
    in_git = subprocess.run(script, shell=True, cwd=agent.project, env=agent.env, capture_output=True, text=True)
    return in_git.stdout, {name: value for name, value in tree(agent.project).items() if ".git" not in name}


def mended(agent, plan):
    """The user runs the commands that the plan names."""
    for warning in plan.warnings:
        agent.shell("git " + warning.reason.partition(": git ")[2])


@pytest.mark.parametrize(
    ("prepare", "script"),
    [
        ("", "echo 2 > a; git add a"),
        ("", "git mv a 'ü c'; git rm -q b"),
        ("", "echo 2 > a; git commit -qam two; echo 3 > a; git commit -qam three"),
        ("echo staged > b; git add b; echo unstaged > b", "echo 2 > a; git commit -qam two"),
        ("git pack-refs --all", "git commit -q --amend -m other"),
        ("", "git switch -qc topic/x; echo 2 > a; git commit -qam two; git tag -am v v1; git branch more"),
        ("git switch -q --detach", "echo 2 > a; git commit -qam two"),
        (SIDE, "git switch -q side"),
        (SIDE, "git merge -q side; git branch -qd side"),
        (f"{SIDE}; echo 2 > b; git commit -qam two", "git rebase -q side"),
        ("git tag old; echo 2 > a; git commit -qam two", "git reset -q --hard old; git tag -d old"),
        ("rm -rf .git; git init -q", "git add .; git commit -qm first"),
        ("git update-index --skip-worktree b", "git update-index --no-skip-worktree b; git rm -q b"),
        (REMOTE, "echo 2 > a; git commit -qam two; git branch topic; git tag v1"),
        (REMOTE, "git commit -q --amend -m other"),
        ("rm -rf .git; git init -q --object-format=sha256; git add a; git commit -qm one", "git add b; git tag v1"),
    ],
)
def test_an_undo_and_a_redo_restore_the_repository(agent, prepare, script):
    agent.shell(prepare)
    before = seen(agent)
    agent.do(script, "unconfined")
    after = seen(agent)
    for _ in range(2):
        assert (agent.undo().warnings, seen(agent)) == ([], before)
        agent.restart()
        assert (agent.redo().warnings, seen(agent)) == ([], after)


@pytest.mark.parametrize("seed", range(4))
def test_any_history_is_taken_back_turn_by_turn(agent, seed):
    chance, states = random.Random(seed), []
    steps = ["echo N > a", "echo N > fN", "git add -A", "git commit -qam N --allow-empty", "git switch -qc bN"]
    steps += ["git tag tN", "git reset -q", "git commit -q --amend --allow-empty -m N", "git switch -q --detach"]
    for turn in range(5):
        states.append(seen(agent))
        agent.do("; ".join(step.replace("N", str(turn)) for step in chance.sample(steps, 3)), "unconfined")
    for state in reversed(states):
        assert (agent.undo().warnings, seen(agent)) == ([], state)


@pytest.mark.parametrize(
    ("prepare", "script", "named"),
    [
        ("echo mine > a; git stash -q", "git stash pop -q", "git stash store"),
        ("echo mine > a", "git stash -q", "git stash drop"),
        (f"{SIDE}; echo 2 > a; git commit -qam two", "git merge side || true", "git merge --abort"),
        (f"{SIDE}; echo 2 > a; git commit -qam two", "git rebase side || true", "git rebase --quit"),
        (f"{SIDE}; echo 2 > a; git commit -qam two", "git cherry-pick side || true", "git cherry-pick --quit"),
        (SIDE, "git branch -qf side main", "git update-ref refs/heads/side"),
    ],
)
def test_the_rest_needs_a_yes_and_the_named_command_mends_it(agent, prepare, script, named):
    agent.shell(prepare)
    before = seen(agent)
    agent.do(script, "unconfined")
    plan = agent.undo()
    assert [named in warning.reason for warning in plan.warnings] == [True]
    assert named in agent.ask("notes_on_undos")[0]
    mended(agent, plan)
    assert seen(agent) == before
    agent.shell("git commit -qm next --allow-empty; test $(git log -1 --format=%p | wc -w) = 1")


@pytest.mark.parametrize(
    ("script", "users", "why"),
    [
        ("", "git commit -qm mine --allow-empty", "changed since. To set it back, and so drop any later commit"),
        ("", "git switch -qc mine", "changed since"),
        ("", "git push -q", "pushed"),
        ("", "git push -q origin HEAD:other", "pushed"),
        ("git push -q ../remote HEAD", "", "pushed"),
    ],
)
def test_a_commit_stays_once_it_is_pushed_or_built_on(agent, script, users, why):
    agent.shell(REMOTE)
    agent.do(f"echo 2 > a; git commit -qam two; {script}", "unconfined")
    agent.shell(users)
    theirs = tree(agent.project / ".git")
    plan = agent.undo()
    assert (why in plan.warnings[0].reason, tree(agent.project / ".git")) == (True, theirs)


def test_what_the_user_has_staged_since_stays_staged(agent):
    agent.do("echo 2 > a; git add a", "unconfined")
    agent.shell("echo mine > b; git add b")
    agent.undo()
    agent.shell('test "$(git status --porcelain)" = "M  b"')


def test_the_users_commit_between_two_commands_is_not_the_turns(agent):
    with agent.turn():
        agent.run("echo 2 > a; git commit -qam two", "unconfined")
        agent.shell("git commit -qm mine --allow-empty")
        agent.run("echo 3 > a; git commit -qam three", "unconfined")
    assert names(agent.undo().warnings) == [".git"]
    agent.shell("git log --format=%s | grep -q mine")


def test_a_locked_index_is_reported_and_the_repository_stays_whole(agent):
    agent.do("echo 2 > a; git commit -qam two", "unconfined")
    agent.shell("touch .git/index.lock")
    outcome = agent.apply(agent.ask("plan_undo"))
    assert (names(outcome.failed), outcome.in_git) == ([".git"], [])
    agent.shell("git diff --cached --quiet")


def test_no_hook_runs_for_an_undo(agent):
    agent.do("echo 2 > a; git commit -qam two", "unconfined")
    for hook in ("reference-transaction", "post-index-change"):
        write(agent.project / ".git/hooks" / hook, "#!/bin/sh\ntouch ran").chmod(0o755)
    agent.undo()
    assert not (agent.project / "ran").exists()


@pytest.mark.posix
def test_a_commit_just_before_a_kill_is_taken_back_after_a_question(agent, tmp_path):
    before = seen(agent)
    program = (
        "import os, sys, pathlib; from tests.checkpoints.support import Thread; t = Thread(pathlib.Path(sys.argv[1])); "
        "t.ask('begin_turn', 'p'); t.run(f'echo 2 > a; git commit -qam two; kill -9 {os.getpid()}', 'unconfined')"
    )
    assert subprocess.run([sys.executable, "-c", program, tmp_path], cwd=ROOT).returncode == -9
    agent.restart()
    assert names(doubt.path for doubt in agent.undo().doubts) == [".git", "a"]
    assert seen(agent) == before
