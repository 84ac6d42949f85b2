"""A worksite with no session around it."""

import os
from contextlib import asynccontextmanager
from functools import partial
from types import SimpleNamespace

import anyio

from bridge.config import configure
from bridge.editor.client import Client
from bridge.permissions.permissions import Folders, Permissions
from bridge.permissions.rules import Rules
from bridge.permissions.ruling import Ruling
from bridge.rpi.project import inspect_project
from bridge.store.folder import SessionFolder
from bridge.store.record import Record
from bridge.tools.bash import read_request
from bridge.tools.tool import reporting_failure
from bridge.worksite.job_tools import stop_job
from bridge.worksite.jobs import Job
from bridge.worksite.worksite import Worksite
from bridge.workspace.paths import Workspace
from tests.support.home import SYSTEM_VARIABLES
from tests.support.processes import with_variable


class Shell:
    """It stands for the agent and the editor. A question gets the choice of the kind `answer`, or none."""

    client, files = Client(), None

    def __init__(self, config, session, roots, tasks):
        self.notes, self.notices, self.questions, self.answer = [], [], [], None
        (config.session_dir / session).mkdir(parents=True, exist_ok=True)
        cwd, real = str(roots[0]), [os.path.realpath(root) for root in roots]
        folder = SessionFolder(config.session_dir / session, cwd, Record(), is_new=True)
        self.readable, project = folder.readable, inspect_project(config, cwd)
        folders = Folders(list(map(str, roots)), folder.readable)
        permissions = Permissions(config, "auto", Rules(config.permissions_file, cwd), self, lambda: folders)
        workspace = Workspace(cwd, real[0], str(config.home))
        self.site = Worksite(config, folder, workspace, real, self, permissions, lambda: project, tasks)
        self.jobs, self.aclose = self.site.jobs, self.site.aclose
        self.stop_job = partial(reporting_failure(stop_job), self.site, self)

    def tell(self, note):
        self.notes.append(note)

    def notice(self, *words):
        self.notices.append(" ".join(words))

    async def ask(self, topic, choices, **_):
        self.questions.append(topic)
        return next((choice for choice in choices if choice.kind == self.answer), None)

    def dialog_closed(self, dialog_id): ...


@asynccontextmanager
async def open_shell(folder, env=None, roots=None, session="session"):
    """Commands run in `folder/project`, and carry `folder` in their environment, by which `survivors` finds them."""
    roots = roots or [folder / "project"]
    roots[0].mkdir(exist_ok=True)
    ours = {"PATH": os.environ["PATH"], "TEST_FOLDER": str(folder), "HOME": str(folder / "home")}
    env = SYSTEM_VARIABLES | ours | (env or {})
    agent = env.get("RPI_CODING_AGENT_DIR") or folder / "home/.rpi/agent"
    async with anyio.create_task_group() as tasks:
        yield Shell(configure(env=env, agent_dir=agent), session, roots, tasks)
        tasks.cancel_scope.cancel()


async def run(
    shell, command, *, timeout=None, background=None, access=None, changes_files=None, may_linger=False, **call
):
    """The result also has `job`, if the command goes on as one."""
    request = read_request({"command": command, "timeout": timeout, "background": background}, shell.site.environment)
    writes = bool(access and access.writes_workspace) if changes_files is None else changes_files
    ruling = Ruling("allow", "", access=access, changes_files=writes, only_reads=True, may_linger=may_linger)
    usual = dict.fromkeys(("show_links", "started", "show_output", "output_ended", "changed"), lambda *_: None)
    link = SimpleNamespace(**usual | {"caught_up": anyio.lowlevel.checkpoint, "rule": _no_host} | call)
    job = Job(shell, request, ruling, link, shell.site.folder.path / "logs")
    output = await shell.site.run(job)
    fields = {name: getattr(output, name) for name in output.__struct_fields__}
    return SimpleNamespace(**fields, job=job if job.number else None)


async def _no_host(action, around):
    return Ruling("refuse", "A rule rejects it.", refusal="rule")


def text(result):
    (part,) = result.parts
    return part


def survivors(folder):
    return with_variable("TEST_FOLDER", str(folder))


async def until(condition):
    with anyio.fail_after(30):
        while not condition():
            await anyio.sleep(0.01)
