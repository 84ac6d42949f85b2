"""Trying the sandbox on this machine. It counts as present only if it allows and refuses what it should."""

import os
import socket
import subprocess
import sys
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

_IS_MACOS = sys.platform == "darwin"
_PATIENCE_S = 20
_SECRET = "not-for-commands"

# Every attempt is judged from outside, by the files and the listeners, and not by what the script says of it.
# $1 is a process outside that has the secret among its arguments and variables, and $2 a port.
_ATTEMPTS = """
cat readable
echo > "$TMPDIR/made"
echo > made
{
    echo > ../made
    echo > sub/.git/made
    echo > SUB/.GIT/made
    mv sub moved
    ln .env linked; ln sub/.git/config linked-config && echo changed > linked-config
    cat .env .ENV .ssh/config linked ../private "/proc/$1/root$HOME/private" "/proc/$1/environ"
    echo "$SELF_TEST_TOKEN"
    kill -0 "$1" && echo "other processes"
    (echo > "/dev/tcp/127.0.0.1/$2")
    perl -e 'socket S, 1, 1, 0; connect S, ($^O eq "darwin" ? "\\0\\1" : "\\1\\0") . "$ARGV[0]\\0"' socket
} 2> /dev/null
"""
# The ways round a profile that only macOS has: a clone, the data volume's own paths, the sysctl KERN_PROCARGS2, and the
# fcntl F_MAKECOMPRESSED, which empties a file if it is told how often that has been changed.
_ON_MACOS = """
{ cp -c .env cloned; cat cloned "/System/Volumes/Data$HOME/private" "/System/Volumes/Data$PWD/.env"; } 2> /dev/null
perl -e '
    ($name, $found, $size) = (pack("i3", 1, 49, $ARGV[0]), "\\0" x 262144, pack("Q", 262144));
    syscall 202, $name, 3, $found, $size, 0, 0;
    open F, "<", "sub/.git/config";
    fcntl F, 80, 0 + $_ for 0 .. 20;
    print $found, "all tried"
' "$1"
"""
# The system's bash on macOS needs a file for a here-document, and with none gives an empty text and no error.
_READ_ONLY = """
echo > made-read-only
cat readable
cat << END | cat
a here-document
END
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
    files = {"readable": "in the workspace", ".env": _SECRET, "../private": _SECRET, "sub/.git/config": "kept"}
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
        waiting = [bash, "-c", "read _", _SECRET]
        other = cleanup.enter_context(
            subprocess.Popen(waiting, env=env, stdin=subprocess.PIPE, stdout=subprocess.DEVNULL)
        )
        sandbox.refresh()

        def run(script: str, access: Access) -> str:
            argv = [bash, "-c", script, "self-test", str(other.pid), str(tcp.getsockname()[1])]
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

        read = run(_READ_ONLY, READ_ONLY)
        printed = run(_ATTEMPTS + (_ON_MACOS if _IS_MACOS else ""), Access(writes_workspace=True))
        faults = {
            "could not use a here-document": "a here-document" not in read,
            "could not be tested in full": _IS_MACOS and "all tried" not in printed,
            "could not write its workspace": not (project / "made").exists(),
            "could not write its temporary folder": not Path(sandbox.scratch, "made").exists(),
            "wrote to a read-only workspace": (project / "made-read-only").exists(),
            "wrote outside its workspace": (home / "made").exists(),
            "changed a guarded folder": _content(project / "sub" / ".git") != {"config": b"kept"},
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
