"""A shell script that outlives us, and then kills the processes that we leave."""

import os
import subprocess
import sys
from collections.abc import Iterable
from contextlib import suppress

import anyio
from anyio.abc import Process

from bridge.host import process_table

assert sys.platform != "win32"

# `marked` prints the processes whose environment holds $mark. `table` prints each process, its parent and its
# leader. The `ps` of macOS cannot print a session, so there the leader is that of the process group.
_FROM_PROC = r"""
marked() { for file in $(grep -lsaF "$mark" /proc/[0-9]*/environ); do file=${file%/*}; echo "${file#/proc/}"; done; }
table() { cat /proc/[0-9]*/stat | sed -n 's/^\([0-9]*\) .*) . \([0-9]*\) [0-9]* \([0-9]*\) .*/\1 \2 \3/p'; }"""
_FROM_PS = r"""
marked() {
    ps axeww -o pid= -o command= | while read -r pid rest; do case $rest in (*"$mark"*) echo "$pid"; esac; done
}
table() { ps ax -o pid= -o ppid= -o pgid=; }"""

# Editors end us with SIGKILL, and only a child can stop its own work in good order. So the script takes whichever of
# these steps we have not: it says farewell to the child, ends its input, and gives it a moment.
# Then processes are stopped until no more turn up, so that none can start another, or lose its parent, meanwhile.
# After a kill they first get a second to end by themselves, in which git removes its locks. The next search also
# finds a process that was just being started, since one shows its mark only once its program has loaded.
_SWEEP = r"""
trap '' PIPE
farewell=$1 grace=$2 was_killed=yes
read -r mark || exit
while read -r line; do
    case $line in
        (input-ended) farewell=; exec >/dev/null;;
        (now) farewell= grace=0 was_killed=;;
        (*) leaders=$line;;
    esac
done
printf %s "$farewell"
exec >/dev/null
[ "$grace" = 0 ] || sleep "$grace"
found=" "
stop_all() {
    while :; do
        more=$({ for pid in $(marked); do echo "$pid marked"; done; table; } | while read -r pid parent leader; do
            case $found in (*" $pid "*) continue; esac
            case "$found marked " in (*" $parent "*) printf '%s ' "$pid"; continue; esac
            case " $leaders " in (*" ${leader:-none} "*) printf '%s ' "$pid"; esac
        done)
        [ -n "$more" ] || break
        kill -s STOP $more
        found=$found$more
    done
}
stop_all
if [ -n "$was_killed" ]; then
    kill -s TERM $found; kill -s CONT $found
    sleep 1
    kill -s STOP $found; stop_all
fi
kill -s KILL $found
"""


def new_variable() -> str:
    """The name of a mark. It is unique, so that a bridge that one of our commands starts adds its mark to ours."""
    return f"RPI_ACP_TREE_{os.urandom(6).hex().upper()}"


class Sweeper:
    """Owns the script's process. It acts when its input ends, whether we close that or are killed."""

    def __init__(self, process: Process, lifeline: int) -> None:
        self._process = process
        self._lifeline = lifeline

    @classmethod
    async def start(
        cls,
        variable: str,
        *,
        child_input: int = subprocess.DEVNULL,
        child_output: int = subprocess.DEVNULL,
        farewell: str = "",
        grace_s: int = 0,
    ) -> "Sweeper":
        """It holds a child's input, to say farewell on, and its output, so that the child's writes do not fail."""
        script = (_FROM_PROC if process_table.HAS_PROC else _FROM_PS) + _SWEEP
        theirs, ours = os.pipe()
        try:
            os.write(ours, f"{variable}=\n".encode())
            os.set_blocking(ours, False)
            process = await anyio.open_process(
                ["/bin/sh", "-c", script, "rpi-acp-sweeper", farewell, str(grace_s)],
                stdin=theirs,
                stdout=child_input,
                stderr=child_output,
                cwd="/",
                # Not the user's PATH, which may name folders that a confined command can write. The last is NixOS's.
                env={"PATH": "/usr/bin:/bin:/run/current-system/sw/bin"},
                start_new_session=True,
            )
        except BaseException:
            os.close(ours)
            raise
        finally:
            os.close(theirs)
        return cls(process, ours)

    @property
    def alive(self) -> bool:
        return self._process.returncode is None

    def watch(self, leaders: Iterable[int]) -> None:
        """Replace the list of leaders whose sessions are ours."""
        self._say(" ".join(map(str, leaders)))

    def end_input(self) -> None:
        """Let go of the child's input. We have said farewell ourselves."""
        self._say("input-ended")

    async def sweep(self) -> None:
        self._say("now")
        os.close(self._lifeline)
        await self._process.wait()

    def _say(self, line: str) -> None:
        with suppress(OSError):
            os.write(self._lifeline, f"{line}\n".encode())
