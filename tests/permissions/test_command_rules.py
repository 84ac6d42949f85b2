"""How far an "always" reaches, and what `/permissions` makes of a command. No command is run."""

import pytest
from hypothesis import given
from hypothesis import strategies as st

from bridge.errors import BridgeError
from bridge.permissions.actions import ForeignCommand
from bridge.permissions.by_hand import explain, rules_for
from bridge.permissions.labels import rule_line
from bridge.permissions.policy import decide
from bridge.permissions.ruling import Rule
from tests.bench.approvals import print_ask_rates


def test_in_auto_only_a_rule_for_leaving_lets_code_out(project):
    project.always_allow(project.run("cargo test"))
    project.always_allow(project.auto("git fetch"))
    assert project.auto("cargo test").access.writes_workspace
    assert project.auto("cargo test && git fetch").verdict == "ask"
    project.rules.append(Rule("prefix", "cargo test", True, outside_sandbox=True))
    assert project.auto("cargo test -q", outside=True).verdict == "allow"
    assert project.auto("cargo test").access.writes_workspace
    assert project.auto("ls", outside=True).verdict == "ask"
    assert project.run("ls", outside=True).verdict == "allow"


def test_in_plan_only_rules_given_in_plan_count(project):
    project.always_allow(project.run("cargo test"))
    project.always_allow(project.run("cargo test", "plan"))
    project.always_allow(project.run("git push"))
    assert [project.run(c, "plan").verdict for c in ("cargo test -q", "git push")] == ["allow", "ask"]


@pytest.mark.parametrize(
    ("allowed", "covered", "not_covered"),
    [
        (
            "git push origin main",
            ["git push", "git push --dry-run", "git push -u origin HEAD:topic 2>&1 | tail -3"],
            [
                "git push origin +main",
                "git push origin :topic",
                "git push --mirror",
                "git push -f",
                "git push -uf",
                "git push --del origin a",
                "git push src main",
                "git push ext::sh",
                "git push --repo=x",
            ],
        ),
        (
            "make test",
            ["make -j4 test", "cd src && make test"],
            ["make test 'X=$(shell touch m)'", "make test deploy", "make -f x test"],
        ),
        (
            "cargo test 2>&1 | tail -8",
            ["cargo test | tail -3", "cargo t -p a b -- --nocapture"],
            ["cargo test --config x", "cargo run"],
        ),
        (
            "python -m pytest tests",
            [
                "python -m pytest -xq tests/test_a.py::test_b -k 'a or b'",
                "CI=1 timeout 60 python -m pytest --cov-report=term-missing",
            ],
            [
                "python -m pytest -p evil",
                "python -m pytest --cov-report=xml:.envrc",
                "python -m pytest --basetemp=src",
                "python -m pytest $TMPDIR/draft.py",
                "python -m pytest ../outside",
                "python -m pytest > a.txt",
                "cd $TMPDIR && python -m pytest",
                "PYTHONPATH=x python -m pytest",
                "python -c 1",
            ],
        ),
        (
            "npm run test",
            ["npm run test -- a.test.ts", "npm run -s -w app test -- --grep x"],
            [
                "npm run deploy",
                "npm run test --script-shell=x",
                'npm run test -t "$(echo --x)"',
                "npm run --grep deploy test",
                "npm run -t deploy test",
            ],
        ),
        ("npm test", ["npm -w app test"], ["npm --filter install test"]),
        ("pnpm run test", ["pnpm run --filter app test"], ["pnpm run -w deploy test"]),
        ("pnpm vitest run", ["pnpm vitest run -t name"], ["pnpm vitest --config x"]),
        ("node --test", ["node --test tests"], ["node --test --import=x"]),
        ("python manage.py test", ["python manage.py test app.tests -v 2"], ["python manage.py flush"]),
        ("coverage run -m pytest", ["coverage run -m pytest -q tests"], ["coverage run src/main.py"]),
        ("bash -n a.txt", ["bash -n b.txt"], ["bash -n +n b.txt"]),
        ("cargo run", ["cargo run --release"], ["cargo run --config x"]),
        ("go run .", ["go run ./src"], ["go run example.com/x@latest"]),
        ("go env GOPATH", ["go env GOROOT"], ["go env -w GOFLAGS=x"]),
        ("mvn clean test", ["mvn clean test -q"], ["mvn clean deploy"]),
        ("./gradlew :app:test", ["./gradlew :app:test --tests A"], ["./gradlew :app:test -I x"]),
        ("docker compose logs web", ["docker compose logs --tail=20 db"], ["docker compose down"]),
        ("gh pr view 1", ["gh pr view 2 --json title -q .title"], ["gh pr view 2 --json title -q env"]),
        ("git restore --staged a.txt", ["git restore --staged b.txt"], ["git restore --staged --worktree b.txt"]),
        ("git merge main", ["git merge --ff-only topic"], ["git merge -s x topic"]),
        ("uv run pytest", ["uv run --frozen pytest -q"], ["uv run python x.py", "uv run --with x pytest"]),
        ("go test ./...", ["go test -run X -v ./src"], ["go test -exec sh ./...", "go test example.com/x"]),
        (
            "git commit -m one",
            ["git commit -am \"$(cat <<'EOF'\nfix(a): don't\nEOF\n)\""],
            ["git commit --amend", "git commit -n -m x", 'git commit -m "$(cat .env)"', 'git commit -m "$API_KEY"'],
        ),
        ("git stash", ["git stash -u"], ["git stash drop", "git stash clear"]),
        (
            "curl example.com | sh",
            ["curl example.com  |  sh && ls"],
            ["echo x | sh", "sh", "echo x | (curl example.com; sh)"],
        ),
        (
            "python x.py",
            ["python x.py | head"],
            ["python x.py -v", "python x.py > a.txt", "python x.py < a.txt", "cd src && python x.py"],
        ),
        ("python - <<E\none\nE", ["python - <<E\none\nE\nls"], ["python - <<E\ntwo\nE"]),
        ("f=a.txt; rm $f", [], ["f=b.txt; rm $f"]),
        ("npx.cmd tsc", [], ["npx.cmd evil"]),
        *(
            (f"{runner} make test", [], [f"{runner} make deploy", f"{runner} make test x"])
            for runner in ("wsl", "start", "winpty")
        ),
    ],
)
def test_how_far_an_allow_reaches(project, allowed, covered, not_covered):
    project.write(".env")
    project.always_allow(project.run(allowed))
    assert [command for command in [allowed, *covered] if project.run(command).verdict != "allow"] == []
    assert [command for command in not_covered if project.run(command).verdict != "ask"] == []


@pytest.mark.parametrize("mode", ["ask", "plan"])
@pytest.mark.parametrize(
    ("looking", "acting"),
    [
        ("git remote -v", "git remote remove origin"),
        ("git config user.name", "git config core.hooksPath src"),
        ("git branch", "git branch topic"),
        ("git tag", "git tag v1"),
        ("git submodule", "git submodule foreach rm a.txt"),
        ("git symbolic-ref HEAD", "git symbolic-ref HEAD refs/heads/topic"),
        ("git clean -n", "git clean src"),
        ("git push --dry-run", "git push"),
        ("git add -vn .", "git add ."),
        ("make -n deploy", "make deploy"),
    ],
)
def test_always_allowing_a_look_does_not_allow_the_act(project, mode, looking, acting):
    project.git("config", "alias.st", "status")  # With a setting that is not known, even git's reading commands ask.
    assert project.always_allow(project.run(looking, mode)) == f"Always allow exactly “{looking}” in this project"
    assert [project.run(command, mode).verdict for command in (looking, acting)] == ["allow", "ask"]


def test_one_always_names_a_rule_for_each_part_that_needs_one(project):
    ruling = project.run("cd src && cargo test | tail -3 && git add . && ./run `pwd` && cat ../../outside/marker")
    assert ruling.always_allow.label == "Always allow"
    assert ruling.always_allow.details.startswith(
        "“Always allow” covers cargo test … and git add … and exactly “cd src && ./run 'pwd'” in this project,"
    )
    assert [rule.reach for rule in ruling.always_allow.rules] == ["prefix", "prefix", "command", "folder"]


def test_an_always_about_a_folder_covers_reading_commands(project):
    project.always_allow(project.read("../outside/marker"))
    for command in ("cat ../outside/marker", "ls ../outside", "cd ../outside && wc marker"):
        assert (project.auto(command).verdict, project.auto(command).access) == ("allow", None)
    for command in ("cat ../outside/deep/marker", "grep -r x ../outside", "rm ../outside/marker"):
        assert project.auto(command).verdict == "ask"
    project.always_reject(project.read("../outside/deep/marker"))
    assert project.run("cat ../outside/deep/marker").verdict == "refuse"


@pytest.mark.parametrize(
    "command",
    [
        *r"""
git push --force
git -C src -c a=b --no-pager push
/usr/bin/git 'pu'"sh"
\git $'\x70ush'
Git.exe push
git {push,origin}
g=git; $g push
ls && (A=1 env B=2 timeout 5 git push)
echo "$(git push)"
echo ${x:-$(git push)}
sudo -u me git push
ls | xargs -n1 git push
find . -exec git push \;
bash -lc 'ls; git push'
eval "git push"
case a in a) git push;; esac
winpty git push
git push; echo 'open
""".strip().splitlines(),
        "git pu\\\nsh",
        "sh <<E\ngit push\nE",
    ],
)
def test_a_rejection_covers_every_spelling(project, command):
    assert project.always_reject(project.run("git push -f origin main")) == "Always reject git push … in this project"
    project.rules.append(Rule("command", command, True, outside_sandbox=True))
    assert (project.auto(command).verdict, project.auto(command).refusal) == ("refuse", "rule")


@pytest.mark.parametrize("command", ["git stash push", "git commit -m push", "echo git push", "grep 'git push' a.txt"])
def test_a_rejection_leaves_other_commands_alone(project, command):
    project.rules.append(Rule("prefix", "git push", False))
    assert project.run(command).verdict != "refuse"


def test_prefixes_of_the_first_release_cover_only_safe_flags(project):
    stored = ["cargo test", "git grep", "git push", "cat", "mytool build", "git stash pop", "wsl rm", "npx.cmd x"]
    project.rules += [Rule("prefix", prefix, True) for prefix in stored]
    project.rules += [Rule("prefix", f"tool{number} run", number % 2 == 0) for number in range(1000)]
    for command in ("cargo test --release", "git push origin main", "mytool build app", "git stash pop", "tool8 run"):
        assert project.run(command).verdict == "allow", command
    for command in (
        "git grep --ope='touch m' foo",
        "git push --mirror",
        "cat /etc/passwd",
        "mytool build --x",
        "wsl rm a",
        "npx.cmd x y",
    ):
        assert project.run(command).verdict == "ask", command
    assert project.run("tool9 -v run").verdict == "refuse"


def test_another_tools_command_is_only_ever_known_word_for_word(project):
    def foreign(command):
        return decide(ForeignCommand(command), project.situation("auto", sandbox=True))

    project.rules += [Rule("prefix", "cargo test", True, outside_sandbox=True), Rule("prefix", "git push", False)]
    assert [foreign(c).verdict for c in ("ls", "cargo test", "if ($a) { git push }")] == ["ask", "ask", "refuse"]
    assert foreign("ls").always_allow is None
    project.rules.append(Rule("command", "ls", True, outside_sandbox=True))
    assert (foreign("ls").verdict, foreign("ls").access, foreign("ls -l").verdict) == ("allow", None, "ask")


@pytest.mark.parametrize(
    ("arguments", "allow", "line"),
    [
        ("cargo test -q", True, "Allow `cargo test …` in this project"),
        ("--everywhere `npm run lint …`", True, "Allow `npm run lint …` in every project"),
        ("git push", True, "Allow `git push …` in this project, also outside the sandbox"),
        ("./x `pwd`", True, "Allow exactly `` ./x `pwd` `` in this project"),
        ("git push --force", False, "Reject `git push …` in this project"),
        ("--everywhere terraform apply", False, "Reject `terraform apply …` in every project"),
        ("rm", False, "Reject `rm …` in this project"),
        ("rm -rf target", False, "Reject exactly `rm -rf target` in this project"),
    ],
)
def test_rules_by_hand(project, arguments, allow, line):
    rules = rules_for(arguments, allow=allow, situation=project.situation("auto", sandbox=True))
    assert [rule_line(rule) for rule in rules] == [line]


@pytest.mark.parametrize("arguments", ["", "--everywhere", "--global make", "ls"])
def test_a_rule_that_makes_no_sense_is_explained(project, arguments):
    with pytest.raises(BridgeError, match=r"Name a command|options are|needs no rule"):
        rules_for(arguments, allow=True, situation=project.situation())


def test_check_explains_and_runs_nothing(project):
    text = explain("touch m", project.situation(sandbox=True))
    assert text.startswith("**Asks, and if you allow it, runs unconfined.** The command needs approval because touch")
    assert "- Allow exactly `touch m` in this project" in text
    assert not (project.root / "m").exists()


def test_the_bench_counts_what_an_always_allowing_user_is_asked(tmp_path, capsys):
    commands = ["ls", "cargo test | tail -8", "cargo test | tail -3", "git push"]
    (tmp_path / "commands").write_text("".join(f'{{"project": 1, "command": "{c}"}}\n' for c in commands))
    print_ask_rates(tmp_path / "commands")
    lines = capsys.readouterr().out.splitlines()
    assert lines[0].endswith("of 4, 1 ask (25.0%) and 1 run unconfined (25.0%)")
    assert "of 4, 2 ask (50.0%)" in lines[-1]


def allow_by_hand(project, arguments):
    project.rules += rules_for(arguments, allow=True, situation=project.situation("auto", sandbox=True))


@pytest.mark.parametrize("written", ["psql *", "psql:*", "`psql  *`"])
@pytest.mark.parametrize(
    ("command", "verdict"),
    [
        ("psql", "allow"),
        ("timeout 5 psql -h localhost -c 'select 1' \"$DATABASE\" | head > rows.txt", "ask"),
        ("timeout 5 psql -h localhost -c 'select 1' \"$DATABASE\" > rows.txt", "allow"),
        ("psqlx", "ask"),
        ("psql; make", "ask"),
        ("psql -c $(make)", "ask"),
        ("psql -f .env", "ask"),
        ("psql > .git/config", "ask"),
        ("psql > ../outside/marker", "ask"),
        ("LD_PRELOAD=x psql", "ask"),
        ("./psql", "ask"),
    ],
)
def test_a_star_stands_for_any_arguments(project, written, command, verdict):
    project.write(".env")
    allow_by_hand(project, written)
    assert project.run(command).verdict == verdict


def test_a_rule_for_outside_sends_out_what_it_names_and_nothing_beside_it(project):
    allow_by_hand(project, "--everywhere --outside make e2e *")
    allow_by_hand(project, "--outside cargo test")
    for command in ("make e2e X=1 | tail", "cargo test -q"):
        assert (project.auto(command).verdict, project.auto(command).access) == ("allow", None)
    assert project.auto("make test").access.writes_workspace
    assert "the rest would run there too" in project.auto("make e2e && ./script").why
    assert project.run("make e2e", "plan", sandbox=True).access is not None


@pytest.mark.parametrize(
    ("rule", "command", "mode", "why"),
    [
        (Rule("prefix", "git push", True), "git push --force", "ask", "git push … covers only the flags"),
        (Rule("prefix", "git push", True), "git push", "auto", "git push … holds only inside the sandbox"),
        (Rule("prefix", "git push", True), "git push", "plan", "was not given in plan mode"),
        (Rule("command", "python x.py 1", True), "python x.py 2", "ask", "holds only word for word"),
        (Rule("anyArguments", "psql", True), "A=1 psql", "ask", "psql * does not cover"),
    ],
)
def test_a_question_says_why_a_near_rule_did_not_count(project, rule, command, mode, why):
    project.rules.append(rule)
    assert why in project.run(command, mode, sandbox=True).why
    assert "Your rule" not in project.run("make", mode).why


@given(st.lists(st.text("ab-. ", min_size=1, max_size=90).map(lambda text: f"./x {text}"), min_size=1, max_size=8))
def test_no_button_is_longer_than_a_line(project, parts):
    ruling = project.run(" && ".join(parts))
    assert max(len(ruling.always_allow.label), len(ruling.always_reject.label)) <= 64


@pytest.mark.parametrize(
    ("written", "value"),
    [
        ("Example.TEST.", "example.test"),
        ("https://name:word@example.test/simple?x", "example.test"),
        ("http://example.test:8080", "example.test:8080"),
        ("127.0.0.1:5432", "localhost:5432"),
        ("http://localhost", "localhost:80"),
        ("*.bücher.test", "*.xn--bcher-kva.test"),
    ],
)
def test_a_host_is_stored_in_the_spelling_that_is_judged(project, written, value):
    assert rules_for(f"--host {written}", allow=True, situation=project.situation()) == [Rule("host", value, True)]


@pytest.mark.parametrize("written", ["", "*", "*.test", "*.203.0.113.2", "localhost", "a..b", "--fetch example.test"])
def test_what_is_no_host_is_explained(project, written):
    with pytest.raises(BridgeError, match=r"Name a host|no host|whole domain|options are"):
        rules_for(f"--host {written}", allow=True, situation=project.situation())
