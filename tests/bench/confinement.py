"""What confinement adds to a command in the two slow cases. It runs the shell in process, to switch inotify off."""

import os
import statistics
import tempfile
import time
from pathlib import Path
from unittest import mock

import anyio

from bridge.host import inotify
from bridge.workspace.access import READ_ONLY, Access
from tests.bench.report import bounded
from tests.support.home import write
from tests.support.sandbox import path_with_bubblewrap
from tests.support.shell import open_shell, run, text


async def median_time(shell, access):
    times = []
    for _ in range(40):
        began = time.perf_counter()
        result = await run(shell, "echo hi", access=access, changes_files=False)
        times.append(time.perf_counter() - began)
        assert not result.failed, text(result)
    return statistics.median(times)


async def measure(label, folder):
    env = {**os.environ, "PATH": path_with_bubblewrap()}
    async with open_shell(folder, env) as shell:
        plain, reading, writing = [
            await median_time(shell, level) for level in (None, READ_ONLY, Access(writes_workspace=True))
        ]
    bounded(f"Confining a reading command, {label}", reading - plain, 0.015)
    bounded(f"Confining a writing command, {label}", writing - plain, 0.015)


async def main():
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        for file in (".git/config", ".env", ".vscode/settings.json"):
            write(folder / "project" / file, "")
        for number in range(20_000):
            write(folder / "project" / str(number % 50) / str(number % 2000) / f"{number}.py", "")
        await anyio.sleep(2)  # Until then, the folders' times are too fresh to be trusted.
        with mock.patch.object(inotify, "_LOCAL", set()):
            await measure("with no inotify", folder)
        for number in range(100):
            write(folder / "project" / str(number % 50) / str(number) / ".exrc", "")
        await measure("with 100 guarded files", folder)


def confinement():
    anyio.run(main)
