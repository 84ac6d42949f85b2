"""A sandbox counts as present only when it has been seen to work."""

import os
import shutil
import sys

import pytest

from bridge.sandbox import bubblewrap, confiner, seatbelt, self_test
from bridge.sandbox.sandbox import problem
from tests.support.home import write
from tests.support.shell import open_shell, run, text

pytestmark = pytest.mark.anyio


@pytest.fixture(autouse=True)
def no_earlier_result(monkeypatch):
    monkeypatch.setattr(self_test, "_results", {})


async def test_without_a_sandbox_a_confined_command_does_not_run(place):
    place.env["RPI_ACP_NO_SANDBOX"] = "1"
    sandbox = place.new_sandbox()
    assert "Unset it" in await sandbox.problem()
    for given in (sandbox, None):
        async with open_shell(place.root, place.env, place.project, sandbox=given) as shell:
            assert "could not be started" in text(await run(shell, "touch marker", confinement="workspace"))
            assert text(await run(shell, "ls")) == "(no output)"


async def test_the_self_test_notices_a_sandbox_that_confines_nothing(place, monkeypatch):
    for backend in (bubblewrap.Bubblewrap, seatbelt.Seatbelt):
        monkeypatch.setattr(backend, "wrap", lambda self, launch, view, cleanup: launch)
    found = await problem(place.env)
    for fault in ("read-only", "outside its workspace", "guarded", "secret", "processes", "a port", "Unix socket"):
        assert fault in found


async def test_a_workspace_above_the_home_folder_is_not_confined(place):
    assert "holds the home folder" in await place.new_sandbox(place.root).problem()


async def test_a_workspace_with_too_many_folders_is_not_confined(place, monkeypatch):
    monkeypatch.setattr(confiner, "MAX_FOLDERS", 4)
    (place.project / "a/b/c/d/e").mkdir(parents=True)
    assert "over 4 folders" in await place.new_sandbox().problem()


if sys.platform == "linux":

    async def test_a_restricted_system_is_told_the_cause_and_the_remedy(place):
        refusal = "#!/bin/sh\necho 'bwrap: setting up uid map: Permission denied' >&2; exit 1"
        write(place.root / "bin" / "bwrap", refusal).chmod(0o755)
        found = await problem({"PATH": f"{place.root}/bin:{place.env['PATH']}"})
        assert "uid map: Permission denied" in found
        assert "user namespaces" in found

    async def test_the_projects_own_bwrap_is_never_run(place, monkeypatch):
        planted = write(place.project / "bin" / "bwrap", f"#!/bin/sh\necho > {place.root}/marker")
        planted.chmod(0o755)
        (place.root / "linked").mkdir()
        (place.root / "linked" / "bwrap").symlink_to(planted)
        (place.root / "linked" / "nsenter").symlink_to(shutil.which("nsenter"))
        monkeypatch.chdir(planted.parent)
        path = os.pathsep.join(["", ".", str(planted.parent), str(place.root / "linked")])
        assert "`bubblewrap` package" in await problem({"PATH": path}, [place.project])
        assert await problem({"PATH": f"{path}:{place.env['PATH']}"}, [place.project]) is None
        assert not (place.root / "marker").exists()
