"""The table of spec/permissions.md and the sandbox, through the whole bridge on real rpi."""

import subprocess

import pytest

from tests.support.approvals import answer_about_secrets, outcome, printed
from tests.support.editor import ASK, LATER, ZED, choose, eventually, selected, shown_text
from tests.support.home import write
from tests.support.model import bash, call

pytestmark = [pytest.mark.posix, pytest.mark.each_sandbox]

NO_SANDBOX = {"RPI_ACP_NO_SANDBOX": "1"}


@pytest.fixture
def auto(start):
    return start("--start-mode", "auto", can=ZED).open()


def modes(thread):
    return [update["currentModeId"] for update in thread.updates("current_mode_update")]


@pytest.mark.parametrize(
    ("mode", "env", "reading", "other"),
    [
        ("ask", {}, "confined", "asks"),
        ("acceptEdits", {}, "confined", "asks"),
        ("auto", {}, "confined", "confined"),
        ("plan", {}, "confined", "confined"),
        ("auto", NO_SANDBOX, "runs", "asks"),
        ("plan", NO_SANDBOX, "runs", "asks"),
    ],
)
def test_each_mode_runs_confines_asks_about_or_refuses_a_command(start, model, home, mode, env, reading, other):
    write(home.project / "a.txt", "inside\n")
    thread = start("--start-mode", mode, env=env).open()
    thread.prompt("/permissions reject wc")
    assert outcome(thread, model, "cat a.txt | wc -l") == "refused"
    assert outcome(thread, model, "cat a.txt | tail -3") == reading
    assert model.heard("tool")[-1].strip() == "inside"
    for leaving in ("git commit -m x", "npm publish", "touch ../outside", "touch .envrc"):
        assert outcome(thread, model, leaving) == "asks", leaving
    assert outcome(thread, model, "sh -c 'echo > made'") == other
    assert (home.project / "made").exists() == (mode == "auto" and not env)
    assert not (home.root / "outside").exists()


def test_secrets_ask_and_a_confined_command_cannot_open_them(auto, model, home):
    write(home.project / ".env", "KEY=hush")
    write(home.project / ".env.example", "KEY=sample")
    answer_about_secrets(auto, model, "reject_always")
    assert outcome(auto, model, call("read", path=".env")) == outcome(auto, model, "cat .env") == "asks"
    assert "sample" in printed(auto, model, call("read", path=".env.example"))
    assert "sample" in printed(auto, model, "grep -r KEY .; sh -c 'cat .e*'")
    assert printed(auto, model, "test -f .env && ls .env").strip() == ".env"
    assert "hush" not in str(model.requests)
    assert outcome(auto, model, "cat .env", "allow_once") == "asks"
    assert "hush" in model.heard("tool")[-1]


@pytest.mark.parametrize("last", [False, True])
def test_a_client_that_picks_by_kind_never_switches_to_auto(thread, model, home, last):
    thread.editor.handlers[ASK] = choose("allow_once", last=last)
    model.script(bash("touch a"), bash("touch b"), "done")
    thread.prompt("go")
    assert sum(any("Auto mode" in each["name"] for each in asked["options"]) for asked in thread.asked) == 2
    assert (home.project / "b").exists()
    assert not modes(thread)


@pytest.mark.parametrize("mode", ["ask", "acceptEdits"])
def test_the_user_can_switch_to_auto_from_an_approval(start, model, home, mode):
    thread = start("--start-mode", mode).open()
    thread.editor.handlers[ASK] = lambda params: selected("auto")
    model.script(bash("touch a"), bash("echo $RPI_ACP_CONFINED > b"), "done")
    thread.prompt("go")
    assert (modes(thread), len(thread.asked)) == (["auto"], 1)
    assert [each["optionId"] for each in thread.asked[0]["options"]][2:4] == ["auto", "reject_once"]
    assert "This runs with all your rights." in shown_text(thread.asked[0]["toolCall"])
    assert ((home.project / "a").exists(), "Auto mode is on" in thread.text) == (True, True)
    assert (home.project / "b").read_text() == "1\n"


def test_leaving_the_sandbox_asks_and_shows_the_reason(auto, model, home):
    command = "sh -c 'echo once >> count; echo > ../marker'"
    assert "outside_sandbox" in printed(auto, model, command)
    assert (home.project / "count").read_text() == "once\n"
    assert not (home.root / "marker").exists()
    assert outcome(auto, model, bash(command, outside_sandbox=True, description="To mark it"), "allow_once") == "asks"
    assert "To mark it" in shown_text(auto.asked[0]["toolCall"])
    assert (home.root / "marker").exists()


MAKE_ENVRC = "sh -c 'echo planted > .envrc'"


def test_a_guarded_file_is_left_out_or_put_back_and_undone(auto, model, home):
    assert outcome(auto, model, MAKE_ENVRC) == "asks"
    assert "planted" in shown_text(auto.asked[0]["toolCall"])
    assert not list(home.project.iterdir())
    assert outcome(auto, model, MAKE_ENVRC, "allow_once") == "asks"
    assert (home.project / ".envrc").read_text() == "planted\n"
    auto.prompt("/undo")
    assert not list(home.project.iterdir())


def test_a_cancelled_commands_guarded_file_is_set_aside(auto, model, home):
    model.script(bash("sh -c 'echo > .envrc; touch made; sleep 100'"))
    request = auto.start("go")
    eventually((home.project / "made").exists)
    auto.cancel()
    assert auto.finish(request) == "cancelled"
    assert not (home.project / ".envrc").exists()
    assert outcome(auto, model, "ls", "allow_once") == "asks"
    assert (home.project / ".envrc").exists()


def test_a_file_that_was_set_aside_is_still_asked_about_after_a_kill(start, auto, model, home):
    auto.editor.handlers[ASK] = lambda params: LATER
    model.script(bash(MAKE_ENVRC))
    auto.start("go")
    auto.wait_for_question()
    auto.editor.kill()
    assert not (home.project / ".envrc").exists()
    assert outcome(start().load(auto), model, "ls", "allow_once") == "asks"
    assert (home.project / ".envrc").read_text() == "planted\n"


def test_a_job_is_stopped_when_the_user_replaces_a_secret_and_both_hear_why(auto, model, home):
    secret = write(home.project / ".env", "KEY=old")
    answer_about_secrets(auto, model, "reject_always")
    printed(auto, model, bash("sh -c 'until [ -e go ]; do sleep 0.05; done; cat .e*'", background=True))
    (log,) = home.sessions.rglob("bash-*.log")
    write(home.project / "draft", "KEY=hush").replace(secret)
    eventually(lambda: "Job 1 was stopped to protect a file" in log.read_text())
    auto.prompt("next")
    for told in (auto.updates(), model.heard("user")[-1]):
        assert "was added or replaced while it ran" in str(told)
    assert "hush" not in printed(auto, model, "sh -c 'cat .e*'")


def test_a_confined_command_cannot_change_a_hook_under_another_name(auto, model, home):
    subprocess.run("git init -q && git config core.hooksPath hooks", shell=True, cwd=home.project, check=True)
    scripts = [write(home.project / name, "kept") for name in ("lint.sh", "tasks.json")]
    for link, script in zip((".git/hooks/pre-push", ".zed/tasks.json"), scripts, strict=True):
        (home.project / link).parent.mkdir(exist_ok=True)
        (home.project / link).symlink_to(script)
    change = "sh -c 'echo > lint.sh; echo > tasks.json; mkdir -p hooks; echo > hooks/pre-commit'"
    assert outcome(auto, model, change) == "asks"
    assert not (home.project / "hooks").exists()
    scripts.append(write(home.project / "hooks" / "pre-commit", "kept"))
    assert outcome(auto, model, change) == "confined"
    assert [script.read_text() for script in scripts] == ["kept"] * 3


@pytest.mark.linux  # Only there is /tmp a private one.
def test_commands_and_file_tools_agree_on_temporary_files(auto, model, home):
    name = f"/tmp/draft-{auto.id}"
    temp = printed(auto, model, f"echo one > {name}; echo $TMPDIR").strip()
    assert "one" in printed(auto, model, call("read", path=name))
    printed(auto, model, call("edit", path=name, oldText="one", newText="two"))
    printed(auto, model, call("write", path=f"{temp}/3", content="three\n"))
    assert printed(auto, model, f'cat {name} "$TMPDIR/3"').split() == ["two", "three"]
    auto.set("mode", "plan")
    printed(auto, model, 'echo 4 > "$TMPDIR/4"')
    auto.set("mode", "ask")
    assert printed(auto, model, f"cat $TMPDIR/4 {name}").split() == ["4", "two"]
    assert not list(home.temp.glob("[34]"))
    # Here the command that uses a draft would run unconfined, so the draft must lie where that one looks.
    for command in ("echo 'echo five' > $TMPDIR/5", "sh $TMPDIR/5", "cat $TMPDIR/5"):
        assert outcome(auto, model, command, "allow_once") == "asks"
        assert "five" in model.heard("tool")[-1] or command.startswith("echo")


def test_a_rule_never_lets_an_unconfined_command_at_the_real_temporary_folder(thread, model, home):
    write(home.temp / "other", "hush")
    thread.prompt("/permissions allow touch a")
    assert outcome(thread, model, "touch a; cat $TMPDIR/other") == "asks"


def test_a_confined_command_reads_logs_and_skills_and_has_the_prefix(start, model, home):
    home.settings(shellCommandPrefix="greeting=hello")
    skill = write(home.agent / "skills" / "s" / "SKILL.md", "---\ndescription: d\n---\nbody")
    thread = start("--start-mode", "auto").open()
    log = printed(thread, model, "seq 100000").rpartition("Full output: ")[2].partition("]")[0]
    assert printed(thread, model, f"head -1 {log}; tail -1 {skill}").split() == ["1", "body"]
    assert printed(thread, model, "echo $greeting $RPI_ACP_CONFINED").split() == ["hello", "1"]


def test_with_no_sandbox_a_notice_and_the_doctor_say_how_to_get_one(start, run, model):
    thread = start("--start-mode", "auto", env=NO_SANDBOX, can=ZED).open()
    assert outcome(thread, model, "touch a") == "asks"
    assert "RPI_ACP_NO_SANDBOX" in str(thread.updates())
    assert "RPI_ACP_NO_SANDBOX" in run("--doctor", env=NO_SANDBOX).stdout


@pytest.mark.linux
def test_auto_does_not_ask_about_what_works_in_the_sandbox(start, model, home):
    write(home.root / "home/.cargo/registry/lib.rs", "ok\n")
    write(home.root / "home/.cargo/notes", "hush\n")
    thread = start("--start-mode", "auto", env={"CARGO_HOME": None}).open()
    for command in (
        "cat ~/.cargo/registry/lib.rs",
        "test -x /usr/bin/env && cat /etc/hosts > /dev/null && echo ok",
        'd=$(mktemp -d) && cd "$d" && touch a && rm a && rm -r "$d" && echo ok',
        "mkdir /tmp/NEW-r && cd /tmp/NEW-r && git init -q && git add . && echo ok",
        "git init -q /tmp/NEW && git -C /tmp/NEW -c user.name=a -c user.email=a@b commit --allow-empty -qmx && echo ok",
        "git -C $TMPDIR init -q && git -C $TMPDIR status >/dev/null && echo ok",
        "cat > run.sh <<E\necho \\\n  ok\nE\nsh run.sh",
    ):
        ended = outcome(thread, model, command.replace("NEW", thread.id))
        assert (ended, model.heard("tool")[-1].strip()) == ("confined", "ok"), command
    assert outcome(thread, model, "cat ~/.cargo/notes") == "asks"


def test_a_session_with_a_sandbox_folder_is_forked_and_deleted(auto, model, home):
    kept = write(home.root / "kept" / "file", "x")
    mess = f"cd $TMPDIR; mkdir -p d/e; touch d/e/f; chmod 0 d/e d; mkfifo pipe; ln -s {kept.parent} link; echo ok"
    assert printed(auto, model, f"sh -c '{mess}'").strip() == "ok"
    fork = auto.editor.open("session/fork", sessionId=auto.id)
    auto.call("session/delete")
    assert "pipe" not in printed(fork, model, "ls $TMPDIR")
    fork.call("session/delete")
    assert not list(home.sessions.rglob(".sandbox"))
    assert kept.exists()


SLEEP = "sh -c 'sleep 100'"


@pytest.mark.parametrize(("top", "inner"), [("project", ".claude/worktrees/x"), ("home", ".dotfiles")])
def test_a_killed_bridge_is_not_blamed_for_what_its_commands_could_not_write(start, model, home, top, inner):
    top = home.root / top
    for folder in (inner, "notes"):
        (top / folder).mkdir(parents=True)
    outer = start("--start-mode", "auto").open(cwd=str(top))
    outer.prompt(f"/permissions allow {SLEEP}")  # Checkpoints do not cover the home folder.
    assert outcome(outer, model, bash(SLEEP, background=True)) == "confined"
    own = write(top / inner / ".vscode" / "tasks.json", "[]")
    outer.editor.kill()
    assert outcome(start().open(cwd=str(top / inner)), model, "ls") == "confined"
    assert own.exists()


def test_a_killed_bridge_is_not_blamed_for_a_folder_that_the_user_has_moved_since(start, model, home):
    for folder in (home.project / "old", home.root / "download"):
        write(folder / ".vscode" / "tasks.json", "[]")
    killed = start("--start-mode", "auto").open()
    printed(killed, model, bash(SLEEP, background=True))
    killed.editor.kill()
    (home.project / "old").rename(home.project / "new")
    (home.root / "download").rename(home.project / "added")
    assert outcome(start().open(), model, "ls") == "confined"
    assert len(list(home.project.glob("*/.vscode/tasks.json"))) == 2


def test_the_sample_keys_of_installed_packages_stop_no_job(auto, model, home):
    upgraded = write(home.project / "node_modules/old/.npmrc", "old")
    printed(auto, model, bash(SLEEP, background=True))
    for name in ("node_modules/psl/.env", ".venv/lib/python3.11/site-packages/tornado/test/test.key"):
        write(home.project / name, "sample")
    write(home.project / "draft", "new").replace(upgraded)
    printed(auto, model, "sh -c true")
    assert "Job 1 was stopped." in printed(auto, model, call("stop_job", job=1))
