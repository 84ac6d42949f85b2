"""Flags, finding rpi, logging in, and the commands for a terminal."""

import json
import os
import re
import shutil
import subprocess
import sys

import pytest

from bridge import __version__
from build import late_files
from tests.support import fake_rpi, tools
from tests.support.editor import ZED
from tests.support.home import write
from tests.support.model import HttpError, Pause, Think, bash
from tests.support.processes import rpis
from tests.support.terminal import converse

NO_RPI = {"RPI_BIN": None, "PATH": "/nowhere"}


def new_session_failure(editor):
    return editor.failure("session/new", cwd=str(editor.home.project), mcpServers=[])


def stored_keys(home):
    return {name: each["key"] for name, each in json.loads((home.agent / "auth.json").read_text()).items()}


def set_up(home, *replies, args=()):
    return converse([*tools.bridge_command(), "--setup", *args], home, replies)


@pytest.fixture
def logged_out(home):
    models = home.agent / "models.json"
    models.write_text(models.read_text().replace(', "apiKey": "not-a-key"', ""))


def test_help_and_version_are_printed(run):
    assert {run(word).stdout for word in ("--version", "-V", "version")} == {f"rpi-acp-bridge {__version__}\n"}
    assert "--install-zed" in run("-h", "--whatever").stdout


@pytest.mark.parametrize(
    ("args", "words", "status"),
    [
        (["--bypas"], "unknown command (try --help)", 1),
        (["--models", "a"], "--models cannot be passed to rpi", 1),
        (["--", "--mode=json"], "--mode cannot be passed to rpi", 1),
        (["--api-key=hunter2"], "--api-key cannot be passed to rpi", 1),
        (["--thinking", "lots"], "--thinking cannot be 'lots'", 1),
        (["--dry-run"], "goes with --install-zed", 1),
        (["--setup", "--provider="], "--provider needs a value", 2),
    ],
)
def test_bad_arguments_are_named(run, args, words, status):
    done = run(*args)
    assert (done.returncode, done.stdout, words in done.stderr, "hunter2" in done.stderr) == (status, "", True, False)


@pytest.mark.parametrize(
    "env",
    [{"RPI_ACP_SESSION_DIR": "sessions"}, {"RPI_CODING_AGENT_DIR": "~/rpi"}, {"RPI_ACP_APPROVAL_TIMEOUT": "2h"}],
    ids=lambda env: next(iter(env)),
)
def test_a_bad_variable_is_the_answer_to_initialize(start, run, env):
    ((name, value),) = env.items()
    editor = start(env=env, initialize=False)
    for failure in (editor.failure("initialize", protocolVersion=1), new_session_failure(editor)):
        assert (f"{name} must be" in str(failure), repr(value) in str(failure)) == (True, True)
    editor.close()
    assert (editor.process.returncode, name in editor.log) == (1, True)
    done = run("--doctor", env=env)
    assert (done.returncode, f"{name} must be" in done.stderr) == (1, True)


@pytest.mark.parametrize("env", [{}, {"RPI_ACP_DEBUG": "0"}], ids=["answered early", "answered by the server"])
def test_a_second_initialize_counts_only_before_other_requests(start, model, env):
    editor = start(env=env).initialize(ZED)
    editor.call("session/list")
    model.script(bash("true"))
    thread = editor.initialize({}).open()
    thread.prompt("go")
    assert thread.tool_calls[0]["exit"]["exit_code"] == 0  # Only a client with `terminal_output` is sent this.


def test_the_server_is_imported_without_what_only_a_prompt_needs():
    check = "import sys, bridge.cli.event_loop as loop; loop.import_event_loop(); import bridge.cli.serve\n"
    check += "print(*sys.modules)"
    loaded = subprocess.run([sys.executable, "-c", check], cwd=tools.ROOT, capture_output=True, text=True, check=True)
    later = {"_ssl", "hashlib", "unicodedata", "tree_sitter", "filelock", "PIL", "mcp", "bridge.session.assembly"}
    later |= {"bridge.store.fork", "bridge.store.listing"}
    if sys.platform != "win32":  # There asyncio imports them.
        later |= {"tempfile", "shutil"}
    assert later.isdisjoint(loaded.stdout.split())
    if sys.platform == "linux":  # Only there are the other native modules unpacked late.
        assert late_files.EARLY - set(loaded.stdout.split()) == set()


def test_initialize_is_answered_without_the_heavy_imports():
    check = "import sys, bridge.cli.main, bridge.cli.greet; print(*sys.modules)"
    loaded = subprocess.run([sys.executable, "-c", check], cwd=tools.ROOT, capture_output=True, text=True, check=True)
    assert {"anyio", "asyncio", "argparse", "logging", "bridge.config"}.isdisjoint(loaded.stdout.split())
    assert "bridge.server.handshake" in loaded.stdout.split()


@pytest.mark.posix
def test_on_a_terminal_it_explains_itself(home):
    status, screen = converse(tools.bridge_command(), home)
    assert (status, "an editor has to start it" in screen) == (2, True)


def test_rpi_flags_pass_through(start, model):
    thread = start("--model", "gateway/org/plain", "--tools=read", "--", "--some-extension-flag", "on").open()
    thread.prompt("go")
    assert (model.requests[0]["model"], set(model.tools)) == ("org/plain", {"read", "update_plan"})
    assert "--some-extension-flag on" in " ".join(rpis(thread.editor)[0].cmdline())
    assert start("--provider", "fake", "--thinking", "low").open().options["thinkingLevel"]["currentValue"] == "low"
    failure = new_session_failure(start("--model", "none"))
    assert (failure.code, failure.kind) == (-32602, "invalid_model")


def test_the_debug_log_names_methods_and_holds_no_prompt(start, home):
    editor = start(env={"RPI_ACP_DEBUG": "1", "RPI_ACP_LOG": str(home.root / "log")})
    editor.open().prompt("private words")
    editor.close()
    assert "[rpi-acp] <- session/prompt 3\n" in editor.log
    assert (editor.log, "private words" in editor.log) == ((home.root / "log").read_text(), False)


def test_the_registrys_check_passes_with_an_empty_home(start, home):
    shutil.rmtree(home.root / "home" / ".rpi")
    editor = start(
        can={"terminal": True, "_meta": {"terminal-auth": True}}, env=NO_RPI | {"RPI_CODING_AGENT_DIR": None}
    )
    login, stored = editor.greeting["authMethods"]
    assert (stored["id"], "type" in stored, "type" in login) == ("rpi-stored-credentials", False, False)
    assert login["_meta"]["terminal-auth"]["command"] == tools.bridge_command()[0]
    assert editor.call("auth/status") == {"state": "unknown"}
    failure = new_session_failure(editor)
    assert all(words in str(failure) for words in ("/nowhere", os.path.join(".cargo", "bin"), "RPI_BIN"))


def test_the_terminal_login_comes_first_and_is_offered_only_to_clients_that_can_run_it(start):
    assert len(start().greeting["authMethods"]) == 1
    login = start(can=ZED).greeting["authMethods"][0]
    assert (login["id"], login["type"], login["args"]) == ("rpi-credentials", "terminal", ["--setup"])


@pytest.mark.posix
def test_the_terminal_login_gets_our_variables_and_the_users_flags_but_no_key(start, home, logged_out):
    greeting = start("--model", "gateway/org/plain", can=ZED, env={"OPENAI_API_KEY": "hunter2"}).greeting
    login = greeting["authMethods"][0]
    launch = login["_meta"]["terminal-auth"]
    assert ("hunter2" in json.dumps(greeting), login["env"]) == (False, launch["env"])

    # As in Zed, whose terminal has none of the entry's variables.
    home.env = {"HOME": str(home.temp), "TMPDIR": str(home.temp), "PYTHONPATH": str(tools.ROOT)} | launch["env"]
    status, _ = converse([launch["command"], *launch["args"]], home, [("[1]: ", "\n"), ("API key", "typed\n")])
    assert (status, stored_keys(home)) == (0, {"gateway": "typed"})


@pytest.mark.frozen
@pytest.mark.posix
def test_the_order_in_which_rpi_is_looked_for(start, home):
    folders = [home.root / "beside", home.root / "on path", home.root / "home" / ".local" / "bin"]
    for folder in folders:
        folder.mkdir(parents=True)
        (folder / "rpi").symlink_to(tools.RPI)
    bridge = shutil.copy(tools.bridge_command()[0], folders[0])
    for folder in folders:
        editor = start(command=[bridge], env={"RPI_BIN": None, "PATH": f"{folders[1]}:/usr/bin:/bin"})
        editor.open()
        assert rpis(editor)[0].cmdline()[0] == str(folder / "rpi")
        (folder / "rpi").unlink()


@pytest.mark.frozen
@pytest.mark.posix
def test_the_bridge_never_starts_a_copy_of_itself(start, home):
    copies = [shutil.copy(tools.bridge_command()[0], folder / "rpi") for folder in (home.root, home.temp)]
    assert "not found" in str(
        new_session_failure(start(command=copies[:1], env={"RPI_BIN": None, "PATH": str(home.temp)}))
    )
    assert "this bridge itself" in str(new_session_failure(start(env={"RPI_BIN": str(copies[1])})))


@pytest.mark.posix
def test_an_rpi_that_is_missing_old_or_silent_is_named(start, home):
    silent = write(home.root / "silent", "#!/bin/sh\nexec sleep 600\n")
    silent.chmod(0o755)
    fake_rpi.install(home, "Old")
    for rpi, words in (
        ("/no/rpi", "Could not start"),
        (home.env["RPI_BIN"], "0.16.0 or later"),
        (silent, "within 15 s"),
    ):
        failure = new_session_failure(start(env={"RPI_BIN": str(rpi)}))
        assert (failure.kind, str(rpi) in str(failure), words in str(failure)) == ("agent_unavailable", True, True)


@pytest.mark.posix
def test_logging_in_and_out_on_one_connection(start, run, model, home, logged_out):
    editor = start(can=ZED)
    assert new_session_failure(editor).code == -32000
    assert editor.call("auth/status") == {"state": "unauthenticated"}
    assert editor.failure("authenticate", methodId="rpi-stored-credentials").code == -32000
    assert editor.failure("authenticate", methodId="other").kind == "unknown_auth_method"
    assert run("--setup").returncode == 3

    for args, menu in (
        (["--provider", "gateway", "--setup"], []),
        (["--acp", "--", "--x", "--setup"], [("[1]", "\n")]),
    ):
        status, screen = converse([*tools.bridge_command(), *args], home, [*menu, ("API key", "typed-key\n")])
        assert (status, "is ready" in screen) == (0, True)
    assert run("setup").returncode == 0
    assert editor.call("authenticate", methodId="rpi-credentials") == {}
    assert editor.call("auth/status")["state"] == "authenticated"
    assert editor.open().prompt("go") == "end_turn"

    assert editor.call("logout") == {}
    assert list(json.loads((home.agent / "auth.json").read_text())) == ["gateway"]


@pytest.mark.posix
def test_a_wrong_key_can_be_replaced_kept_or_left_alone(home):
    menu, replace = ("[1]: ", "\n"), ("another key", "\n")
    status, screen = set_up(home, menu, replace, ("API key", "first\n"))
    assert (status, f"fake has a key in {home.agent / 'models.json'}" in screen) == (0, True)
    assert "fake is ready (auth.json)" in screen
    assert set_up(home, replace, ("API key", "second\n"), args=["--provider", "fake"])[0] == 0
    assert set_up(home, menu, ("another key", "n\n"))[0] == 0
    status, screen = set_up(home, menu, replace, ("API key", "\n"))
    assert (status, "was not replaced" in screen) == (1, True)
    assert set_up(home, ("[1]: ", "\x04"))[0] == 1
    assert stored_keys(home) == {"fake": "second"}


@pytest.mark.posix
def test_the_user_chooses_the_provider(start, home, logged_out):
    slips = [("[1]: ", "9\n"), ("[1]: ", "gatewya\n"), ("anyway", "\n")]
    status, screen = set_up(home, *slips, ("[1]: ", "4\n"), ("API key", "typed\n"))
    assert re.findall(r"\d\. (\w+) +has no key", screen) == ["fake", "anthropic", "openai", "gateway"]
    assert (status, stored_keys(home)) == (0, {"gateway": "typed"})
    assert start().open().options["model"]["currentValue"] == "gateway/org/plain"


def test_setup_names_a_file_that_rpi_cannot_read(run, home):
    write(home.agent / "auth.json", "{broken")
    done = run("--setup")
    assert (done.returncode, "auth.json" in done.stderr) == (1, True), done.stderr


@pytest.mark.parametrize(
    ("args", "env", "place"),
    [([], {}, "models.json"), (["--provider", "openai"], {"OPENAI_API_KEY": "hunter2"}, "variable OPENAI_API_KEY")],
)
def test_a_log_out_says_which_key_is_still_active(start, args, env, place):
    message = str(start(*args, env=env).failure("logout"))
    assert ("still has a key" in message, place in message, "hunter2" in message) == (True, True, False)


def test_a_rejected_key_is_read_again_for_the_next_prompt(thread, model):
    model.script(HttpError(401, "bad key"))
    first = rpis(thread.editor)
    assert thread.failed_prompt("go").code == -32000
    assert thread.prompt("again") == "end_turn"
    assert rpis(thread.editor) != first


@pytest.mark.posix
def test_doctor_checks_each_part_and_names_the_one_that_fails(run, model, home):
    done = run("--doctor")
    assert done.returncode == 0
    assert [line.split()[:2] for line in done.stdout.splitlines()] == [
        *(["ok", f"{subject}:"] for subject in ("rpi", "version", "gate", "model", "sandbox", "sessions")),
        ["warn", "Zed:"],
    ]
    assert all(words in done.stdout for words in ("(RPI_BIN)", "rpi 0.16.0", "fake/m1", "--install-zed"))
    run("--install-zed")
    assert "warn" not in run("--doctor").stdout
    assert not model.requests
    for args, env, subject in (
        ([], {"RPI_BIN": "/no/rpi"}, "rpi"),
        (["--no-extensions"], {}, "gate"),
        (["--provider", "anthropic"], {}, "model"),
        ([], {"RPI_ACP_SESSION_DIR": str(home.agent / "models.json" / "x")}, "sessions"),
    ):
        done = run("--doctor", *args, env=env)
        assert (done.returncode, f"FAIL  {subject}:" in done.stdout) == (1, True), done.stdout


SOCKS = "socks5://me:hunter2@127.0.0.1:1"


@pytest.mark.parametrize(
    ("env", "named"),
    [
        ({"all_proxy": SOCKS}, "all_proxy"),
        ({"ALL_PROXY": "socks://127.0.0.1:1/", "http_proxy": "127.0.0.1:1"}, "ALL_PROXY"),
        ({"HTTPS_PROXY": SOCKS, "no_proxy": "127.0.0.1"}, "HTTPS_PROXY"),
        ({"https_proxy": "http://127.0.0.1:hunter2"}, "https_proxy"),
    ],
)
def test_doctor_names_the_proxy_that_keeps_rpi_from_starting_and_its_remedies_work(run, env, named):
    done = run("--doctor", env=env)
    assert (done.returncode, "hunter2" in done.stdout) == (1, False)
    assert f"FAIL  network:     rpi does not start, because {named} ".lower() in done.stdout.lower()
    for remedy in ({"no_proxy": "*"}, dict.fromkeys(("http_proxy", "https_proxy"), "http://127.0.0.1:1")):
        assert run("--doctor", env=env | remedy).returncode == 0


def test_doctor_blames_no_proxy_for_a_providers_bad_address(run, model, home):
    models = home.agent / "models.json"
    models.write_text(models.read_text().replace(model.url, "not a url"))
    assert f"Check each baseUrl in {models}" in run("--doctor", env={"https_proxy": "127.0.0.1:1"}).stdout


@pytest.mark.posix
def test_doctor_does_not_send_the_user_to_itself(run, home):
    home.wrap_rpi("echo out of luck >&2; exit 7")
    shown = run("--doctor").stdout
    assert ("FAIL  start:       rpi exited with status 7: out of luck" in shown, "--doctor" in shown) == (True, False)


def test_ask_keeps_stdout_for_the_answer_and_refuses_without_a_terminal(run, model, home):
    model.script([Think("hm"), bash("touch a")], "The answer.")
    done = run("--ask", "go", "--trace")
    assert (done.returncode, done.stdout, list(home.project.iterdir())) == (0, "The answer.\n", [])
    assert all(words in done.stderr for words in ("hm", "no terminal", '--> {"jsonrpc"', '<-- {"jsonrpc"'))
    model.script(HttpError(400, "not today"))
    done = run("--ask", "go")
    assert (done.returncode, "not today" in done.stderr) == (1, True)


@pytest.mark.posix
def test_ask_on_a_terminal_shows_no_escapes_and_ctrl_c_cancels(model, home):
    model.script(bash("touch a"), ["\x1b]0;title\x07 thinking " * 10, Pause()])
    status, screen = converse(
        [*tools.bridge_command(), "--ask", "go"], home, [("choice: ", "1\n"), ("thinking", "\x03")]
    )
    assert (status, "Cancelled." in screen, "\x1b" in screen) == (130, True, False)
    assert (home.project / "a").exists()
