"""Tests in real Zed. Only `pytest tests/zed` runs them, after `python -m tests.zed.setup`."""

import re
import shutil
from pathlib import Path

import pytest

from tests.support import tools

HERE = Path(__file__).parent
SCREENSHOTS = tools.ROOT / ".task" / "zed"


def pytest_ignore_collect(config):
    named = ((config.invocation_params.dir / arg.partition("::")[0]).resolve() for arg in config.args)
    return None if any(path.is_relative_to(HERE.resolve()) for path in named) else True


def pytest_itemcollected(item):
    item.add_marker(pytest.mark.timeout(300))  # Above the driver's own limit, which says what it waited for.


@pytest.fixture(scope="session", autouse=True)
def only_loopback():
    """Before any other fixture, so that the scripted model listens inside the namespace too."""
    from tests.zed import desktop, setup  # Not at the top: every system loads this file, and these are Linux's.

    assert setup.is_installed(), "Zed or its packages are missing. Run `python -m tests.zed.setup`."
    desktop.leave_the_network()


@pytest.fixture
def zed(request, home):
    """Not started yet. Its screenshots go to `.task/zed/TEST/`. Afterwards every frame of the bridge's is checked."""
    from tests.zed.desktop import Desktop
    from tests.zed.driver import Zed

    screenshots = SCREENSHOTS / re.sub(r"\W+", "_", request.node.name.removeprefix("test_"))
    shutil.rmtree(screenshots, ignore_errors=True)
    with Desktop(home.root / "desktop") as desktop:
        zed = Zed(home, desktop, screenshots)
        yield zed
        zed.kill()
    zed.wire.check_frames()
    assert "Traceback" not in zed.log, zed.log
