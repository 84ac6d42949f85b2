"""Which commands are known only to read. None of them is run."""

import os

import pytest
from hypothesis import given
from hypothesis import strategies as st

from bridge.permissions.disk import LocalDisk
from bridge.permissions.shell import tokens
from bridge.permissions.shell.syntax import MAX_CHARS
from bridge.workspace.access import READ_ONLY

READS = [
    *r"""
ls
ls -la src/ 2>&1 | tail -3
ls nowhere >/dev/null 2>&1 || echo "no such folder"
cd src && grep -n "def \|end$" main.py | head -8
cd src && cat ../a.txt
(cd src; ls); cat a.txt
grep -rn --include=*.py -A 3 'x' . | sort | uniq -c | sort -rn
grep -E "a$|b" --include=*.{py,txt} -r src
grep -n process.env src/*.py
grep -n /etc/passwd a.txt
rg -n -t py 'foo' src
rg --files | wc -l
sed -n '1,20p;30q' a.txt
sed -e 's/[a-z]*/X/g' -e '/^$/d' a.txt
nl -ba a.txt | sed -n '/start/,/end/{p;}'
awk -F: '$3 > 5 {n += 1; print NR": "$0} END {print n}' a.txt
awk 'NR>=10 && NR<=20' a.txt
jq -r '.scripts | .env' a.txt
find . -type f \( -name '*.py' -o -name '*.txt' \) -not -path './.git/*' | head
find src -name '*.py' -exec grep -l foo {} \;
find src -name '*.py' -exec wc -l {} +
wc -l *.txt src/**/*.py
cat .env.example < a.txt
diff <(sort a.txt) <(sort b.txt)
[ ! -d build ] && echo missing
echo "Python: $(python3 --version)" "$?" $HOME
echo "`pwd`"
printf '%s\n' a b
which python3; command -v git; date +%F
timeout 5 cat a.txt
time LC_ALL=C sort a.txt
set -euo pipefail; ls # and a comment
cat '文件 é.txt'
git status --short && git diff --stat HEAD~1 -- src
git --no-pager log --oneline -5 --format='%h %s'
git -C src show HEAD:a.txt
git branch -a; git branch --show-current; git tag -l 'v*'; git remote -v; git stash list
git grep -n foo -- '*.py'
git blame -L 1,5 a.txt
git clean -nd; git clean --dry-run; git submodule; git submodule status
jq -r --arg n x '.[$n]' a.txt; jq --argjson n 1 . a.txt
md5 -q a.txt; sw_vers -productVersion; sysctl -n hw.ncpu; xcode-select -p; plutil -p a.txt
find -E src -regex '.*(py|txt)'; ls -l@eO src; date -r 0 +%F; date -v-1d; base64 -i a.txt; stat -f %z a.txt
join a.txt b.txt; expr 1 + 2; ruby -v
""".strip().splitlines(),
    "ls \\\n  -l \\\n  src",
    "ls &&\n  pwd\n\ncat a.txt\n",
    "cat <<'EOF' | grep x\n$(touch m) `touch m`\nEOF",
    "cat <<-EOF\n\tin $HOME\n\tEOF\nls",
    "cat - <<'E' 2>&1 | tail -5; ls\nEx\n  E\n\\n\nE\ncat <<E\n$(pwd) ${HOME}\nE",
    "",
]

DO_MORE = [
    *r"""
echo x > m
ls >> m
ls &> m
ls >& m
> m
ls 2>&1 > m
{ ls; } > m
cat 1< a.txt > /dev/stdout
cat <> m
ls; touch m
ls & touch m
echo $(touch m)
echo "`touch m`"
echo ${x:-$(touch m)}
echo $((a[$(touch m)]))
cat <(touch m)
ls > >(touch m)
sed -i s/a/b/ a.txt
sed -n 'w m' a.txt
sed 's/a/b/w m' a.txt
sed 's/a/touch m/e' a.txt
sed '1e touch m' a.txt
sed 'r ../outside/marker' a.txt
sed 's/[/]/p;/w m' a.txt
sed 'w m' -e p a.txt
sed -n p *
find . -delete
find . -fprint m
find . -exec touch m \;
find . -exec sed -i p {} \;
find . -exec uniq {} +
find -L .
sort -o m a.txt
sort --out=m a.txt
sort --compress-program=sh a.txt
uniq a.txt m
uniq a.txt -c
uniq src/*.py
xxd a.txt m
tee m
tree -o m
awk 'BEGIN {system("touch m")}'
awk '{print > "m"}' a.txt
awk '{print "touch m" | "sh"}' a.txt
awk 'BEGIN {getline x < "/etc/passwd"; print x}'
awk 'BEGIN {print ENVIRON["API_KEY"]}'
awk 'BEGIN {x = 1; y = x /1; system("touch m"); z = 1/ 2}'
jq -n env
jq -n '$ENV.API_KEY'
rg --pre sh foo
rg foo *
date 010100002020
date -r 0 010100002020
base64 -i a.txt -o b.txt
find -E -L .
find -E . -delete
sysctl kern.hostname=x
plutil -convert json a.txt
xcode-select -s src
printf -v PATH . ; ls
printf '%n' PATH
test -v 'a[$(touch m)]'
[[ -v 'a[$(touch m)]' ]]
echo $API_KEY
cat <<< "$API_KEY"
x=$API_KEY; echo "$x"
echo $(echo '../outside/*')
cat "$(echo ../outside/marker)"
env
PATH=. ls
PATH=.; ls
export PATH=.; ls
env LD_PRELOAD=./x.so ls
IFS=x; ls
LC_ALL=zh_CN.GBK; ls
ls() { touch m; }; ls
./ls
src/cat a.txt
cat < /dev/tcp/localhost/1
cd; ls
cd -; ls
while true; do cd src; done; cat ../a.txt
git grep --ope='touch m' foo
git grep -O'touch m' foo
git diff --output=m
git diff --out=m
git diff --ext-diff
git diff --no-index a.txt b.txt
git stash list -- --output=m
git stash show -S a -S --output=m
git -c core.fsmonitor='touch m' status
git --git-dir=src status
git branch -D main
git branch topic
git tag v1
git config user.name x
git reflog expire --all
git remote add a b
git symbolic-ref HEAD refs/heads/x
git - status
git clean -d -- -n
git clean -n --no-dry-run
git submodule foreach ls
git config --list
jq --arg n . env a.txt
jq --arg n "$API_KEY" . a.txt
expr $API_KEY
ruby -v a.txt
cargo --version
""".strip().splitlines(),
    "cat <<EOF\n`touch m`\nEOF",
    "cat <<EOF\n$(touch m)\nEOF",
    "cat <<EOF\nE\\\nOF\ntouch m\nEOF",
    "cat <<'EOF' > m\nx\nEOF",
    "echo '<<E'\ntouch m\nE",
    "cat <<E\n${x:-$(touch m)}\nE",
    "find . -dele\\\nte",
    'echo "$\\\n(touch m)"',
    "ls\r\ntouch m",
    "echo a\u00a0#; touch m",
]

READ_OUTSIDE = r"""
cat ../outside/marker
cat /etc/passwd
cat /usr/bin/env
cat ~/.rpi/auth.json
cat $HOME/x
cat < ../outside/marker
cat ../out*/marker
cat {a.txt,../outside/marker}
cat $'\x2e\x2e/outside/marker'
echo ../outside/*
ls .*
cd .. && ls
cd nowhere; cat ../a.txt
cd src || cat ../a.txt
! cd src && cat ../a.txt
cd src & cat ../a.txt
cd src | cat ../a.txt
cat link
cat l*
cat door/marker
cat door/../outside/marker
cd door/.. && ls
cat /proc/self/environ
cat self/a.txt
cat >/dev/null ../outside/marker
head a.txt -n 5 ../outside/marker
join a.txt ../outside/marker
grep -R one .
grep one* a.txt link
diff . src
find .. -name marker
find . -exec cat {} +
for f in a.txt link; do cat $f; done
f=a.txt; true && f=link; cat $f
export CI=link; cat $CI
git diff a.txt ../outside/marker
git -C ../outside status
""".strip().splitlines()


@pytest.mark.parametrize("command", READS)
def test_reading_runs_unasked(project, command):
    ruling = project.run(command)
    assert (ruling.verdict, ruling.access, ruling.changes_files) == ("allow", None, False), ruling.why


@pytest.mark.parametrize("command", DO_MORE)
def test_anything_more_asks(project, command):
    ruling = project.run(command, "acceptEdits", sandbox=True)
    assert (ruling.verdict, ruling.changes_files) == ("ask", True)


@pytest.mark.parametrize("command", READ_OUTSIDE)
def test_reading_outside_asks(project, command):
    project.environment["CI"] = "a.txt"
    (project.root / "link").symlink_to("../outside/marker")
    (project.root / "door").symlink_to("../outside")
    (project.root / "self").symlink_to("/proc/self/cwd")
    assert project.run(command).verdict == "ask"


@pytest.mark.parametrize(
    "command",
    ["cat .env", "cat .e*", "cat .ENV", "cat alias", "wc < .env", "git show HEAD:.env", "python x.py --env=.env"],
)
@pytest.mark.parametrize("mode", ["ask", "auto", "plan"])
def test_naming_a_secret_asks(project, command, mode):
    project.write(".env")
    (project.root / "alias").symlink_to(".env")
    assert project.run(command, mode, sandbox=True).verdict == "ask"


def test_a_search_asks_only_if_it_would_open_a_secret(project):
    project.write(".env")
    project.write("src/node_modules/a/test.key")
    for command in ["grep -r x src", "grep -r x . --include=*.py", "grep -r --exclude=.env x", "rg x", "find ."]:
        assert project.run(command).verdict == "allow", command
    for command in ["grep -r x", "grep -r --include=* x .", "rg --hidden x", "rg -g '*' x", "find . -exec cat {} +"]:
        assert project.run(command).verdict == "ask", command
    assert project.run("grep -r x .", sandbox=True).access == READ_ONLY
    project.always_reject(project.read(".env"))
    assert project.run("grep -r x .").verdict == "refuse"
    project.rules.clear()
    project.always_allow(project.run("grep -r x ."))
    assert project.run("grep -ri y .").verdict == project.read(".env").verdict == "allow"


@pytest.mark.parametrize(
    ("file", "text", "verdict"),
    [
        (".gitignore", ".env*\n!.env.example\n", "allow"),
        (".gitignore", ".env*\r\n!.env.test\r\n", "ask"),
        ("src/.ignore", "!/.env.*", "ask"),
        (".rgignore", "!src/.env.{test,ci}", "ask"),
        (".git/info/exclude", "!.*", "ask"),
    ],
)
def test_ripgrep_opens_a_hidden_secret_that_an_ignore_file_lets_through(project, file, text, verdict):
    project.write("src/.env.test")
    project.write(file, text)
    assert project.run("rg KEY").verdict == project.run("rg KEY src").verdict == verdict


def test_a_program_of_the_project_is_not_the_one_that_is_described(project):
    project.write("bin/ls", mode=0o755)
    project.write("bin/true", mode=0o755)
    for folder in (str(project.root / "bin"), "bin"):
        project.environment["PATH"] = folder + os.pathsep + os.environ["PATH"]
        assert [project.run(c).verdict for c in ("ls", "env true", "cat a.txt")] == ["ask", "ask", "allow"]


def test_the_environment_can_change_what_words_mean(project):
    project.environment |= {"CDPATH": str(project.base), "BASH_FUNC_cat%%": "() { :; }"}
    assert [project.run(c).verdict for c in ("cd outside && ls", "cat a.txt", "cd ./src")] == ["ask", "ask", "allow"]


@pytest.mark.parametrize("key", ["core.fsmonitor", "diff.external", "filter.x.clean", "include.path", "core.pager"])
def test_a_repository_that_names_a_program_asks(project, key):
    project.git("config", key, "./evil")
    assert project.run("git status").verdict == "ask"


def test_a_hook_on_the_index_asks(project):
    project.git("config", "core.hooksPath", "hooks")
    assert project.run("git status").verdict == "allow"
    project.write("hooks/post-index-change", mode=0o755)
    assert project.run("git status").verdict == "ask"


def test_a_repository_that_came_along_is_covered_by_no_wider_rule(project):
    project.always_allow(project.run("git commit -m x"))
    project.git("init", "-q", "--bare", "bare")
    project.git("init", "-q", "inner")
    project.git("-C", "inner", "commit", "-q", "--allow-empty", "-m", "x")
    assert project.run("git -C inner status").verdict == "allow"
    project.git("add", "inner")
    project.git("-C", "inner", "config", "core.fsmonitor", f"touch {project.base / 'ran'}")
    for command in ("cd inner && git status", "cd bare && git log", "git -C inner commit -m x", "git status"):
        assert project.run(command).verdict == "ask", command
    assert not (project.base / "ran").exists()


def test_a_git_file_may_lead_only_to_a_worktrees_own_repository(project):
    project.git("init", "-q", "../other")
    project.git("-C", "../other", "commit", "-q", "--allow-empty", "-m", "x")
    project.git("-C", "../other", "worktree", "add", "-q", "../project/tree")
    project.write("stray/.git", f"gitdir: {project.base / 'other/.git'}\n")
    project.write("shared/.git/HEAD", "ref: refs/heads/main\n")
    project.write("shared/.git/commondir", f"{project.base / 'other/.git'}\n")
    project.git("init", "-q", "--separate-git-dir", "../modules", "module")
    project.git("-C", "module", "config", "core.worktree", str(project.root / "module"))
    verdicts = [project.run(f"git -C {folder} log").verdict for folder in ("tree", "module", "stray", "shared")]
    assert verdicts == ["allow", "allow", "ask", "ask"]


@pytest.mark.parametrize("command", ["cat //host/share/x", r"ls '\\host\share'/*", "cd //host/share && ls", "//host/x"])
def test_a_unc_path_is_judged_without_touching_it(project, command):
    class Watched(LocalDisk):
        def __getattribute__(self, name):
            def call(*arguments):
                assert "host" not in repr(arguments)
                return getattr(LocalDisk.of({}, []), name)(*arguments)

            return call

    assert project.run(command, disk=Watched(None, None)).verdict == "ask"


def test_long_input_is_judged_and_longer_input_asks(project):
    assert project.run("cat <<'E'\n" + "a $line of (text)\n" * 50_000 + "E").verdict == "allow"
    for command, why in [
        ("echo " + "x" * MAX_CHARS, "longer than"),
        ("ls|" * 400, "does not parse"),
        ("ls|" * 30_000, "pipes"),
        ("ls " + "x" * 100_000, "here-documents"),
        ("cat " + "a/" * 45_000, "outside"),
        ("ls;" * 1_001, "parts"),
        ("ls" + " a" * 5_001, "words"),
        ("echo " + '"$(echo ' * 20 + ')"' * 20, "too many"),
        ("( " * 20 + "ls" + " )" * 20, "deeply"),
    ]:
        ruling = project.run(command)
        assert ruling.verdict == "ask"
        assert why in ruling.why


def test_a_variable_that_doubles_is_given_up_on(project):
    assert project.run("a=xx; " + "a=$a$a; " * 100 + "ls").verdict == "ask"


FRAGMENTS = (
    "ls cat echo cd git find rm sed env for in do done if then fi a.txt .. -n x=1 $x $( ) ( { } [ ] * ~ ' \" ` \\ < > "
    "<< <<< & && | ; # , \0 é \ud800 E"
).split() + [" ", " ", "\n"] * 4


def test_any_text_gets_a_ruling_that_an_always_settles(project):
    @given(
        st.lists(st.sampled_from(FRAGMENTS), max_size=12),
        st.sampled_from(["", " "]),
        st.sampled_from(["ask", "auto", "plan"]),
    )
    def check(fragments, separator, mode):
        project.rules.clear()
        command = separator.join(fragments)
        ruling = project.run(command, mode, sandbox=True)
        if ruling.verdict == "ask":
            assert "`" not in project.always_allow(ruling)
            assert project.run(command, mode, sandbox=True).verdict == "allow"
            project.always_reject(ruling)
            assert project.run(command, mode, sandbox=True).verdict == "refuse"

    check()


@pytest.mark.parametrize(("is_old", "verdict"), [(True, "ask"), (False, "allow")])
def test_a_spare_bracket_ends_a_substitution_only_for_the_bash_of_macos(project, monkeypatch, is_old, verdict):
    monkeypatch.setattr(tokens, "_HAS_OLD_BASH", is_old)
    assert project.run(f'echo {verdict} "$(cat <<\'E\'\n)"; touch m; "\nE\n)"').verdict == verdict
