import os
import platform
import shutil
import subprocess
import sys
from urllib.parse import urlsplit

import pytest
from hypothesis import HealthCheck, settings

from tests.support import tools
from tests.support.editor import Editor, eventually
from tests.support.home import Home, write
from tests.support.model import Model
from tests.support.processes import started_in
from tests.support.wine import UNDER_WINE

settings.register_profile(
    "seeded", derandomize=True, max_examples=150, deadline=None, database=None, suppress_health_check=list(HealthCheck)
)
settings.load_profile("seeded")

# Windows has no sandbox, and cannot even import its tests.
collect_ignore = ["sandbox"] if sys.platform == "win32" else []


def _marks_left_out():
    marks = {"posix"} if sys.platform == "win32" else {"windows"}
    if "RPI_ACP_TEST_EXECUTABLE" not in os.environ:  # `task test` names a build, and so runs these too.
        marks.add("frozen")
    if sys.platform != "linux":
        marks.add("linux")
    marks.add("not_on_wine" if UNDER_WINE else "wine")
    return marks


def pytest_generate_tests(metafunc):
    marks = (mark.name for mark in metafunc.definition.iter_markers())  # A test's own come before its file's.
    has_model = sys.platform == "linux" and platform.machine() == "x86_64"
    if (
        has_model
        and next((name for name in marks if name in ("each_sandbox", "linux", "frozen")), "") == "each_sandbox"
    ):
        metafunc.parametrize("on_seatbelt", [False, True], ids=["bubblewrap", "seatbelt"], indirect=True)


@pytest.fixture(autouse=True)
def on_seatbelt(request, monkeypatch):
    """Whether commands are confined as on macOS. On Linux, that is by the model of Seatbelt."""
    if sys.platform == "darwin" or not getattr(request, "param", False):
        return sys.platform == "darwin"
    from tests.support.seatbelt import backend

    monkeypatch.setattr("bridge.sandbox.self_test.choose", backend.choose)
    command = [sys.executable, "-P", os.path.join(os.path.dirname(backend.__file__), "bridge_on_it.py")]
    monkeypatch.setattr(tools, "bridge_command", lambda: command)
    return True


def pytest_collection_modifyitems(config, items):
    """pyproject.toml says what each mark means."""
    marks = _marks_left_out()
    left_out = {item for item in items if any(mark.name in marks for mark in item.iter_markers())}
    config.hook.pytest_deselected(items=list(left_out))
    items[:] = [item for item in items if item not in left_out]


@pytest.fixture(autouse=UNDER_WINE)
def _skip_what_wine_lacks(monkeypatch, tmp_path):
    """After `tmp_path`, which makes a link of its own."""
    run = subprocess.run

    def run_unless_git(argv, *args, **options):
        return (
            pytest.skip("Wine's drive has only a stand-in for git") if argv[0] == "git" else run(argv, *args, **options)
        )

    monkeypatch.setattr(subprocess, "run", run_unless_git)
    monkeypatch.setattr(os, "symlink", lambda *_, **__: pytest.skip("Wine makes no symbolic links"))


@pytest.fixture
def anyio_backend():
    return "asyncio"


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
def internet(tmp_path):
    from tests.support.internet import Internet  # Few tests need its imports.

    internet = Internet(tmp_path / "internet")
    yield internet
    internet.close()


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
def online(start, internet, model, home):
    """Opens a thread on the near side of the test's internet, as a user with no privileges."""
    from tests.support import packages

    internet.carry(urlsplit(model.url).port)
    authority = write(home.home / "certificates/ours.pem", internet.authority.read_bytes())
    home.env |= dict.fromkeys(internet.trust, str(authority)) | packages.on_path(home.env)

    def online(mode="auto", *, can=None, env=None, **params):
        editor = start("--start-mode", mode, can=can, env=env, command=internet.command(*tools.bridge_command()))
        return editor.open(**params)

    return online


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
