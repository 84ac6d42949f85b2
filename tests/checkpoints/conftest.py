import pytest

from bridge.checkpoints import recording, scanner
from tests.checkpoints.support import Thread


@pytest.fixture(autouse=True)
def every_command_is_brief(monkeypatch):
    """Otherwise a busy machine would decide which changes are doubted."""
    monkeypatch.setattr(recording, "BRIEF_S", 1e9)


@pytest.fixture(params=["small", "large"])
def project_size(request, monkeypatch):
    """A large project has hints and bundles."""
    if request.param == "large":
        monkeypatch.setattr(scanner, "HINTED_ENTRIES", 0)
        monkeypatch.setattr(scanner, "BUNDLED_FILES", 1)


@pytest.fixture
def open_thread(tmp_path, project_size):
    threads = []

    def open_thread(*args, **named):
        threads.append(Thread(tmp_path, *args, **named))
        return threads[-1]

    yield open_thread
    for thread in threads:
        thread.close()


@pytest.fixture
def agent(open_thread):
    return open_thread()
