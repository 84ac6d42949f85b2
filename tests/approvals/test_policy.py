import json

import pytest

from bridge.approvals.policy import Action, Bounds, Place, Rule, decide
from bridge.approvals.rules import Rules
from bridge.approvals.shell import prefix_of
from tests.support.tools import ROOT

BOUNDS = Bounds(
    workspace=(Place("/link", "/home"), Place("/extra", "/extra")),
    skill_folders=("/home/.rpi/agent/skills",),
    spilled=frozenset({"/tmp/out.log"}),
    private=("/home/.rpi/agent", "/home/sessions"),
)
ALLOW, ASK, REFUSE = "allow", "ask", "refuse"


def on(kind, spelled, real=None):
    return Action(kind, file=Place(spelled, real or spelled))


@pytest.mark.parametrize(
    ("action", "ask", "accept_edits", "plan"),
    [
        (Action("harmless"), ALLOW, ALLOW, ALLOW),
        (on("read", "/home/a"), ALLOW, ALLOW, ALLOW),
        (on("read", "/extra/a"), ALLOW, ALLOW, ALLOW),
        (on("read", "/tmp/out.log"), ALLOW, ALLOW, ALLOW),
        (on("read", "/home/.rpi/agent/skills/s/SKILL.md", "/dotfiles/s/SKILL.md"), ALLOW, ALLOW, ALLOW),
        (on("read", "/home/.rpi/agent/auth.json"), ASK, ASK, ASK),
        (on("read", "/home2/a"), ASK, ASK, ASK),
        (on("read", "/home/link", "/etc/passwd"), ASK, ASK, ASK),
        (on("edit", "/link/a", "/home/a"), ASK, ALLOW, REFUSE),
        (on("edit", "/home/.gitignore"), ASK, ALLOW, REFUSE),
        (on("edit", "/extra/a"), ASK, ALLOW, REFUSE),
        (on("edit", "/etc/a"), ASK, ASK, REFUSE),
        (on("edit", "/home/sub/.git"), ASK, ASK, REFUSE),
        (on("edit", "/home/.Git. /config"), ASK, ASK, REFUSE),
        (on("edit", "/home/.git/config", "/home/gitdir/config"), ASK, ASK, REFUSE),
        (on("edit", "/home/sessions/x"), ASK, ASK, REFUSE),
        (Action("bash", "ls"), ASK, ASK, ASK),
        (Action("other", "mcp__a__b"), ASK, ASK, ASK),
    ],
)
def test_each_mode(action, ask, accept_edits, plan):
    verdicts = [decide(action, mode, BOUNDS, []) for mode in ("ask", "acceptEdits", "plan", "bypass")]
    assert verdicts == [ask, accept_edits, plan, ALLOW]


@pytest.mark.parametrize(
    ("rules", "action", "mode", "verdict"),
    [
        ([Rule("prefix", "cargo test", True)], Action("bash", "cargo test -p a"), "ask", ALLOW),
        ([Rule("prefix", "cargo test", True)], Action("bash", "cargo testify"), "ask", ASK),
        ([Rule("prefix", "cargo test", True)], Action("command", "cargo test"), "ask", ASK),
        ([Rule("prefix", "rg", True)], Action("bash", "rg a"), "plan", ASK),
        ([Rule("prefix", "rg", True, in_plan_mode=True)], Action("bash", "rg a"), "plan", ALLOW),
        ([Rule("prefix", "rg", True), Rule("prefix", "rg", False)], Action("bash", "rg a"), "ask", REFUSE),
        ([Rule("prefix", "git push", False)], Action("bash", "git push --force"), "ask", ASK),
        ([Rule("edits", "", True)], on("edit", "/home/a"), "ask", ALLOW),
        ([Rule("edits", "", True)], on("edit", "/home/.rpi/a"), "ask", ASK),
        ([Rule("edits", "", True, in_plan_mode=True)], on("edit", "/home/a"), "plan", REFUSE),
        ([Rule("folder", "/etc", True)], on("read", "/etc/a"), "ask", ALLOW),
        ([Rule("folder", "/etc", True)], on("read", "/etc/ssl/key"), "ask", ASK),
        ([Rule("tool", "a", True)], Action("other", "b"), "ask", ASK),
    ],
)
def test_remembered_answers(rules, action, mode, verdict):
    assert decide(action, mode, BOUNDS, rules) == verdict


@pytest.mark.parametrize(
    ("command", "prefix"),
    [
        ("cargo test --all", "cargo test"),
        ("rg -n 'a|b;$(c)' \"\\bd\" src/*.py", "rg"),
        ("rg -g '*.py' größe", "rg"),
        ("  ls -la *\n", "ls"),
        ("./gradlew test", "./gradlew test"),
        ("gh pr view 3", "gh pr view"),
        ("git stash list", "git stash list"),
        ("terraform plan", "terraform plan"),
    ],
)
def test_simple_commands_get_a_prefix(command, prefix):
    assert prefix_of(command) == prefix


WORD_FOR_WORD = """
ls; rm a
ls && rm a
ls | sh
ls &
ls > a
cat < a
ls $(rm a)
ls `rm a`
ls "$(rm a)"
ls "`rm a`"
ls $HOME
ls a\\;b
ls {a,b}
ls # a
ls 'open
ls "\\\\"; rm a; "
A=1 ls
sh a.sh
/bin/bash a
python3.12 test
PYTHON.EXE test
'r'm build
node test
sudo ls
env ls
timeout ls
xargs ls
find src
rm build
npx test
uv run pytest
npm exec a
docker compose run app
git clean -n
git -c core.pager=sh log
git diff --output=a
git grep -Osh a
git branch -D a
rg --pre=sh a
rg --pre sh a
rg a *
fd -Hx rm
go test -exec sh
cargo test --config a
make
mystery --flag
"""


@pytest.mark.parametrize("command", [*WORD_FOR_WORD.strip().split("\n"), "ls\nrm a", "ls\rrm", "", "ls " + "a" * 5000])
def test_other_commands_are_remembered_word_for_word(command):
    assert prefix_of(command) is None


def test_the_first_format_of_the_permissions_file_still_opens(tmp_path):
    first = (ROOT / "spec" / "formats" / "permissions-1.json").read_bytes()
    file = tmp_path / "permissions.json"
    file.write_bytes(b"\xef\xbb\xbf" + first.replace(b"\n", b"\r\n"))
    assert Rules(file, "/src/app").all()[:2] == [
        Rule("prefix", "cargo test", True),
        Rule("command", "rm -rf target", False),
    ]
    Rules(file, "/other").add(Rule("prefix", "ls", True))
    assert json.loads(file.read_text())["projects"]["/src/app"] == json.loads(first)["projects"]["/src/app"]
