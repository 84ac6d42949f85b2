"""Logging in and out: in the editor, and with `--setup` in a terminal."""

import json
import os
import re
import shutil

import pytest

from tests.support import tools
from tests.support.editor import ZED
from tests.support.home import write
from tests.support.model import HttpError
from tests.support.processes import rpis
from tests.support.terminal import converse

NO_RPI = {"RPI_BIN": None, "PATH": "/nowhere"}


def stored_keys(home):
    return {name: each["key"] for name, each in json.loads((home.agent / "auth.json").read_text()).items()}


def set_up(home, *replies, args=()):
    return converse([*tools.bridge_command(), "--setup", *args], home, replies)


def test_the_registrys_check_passes_with_an_empty_home(start, home):
    shutil.rmtree(home.root / "home" / ".rpi")
    editor = start(
        can={"terminal": True, "_meta": {"terminal-auth": True}}, env=NO_RPI | {"RPI_CODING_AGENT_DIR": None}
    )
    login, stored = editor.greeting["authMethods"]
    assert (stored["id"], "type" in stored, "type" in login) == ("rpi-stored-credentials", False, False)
    assert login["_meta"]["terminal-auth"]["command"] == tools.bridge_command()[0]
    assert editor.call("auth/status") == {"state": "unknown"}
    failure = editor.failed_open()
    assert all(words in str(failure) for words in ("not on PATH", os.path.join(".cargo", "bin"), "RPI_BIN"))


def test_the_terminal_login_comes_first_and_is_offered_only_to_clients_that_can_run_it(start):
    assert len(start().greeting["authMethods"]) == 1
    login = start(can=ZED).greeting["authMethods"][0]
    assert (login["id"], login["type"], login["args"]) == ("rpi-credentials", "terminal", ["--setup"])


@pytest.mark.posix
def test_the_terminal_login_gets_our_variables_and_the_users_flags_but_no_key(start, home):
    home.log_out()
    greeting = start("--model", "gateway/org/plain", can=ZED, env={"OPENAI_API_KEY": "hunter2"}).greeting
    login = greeting["authMethods"][0]
    launch = login["_meta"]["terminal-auth"]
    assert ("hunter2" in json.dumps(greeting), login["env"]) == (False, launch["env"])

    # As in Zed, whose terminal has none of the entry's variables.
    home.env = {"HOME": str(home.temp), "TMPDIR": str(home.temp), "PYTHONPATH": str(tools.ROOT)} | launch["env"]
    status, _ = converse([launch["command"], *launch["args"]], home, [("[1]: ", "\n"), ("API key", "typed\n")])
    assert (status, stored_keys(home)) == (0, {"gateway": "typed"})


@pytest.mark.posix
def test_logging_in_and_out_on_one_connection(start, run, home):
    home.log_out()
    editor = start(can=ZED)
    assert editor.failed_open().code == -32000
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
def test_the_user_chooses_the_provider(start, home):
    home.log_out()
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
