"""What a confined command may read, write and reach."""

import os
import shlex
import signal
import socket
import subprocess
import sys
from pathlib import Path

import anyio
import pytest

from tests.sandbox.conftest import Place
from tests.support.editor import eventually
from tests.support.home import write
from tests.support.shell import survivors, text, until
from tests.support.tools import ROOT

pytestmark = [pytest.mark.anyio, pytest.mark.each_sandbox]
PYTHON = Path(sys.executable).resolve()


@pytest.fixture
def place(place):
    """Our own Python is a toolchain like any other, once it is on PATH."""
    place.env["PATH"] += f":{PYTHON.parent}"
    return place


def python(script):
    return f"{PYTHON} -c {shlex.quote(script)}"


def assert_not_reached(listener):
    listener.setblocking(False)
    with pytest.raises(BlockingIOError):
        listener.accept() if listener.type == socket.SOCK_STREAM else listener.recv(1)


async def test_it_writes_the_workspace_only_when_it_may(box):
    await box.output("mkdir sub; echo a > sub/a")
    assert await box.output("cat sub/a", "read-only") == "a\n"
    result = await box.run("echo b > sub/a || rm sub/a || touch b", "read-only")
    assert result.failed
    assert "`outside_sandbox: true`" in text(result)
    assert [path.read_text() for path in box.project.rglob("*") if path.is_file()] == ["a\n"]


async def test_writing_outside_fails_and_leaves_nothing(box):
    (box.project / "out").symlink_to(box.home)
    for target in ("~/marker", "../marker", "out/marker", box.root / "marker", box.agent / "marker"):
        assert (await box.run(f"echo x > {target}")).failed, target
    assert not list(box.root.rglob("marker"))


@pytest.mark.parametrize("confinement", ["read-only", "workspace"])
async def test_secrets_cannot_be_opened(box, confinement):
    outside = [
        write(path, "SECRET") for path in (box.home / ".ssh/id_rsa", box.home / "notes", box.root / "other/file")
    ]
    names = [".env", "a/b/.env.local", ".vscode/.env", "plain-name", ".aws/config"]
    for name in names:
        write(box.project / name, "SECRET")
    (box.project / "a" / ".env").symlink_to("../plain-name")
    (box.project / "link").symlink_to(outside[0])
    write(box.project / ".env.example", "sample")
    for path in (*outside, *names, "a/.env", "link", box.agent / "auth.json"):
        result = await box.run(f"cat {path}", confinement)
        assert result.failed or text(result).startswith("# The sandbox hides this file"), path
        assert "SECRET" not in text(result)
    await box.run("ln .env hard; mv .env moved; mv a elsewhere; cp -R . $TMPDIR/copy; echo x > .env", confinement)
    assert "SECRET" not in text(await box.run("grep -r SECRE . $TMPDIR ~ /dev/.pins", confinement))
    assert (await box.output("cat .env.example", confinement)).partition("\n")[0] == "sample"
    assert (box.project / ".env").read_text() == "SECRET"


@pytest.mark.parametrize("confinement", ["read-only", "workspace"])
async def test_a_recursive_search_beside_secrets_works(box, confinement, on_seatbelt):
    for name in (".env", "a/server.key", ".aws/config"):
        write(box.project / name, "KEY=SECRET\n")
    write(box.project / "a/code", "use(KEY)\n")
    os.mkfifo(box.project / "pipe")
    if on_seatbelt:  # A folder lists what is hidden, so the model is told what to make of the errors.
        printed = text(await box.run("grep -r KEY .", confinement))
        assert ("./a/code:use(KEY)" in printed, "The sandbox hides '.aws', '.env', 'a/server.key'" in printed) == (
            True,
            True,
        )
        return
    for search in ("grep -r KEY .", "grep -R -D skip KEY .", "find . -type f -name '[.cs]*' -exec grep -H KEY {} +"):
        found, note = (await box.output(search, confinement)).split("\n\n\n")
        assert found == "./a/code:use(KEY)"
        assert note.startswith("[It opened '.env', 'a/server.key'")
    assert (await box.run("grep -r absent .", confinement)).exit_code == 1
    assert "sandbox hides this file" in await box.output("test -s .env && head -1 .env", confinement)
    assert "sandbox-hides" in await box.output("ls .aws", confinement)
    assert (await box.run("echo x >> .env || chmod 777 .env || touch .aws/new", confinement)).failed


async def test_a_virtual_environment_called_env_is_no_secret(box):
    write(box.project / ".env" / "pyvenv.cfg", "home")
    assert await box.output("cat .env/pyvenv.cfg") == "home"


async def test_secret_variables_and_other_processes_are_out_of_reach(place):
    place.env |= {"OPENAI_API_KEY": "SECRET", "DB": "postgres://me:SECRET@db/x", "PLAIN": "kept"}
    with subprocess.Popen(["cat"], env={"OTHER": "SECRET"}, stdin=subprocess.PIPE) as other:
        async with place.opened():
            printed = text(await place.run(f"env; cat /proc/*/environ; ps axeww; kill {other.pid}"))
        assert other.poll() is None
    assert "PLAIN=kept" in printed
    assert "SECRET" not in printed


async def test_toolchains_are_read_only_and_come_without_their_tokens(place):
    write(place.home / ".cargo/bin/tool", "#!/bin/sh\necho ran").chmod(0o755)
    write(place.home / ".cargo/config.toml", "[build]\njobs = 1\n")
    write(place.home / "scripts/mine", "#!/bin/sh\necho ran").chmod(0o755)
    write(place.home / ".gitconfig", '[url "https://me:SECRET@example.com/"]\ninsteadOf = x\n')
    for name in (".cargo/credentials.toml", "scripts/.env", ".cache/huggingface/token"):
        write(place.home / name, "SECRET")
    write(place.home / ".npmrc", "//example.com/:_authToken=SECRET\n")
    place.env["PATH"] += f":{place.home}/scripts:{place.home}"
    async with place.opened():
        assert await place.output("~/.cargo/bin/tool; mine; tail -1 ~/.cargo/config.toml") == "ran\nran\njobs = 1\n"
        assert "SECRET" not in text(await place.run("cat ~/.gitconfig ~/.npmrc; grep -r SECRE ~ ~/.cargo ~/scripts"))
        await place.run("touch ~/.cargo/bin/marker ~/scripts/marker")
        await place.output('touch "${XDG_CACHE_HOME:-$HOME/.cache}/built"')
    assert not list(place.root.rglob("marker"))
    assert [path.is_relative_to(place.agent / "acp") for path in place.root.rglob("built")] == [True]


async def test_a_link_on_path_in_the_project_reveals_nothing(place):
    write(place.home / "private" / "file", "SECRET")
    (place.project / "bin").symlink_to(place.home / "private")
    place.env["PATH"] += f":{place.project}/bin"
    async with place.opened():
        assert "SECRET" not in text(await place.run("cat bin/file"))


async def test_a_folder_that_the_user_allowed_is_readable_without_its_secrets(box):
    docs = write(box.home / "docs" / "page", "words").parent
    write(docs / ".env", "SECRET")
    printed = text(await box.run("cat ~/docs/page ~/docs/.env; touch ~/docs/marker", readable=[docs]))
    assert "words" in printed
    assert "SECRET" not in printed
    assert not (docs / "marker").exists()
    assert (await box.run("cat ~/docs/page")).failed


async def test_the_temporary_folder_lasts_and_the_file_tools_can_find_it(box, on_seatbelt):
    def meant(path):
        return Path(box.site.confinement.latest_view.file_meant(str(path), os.path.lexists))

    path = Path((await box.output('echo kept > "$TMPDIR/a"; echo "$TMPDIR/a"', "read-only")).strip())
    assert path.read_text() == await box.output('cat "$TMPDIR/a"') == "kept\n"
    assert meant(path) == path
    assert meant(box.project / "file") == box.project / "file"
    name = Path(f"/tmp/rpi-acp-test-{os.urandom(6).hex()}")
    await box.run(f"echo private > {name}")
    assert not name.exists()
    if not on_seatbelt:
        assert meant(name).read_text() == await box.output(f"cat {name}") == "private\n"
        assert meant(Path("/tmp/../etc/x")) == Path("/tmp/../etc/x")


async def test_no_port_outside_is_reached(box):
    with socket.create_server(("127.0.0.1", 0)) as listener:
        assert (await box.run(f"echo > /dev/tcp/127.0.0.1/{listener.getsockname()[1]}")).failed
        assert_not_reached(listener)


@pytest.mark.parametrize(
    ("kind", "attempt"),
    [
        (socket.SOCK_STREAM, "socket(AF_UNIX).connect('s')"),
        (socket.SOCK_DGRAM, "socket(AF_UNIX, SOCK_DGRAM).sendto(b'x', 's')"),
        (socket.SOCK_DGRAM, "socketpair(AF_UNIX, SOCK_DGRAM)[0].sendto(b'x', 's')"),
    ],
)
async def test_no_unix_socket_of_the_users_is_reached(box, monkeypatch, kind, attempt):
    monkeypatch.chdir(box.project)
    with socket.socket(socket.AF_UNIX, kind) as listener:
        listener.bind("s")
        if kind == socket.SOCK_STREAM:
            listener.listen()
        assert (await box.run(python(f"from socket import *; {attempt}"))).failed
        assert_not_reached(listener)


async def test_no_named_pipe_is_reached(box):
    os.mkfifo(box.project / "pipe")
    with open(os.open(box.project / "pipe", os.O_RDONLY | os.O_NONBLOCK), "rb") as reader:
        assert (await box.run("echo x > pipe", "read-only")).failed
        assert reader.read() == b""


async def test_socket_pairs_work(box):
    script = "import socket; a, b = socket.socketpair(); a.send(b'x'); print(b.recv(1))"
    assert await box.output(python(script)) == "b'x'\n"


async def test_a_sessions_commands_share_a_loopback_on_linux_and_have_none_on_macos(box, on_seatbelt):
    serve = "import socket\ns = socket.create_server(('127.0.0.1', 0)); print(s.getsockname()[1], file=open('up', 'w'))"
    serve += "\nwhile True: s.accept()[0].send(b'served\\n')"
    result = await box.run(python(serve) + ("" if on_seatbelt else " &"))
    if on_seatbelt:
        assert "PermissionError" in text(result)
        return
    up = box.project / "up"
    await until(lambda: up.exists() and up.read_text())
    fetch = f"head -1 < /dev/tcp/127.0.0.1/{int(up.read_text())}"
    assert await box.output(fetch, "read-only") == "served\n"
    async with Place(box.root / "second").opened() as second:
        assert (await second.run(fetch)).failed
    assert "Job 1 was stopped" in text(await box.shell.stop_job(result.job.number))
    assert (await box.run(fetch)).failed


async def test_a_cancel_ends_a_confined_tree(box):
    async with anyio.create_task_group() as tasks:
        tasks.start_soon(box.run, python("import os, time; os.fork() or os.setsid(); time.sleep(600)"))
        await until(
            lambda: (
                sum(
                    process.cmdline()[1:2] == ["-c"] and "python" in process.name().lower()
                    for process in survivors(box.root)
                )
                == 2
            )
        )
        tasks.cancel_scope.cancel()
    assert not survivors(box.root)


async def test_being_killed_ends_a_confined_job(place):
    script = f"""
import anyio, pathlib
from tests.sandbox.conftest import Place
async def main():
    async with Place(pathlib.Path({str(place.root / "killed")!r})).opened() as box:
        await box.run("(sleep 600 &)")
        await box.run("sleep 600")
anyio.run(main)
"""
    with subprocess.Popen([sys.executable, "-c", script], cwd=ROOT, start_new_session=True) as bridge:
        try:
            await until(lambda: sum(process.name() == "sleep" for process in survivors(place.root / "killed")) == 2)
        finally:
            os.killpg(bridge.pid, signal.SIGKILL)
    eventually(lambda: not survivors(place.root / "killed"), 10)


async def test_a_long_heredoc(box):
    body = "line\n" * 500_000
    await box.output(f"cat > big <<'END'\n{body}END")
    assert (box.project / "big").read_text() == body


async def test_several_roots_with_odd_names_and_links(place):
    second, spelled = place.root / 'se"c ond\n--é', place.root / "spelled"
    write(second / ".git" / "config", "")
    spelled.symlink_to(place.project)
    async with place.opened(spelled, second):
        await place.output(f"touch here {spelled}/there {shlex.quote(str(second))}/file")
        assert (await place.run(f"touch {shlex.quote(str(second))}/.git/marker")).failed
    assert sorted(os.listdir(place.project)) == ["here", "there"]
    assert sorted(path.name for path in second.rglob("*")) == [".git", "config", "file"]


async def test_a_workspace_that_is_the_home_folder_leaves_out_its_settings(place):
    for name in (".ssh/id_rsa", ".config/gh/hosts.yml", "project/.env", "server.key"):
        write(place.home / name, "SECRET")
    kept = [write(place.home / name, "kept") for name in (".bashrc", "go/bin/tool", "project/.git/config")]
    write(place.home / "notes", "")
    place.is_uncovered = True
    async with place.opened(place.home):
        await place.output("echo a > project/a; echo b > notes; cat go/bin/tool")
        assert "SECRET" not in text(await place.run("cat server.key .rpi/agent/auth.json; grep -r SECRE ."))
        for name in (*kept, ".zshrc"):
            assert (await place.run(f"echo x >> {name}")).failed, name
    assert [path.read_text() for path in kept] == ["kept"] * 3
    assert (place.home / "notes").read_text() == "b\n"
    assert not (place.home / ".zshrc").exists()


async def test_rpis_folder_is_hidden_even_inside_the_workspace(place):
    async with place.opened(place.agent.parent):
        assert "SECRET" not in text(await place.run("cat agent/auth.json; mv agent moved; cat moved/auth.json"))
        await place.output('touch file "$TMPDIR/file"')


async def test_a_command_can_read_an_earlier_ones_full_output(box):
    log = (await box.output("seq 5000")).rpartition("Full output: ")[2].rstrip("]")
    assert await box.output(f"head -1 {log}", "read-only") == "1\n"
    assert (await box.run(f"rm {log}")).failed
