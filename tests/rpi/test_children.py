"""Finding and ending the programs that we start, such as rpi and MCP servers."""

import os
import subprocess
import sys

import pytest

from bridge.config import configure
from bridge.rpi.errors import Unavailable
from bridge.rpi.locate import find_rpi
from tests.support.editor import eventually
from tests.support.home import python_program
from tests.support.shell import survivors
from tests.support.tools import ROOT

# Like an extension of rpi's that has started programs in a group and in a session of their own. Both lose their parent.
CHILD = """
import subprocess, sys
subprocess.Popen(["sleep", "600"], process_group=0)
subprocess.Popen(["sleep", "600"], start_new_session=True)
print("up", flush=True)
heard = sys.stdin.read()
open("heard", "w").write(heard)
"""
BRIDGE = """
import anyio, os, pathlib, sys
from bridge.host import children, process_table
has_proc, ending, child, folder = sys.argv[1:]
process_table.HAS_PROC = has_proc == "proc"
async def main():
    env = {"PATH": os.environ["PATH"], "TEST_FOLDER": folder}
    argv = [sys.executable, "-S", "-c", child]
    async with children.open_child(argv, cwd=pathlib.Path(folder), env=env, farewell="100% bye") as started:
        await started.stdout.receive()
        if ending == "killed":
            os.killpg(0, 9)
anyio.run(main)
"""


@pytest.mark.posix
@pytest.mark.parametrize("ending", ["killed", "in good order"])
@pytest.mark.parametrize("table", [pytest.param("proc", marks=pytest.mark.linux), "ps"])
def test_a_child_gets_its_farewell_once_and_all_that_it_started_ends(tmp_path, table, ending):
    """`ps` is how it is done on macOS."""
    argv = [sys.executable, "-c", BRIDGE, table, ending, CHILD, tmp_path]
    assert subprocess.run(argv, cwd=ROOT, start_new_session=True).returncode == (-9 if ending == "killed" else 0)
    eventually(lambda: not survivors(tmp_path), 10)
    assert (tmp_path / "heard").read_text() == "100% bye"


def test_a_bare_rpi_bin_is_never_a_file_of_the_current_folder(tmp_path, monkeypatch):
    planted = python_program(tmp_path / "my-rpi", "pass")
    monkeypatch.chdir(tmp_path)
    with pytest.raises(Unavailable, match="not on PATH"):
        find_rpi(configure(env={"RPI_BIN": planted.name, "PATH": os.pathsep.join([".", ""])}))
    assert find_rpi(configure(env={"RPI_BIN": "my-rpi", "PATH": str(tmp_path)})).command == (str(planted),)
    assert find_rpi(configure(env={"RPI_BIN": "./my-rpi", "PATH": ""})).command == (str(planted),)
