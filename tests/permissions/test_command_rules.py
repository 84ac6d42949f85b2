"""What the modes make of commands, and how far an "always" reaches. No command is run."""

import pytest

from bridge.errors import BridgeError
from bridge.permissions.actions import ForeignCommand
from bridge.permissions.by_hand import explain, rules_for
from bridge.permissions.labels import rule_line
from bridge.permissions.policy import decide
from bridge.permissions.ruling import Rule
from tests.bench.approvals import print_ask_rates

ASK = ("ask", None)


@pytest.mark.parametrize(
    ("command", "mode", "confined", "unconfined"),
    [
        *(("ls", mode, ("allow", "read-only"), ("allow", None)) for mode in ("ask", "acceptEdits", "auto", "plan")),
        *(("git commit -m x", mode, ASK, ASK) for mode in ("ask", "acceptEdits", "auto", "plan")),
        ("cargo test", "ask", ASK, ASK),
        ("echo x > m", "acceptEdits", ASK, ASK),
        ("cargo test", "auto", ("allow", "workspace"), ASK),
        ("cargo test", "plan", ("allow", "read-only"), ASK),
        ("git push -f", "bypass", ("allow", None), ("allow", None)),
        ("echo 'open", "auto", ASK, ASK),
    ],
)
def test_the_table(project, command, mode, confined, unconfined):
    rulings = [project.run(command, mode, sandbox=sandbox) for sandbox in (True, False)]
    assert [(ruling.verdict, ruling.confinement) for ruling in rulings] == [confined, unconfined]


@pytest.mark.parametrize(
    "command",
    [
        "python src/main.py | tail -3",
        "sed -i '/x/d' a.txt",
        "mkdir -p a/{b,c} && mv a.txt a/",
        "rm a.txt; rm -f ignored-and-gone",
        "curl -s http://localhost:3000/api",
        "case $x in a) make;; esac",
        "while read line; do echo $line; done < a.txt",
        "/usr/bin/python3 x.py /api/users",
        "source .venv/bin/activate && pytest",
        "python - <<'E'\nprint(1)\nE",
        "echo .env >> .gitignore",
    ],
)
def test_auto_confines_ordinary_work(project, command):
    ruling = project.auto(command)
    assert (ruling.verdict, ruling.confinement, ruling.changes_files) == ("allow", "workspace", True), ruling.why
    assert project.run(command, sandbox=True).auto_would_allow
    assert not project.run(command).auto_would_allow


@pytest.mark.parametrize(
    "command",
    [
        "git commit -m x",
        "git -c a=b commit",
        "npm install",
        "npm i left-pad",
        "python3 -m pip install x",
        "timeout 9 curl https://example.com",
        "cp a.txt ../outside/",
        "echo x > .git/config",
        "sed -i s/a/b/ ../outside/marker",
        "touch .vscode/tasks.json",
        "python ../outside/marker",
        "cd ../outside && make",
        "cat ~/notes",
    ],
)
def test_what_plainly_needs_to_leave_asks_at_once(project, command):
    ruling = project.auto(command)
    assert (ruling.verdict, ruling.confinement) == ASK
    assert not project.run(command, sandbox=True).auto_would_allow
    project.always_allow(ruling)
    assert (project.auto(command).verdict, project.auto(command).confinement) == ("allow", None)


@pytest.mark.parametrize("command", ["rm ignored", "rm -r ign*", "rm $(ls)", "ls | xargs rm", "find . -delete"])
def test_deleting_what_no_checkpoint_holds_asks(project, command):
    project.write("ignored")
    ruling = project.auto(command)
    assert (ruling.verdict, ruling.confinement) == ("ask", "workspace")


def test_auto_writes_unasked_only_what_could_be_undone_and_edited(project):
    assert project.auto("make test", has_snapshots=False).verdict == "ask"
    project.rules.append(Rule("edits", "", False))
    assert [project.auto(c).verdict for c in ("make test", "echo x > a.txt", "ls")] == ["ask", "refuse", "allow"]


@pytest.mark.posix
def test_drafts_in_a_private_tmp_stay_confined(project):
    command = "echo x > /tmp/no-such-draft.py && python /tmp/no-such-draft.py"
    assert project.auto(command, private_tmp=True).confinement == "workspace"
    assert project.auto(command).verdict == "ask"
    assert project.auto("cat ../outside/marker", private_tmp=True).verdict == "ask"


def test_in_auto_only_a_rule_for_leaving_lets_code_out(project):
    project.always_allow(project.run("cargo test"))
    project.always_allow(project.auto("git commit -m x"))
    assert project.auto("cargo test").confinement == "workspace"
    assert project.auto("cargo test && git commit -m y").verdict == "ask"
    label = project.always_allow(project.auto("cargo test", outside=True))
    assert label == "Always allow cargo test … in this project, outside the sandbox"
    assert project.auto("cargo test -q", outside=True).verdict == "allow"
    assert project.auto("cargo test").confinement == "workspace"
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
            ["git push", "git push -u origin HEAD:topic 2>&1 | tail -3"],
            [
                f"git push {rest}"
                for rest in "origin +main|origin :topic|--mirror|-f|-uf|--del origin a|src main|ext::sh|--repo=x".split(
                    "|"
                )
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
            ["python -m pytest -xq tests/test_a.py::test_b -k 'a or b'", "CI=1 timeout 60 python -m pytest"],
            [
                "python -m pytest -p evil",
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
            ["npm run test -- a.test.ts"],
            ["npm run deploy", "npm run test --script-shell=x", 'npm run test -t "$(echo --x)"'],
        ),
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


def test_one_always_names_a_rule_for_each_part_that_needs_one(project):
    ruling = project.run("cd src && cargo test | tail -3 && git add . && ./run `pwd` && cat ../../outside/marker")
    assert ruling.always_allow.label.startswith(
        "Always allow cargo test … and git add … and exactly “cd src && ./run 'pwd'” in this project, and reading files"
    )
    assert [rule.reach for rule in ruling.always_allow.rules] == ["prefix", "prefix", "command", "folder"]


def test_an_always_about_a_folder_covers_reading_commands(project):
    project.always_allow(project.read("../outside/marker"))
    for command in ("cat ../outside/marker", "ls ../outside", "cd ../outside && wc marker"):
        assert (project.auto(command).verdict, project.auto(command).confinement) == ("allow", None)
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
    project.always_allow(foreign("ls"))
    assert (foreign("ls").verdict, foreign("ls").confinement, foreign("ls -l").verdict) == ("allow", None, "ask")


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
    assert list(
        map(rule_line, rules_for(arguments, allow=allow, situation=project.situation("auto", sandbox=True)))
    ) == [line]


@pytest.mark.parametrize("arguments", ["", "--everywhere", "--global make", "ls"])
def test_a_rule_that_makes_no_sense_is_explained(project, arguments):
    with pytest.raises(BridgeError, match=r"Name a command|only option|needs no rule"):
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
    assert (lines[0].endswith("1 of 4 ask (25.0%)"), lines[-1].endswith("2 of 4 ask (50.0%)")) == (True, True)
