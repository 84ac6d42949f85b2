"""Registering with Zed."""

import json
import os
import subprocess
import sys

import json5
import pytest

from tests.support import tools
from tests.support.editor import eventually
from tests.support.home import write

# Run from the source, the bridge names itself by its interpreter.
COMMAND, *OWN_ARGS = [sys.executable, "-m", "bridge"] if len(tools.bridge_command()) > 1 else tools.bridge_command()
SETTINGS = '\ufeff// mine\r\n{\r\n\t"theme": "Ünï", /* a */\r\n\t"vim_mode": true // no comma\r\n}\r\n'


@pytest.fixture
def path(home):
    return home.root / "home" / ("Zed" if os.name == "nt" else ".config/zed") / "settings.json"


def entry(path):
    return json5.loads(path.read_text(encoding="utf-8-sig"))["agent_servers"].get("rpi")


def test_a_missing_file_is_created(run, path):
    assert run("--install-zed", "--dry-run").stdout.startswith(f"would create {path}")
    assert not path.parent.exists()
    assert run("install-zed").stdout == f"created {path} with agent_servers.rpi\n"
    assert entry(path) == {"type": "custom", "command": COMMAND, "args": OWN_ARGS}
    assert json.loads(run("--print-zed").stdout) == json.loads(path.read_text())
    assert run("--uninstall-zed").stdout == f"removed rpi from {path}\n"
    assert list(path.parent.iterdir()) == []


@pytest.mark.parametrize("text", ["", "{}", '{"a": 1}', '{"agent_servers": {}}', "// only this"])
def test_uninstalling_gives_the_file_back_as_it_was(run, path, text):
    write(path, text)
    run("--install-zed")
    assert entry(path)
    run("--uninstall-zed")
    assert path.read_text() == text


def test_the_start_mode_is_kept_until_another_is_given(run, path):
    for given, kept in (
        (["--start-mode", "plan"], ["--start-mode", "plan"]),
        (["--offline"], ["--start-mode", "plan", "--offline"]),
        (["--bypass"], ["--offline", "--bypass"]),
        (["--start-mode=auto"], ["--offline", "--start-mode", "auto"]),
    ):
        run("--install-zed", "--command", "/bridge", *given)
        assert entry(path)["args"] == kept


@pytest.mark.posix
def test_only_our_entry_changes_and_the_link_and_mode_stay(run, home, path):
    target = write(home.root / "dotfiles" / "zed.json", SETTINGS)
    target.chmod(0o640)
    path.parent.mkdir(parents=True)
    path.symlink_to(target)
    assert '+\t\t\t"type": "custom",' in run("--install-zed", "--dry-run").stdout
    assert run("--install-zed", "--model", "a/b").stdout == f"added rpi to {path}\nbackup: {path}.rpi-bak\n"
    assert (path.is_symlink(), target.stat().st_mode & 0o777, entry(path)["args"]) == (
        True,
        0o640,
        [*OWN_ARGS, "--model", "a/b"],
    )
    assert path.with_name("settings.json.rpi-bak").read_bytes() == SETTINGS.encode()
    installed = target.read_bytes()
    assert (run("--install-zed").stdout, target.read_bytes()) == (f"already registered in {path}\n", installed)

    assert run("--uninstall-zed").stdout.startswith(f"removed rpi from {path}")
    assert target.read_bytes() == SETTINGS.encode()
    assert run("--uninstall-zed").stdout == f"not registered in {path}\n"


def test_a_stale_command_is_updated_and_the_users_additions_stay(run, home):
    old = {"type": "custom", "command": "/old", "args": ["--thinking", "low", "--model", "a"], "env": {"K": "v"}}
    file = write(home.root / "s.json", {"agent_servers": {"rpi": old, "other": {}}})
    assert run("--install-zed", "--settings", file, "--command", "/new", "--model", "b").stdout.startswith("updated")
    assert entry(file) == old | {"command": os.path.abspath("/new"), "args": ["--thinking", "low", "--model", "b"]}


@pytest.mark.parametrize(
    ("content", "mode", "words"),
    [
        ('{\n  "a": 1\n  "b": 2\n}', 0o644, "line 3, column 3"),
        ("[]", 0o644, "must be an object"),
        ('{"agent_servers": null}', 0o644, "agent_servers must be an object"),
        ("{}".encode("utf-16"), 0o644, "not UTF-8"),
        ("{}", 0o444, "read-only"),
    ],
)
@pytest.mark.posix
def test_a_broken_or_read_only_file_is_left_alone(run, path, content, mode, words):
    before = write(path, content).read_bytes()
    path.chmod(mode)
    done = run("--install-zed")
    assert (done.returncode, words in done.stderr, path.read_bytes()) == (1, True, before)
    assert (list(json.loads(done.stdout)["agent_servers"]), list(path.parent.iterdir())) == (["rpi"], [path])


def test_serving_registers_with_zed_only_with_the_acp_flag(start, path):
    def serve(*args, **options):
        editor = start(*args, **options)
        assert editor.open().prompt("go") == "end_turn"
        editor.close()
        return editor.log

    serve("--acp")
    assert not path.parent.exists()
    write(path, "{broken")
    assert "could not register" in serve("--acp")
    write(path, "{}")
    serve()
    assert "agent_servers" in serve("--acp", env={"RPI_ACP_NO_AUTO_REGISTER_ZED": "1"})
    assert path.read_text() == "{}"
    start("--acp", "--thinking", "low")
    eventually(lambda: "rpi" in path.read_text())
    assert entry(path)["args"] == [*OWN_ARGS, "--thinking", "low"]


@pytest.mark.frozen
@pytest.mark.posix
def test_task_install_registers_the_installed_copy(home, path):
    script = tools.ROOT / "build" / "install.py"
    subprocess.run([sys.executable, script, *tools.bridge_command()], env=home.env, check=True)
    assert entry(path)["command"] == str(home.root / "home" / ".local" / "bin" / "rpi-acp-bridge")


def test_installing_names_the_next_step(run):
    assert "start a new rpi thread" in run("--install-zed").stderr
    done = run("--install-zed", env={"RPI_BIN": "no-such-rpi"})
    assert (done.returncode, "Zed cannot start a thread yet. RPI_BIN names" in done.stderr) == (0, True)
