import os
from contextlib import ExitStack, closing

import pytest


@pytest.fixture(autouse=True)
def no_outside_proxies(monkeypatch):
    for name in [name for name in os.environ if name.lower().endswith("_proxy")]:
        monkeypatch.delenv(name)


@pytest.fixture
def serve():
    """Closes a loopback server after the test."""
    with ExitStack() as servers:
        yield lambda server: servers.enter_context(closing(server))
