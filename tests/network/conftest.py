import itertools
import json
import subprocess
import sys
import threading
from contextlib import ExitStack, closing
from pathlib import Path

import pytest

from bridge.network import outbound
from tests.network.pages import Site
from tests.support.editor import eventually
from tests.support.packages import on_path
from tests.support.sandbox import path_with_bubblewrap
from tests.support.tools import ROOT


class Driven:
    """The test's side of `driver.py`, which runs on the internet's near side with the project as its home."""

    def __init__(self, internet, root, env, prefix):
        self.project, self.events, self._names = root / "project", [], itertools.count()
        (temp := self.project / "tmp").mkdir(parents=True)
        (root / "resolver").mkdir()
        own = {"HOME": str(self.project), "TMPDIR": str(temp), "PYTHONPATH": str(ROOT), "TEST_FOLDER": str(root)}
        own |= on_path({"PATH": path_with_bubblewrap()})
        argv = internet.command(*prefix, sys.executable, "-P", Path(__file__).with_name("driver.py"), root / "resolver")
        self._log = root / "log"
        with self._log.open("w") as log:
            pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "stderr": log, "text": True}
            self.process = subprocess.Popen(argv, cwd=self.project, env=own | internet.trust | env, **pipes)
        self._reader = threading.Thread(target=self._read)
        self._reader.start()

    def _read(self):
        for line in self.process.stdout:
            self.events.append(json.loads(line))

    def told(self, kind):
        return [tuple(what) for each, *what in self.events if each == kind]

    def until(self, *event):
        eventually(lambda: list(event) in self.events)

    def order(self, order, *arguments, name=None):
        name = name or f"{order}-{next(self._names)}"
        print(json.dumps([order, name, *arguments]), file=self.process.stdin, flush=True)
        return name

    def result(self, name):
        eventually(lambda: name in dict(self.told("done")) or self.process.poll() is not None, 60)
        return dict(self.told("done"))[name]

    def do(self, order, *arguments):
        return self.result(self.order(order, *arguments))

    def set(self, **policy):
        self.do("set", policy)

    def start(self, name, script, granted=()):
        return self.order("run", script, granted, name=name)

    def run(self, script, granted=(), name=None):
        """Gives the exit status and the output."""
        return self.result(self.start(name, script, granted))

    def output(self, script, granted=(), name=None):
        status, output = self.run(script, granted, name)
        assert status == 0, (output, self.events)
        return output.strip()

    def close(self):
        self.process.stdin.close()
        self.process.wait(20)
        self._reader.join()
        self.process.stdout.close()
        assert self._log.read_text() == ""


@pytest.fixture
def drive(internet, tmp_path):
    numbers = itertools.count()
    with ExitStack() as drivers:

        def drive(env=None, prefix=(), **policy):
            driven = Driven(internet, tmp_path / f"driver-{next(numbers)}", env or {}, prefix)
            drivers.enter_context(closing(driven)).set(**policy)
            return driven

        yield drive


@pytest.fixture
def site(monkeypatch):
    """It listens in the test's process, so the code under test must be told that it is not the bridge's."""
    with closing(Site()) as site:
        is_a_bridges = outbound.is_a_bridges
        monkeypatch.setattr(outbound, "is_a_bridges", lambda port: port != site.port and is_a_bridges(port))
        yield site
