import anyio
import pytest

from bridge.config import configure
from bridge.session import supervisor
from bridge.store.folder import SessionFolder
from tests.session.scripted import Stage


@pytest.fixture
async def open_stage(tmp_path, monkeypatch):
    """Takes the bridge's variables, by which a test sets the deadline of an approval."""
    (tmp_path / "project").mkdir()
    monkeypatch.setattr(SessionFolder, "started", lambda self: None)  # A scripted rpi writes no transcript.
    async with anyio.create_task_group() as tasks:

        async def open_stage(*, with_ready=(), **variables):
            stage = Stage(tasks)
            stage.with_ready = with_ready
            monkeypatch.setattr(supervisor, "launch", stage.launch)
            await stage.open(configure(env={"HOME": str(tmp_path), **variables}), tmp_path / "project")
            return stage

        yield open_stage
        tasks.cancel_scope.cancel()


@pytest.fixture
async def stage(open_stage):
    return await open_stage()
