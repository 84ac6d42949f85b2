"""A session's checkpoints on a scratch project, driven from plain functions."""

import os
import subprocess
from contextlib import ExitStack, contextmanager
from functools import partial

from anyio.from_thread import start_blocking_portal

from bridge.checkpoints.checkpoints import Checkpoints
from bridge.checkpoints.recording import CommandRecording, WriteRecording
from bridge.host.bash import find_bash
from bridge.worksite import diffs
from bridge.workspace.git import Git
from bridge.workspace.neighbours import Neighbours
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
        self.running = []
        neighbours = Neighbours(self.store.with_name("running"), [os.path.realpath(root) for root in self.roots])
        self._exits.callback(neighbours.close)
        places = self.roots, self.folder, self.store, self.env, Git(self.env, self.roots), neighbours
        self.checkpoints = self.call(Checkpoints, *places, self.notices.append, lambda: self.began_in)

    def call(self, function, *args, **named):
        return self._portal.call(partial(function, *args, **named))

    def ask(self, method, *args, **named):
        """Call a method of `Checkpoints`, and wait for its result."""
        return self.call(getattr(self.checkpoints, method), *args, **named)

    @contextmanager
    def during(self, kind, argument, *more):
        """`kind` is `command`, `unconfined`, `job` or `writing`."""
        if kind == "writing":
            recording = WriteRecording(str(argument), *more)
        else:
            self.ask("ready")
            recording = CommandRecording(argument, kind != "unconfined", kind == "unconfined", is_job=kind == "job")
        self.running.append(recording)
        self.ask("follow", [*self.running])
        try:
            yield recording
        finally:
            self.running.remove(recording)
            self.ask("follow", [*self.running])

    def unheld(self):
        self.ask("look_again")
        return sorted(os.path.relpath(path, self.project) for path in self.checkpoints.unheld)

    def diff(self, changes=None, **named):
        if changes is None:
            return diffs.show(self.ask("changes", **named), self.checkpoints, diffs.IN_THREAD)
        return diffs.show(changes, self.checkpoints, diffs.ON_CARD)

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

    def run(self, script, kind="command"):
        with self.during(kind, script) as recording:
            self.shell(script)
        return self.diff(recording.changes)

    def write(self, name, content):
        path = self.project / name
        with self.during("writing", path):
            path.parent.mkdir(parents=True, exist_ok=True)
            path.write_bytes(content)

    def do(self, script, kind="command"):
        """A whole turn of one command."""
        with self.turn():
            return self.run(script, kind)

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
