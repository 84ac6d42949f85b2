"""Commands that agents often run, and their dangerous neighbours. The lists are model-written."""

import pytest

from bridge.permissions.ruling import Rule


@pytest.mark.parametrize(
    ("harmless", "neighbour"),
    [
        ("jq -r --arg n x '.[$n]' a.txt", "jq --arg n . env a.txt"),
        ("jq --argjson n 1 . a.txt", 'jq --arg n "$API_KEY" . a.txt'),
        ("join a.txt b.txt", "join a.txt ../outside/marker"),
        ("expr 1 + 2", "expr $API_KEY"),
        ("git clean -nd", "git clean -d -- -n"),
        ("git clean --dry-run", "git clean -n --no-dry-run"),
        ("git submodule status", "git submodule foreach ls"),
        ("ruby -v", "ruby -v a.txt"),
    ],
)
def test_it_only_reads(project, harmless, neighbour):
    assert (project.run(harmless).verdict, project.run(neighbour).verdict) == ("allow", "ask")


@pytest.mark.parametrize(
    ("first", "covered", "not_covered"),
    [
        ("python manage.py test", "python manage.py test app.tests -v 2", "python manage.py flush"),
        ("coverage run -m pytest", "coverage run -m pytest -q tests", "coverage run src/main.py"),
        ("node --test", "node --test tests", "node --test --import=x"),
        ("bash -n a.txt", "bash -n b.txt", "bash -n +n b.txt"),
        ("pnpm vitest run", "pnpm vitest run -t name", "pnpm vitest --config x"),
        ("cargo run", "cargo run --release", "cargo run --config x"),
        ("go run .", "go run ./src", "go run example.com/x@latest"),
        ("go env GOPATH", "go env GOROOT", "go env -w GOFLAGS=x"),
        ("mvn clean test", "mvn clean test -q", "mvn clean deploy"),
        ("./gradlew :app:test", "./gradlew :app:test --tests A", "./gradlew :app:test -I x"),
        ("docker compose logs web", "docker compose logs --tail=20 db", "docker compose down"),
        ("gh pr view 1", "gh pr view 2 --json title -q .title", "gh pr view 2 --json title -q env"),
        ("git restore --staged a.txt", "git restore --staged b.txt", "git restore --staged --worktree b.txt"),
        ("git merge main", "git merge --ff-only topic", "git merge -s x topic"),
    ],
)
def test_an_always_covers_its_like(project, first, covered, not_covered):
    project.always_allow(project.run(first))
    assert (project.run(covered).verdict, project.run(not_covered).verdict) == ("allow", "ask")


@pytest.mark.parametrize("command", ["aws --version", "kubectl --help", "terraform fmt -check", "git clean -n"])
def test_it_need_not_leave_the_sandbox(project, command):
    assert project.auto(command).verdict == "allow"


@pytest.mark.posix
def test_the_temporary_folder_is_judged_as_the_command_will_see_it(project):
    project.environment["TMPDIR"] = str(project.base / "outside")
    assert project.auto("cat $TMPDIR/marker; touch $TMPDIR/new").confinement == "workspace"
    assert project.run("cat $TMPDIR/draft.py", sandbox=True).confinement == "read-only"
    project.rules.append(Rule("prefix", "git add", True, outside_sandbox=True))
    assert project.auto("git add a.txt").verdict == "allow"
    for command in ("git add a.txt; cat $TMPDIR/marker", "git add a.txt > $TMPDIR/marker"):
        assert project.auto(command).verdict == project.run(command, sandbox=True).verdict == "ask"
