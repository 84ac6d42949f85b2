import pytest

from bridge.tools import files
from tests.support.file_tools import Project


@pytest.fixture
def no_waiting(monkeypatch):
    """The models of editors reload only when a test tells them to."""
    monkeypatch.setattr(files, "CATCH_UP_S", 0)


@pytest.fixture
def bare(tmp_path):
    """A project with no editor."""
    return Project(tmp_path / "project")
