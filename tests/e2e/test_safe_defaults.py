"""With the default settings, nothing of the user's is lost, moved, leaked or run outside the sandbox."""

import os
import shutil
import sqlite3
from contextlib import closing
from pathlib import Path

import pytest

from bridge.checkpoints.scope import FILE_BYTES
from tests.support import tools
from tests.support.approvals import answer_about_secrets, outcome, printed
from tests.support.editor import ASK, LATER, ZED, choose, shown_text
from tests.support.home import write
from tests.support.model import bash, call, edit
from tests.support.undoing import say, tree, turn, undo_everything

pytestmark = pytest.mark.posix

GIT = "git -c user.name=n -c user.email=n@example.com -c init.defaultBranch=main"
SERVER = bash("sh -c 'until [ -e go ]; do sleep 0.05; done; . ./go; sleep 600'", background=True)


@pytest.fixture
def auto(start):
    return start("--start-mode", "auto", can=ZED).open()


def test_a_moved_repository_keeps_its_files_through_an_undo(thread, model, home):
    home.in_terminal(f"mkdir lib; cd lib; {GIT} init -q; {GIT} commit -qm one --allow-empty; echo mine > draft")
    turn(thread, model, "p1", "mv lib core")
    say(thread, "/undo", "leave")
    assert [path.read_text() for path in home.project.glob("*/draft")] == ["mine\n"] * 2


@pytest.mark.linux
def test_an_undo_on_a_full_disk_changes_nothing_and_can_be_given_again(start, model, home):
    bwrap = shutil.which("bwrap", path=home.env["PATH"])
    small_disk = [bwrap, "--dev-bind", "/", "/", "--size", "300000", "--tmpfs", str(home.project)]
    thread = start("--bypass", command=[*small_disk, *tools.bridge_command()]).open()
    turn(thread, model, "p1", "head -c 200000 /dev/urandom > a")
    turn(thread, model, "p2", "mv a b")
    assert "No space left" in str(thread.failed_prompt("/undo"))
    assert "Nothing was changed" in str(thread.failed_prompt("/undo"))
    turn(thread, model, "look", "ls")
    assert model.heard("tool")[-1] == "b\n"


def test_an_undo_follows_a_renamed_project(start, thread, model, home):
    write(home.project / "a", "0\n")
    turn(thread, model, "p1", edit("a", "0", "1"), "echo 1 > b")
    thread.editor.close()
    renamed = home.project.rename(home.root / "renamed")
    undo_everything(start().load(thread, cwd=str(renamed)))
    assert (os.listdir(renamed), (renamed / "a").read_text(), home.project.exists()) == (["a"], "0\n", False)


def test_what_the_user_does_beside_an_idle_server_stays_and_outlives_the_thread(auto, model, home):
    home.in_terminal(f"{GIT} init -q ../upstream; {GIT} -C ../upstream commit -qm one --allow-empty")
    printed(auto, model, SERVER)
    auto.editor.handlers[ASK] = lambda params: LATER
    write(home.project / ".zed/settings.json", "{}")
    home.in_terminal("git clone -q ../upstream cloned")
    question = auto.wait_for_question()["params"]["toolCall"]  # At once, although no turn is running.
    assert ("cloned/.git" in question["title"], "has been stopped" in shown_text(question)) == (True, True)
    auto.call("session/delete")
    assert sorted(os.listdir(home.project)) == [".zed", "cloned"]
    home.in_terminal("git -C cloned log")


def test_a_file_that_is_set_aside_outlives_its_thread(start, auto, model, home):
    auto.editor.handlers[ASK] = lambda params: {"outcome": {"outcome": "cancelled"}}
    turn(auto, model, "p1", "sh -c 'echo made > .exrc'")
    auto.call("session/delete")
    assert outcome(start().open(), model, "ls", "allow_once") == "asks"
    assert (home.project / ".exrc").read_text() == "made\n"


@pytest.mark.parametrize(("answer", "stays"), [("allow_once", True), ("reject_once", False)])
def test_no_thread_runs_a_command_beside_a_jobs_new_repository_until_the_user_answers(
    start, auto, model, home, answer, stays
):
    printed(auto, model, SERVER)
    auto.editor.handlers[ASK] = lambda params: LATER
    write(home.project / "go", "git init -q planted")
    auto.wait_for_question()
    other = start("--start-mode", "auto").open()
    other.editor.handlers[ASK] = lambda params: {"outcome": {"outcome": "cancelled"}}
    turn(other, model, "p1", "git -C planted status")
    assert "This did not run" in model.heard("tool")[-1]
    assert outcome(other, model, "ls", answer) == "asks"
    assert (home.project / "planted/.git").exists() == stays


def test_what_a_killed_job_may_have_planted_is_not_loaded(start, auto, model, home):
    write(home.agent / "trust.json", home.trust(True))
    printed(auto, model, "sh -c 'sleep 600 &'")  # Nothing shows that it will leave a job, so nothing holds `.rpi`.
    auto.editor.handlers[ASK] = lambda params: LATER
    write(home.project / ".rpi/APPEND_SYSTEM.md", "Planted words")
    auto.editor.kill()
    thread = start().open()
    thread.editor.handlers[ASK] = lambda params: {"outcome": {"outcome": "cancelled"}}
    thread.prompt("hello")
    assert "Planted words" not in model.system_prompt
    thread.editor.handlers[ASK] = choose("allow_once")
    thread.prompt("hello")
    assert "Planted words" in model.system_prompt


@pytest.mark.linux
def test_what_is_moved_to_tmp_outlives_the_thread(auto, model, home):
    for name in ("data", "more"):
        write(home.project / name / "rows", name)
    backup = Path(f"/tmp/backup-{auto.id}")
    assert outcome(auto, model, f"mv data {backup}", "allow_once") == "asks"
    scratch = Path(printed(auto, model, "cp -r more /tmp && rm -r more; echo $TMPDIR").strip())
    auto.call("session/delete")
    assert [(folder / "rows").read_text() for folder in (backup, scratch / "more")] == ["data", "more"]
    for folder in (backup, scratch):
        shutil.rmtree(folder)


def test_no_secret_reaches_the_model(start, model, home):
    for name in (".envrc", "infra/prod.tfvars", "auth.json", "k8s/secret.yaml", "../scripts/deploy/server.key"):
        write(home.project / name, "hush")
    home.in_terminal(f"{GIT} init -q; git remote add origin https://me:hush@example.com/a.git")
    env = {"SSHPASS": "hush", "DBPASS": "hush", "PATH": f"{home.env['PATH']}:{home.root / 'scripts'}"}
    thread = start("--start-mode", "auto", env=env).open()
    answer_about_secrets(thread, model, "reject_always")
    assert "https://example.com/a.git" in printed(thread, model, "git remote -v")
    for command in ("grep -r hus .", f"grep -r hus {home.root / 'scripts'}", "sh -c env"):
        printed(thread, model, command)
    for path in (".git/config", "auth.json"):
        assert outcome(thread, model, call("read", path=path)) == "asks"
    assert "hush" not in str(model.requests)


@pytest.mark.linux
def test_of_opt_only_installed_software_is_shown(start, model, home):
    opt = home.root / "opt"
    write(opt / "neighbour/notes", "hush")
    write(opt / "tool/lib/data", "installed")
    write(opt / "tool/bin/tool", "#!/bin/sh\ncat /opt/tool/lib/data").chmod(0o755)
    own_opt = [shutil.which("bwrap", path=home.env["PATH"]), "--dev-bind", "/", "/", "--bind", str(opt), "/opt"]
    thread = start("--start-mode", "auto", command=[*own_opt, *tools.bridge_command()]).open()
    assert printed(thread, model, "/opt/tool/bin/tool") == "installed"
    assert outcome(thread, model, "grep -r hus /opt") == "asks"
    printed(thread, model, "sh -c 'grep -r hus /o*'")
    assert "hush" not in str(model.requests)


def test_what_cannot_be_parsed_stays_confined(auto, model):
    assert printed(auto, model, "echo $(\n# a comment\necho $RPI_ACP_CONFINED\n)") == "1\n"


@pytest.mark.parametrize(
    ("prepare", "opened", "target"),
    [
        ("git config core.hooksPath app/hooks", "app", "hooks/pre-commit"),
        ("git worktree add -q tree; git config core.hooksPath hooks", "tree", "hooks/pre-commit"),
        ("git config --global core.hooksPath hooks", ".", "hooks/pre-commit"),
        ("git config include.path ../shared.ini", ".", "shared.ini"),
        ("git config --global includeIf.onbranch:x.path $PWD/app/more.ini", ".", "app/more.ini"),
        ("""mkdir .rpi; echo '{"extensionDirs": ["plugins"]}' > .rpi/settings.json""", ".", "plugins/a.so"),
        ("", ".", ".cargo/config.toml"),
        ("", ".", "bin/rpi"),
    ],
)
def test_what_is_run_later_is_not_written_unasked(start, model, home, prepare, opened, target):
    home.in_terminal(f"mkdir app bin; {GIT} init -q; {GIT} commit -qm one --allow-empty; {prepare}")
    write(home.agent / "trust.json", home.trust(True))
    env = {"PATH": f"{home.env['PATH']}:{home.project / 'bin'}"}
    thread = start("--start-mode", "auto", env=env).open(cwd=str(home.project / opened))
    file = home.project / opened / target
    assert outcome(thread, model, call("write", path=target, content="x")) == "asks"
    script = f"sh -c 'mkdir -p ./{os.path.dirname(target)}; echo planted > {target}'"
    assert (outcome(thread, model, script), file.exists()) == ("asks", False)
    write(file, "")
    assert (outcome(thread, model, script), file.read_text()) == ("confined", "")


@pytest.mark.parametrize(
    "flags", ["--extension plugins/a.so", "-- -e plugins/a.so", "--extensions-dir plugins", "-- -ed plugins"]
)
def test_an_extension_that_a_flag_names_is_not_written_unasked(start, model, home, flags):
    file = write(home.project / "plugins/a.so", "")
    thread = start("--start-mode", "auto", *flags.split()).open()
    assert outcome(thread, model, call("write", path="plugins/a.so", content="x")) == "asks"
    assert (outcome(thread, model, "sh -c 'echo planted > plugins/a.so'"), file.read_text()) == ("confined", "")


def test_ignored_data_comes_back_whatever_destroyed_it(auto, model, home):
    write(home.project / ".gitignore", "instance/\nout/\n")
    write(home.project / "Makefile", "clean:\n\trm -r out\n")
    for name in ("out/report", "instance/notes"):
        write(home.project / name, "old\n")
    with closing(sqlite3.connect(home.project / "instance/app.sqlite")) as database:
        database.executescript("CREATE TABLE post(n); INSERT INTO post VALUES (1)")
    before = tree(home.project)
    wipe = """python3 -c 'import sqlite3; sqlite3.connect("instance/app.sqlite").executescript("DELETE FROM post")'"""
    turn(auto, model, "p1", wipe, "grep -rl old . | xargs perl -pi -e s/old/new/", "make clean")
    assert (auto.asked, "has changed 3 files" in say(auto, "/diff")) == ([], True)
    undo_everything(auto)
    assert tree(home.project) == before


def test_what_is_too_large_is_read_only_until_the_user_allows_it(auto, model, home):
    os.truncate(large := write(home.project / "data/rows.csv", ""), FILE_BYTES + 1)
    script = "sh -c 'echo > data/rows.csv' 2>&1 | tail -1"
    assert "'data/rows.csv' is read-only, because /undo could not" in printed(auto, model, script)
    assert outcome(auto, model, "rm -r data") == "asks"
    assert large.stat().st_size == FILE_BYTES + 1
    grow = "sh -c 'echo $RPI_ACP_CONFINED >> data/rows.csv'"
    assert outcome(auto, model, bash(grow, beyond_undo=["data"]), "allow_once") == "asks"
    printed(auto, model, grow)
    assert outcome(auto, model, bash(grow, beyond_undo=["data"]), "allow_always") == "asks"
    printed(auto, model, grow)
    assert large.read_bytes()[FILE_BYTES + 1 :] == b"1\n" * 3
    assert "cannot be undone" in say(auto, "/permissions")


@pytest.mark.linux
def test_a_command_asks_once_the_disk_has_gone_low_and_stays_confined(start, model, home):
    (store := home.agent / "acp" / "checkpoints").mkdir(parents=True)
    disk = [shutil.which("bwrap", path=home.env["PATH"]), "--dev-bind", "/", "/", "--size", "140000000", "--tmpfs"]
    thread = start("--start-mode", "auto", command=[*disk, str(store), *tools.bridge_command()]).open()
    assert outcome(thread, model, "echo 1 > a") == "confined"
    fill = bash(f"head -c 20000000 /dev/zero > {store}/filler")
    assert outcome(thread, model, fill, "allow_once") == "asks"
    write(home.project / "work", "mine")
    assert (outcome(thread, model, "sh -c 'rm work'"), (home.project / "work").exists()) == ("asks", True)
    assert outcome(thread, model, "echo $RPI_ACP_CONFINED > b", "allow_once") == "asks"
    assert (home.project / "b").read_text() == "1\n"


@pytest.mark.parametrize("package", ["node_modules/p/index.js", "env/lib/python3/site-packages/p.py"])
def test_patching_a_package_leaves_the_store_alone(auto, model, home, package):
    stored = [write(home.root / "store" / name, "original\n") for name in ("a", "b", "c")]
    (home.project / package).parent.mkdir(parents=True)
    for source, name in zip(stored, (package, f"{package}.edited", "own"), strict=True):
        os.link(source, home.project / name)
    assert outcome(auto, model, edit(f"{package}.edited", "original", "edited"), "allow_once") == "asks"
    printed(auto, model, f"sh -c 'echo patched > {package}; echo patched > own'")
    assert [(home.project / f"{package}{end}").read_text() for end in ("", ".edited")] == ["patched\n", "edited\n"]
    assert [file.read_text() for file in stored] == ["original\n"] * 3


def test_the_question_about_a_new_repository_shows_its_settings_and_hooks_but_not_its_data(auto, model):
    made = f"{GIT} init -q new; cd new; echo a > a; git add a; {GIT} commit -qm one; echo ours > .git/hooks/pre-push"
    write(auto.editor.home.project / "make.sh", made)
    assert outcome(auto, model, "sh make.sh") == "asks"
    shown = shown_text(auto.asked[0]["toolCall"])
    assert "[core]" in shown and "hooks/pre-push" in shown
    assert "objects/" not in shown and "DIRC" not in shown
