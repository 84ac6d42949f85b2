"""These tests run on bubblewrap or on sandbox-exec, whichever the system has. With neither, they fail."""

import os
import subprocess
from contextlib import asynccontextmanager

import pytest

from bridge.workspace.access import Access
from bridge.workspace.undecided import Undecided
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
        self.is_uncovered = False  # Commands may write the home folder, which no checkpoint covers.
        self.project.mkdir(parents=True, exist_ok=True)
        write(self.agent / "auth.json", "SECRET")

    @asynccontextmanager
    async def opened(self, *roots, session="session", ready=True):
        async with open_shell(self.root, self.env, roots or (self.project,), session) as self.shell:
            self.site = self.shell.site
            if ready:
                assert await self.problem() == ""
            yield self
        assert not survivors(self.root)

    async def problem(self):
        await self.site.surroundings()
        return self.site.confinement.problem

    async def run(self, command, confinement="workspace", readable=(), **options):
        folders = (*self.shell.readable, *map(str, readable))
        program = {"caches": True, "committed_secrets": True, "folders": folders}
        access = confinement and Access(confinement == "workspace", (str(self.home),) * self.is_uncovered, **program)
        return await run(self.shell, command, access=access, **options)

    def undecided(self, *, set_aside):
        """The names of the undecided files that have been set aside, or else of those that still lie in place."""
        files = Undecided(self.agent / "acp" / "undecided", [str(self.project)]).files()
        return [os.path.relpath(each.path, self.project) for each in files if each.is_set_aside == set_aside]

    async def decide(self, kind):
        self.shell.answer = kind
        await self.site.keep_question.settle()
        self.shell.answer = None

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
