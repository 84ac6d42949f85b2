"""What confinement adds to a command: `python -m tests.bench.confinement`."""

import os
import statistics
import tempfile
import time
from pathlib import Path
from unittest import mock

import anyio

from bridge.host import inotify
from bridge.sandbox.sandbox import Sandbox
from tests.support.home import write
from tests.support.sandbox import path_with_bubblewrap
from tests.support.shell import open_shell, run, text


async def median_ms(shell, confinement):
    times = []
    for _ in range(40):
        began = time.perf_counter()
        result = await run(shell, "echo hi", confinement=confinement)
        times.append(time.perf_counter() - began)
        assert not result.failed, text(result)
    return statistics.median(times) * 1000


async def measure(label, folder):
    env = {**os.environ, "PATH": path_with_bubblewrap()}
    sandbox = Sandbox(env, [folder / "project"], folder / "sandbox")
    began = time.perf_counter()
    assert await sandbox.problem() is None
    first = (time.perf_counter() - began) * 1000
    async with open_shell(folder, env, sandbox=sandbox) as shell:
        plain, reading, writing = [await median_ms(shell, level) for level in (None, "read-only", "workspace")]
    added = f"read-only +{reading - plain:.1f}, workspace +{writing - plain:.1f}"
    print(f"{label}: set-up {first:.0f}, unconfined {plain:.1f}, {added} (ms)")


async def main():
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        for file in (".git/config", ".env", ".vscode/settings.json"):
            write(folder / "project" / file, "")
        await measure("3 files", folder)
        for number in range(20_000):
            write(folder / "project" / str(number % 50) / str(number % 2000) / f"{number}.py", "")
        await anyio.sleep(2)  # Until then, the folders' times are too fresh to be trusted.
        await measure("20,000 files in 2,000 folders", folder)
        with mock.patch.object(inotify, "_LOCAL", set()):
            await measure("the same without inotify", folder)
        for number in range(100):
            write(folder / "project" / str(number % 50) / str(number) / ".envrc", "")
        await measure("the same with 100 guarded names", folder)


if __name__ == "__main__":
    anyio.run(main)
