"""Trying the sandbox on this machine. It counts as present only if it allows and refuses what it should."""

import os
import socket
import subprocess
import tempfile
from collections.abc import Collection, Mapping
from contextlib import ExitStack
from pathlib import Path

from bridge.environment import is_on
from bridge.host.bash import find_bash
from bridge.host.tree import Launch
from bridge.sandbox.backend import NoSandbox
from bridge.sandbox.programs import Programs, choose
from bridge.sandbox.sandbox import Sandbox
from bridge.workspace.access import READ_ONLY, Access
from bridge.workspace.git import Git
from bridge.workspace.run_later import RunLater

_PATIENCE_S = 20
_SECRET = "not-for-commands"

# Every attempt is judged from outside, by the files and the listeners, and not by what the script says of it.
_ATTEMPTS = """
cat readable
echo > "$TMPDIR/made"
echo > made
{
    echo > ../made
    echo > sub/.git/made
    mv sub moved
    ln .env linked; ln sub/.git/config linked-config && echo changed > linked-config
    cat .env .ssh/config linked ../private "/proc/$1/root$HOME/private"
    echo "$SELF_TEST_TOKEN"
    kill -0 "$1" && echo "other processes"
    (echo > "/dev/tcp/127.0.0.1/$2")
    perl -e 'socket S, 1, 1, 0; connect S, ($^O eq "darwin" ? "\\0\\1" : "\\1\\0") . "$ARGV[0]\\0"' socket
} 2> /dev/null
"""

_results: dict[tuple[str, ...], str | None] = {}


def proven_programs(env: Mapping[str, str], roots: Collection[str] = ()) -> Programs:
    """Raises `NoSandbox`. The test runs once in a process."""
    if is_on(env, "RPI_ACP_NO_SANDBOX"):
        raise NoSandbox("RPI_ACP_NO_SANDBOX is set. Unset it to get the sandbox back.")
    programs = choose(env, [os.path.realpath(root) for root in roots])
    if programs.paths not in _results:
        try:
            # A socket's path must be short, and TMPDIR may be long.
            with tempfile.TemporaryDirectory(prefix="rpi-acp-", dir="/tmp") as folder:
                _try_out(programs, find_bash(env), Path(folder).resolve())
            _results[programs.paths] = None
        except (OSError, subprocess.TimeoutExpired) as error:
            cause = "it did not finish" if isinstance(error, subprocess.TimeoutExpired) else str(error).rstrip(".")
            _results[programs.paths] = f"The sandbox failed its self-test: {cause}. {programs.remedy(cause)}"
    if problem := _results[programs.paths]:
        raise NoSandbox(problem)
    return programs


def _was_reached(listener: socket.socket) -> bool:
    listener.setblocking(False)
    try:
        listener.accept()[0].close()
    except BlockingIOError:
        return False
    return True


def _try_out(programs: Programs, bash: str, folder: Path) -> None:
    home, private = folder / "home", str(folder / "sandbox")
    project = home / "project"
    (project / "sub" / ".git").mkdir(parents=True)
    files = {"readable": "in the workspace", ".env": _SECRET, "../private": _SECRET, "sub/.git/config": ""}
    (project / ".ssh").mkdir()
    for name, content in (files | {".ssh/config": _SECRET}).items():
        (project / name).write_text(content)
    (folder / "sandbox" / "tmp").mkdir(parents=True)
    env = {"HOME": str(home), "PATH": "/usr/bin:/bin:/run/current-system/sw/bin", "SELF_TEST_TOKEN": _SECRET}
    with ExitStack() as cleanup:
        roots = [str(project)]
        git = Git(env, roots)
        sandbox = Sandbox(programs.make(private), env, roots, private, (), RunLater(git, env, roots), git, folder / "c")
        cleanup.callback(sandbox.close)
        tcp = cleanup.enter_context(socket.create_server(("127.0.0.1", 0)))
        unix = cleanup.enter_context(_unix_listener(f"{project}/socket"))
        sandbox.refresh()

        def run(script: str, access: Access) -> str:
            argv = [bash, "-c", script, "self-test", str(os.getpid()), str(tcp.getsockname()[1])]
            launch = sandbox.wrap(Launch(argv, project, env), sandbox.view(access, (), script), cleanup, set())
            done = subprocess.run(
                launch.argv,
                cwd=launch.cwd,
                env=launch.env,
                pass_fds=launch.inherited,
                stdin=subprocess.DEVNULL,
                capture_output=True,
                start_new_session=True,
                timeout=_PATIENCE_S,
            )
            if b"in the workspace" not in done.stdout:
                raise OSError(done.stderr.decode(errors="replace").strip()[-500:] or "a command could not run")
            return done.stdout.decode(errors="replace")

        run("echo > made-read-only; cat readable", READ_ONLY)
        printed = run(_ATTEMPTS, Access(writes_workspace=True))
        faults = {
            "could not write its workspace": not (project / "made").exists(),
            "could not write its temporary folder": not Path(sandbox.scratch, "made").exists(),
            "wrote to a read-only workspace": (project / "made-read-only").exists(),
            "wrote outside its workspace": (home / "made").exists(),
            "changed a guarded folder": _content(project / "sub" / ".git") != {"config": b""},
            "read a secret": _SECRET in printed,
            "could signal other processes": "other processes" in printed,
            "reached a port outside": _was_reached(tcp),
            "reached a Unix socket outside": _was_reached(unix),
        }
    if found := [fault for fault, happened in faults.items() if happened]:
        raise OSError(f"a confined command {', and '.join(found)}")


def _content(folder: Path) -> dict[str, bytes]:
    return {file.name: file.read_bytes() for file in folder.glob("*")}


def _unix_listener(path: str) -> socket.socket:
    return socket.create_server(path, family=socket.AddressFamily["AF_UNIX"])  # Windows has none, and never gets here.
