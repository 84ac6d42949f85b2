"""What the modes make of commands. None of them is run."""

import os
import random
import shlex
import subprocess

import pytest

from bridge.permissions.ruling import Rule
from bridge.permissions.shell.analysis import analyse
from bridge.workspace.named_paths import FILE_BYTES
from bridge.workspace.paths import is_below
from tests.bench.approvals import SETTINGS, questions

ASK = ("ask", None)  # It asks, and then runs unconfined.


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
        "terraform fmt -check; helm lint chart",
        "aws --version; pip install --help; git rebase -h",
        "git config --get core.hooksPath; git branch -vv --no-abbrev; git reflog -5 main; git notes list",
        "git config core.hooksPath; git config --global pull.rebase; git branch --sort=-committerdate --no-abbrev",
        'curl "http://localhost:$PORT/items/$id"; nc -z localhost 5432',
        "make | tee /dev/stderr",
        "cat > run.sh <<E\ncc a.c \\\n  -o a\nE",
        "out=$(python - <<'E'\nprint(len([f(1)]))\nE\n)",
        "find src -name '*.orig' -delete; find src -name '*.rej' -exec rm -f {} +",
        "source .venv/bin/activate && cd src && rm main.py",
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
        "cp -- -test.txt .envrc",
        "python ../outside/marker",
        "cd ../outside && make",
        "cat ~/notes",
        "git config user.name x",
        "git config --global pull.rebase true",
        "git clean -fd -e -n",
        "git clean -fdn --no-dry-run",
        "git reflog expire --all",
        'curl "http://localhost:$PORT@example.com"',
    ],
)
def test_what_plainly_needs_to_leave_asks_at_once(project, command):
    ruling = project.auto(command)
    assert (ruling.verdict, ruling.confinement) == ASK
    assert not project.run(command, sandbox=True).auto_would_allow
    project.always_allow(ruling)
    assert (project.auto(command).verdict, project.auto(command).confinement) == ("allow", None)


@pytest.mark.parametrize(
    "command",
    [
        "rm src/ignored",
        "rm -r src/ign*",
        "rm -r src",
        "rm $(ls)",
        "ls | xargs rm",
        "find . -delete",
        "find src -name 'ign*' -exec rm {} +",
        "find . -name src -exec rm -r {} +",
        "find src -name src -exec rm -r {} +",
        "find src/ -type d -name 's*' -exec rm -r {} +",
        "find src -delete -name x",
        "find src -name x -o -delete",
        "find src -name x -delete -o -delete",
        "find src ! -name x -delete",
        "find src -name '[i]gnored' -delete",
        "find src -iname IGNORED -delete",
        r"find src \( -name x -o -name ignored \) -delete",
        r"find src \( -name x -o -type f \) -delete",
        r"find src \( -name x \) -o -type f -delete",
        "trap 'rm -r src' EXIT",
        "trap 'rm -r $d' EXIT",
        "trap 'rm ignored' EXIT; cd src && make && cd ..",
        "d=a.txt; trap 'rm -r $d' EXIT; d=src",
        "d=a.txt; trap 'rm -r $d' EXIT; d=src; make; d=a.txt",
        "d=a.txt; trap 'rm -r $d' EXIT; read d",
        "trap -- 'rm -r src' EXIT",
        "trap 'trap \"rm -r src\" EXIT' INT",
        "find tests -exec rm src/ignored {} +",
        "find tests -follow -delete",
        "sh -c 'find src -delete'",
        "bash <<'E'\nrm src/ignored\nE",
        'cd "$(echo src)" && rm ignored',
        "pushd src && rm ignored",
        "pushd src && find . -delete",
        "case a in a) cd src;; esac; rm ignored",
        "while cd src; do :; done; rm ignored",
        "clean() { rm ignored; }; cd src; clean",
        "f=a.txt; read f; rm $f",
        "f=a.txt; while true; do f=src/ignored; done; rm $f",
        "rm -r -- -old",
        "bash -c 'git clean -fdx'",
        "env -C src git clean -fdX",
        "echo src | xargs git clean -fdx",
        "find . -name .git -execdir git clean -fdx ';'",
        "git --no-pager clean -fdx log",
        "find src -type f -exec unlink {} ';'",
        "find src -exec grep -q x {} ';' -exec unlink {} ';'",
        "ls src/* | xargs shred -u",
        "npx rimraf src",
        "rimraf 'src/**'",
        "rsync -a --delete tests/ src/",
        "rsync -a --delete tests/ src/ --exclude a.txt",
        "rsync -a --remove-source-files src/ $TMPDIR",
        "mv src/ignored $TMPDIR",
        "mv src old && rm -r old",
        "mv -t tests a.txt src",
        "mv --target-directory=tests src",
        "for f in src/*; do mv $f tests; done",
        "shopt -s globstar; rm -f **/*.db",
    ],
)
def test_deleting_what_no_checkpoint_holds_asks(project, command):
    project.write("src/ignored")
    project.write("-old/ignored")
    ruling = project.auto(command)
    assert (ruling.verdict, ruling.confinement) == ("ask", "workspace")


@pytest.mark.parametrize(
    "command",
    [
        "mv a.txt b.txt src",
        "mv -vt src a.txt",
        "mv $TMPDIR/draft.py src/",
        'ls *.txt | while read f; do mv "$f" "$f.md"; done',
        "find . -name '*.orig' -delete",
        "find . -type f -name '*.py' -not -path './tests/*' -delete",
        "find . -type d -name __pycache__ -prune -exec rm -rf {} +",
        r"find . \( -name '*.pyc' -o -name '*.rej' \) -delete",
        "trap 'rm -f a.txt' EXIT INT; make",
        'd=$TMPDIR/work; trap \'rm -rf "$d"\' EXIT; mkdir "$d" && cd "$d" && make',
        "rsync -a tests/ src/",
        "rsync -a --delete src/ tests",
        'rsync -a --delete --exclude .git ./ "$TMPDIR/copy"',
        "find . -print0 | xargs -0 grep -n unlink",
        "shopt -s globstar; rm a.txt; wc **/*.py",
        "git clean --help",
        "rm --help; mv; rsync",
    ],
)
def test_what_takes_away_only_held_files_does_not_ask(project, command):
    project.write("src/ignored")
    project.write("ignored/__pycache__/ignored.pyc")
    ruling = project.auto(command)
    assert (ruling.verdict, ruling.confinement) == ("allow", "workspace"), ruling.why


@pytest.mark.parametrize(
    "command",
    [
        "cp a.txt src/ignored.db",
        'cp "$(ls *.txt | head -1)" src/ignored.db',
        "cp ignored.db src",
        "cp -t src ignored.db",
        "cp -r tests/src .",
        "rsync -rt tests/src/ src",
        "perl -pi -e s/a/b/ src/ignored.db",
        "mv a.txt src/ignored.db",
        "install -m 644 a.txt src/ignored.db",
        "ln -sf ../a.txt src/ignored.db",
        "cd src && : > ignored.db",
        "make | tee src/ignored.db",
        "truncate -s 0 src/*.db",
        "sed -i 1d src/ignored.db",
    ],
)
def test_overwriting_asks_only_if_the_file_is_too_large_to_keep(project, command):
    project.write("tests/src/ignored.db")
    file = project.write("src/ignored.db")
    ruling = project.auto(command)
    assert (ruling.verdict, str(file) in ruling.named.overwritten) == ("allow", True)
    os.truncate(file, FILE_BYTES + 1)
    ruling = project.auto(command)
    assert (ruling.verdict, ruling.confinement) == ("ask", "workspace")


def test_a_large_folder_is_not_copied_unasked_over_one_that_is_not_held(project):
    for number in range(1001):
        project.write(f"many/{number}")
    project.write("src/ignored")
    assert [project.auto(f"cp -r many/. {folder}").verdict for folder in ("src", "tests")] == ["ask", "allow"]


@pytest.mark.posix
def test_all_that_real_find_would_delete_is_foreseen(project):
    rng, narrowed = random.Random(0), 0
    names = ["-name '*.py'", "-name src", "-name 'a*'", r"\( -name '*.txt' -o -name tests \)"]
    pieces = [*names, *names, "-type f", "-maxdepth 1", "-o", "!", r"\(", r"\)", "-iname 'A*'", "-delete", "-true"]
    for _ in range(300):
        words = ["find", rng.choice([".", "src", "src/"]), *rng.choices(pieces, k=rng.randint(1, 4)), "-delete"]
        command = " ".join(words)
        done = subprocess.run(shlex.split(command.replace("-delete", "-print")), cwd=project.root, capture_output=True)
        foreseen = [file.real for part in analyse(command, project.situation()).parts for file in part.deletes]
        narrowed += str(project.root / words[1]) not in foreseen
        for line in done.stdout.decode().splitlines():
            assert is_below(os.path.normpath(project.root / line), foreseen), command
    assert narrowed > 50


@pytest.mark.posix
def test_the_count_of_questions_can_judge_writing_commands():
    commands = ["cp a.txt b.txt", "find dist -name '*.map' -delete", "git push", "git push"]
    assert [command for command, _ in questions(commands, **SETTINGS["auto"])] == commands[1:3]


@pytest.mark.parametrize(
    "command",
    [
        "make >> ignored.db",
        "make | tee -a ignored.db",
        "chmod +x ignored.db",
        "cp ignored.db copy",
        "perl -Ilib x.pl ignored.db",
    ],
)
def test_a_large_file_may_be_added_to_and_copied(project, command):
    os.truncate(project.write("ignored.db"), FILE_BYTES + 1)
    assert project.auto(command).verdict == "allow"


@pytest.mark.posix
def test_devices_and_temporary_files_are_no_sources(project):
    named = project.run("tool /tmp/log $TMPDIR/a/b /proc/sys/x /dev/sda //host/x ../outside/marker").named
    assert named.inputs == (str(project.base / "outside/marker"),)


@pytest.mark.posix
def test_a_link_is_judged_by_what_the_command_does_to_it(project):
    os.truncate(project.write("ignored.db"), FILE_BYTES + 1)
    (project.root / "latest").symlink_to("ignored.db")
    (project.root / ".env").symlink_to("a.txt")
    commands = ["ln -sfn a.txt latest", "mv a.txt latest", "cp a.txt latest"]
    assert [project.auto(command).verdict for command in commands] == ["allow", "allow", "ask"]
    assert project.auto("echo A=1 > .env").named.overwritten == set()


@pytest.mark.parametrize("mode", ["ask", "auto", "plan"])
@pytest.mark.parametrize("sandbox", [True, False])
def test_asking_whether_a_secret_exists_only_reads(project, mode, sandbox):
    for name in (".env", ".ssh/id_rsa", "../outside/.env"):
        project.write(name)
    looking = ["test -f .env && echo yes", "[ -s src/.env ]", "ls -la .env*", "git check-ignore -v .env"]
    others = ["ls .ssh", "test -f .ssh/id_rsa", "ls ../outside/.env", "test -f .env && cat .env", "ls < .env"]
    assert [c for c in looking + others if project.run(c, mode, sandbox=sandbox).verdict == "allow"] == looking


@pytest.mark.parametrize("command", ["git clean -fdn", "git clean -ndx -e build"])
def test_a_dry_run_of_git_clean_only_reads(project, command):
    assert project.auto(command).confinement == "read-only"


def test_the_question_about_git_clean_says_that_it_deletes(project):
    assert "deletes files that git does not track" in project.auto("git clean -fdx").why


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


@pytest.mark.posix
def test_the_temporary_folder_is_judged_as_the_command_will_see_it(project):
    project.environment["TMPDIR"] = str(project.base / "outside")
    assert project.auto("cat $TMPDIR/marker; touch $TMPDIR/new").confinement == "workspace"
    assert project.run("cat $TMPDIR/draft.py", sandbox=True).confinement == "read-only"
    project.rules.append(Rule("prefix", "git add", True, outside_sandbox=True))
    assert project.auto("git add a.txt").verdict == "allow"
    for command in ("git add a.txt; cat $TMPDIR/marker", "git add a.txt > $TMPDIR/marker"):
        assert project.auto(command).verdict == project.run(command, sandbox=True).verdict == "ask"


@pytest.mark.posix
def test_work_in_the_scratch_folder_stays_confined(project):
    command = 'd=$(mktemp -d) && cd "$d" && git init && git commit -m x && rm -rf "$d"'
    assert project.auto(command, private_tmp=True).verdict == "allow"
    assert project.auto(command).verdict == project.run(command, sandbox=True, private_tmp=True).verdict == "ask"
    assert project.auto("""d=$(mktemp -d); trap 'rm -rf "$d"' EXIT; make""", private_tmp=True).verdict == "allow"
    for command in ('cd "$(mktemp -d)" && git push', 'rm -r "$(mktemp -d -p .)"', 'cd "$(mktemp -d)"; git init'):
        assert project.auto(command, private_tmp=True).verdict == "ask", command


@pytest.mark.posix
@pytest.mark.parametrize(
    "command",
    [
        "git -C $TMPDIR status",
        "git init /tmp/no-such-repository",
        'git init -q --bare -b main "$TMPDIR/r.git"',
        'git init "$(mktemp -d)"',
        "git -C $TMPDIR init r",
        "git -C $TMPDIR/r add . && git -c user.name=a -C $TMPDIR -C r --no-pager commit -m x",
        "cd $TMPDIR && git -c user.name=a commit -m x",
    ],
)
def test_git_in_the_scratch_folder_stays_confined(project, command):
    ruling = project.auto(command, private_tmp=True)
    assert (ruling.verdict, ruling.confinement) == ("allow", "workspace"), ruling.why
    assert project.run(command, sandbox=True, private_tmp=True).verdict == "ask"
    assert project.run(command, "auto").verdict == "ask"


@pytest.mark.posix
@pytest.mark.parametrize(
    "command",
    [
        "git init",
        "git init src",
        "git init ../outside",
        "git init $TMPDIR/../outside",
        "git init $TMPDIR/link",
        "git init $TMPDIR/$UNKNOWN",
        "git init --separate-git-dir $TMPDIR/r",
        "git init --separate-git-dir=src/r $TMPDIR/r",
        "git -C $TMPDIR init ../project/src",
        "git -C $TMPDIR -C ../project commit -m x",
        "git -C $TMPDIR/link commit -m x",
        "git -c $TMPDIR commit -m x",
        "git commit -C $TMPDIR",
        "git --git-dir=$TMPDIR/.git reset --hard",
        "git -C $TMPDIR --work-tree=../project reset --hard",
        "git -C $TMPDIR push",
        "git -C $TMPDIR --no-pager push add",
        "cd $TMPDIR && git init ../project/src",
        "cd $TMPDIR && git -C ../project -c a=b commit",
        "cd $TMPDIR && git -C ../project clean -fdx",
        "cd $TMPDIR && GIT_WORK_TREE=../project git clean -fdx",
    ],
)
def test_git_asks_unless_it_plainly_stays_in_the_scratch_folder(project, command):
    (project.scratch / "link").symlink_to(project.root)
    ruling = project.auto(command, private_tmp=True)
    assert (ruling.verdict, ruling.confinement) == ASK


@pytest.mark.posix
def test_git_asks_about_a_folder_in_the_real_tmp(project):
    assert project.auto("git init /tmp/no-such-repository").verdict == "ask"


@pytest.mark.posix
@pytest.mark.parametrize("mode", ["auto", "plan"])
def test_the_system_and_toolchains_are_read_confined(project, mode):
    for name in (".cargo/registry/lib.rs", ".cargo/registry/server.key", ".cargo/notes", "notes"):
        project.write(f"../home/{name}")
    project.environment["PATH"] += f":{project.home}"
    for command in ("ls /usr/include", "grep -r x ~/.cargo/registry", "head -c 8 /dev/urandom | od"):
        ruling = project.run(command, mode, sandbox=True)
        assert (ruling.verdict, ruling.confinement) == ("allow", "read-only"), command
        assert project.run(command, mode).verdict == project.run(command, sandbox=True).verdict == "ask"
    for command in ("cat ~/.cargo/registry/server.key", "cat ~/.cargo/notes", "cat ~/notes", "touch /usr/x"):
        assert project.run(command, mode, sandbox=True).verdict == "ask", command
