"""A shell script that outlives us, and then kills the process trees that we leave."""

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
table() {
    for file in /proc/[0-9]*/stat; do
        read -r stat <"$file" || continue
        set -- ${stat##*) }
        echo "${stat%% *} $2 $4"
    done
}"""
_FROM_PS = r"""
marked() {
    ps axeww -o pid= -o command= | while read -r pid rest; do case $rest in (*"$mark"*) echo "$pid"; esac; done
}
table() { ps ax -o pid= -o ppid= -o pgid=; }"""

# Processes are stopped until no more turn up, so that none can start another, or lose its parent, meanwhile.
_SWEEP = r"""
read -r mark || exit
while read -r line; do leaders=$line; done
found=" "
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
kill -s KILL $found
"""


class Sweeper:
    """Owns the script's process. It acts when its input ends, whether we close that or are killed."""

    def __init__(self, process: Process, lifeline: int) -> None:
        self._process = process
        self._lifeline = lifeline

    @classmethod
    async def start(cls, mark: str) -> "Sweeper":
        theirs, ours = os.pipe()
        try:
            os.write(ours, f"{mark}\n".encode())
            os.set_blocking(ours, False)
            process = await anyio.open_process(
                ["/bin/sh", "-c", (_FROM_PROC if process_table.HAS_PROC else _FROM_PS) + _SWEEP, "rpi-acp-sweeper"],
                stdin=theirs,
                stdout=subprocess.DEVNULL,
                stderr=subprocess.DEVNULL,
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
        with suppress(OSError):
            os.write(self._lifeline, (" ".join(map(str, leaders)) + "\n").encode())

    async def sweep(self) -> None:
        os.close(self._lifeline)
        await self._process.wait()
