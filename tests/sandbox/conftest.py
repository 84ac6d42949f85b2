"""These tests run on bubblewrap or on sandbox-exec, whichever the system has. With neither, they fail."""

import subprocess
from contextlib import asynccontextmanager

import pytest

from bridge.sandbox.sandbox import Sandbox
from tests.support.home import write
from tests.support.sandbox import path_with_bubblewrap
from tests.support.shell import open_shell, run, survivors, text


class Place:
    """A home folder with a project in it, and, once opened, a shell that confines commands to the project."""

    def __init__(self, root):
        self.root = root
        self.home = root / "home"
        self.project = self.home / "project"
        self.agent = self.home / ".rpi" / "agent"
        self.env = {"HOME": str(self.home), "PATH": path_with_bubblewrap(), "TEST_FOLDER": str(root)}
        self.reported = []
        self.project.mkdir(parents=True, exist_ok=True)
        write(self.agent / "auth.json", "SECRET")

    def new_sandbox(self, *roots, session="session"):
        return Sandbox(self.env, roots or (self.project,), self.agent / session, [self.agent], self.agent / "running")

    @asynccontextmanager
    async def opened(self, *roots, session="session", ready=True):
        roots = roots or (self.project,)
        self.sandbox = self.new_sandbox(*roots, session=session)
        if ready:
            assert await self.sandbox.problem() is None
        options = {"sandbox": self.sandbox, "on_set_aside": self.reported.extend}
        async with open_shell(self.root, self.env, roots[0], **options) as self.shell:
            yield self
        assert not survivors(self.root)

    async def run(self, command, confinement="workspace", **options):
        return await run(self.shell, command, confinement=confinement, **options)

    async def output(self, command, confinement="workspace", **options):
        """Of a command that must succeed."""
        result = await self.run(command, confinement, **options)
        assert not result.failed, text(result)
        return text(result)

    def git(self, *arguments):
        identity = ["-c", "user.name=Test", "-c", "user.email=test@example.com"]
        subprocess.run(["git", *identity, *arguments], cwd=self.project, env=self.env, check=True)

    def commit_all(self):
        self.git("init", "-q")
        self.git("add", "-A")
        self.git("commit", "-qm", "First", "--allow-empty")


@pytest.fixture
def place(tmp_path):
    return Place(tmp_path.resolve())


@pytest.fixture
async def box(place):
    async with place.opened():
        yield place
