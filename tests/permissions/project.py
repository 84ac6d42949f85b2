"""A small project on the real disk, and a user who answers for it."""

import os
import subprocess

from bridge.permissions.actions import ChangeFile, ReadFile, RunCommand
from bridge.permissions.disk import LocalDisk
from bridge.permissions.places import locate
from bridge.permissions.policy import decide
from bridge.permissions.situation import Bounds, Situation
from bridge.sandbox.view import View
from bridge.workspace.paths import Place
from tests.support.wine import UNDER_WINE


class Project:
    def __init__(self, base):
        self.base = base = base.resolve()
        self.root, self.home, self.scratch = base / "project", base / "home", base / "scratch"
        self.rules = []
        self.environment = {
            "PATH": os.environ["PATH"],
            "HOME": self.home.as_posix(),
            "TMPDIR": self.scratch.as_posix(),
            "API_KEY": "secret",
            "GIT_CONFIG_NOSYSTEM": "1",
        }
        for name in ("a.txt", "b.txt", "src/main.py", "src/util.py", "tests/test_a.py", ".env.example"):
            self.write(name)
        for name in ("outside/marker", "outside/deep/marker", "home/.rpi/auth.json", "scratch/draft.py"):
            self.write(f"../{name}")
        if UNDER_WINE:  # Only the tests that need git itself are to be skipped.
            self.write(".git/HEAD", "ref: refs/heads/main\n")
        else:
            self.git("init", "-q")

    def write(self, name, text="one\ntwo\n", mode=0o644):
        path = self.root / name
        os.makedirs(os.path.normpath(path.parent), exist_ok=True)
        path.write_text(text)
        path.chmod(mode)
        return path

    def git(self, *arguments):
        identity = ["-c", "user.name=Test", "-c", "user.email=test@example.com"]
        subprocess.run(["git", *identity, *arguments], cwd=self.root, env=self.environment, check=True)

    def situation(self, mode="ask", *, sandbox=False, private_tmp=False, **changes):
        root = str(self.root)
        bounds = Bounds((Place(root, root),), private=(str(self.home / ".rpi"),), home=str(self.home))
        readable = [root, "/usr", "/etc", *changes.pop("toolchains", ())]
        view = View(str(self.home), str(self.scratch), private_tmp, readable) if sandbox else None
        fields = {"bounds": bounds, "disk": LocalDisk.of(self.environment, [root]), "view": view}
        return Situation(mode, self.rules, environment=self.environment, **fields | changes)

    def run(self, command, mode="ask", *, outside=False, **changes):
        """The ruling only. Nothing is run."""
        return decide(RunCommand(command, outside), self.situation(mode, **changes))

    def auto(self, command, **changes):
        return self.run(command, "auto", sandbox=True, **changes)

    def read(self, name, mode="ask", **changes):
        situation = self.situation(mode, **changes)
        return decide(ReadFile(locate(str(self.root / name), situation)), situation)

    def edit(self, name, mode="acceptEdits", **changes):
        situation = self.situation(mode, **changes)
        return decide(ChangeFile(locate(str(self.root / name), situation)), situation)

    def always_allow(self, ruling):
        self.rules += ruling.always_allow.rules
        return ruling.always_allow.label

    def always_reject(self, ruling):
        self.rules += ruling.always_reject.rules
        return ruling.always_reject.label


def how(ruling):
    """How a command runs: `workspace` or `read-only` if it is confined, and otherwise None."""
    return ruling.access and ("workspace" if ruling.access.writes_workspace else "read-only")
