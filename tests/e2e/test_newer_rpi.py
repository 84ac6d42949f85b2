"""The session tests again, on the dialect of later rpi versions."""

import pytest

from tests.e2e.test_history import *  # noqa: F403
from tests.e2e.test_options import *  # noqa: F403
from tests.e2e.test_steering import *  # noqa: F403
from tests.e2e.test_turns import *  # noqa: F403
from tests.support import fake_rpi

pytestmark = pytest.mark.posix  # A dialect is the same on every system, and Windows is slow to start the filter.


@pytest.fixture(autouse=True)
def newer_rpi(home):
    fake_rpi.install(home, "Newer")
