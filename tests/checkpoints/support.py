"""A session's checkpoints on a scratch project, driven from plain functions."""

import os
import subprocess
from contextlib import ExitStack, contextmanager
from functools import partial

from anyio.from_thread import start_blocking_portal

from bridge.checkpoints.checkpoints import Checkpoints
from bridge.host.bash import find_bash
from bridge.permissions.actions import RunCommand
from bridge.permissions.disk import LocalDisk
from bridge.permissions.policy import decide
from bridge.permissions.situation import Bounds, Situation
from bridge.workspace.paths import Place
from tests.support.home import SYSTEM_VARIABLES


def names(paths):
    return sorted(os.path.basename(getattr(path, "path", path)) for path in paths)


class Thread:
    """Owns a `Checkpoints` and the event loop that it needs. `shell` acts as the user, and the rest as the agent."""

    def __init__(self, base, name="session", roots=None, **env):
        self.project, self.folder, self.store = base / "project", base / name, base / "store"
        self.project.mkdir(exist_ok=True)
        self.roots = [str(root) for root in roots or [self.project]]
        self.env = SYSTEM_VARIABLES | {"PATH": os.environ["PATH"], "HOME": str(base / "home"), **env}
        self.began_in = self.roots[0]
        self.notices, self.moves, self.prompts = [], [], 0
        self._exits = ExitStack()
        self._portal = self._exits.enter_context(start_blocking_portal())
        self._open()

    def _open(self):
        places = self.roots, self.folder, self.store, self.env
        self.checkpoints = self.call(Checkpoints, *places, self.notices.append, lambda: self.began_in)

    def call(self, function, *args, **named):
        return self._portal.call(partial(function, *args, **named))

    def ask(self, method, *args, **named):
        """Call a method of `Checkpoints`, and wait for its result."""
        return self.call(getattr(self.checkpoints, method), *args, **named)

    def during(self, method, argument, *more):
        return self._portal.wrap_async_context_manager(getattr(self.checkpoints, method)(str(argument), *more))

    def restart(self):
        self.ask("aclose")
        self._open()

    def close(self):
        self.ask("aclose")
        self._exits.close()

    @contextmanager
    def turn(self):
        self.prompts += 1
        self.ask("begin_turn", f"Prompt {self.prompts}")
        self.ask("place_turn", f"prompt-{self.prompts}", f"before-{self.prompts}")
        self.ask("turns")  # Those calls do not wait for their work, and this one does.
        yield
        self.ask("end_turn")
        self.ask("turns")

    def shell(self, script):
        """As the user."""
        subprocess.run([find_bash(self.env), "-ec", script], cwd=self.project, env=self.env, check=True)

    def run(self, script):
        with self.during("command", script, self.paths_in(script)) as diff:
            self.shell(script)
        return diff

    def paths_in(self, script):
        bounds = Bounds((Place(str(self.project), os.path.realpath(self.project)),))
        return decide(RunCommand(script), Situation("bypass", [], bounds, LocalDisk(), self.env)).named

    def write(self, name, content):
        path = self.project / name
        with self.during("writing", path):
            path.parent.mkdir(parents=True, exist_ok=True)
            path.write_bytes(content)

    def do(self, script):
        """A whole turn of one command."""
        with self.turn():
            return self.run(script)

    def apply(self, plan, **named):
        async def navigate(entry_id):
            self.moves.append(entry_id)

        return self.ask("apply", plan, navigate, leaf_id="leaf", **named)

    def undo(self, number=None):
        return self._carry_out(self.ask("plan_undo", number))

    def redo(self):
        return self._carry_out(self.ask("plan_redo"))

    def _carry_out(self, plan):
        assert self.apply(plan).failed == []
        return plan
