import os
import shutil
import subprocess

import pytest
from hypothesis import HealthCheck, settings

from tests.support import tools
from tests.support.editor import Editor, eventually
from tests.support.home import Home
from tests.support.model import Model
from tests.support.processes import started_in

settings.register_profile(
    "seeded", derandomize=True, max_examples=150, deadline=None, database=None, suppress_health_check=list(HealthCheck)
)
settings.load_profile("seeded")


def pytest_collection_modifyitems(config, items):
    """Tests of the executable itself cannot run on the source. `task test` names a build, and so runs them all."""
    if "RPI_ACP_TEST_EXECUTABLE" not in os.environ:
        config.hook.pytest_deselected(items=[item for item in items if item.get_closest_marker("frozen")])
        items[:] = [item for item in items if not item.get_closest_marker("frozen")]


@pytest.fixture
def model():
    model = Model()
    yield model
    model.close()


@pytest.fixture
def home(tmp_path, model):
    home = Home(tmp_path, model.url, tools.need(tools.RPI))
    yield home
    shutil.rmtree(home.temp, ignore_errors=True)


@pytest.fixture
def start(home):
    """Starts the bridge. Afterwards every frame is checked, and nothing may be left running."""
    editors = []

    def start(*args, can=None, env=None, command=None, initialize=True):
        editors.append(Editor([*(command or tools.bridge_command()), *map(str, args)], home, env))
        return editors[-1].initialize(can) if initialize else editors[-1]

    yield start
    for editor in editors:
        editor.close()
    for editor in editors:
        editor.check_frames()
        assert "Traceback" not in editor.log, editor.log
    if editors:
        eventually(lambda: not started_in(home), 5)


@pytest.fixture
def thread(start):
    return start().open()


@pytest.fixture
def install_extension(home):
    def install(name, folder=None):
        folder = folder or home.agent / "extensions"
        folder.mkdir(parents=True, exist_ok=True)
        shutil.copy(tools.need(tools.extension(name)), folder)

    return install


@pytest.fixture
def run(home):
    """Runs one of the executable's commands, with no terminal."""

    def run(*args, env=None):
        argv, pipes = [*tools.bridge_command(), *map(str, args)], {"stdin": subprocess.DEVNULL, "capture_output": True}
        done = subprocess.run(argv, cwd=home.project, env=home.env | (env or {}), encoding="utf-8", timeout=60, **pipes)
        assert "Traceback" not in done.stderr, done.stderr
        return done

    return run
