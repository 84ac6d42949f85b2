"""Flags and variables, finding rpi, and `--ask`."""

import shutil

import pytest

from bridge import __version__
from tests.support import fake_rpi, tools
from tests.support.editor import ZED
from tests.support.home import write
from tests.support.model import HttpError, Pause, Think, bash
from tests.support.processes import rpis
from tests.support.terminal import converse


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
    for failure in (editor.failure("initialize", protocolVersion=1), editor.failed_open()):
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
    failure = start("--model", "none").failed_open()
    assert (failure.code, failure.kind) == (-32602, "invalid_model")


def test_the_debug_log_names_methods_and_holds_no_prompt(start, home):
    editor = start(env={"RPI_ACP_DEBUG": "1", "RPI_ACP_LOG": str(home.root / "log")})
    editor.open().prompt("private words")
    editor.close()
    assert "[rpi-acp] <- session/prompt 3\n" in editor.log
    assert (editor.log, "private words" in editor.log) == ((home.root / "log").read_text(), False)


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
    assert "not found" in str(start(command=copies[:1], env={"RPI_BIN": None, "PATH": str(home.temp)}).failed_open())
    assert "this bridge itself" in str(start(env={"RPI_BIN": str(copies[1])}).failed_open())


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
        failure = start(env={"RPI_BIN": str(rpi)}).failed_open()
        assert (failure.kind, str(rpi) in str(failure), words in str(failure)) == ("agent_unavailable", True, True)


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
