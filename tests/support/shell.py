"""A session's shell without the session."""

import os
from contextlib import asynccontextmanager

import anyio

from bridge.tools.bash import read_request
from bridge.tools.shell import Shell
from tests.support.home import SYSTEM_VARIABLES
from tests.support.processes import with_variable


@asynccontextmanager
async def open_shell(folder, env=None, cwd=None, **options):
    """Commands run in `folder/project`, and carry `folder` in their environment, by which `survivors` finds them."""
    cwd = cwd or folder / "project"
    cwd.mkdir(exist_ok=True)
    env = SYSTEM_VARIABLES | {"PATH": os.environ["PATH"], "TEST_FOLDER": str(folder)} | (env or {})
    async with anyio.create_task_group() as tasks:
        yield Shell(cwd, env, folder / "logs", tasks, **options)
        tasks.cancel_scope.cancel()


async def run(shell, command, *, timeout=None, background=None, **options):
    return await shell.run(read_request({"command": command, "timeout": timeout, "background": background}), **options)


def text(result):
    (part,) = result.parts
    return part


def survivors(folder):
    return with_variable("TEST_FOLDER", str(folder))


async def until(condition):
    with anyio.fail_after(30):
        while not condition():
            await anyio.sleep(0.01)
