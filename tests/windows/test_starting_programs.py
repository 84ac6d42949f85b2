"""Finding and starting rpi, bash and MCP servers on Windows."""

import json
import os
import subprocess
import sys
from pathlib import Path

import anyio
import pytest

from bridge.host.bash import find_bash
from bridge.host.children import run_child
from bridge.host.programs import find_program, path_folders
from tests.support import shell as shells
from tests.support import tools
from tests.support.editor import Editor, eventually
from tests.support.home import python_program, write
from tests.support.mcp import plain_server, stdio, use
from tests.support.processes import started_in
from tests.support.wine import UNDER_WINE

pytestmark = pytest.mark.windows

TOOL = {"t": {"type": "object"}}
OPERATORS = ["pkg@^1.2", "postgres://u:p@h/db?a=1&b=2", '{"a": "b c"}', "%PATH%", "a|b", "<a>", "!x!", "two\nlines"]
RECORD = "require('fs').writeFileSync('heard.json', JSON.stringify(process.argv.slice(2)))"


def batch_server(home, name, folder=None, **env):
    server = plain_server(home, TOOL, **env)
    line = subprocess.list2cmdline([server["command"], *server["args"]])
    return write((folder or home.root / "servers") / f"{name}.cmd", f"@{line}\r\n")


def heard_by(home, *argv):
    status, said = anyio.run(lambda: run_child([*map(str, argv)], cwd=home.project, env=home.env))
    assert status == 0, said
    return json.loads((home.project / "heard.json").read_text(encoding="utf-8"))


def node():
    return find_program("node", path_folders(os.environ))


def test_no_server_behind_a_batch_file_outlives_a_kill(start, model, home):
    servers = [stdio(f"s{number}", batch_server(home, f"s{number}"), LINGER="600") for number in range(5)]
    thread = start("--bypass").open(mcpServers=servers)
    assert [use(thread, model, f"mcp__s{number}__t") for number in range(5)] == ["t"] * 5
    assert len(started_in(home)) > 10
    thread.editor.kill()
    eventually(lambda: not started_in(home), 10)


def test_a_child_that_cannot_join_its_job_never_runs(home, monkeypatch):
    from bridge.host import windows

    monkeypatch.setattr(windows._kernel, "AssignProcessToJobObject", lambda job, process: 0)
    with pytest.raises(OSError, match="WinError"):
        heard_by(home, sys.executable, "-c", "open('ran', 'w')")
    eventually(lambda: not started_in(home), 10)
    assert not list(home.project.iterdir())


@pytest.mark.parametrize("named", [None, "rpi"])
def test_a_projects_own_programs_are_not_taken_for_rpi_or_a_server(model, home, named):
    for name in ("rpi", "serve"):
        write(home.project / f"{name}.cmd", f"@echo ran > {home.root / 'ran'}\r\n")
    path = os.pathsep.join([".", str(tools.RPI.parent), str(batch_server(home, "serve").parent), home.env["PATH"]])
    home.root, root = home.project, home.root  # An editor starts us in the project.
    editor = Editor([*tools.bridge_command(), "--bypass"], home, {"RPI_BIN": named, "PATH": path}).initialize()
    assert use(editor.open(mcpServers=[stdio("s", "serve")]), model, "mcp__s__t") == "t"
    editor.close()
    assert not (root / "ran").exists()


def test_a_server_is_found_from_the_project_and_by_its_own_path(start, model, home):
    batch_server(home, "near", home.project / "tools")
    far = batch_server(home, "far")
    write(far.with_suffix(""), "#!/bin/sh\n")  # As npm puts one beside each batch file.
    servers = [stdio("near", "./tools/near"), stdio("far", "far", Path=str(far.parent))]
    thread = start("--bypass").open(mcpServers=servers)
    assert [use(thread, model, f"mcp__{name}__t") for name in ("near", "far")] == ["t", "t"]


def test_real_npx_takes_what_cmd_would_run(home):
    log = home.root / "npm-logs"
    argv = ["npx", f"--logs-dir={log}\\a&b^c", "--offline", "--no-update-notifier", "--no", "--", "no-such-program"]
    anyio.run(lambda: run_child(argv, cwd=home.project, env=home.env))
    assert [folder.name for folder in log.iterdir()] == ["a&b^c"]


def test_a_program_that_npm_installed_gets_every_argument_as_it_is(home):
    script = write(home.root / "node_modules" / "server" / "cli.js", f"#!/usr/bin/env node\n{RECORD}")
    shim_maker = Path(node()).parent / "node_modules" / "npm" / "node_modules" / "cmd-shim"
    shim = home.root / "node_modules" / ".bin" / "server"
    make = "require(process.argv[1])(process.argv[2], process.argv[3])"
    subprocess.run([node(), "-e", make, shim_maker, script, shim], input=b"", capture_output=True, check=True)
    assert heard_by(home, shim, *OPERATORS) == OPERATORS


@pytest.mark.parametrize("argument", OPERATORS)
def test_any_other_batch_file_is_refused_what_cmd_would_run(home, argument):
    with pytest.raises(OSError, match="Name the program that the file starts"):
        heard_by(home, write(home.root / "own.cmd", "@echo ran > ran\r\n"), argument)
    assert not list(home.project.iterdir())


@pytest.mark.not_on_wine("its cmd is not Microsoft's, so a pass would show nothing")
@pytest.mark.parametrize("folder", ["plain", "Program Files (x86)", "é 项目"])
def test_cmd_hands_on_the_arguments_that_we_let_through(home, folder):
    words = ["a b", "", "C:\\a b\\", "(a)", "a,b;c=d", "it's", "é你", "--x=a b", "*", "a\tb"]
    write(home.root / folder / "record.js", RECORD)
    assert heard_by(home, write(home.root / folder / "own.cmd", '@node "%~dp0record.js" %*\r\n'), *words) == words


@pytest.mark.not_on_wine("its cmd is not Microsoft's, so a pass would show nothing")
def test_a_batch_file_does_not_run_the_projects_programs(home):
    write(home.project / "node.cmd", "@echo ran > ran\r\n")
    write(home.root / "record.js", RECORD)
    assert heard_by(home, write(home.root / "own.cmd", '@node "%~dp0record.js" %*\r\n'), "a") == ["a"]


def test_bash_is_gits_wherever_that_lies_and_never_wsls(tmp_path):
    system, git = tmp_path / "Windows", tmp_path / "elsewhere" / "Git"
    for file in (system / "System32" / "bash.exe", git / "cmd" / "git.exe", git / "bin" / "bash.exe"):
        write(file, "")
    env = {"SystemRoot": str(system), "Path": str(system / "System32")}
    with pytest.raises(FileNotFoundError, match="Install Git for Windows"):
        find_bash(env)
    assert find_bash(env | {"Path": f"{system / 'System32'};{git / 'cmd'}"}) == str(git / "bin" / "bash.exe")


def test_msys_bash_gets_a_script_as_it_was_written(tmp_path):
    """Git's bash is this one too. Under Wine it can run nothing but its built-ins."""
    env = {"PROGRAMFILES": str(tmp_path), "PATH": r"C:\msys64\usr\bin"} if UNDER_WINE else {}
    words = 'a\\\\b "c" * %PATH% ^& é你 \\'

    async def main():
        async with shells.open_shell(tmp_path, env) as shell:
            return await shells.run(shell, f"echo '{words}' >out\necho ${{BASH_VERSINFO[5]}}; exit 7")

    result = anyio.run(main)
    assert (tmp_path / "project" / "out").read_text(encoding="utf-8") == f"{words}\n"
    assert (result.exit_code, "x86_64-pc-" in shells.text(result)) == (7, True)


@pytest.mark.frozen
def test_children_see_nothing_of_the_unpack_folder(start, model, home):
    """Starting a server also loads pywin32. That needs the Visual C++ runtime, which Wine's drive lacks on purpose."""
    seen, server = home.root / "seen.json", plain_server(home, TOOL)
    code = f"""
import ctypes, json, os, subprocess
ctypes.windll.kernel32.GetDllDirectoryW(999, folder := ctypes.create_unicode_buffer(999))
json.dump([folder.value, dict(os.environ)], file := open({str(seen)!r}, "w")); file.close()
subprocess.call({[server["command"], *server["args"]]!r})
"""
    thread = start("--bypass").open(mcpServers=[stdio("s", python_program(home.root / "server", code))])
    assert use(thread, model, "mcp__s__t") == "t"
    assert "_MEI" not in seen.read_text()
    assert json.loads(seen.read_text())[1]["PATH"] == home.env["PATH"]


@pytest.mark.frozen
def test_installing_over_a_bridge_that_runs(start, home):
    def install():
        argv = [sys.executable, tools.ROOT / "build" / "install.py", tools.bridge_command()[0]]
        done = subprocess.run(argv, env=home.env | {"LOCALAPPDATA": str(home.root)}, input=b"", capture_output=True)
        assert (done.returncode, done.stderr.startswith(b"Next, open Zed")) == (0, True), done.stderr
        return home.root / "Programs" / "rpi" / "rpi-acp-bridge.exe"

    thread = start(command=[str(install())]).open()
    install()
    assert thread.prompt("go") == "end_turn"
    thread.editor.close()
    assert list(install().parent.iterdir()) == [install()]


def test_the_null_device_is_no_terminal(run):
    done = run()
    assert (done.returncode, "an editor has to start it" in done.stderr) == (0, False)


def test_the_plugin_needs_no_visual_c_runtime():
    import pefile

    library = pefile.PE(data=(tools.ROOT / "bridge" / "rpi" / "plugin.bin").read_bytes())
    needed = [entry.dll.lower() for entry in library.DIRECTORY_ENTRY_IMPORT]
    assert b"kernel32.dll" in needed
    assert not [name for name in needed if name.startswith((b"vcruntime", b"msvcp", b"libgcc"))]


def test_a_cancel_and_the_sessions_end_leave_none_of_a_commands_processes(tmp_path):
    detach = "import subprocess; subprocess.Popen(['sleep', '600'], creationflags=subprocess.DETACHED_PROCESS)"
    command = f'"{Path(sys.executable).as_posix()}" -S -c "{detach}"'

    async def main():
        async with shells.open_shell(tmp_path) as shell:
            async with anyio.create_task_group() as tasks:
                tasks.start_soon(shells.run, shell, f"{command}; touch began; sleep 600")
                await shells.until((tmp_path / "project" / "began").exists)
                tasks.cancel_scope.cancel()
            assert not shells.survivors(tmp_path)
            assert (await shells.run(shell, command)).job
            assert shells.survivors(tmp_path)

    anyio.run(main)
    assert not shells.survivors(tmp_path)
