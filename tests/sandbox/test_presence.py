"""A sandbox counts as present only when it has been seen to work."""

import os
import shutil
import sys

import pytest

from bridge.sandbox import bubblewrap, seatbelt, self_test
from bridge.sandbox.backend import NoSandbox
from bridge.workspace import survey
from tests.support.home import write
from tests.support.shell import text

pytestmark = pytest.mark.anyio


@pytest.fixture(autouse=True)
def no_earlier_result(monkeypatch):
    monkeypatch.setattr(self_test, "_results", {})


async def test_without_a_sandbox_a_confined_command_does_not_run(place):
    place.env["RPI_ACP_NO_SANDBOX"] = "1"
    async with place.opened(ready=False):
        assert "Unset it" in await place.problem()
        assert "could not be started" in text(await place.run("touch marker"))
        assert text(await place.run("ls", None)) == "(no output)"


def problem(env, roots=()):
    try:
        self_test.proven_programs(env, roots)
    except NoSandbox as error:
        return str(error)


async def test_the_self_test_notices_a_sandbox_that_confines_nothing(place, monkeypatch):
    for backend in (bubblewrap.Bubblewrap, seatbelt.Seatbelt):
        monkeypatch.setattr(backend, "wrap", lambda self, launch, *_: launch)
    found = problem(place.env)
    for fault in ("read-only", "outside its workspace", "guarded", "secret", "processes", "a port", "Unix socket"):
        assert fault in found


async def test_a_workspace_above_the_home_folder_is_not_confined(place):
    async with place.opened(place.root, ready=False):
        assert "holds the home folder" in await place.problem()


async def test_a_workspace_with_too_many_folders_is_not_confined(place, monkeypatch):
    monkeypatch.setattr(survey, "MAX_FOLDERS", 4)
    (place.project / "a/b/c/d/e").mkdir(parents=True)
    async with place.opened(ready=False):
        assert "over 4 folders" in await place.problem()


if sys.platform == "linux":

    async def test_a_restricted_system_is_told_the_cause_and_the_remedy(place):
        refusal = "#!/bin/sh\necho 'bwrap: setting up uid map: Permission denied' >&2; exit 1"
        write(place.root / "bin" / "bwrap", refusal).chmod(0o755)
        found = problem({"PATH": f"{place.root}/bin:{place.env['PATH']}"})
        assert "uid map: Permission denied" in found
        assert "namespaces" in found

    async def test_the_projects_own_bwrap_is_never_run(place, monkeypatch):
        planted = write(place.project / "bin" / "bwrap", f"#!/bin/sh\necho > {place.root}/marker")
        planted.chmod(0o755)
        (place.root / "linked").mkdir()
        (place.root / "linked" / "bwrap").symlink_to(planted)
        (place.root / "linked" / "nsenter").symlink_to(shutil.which("nsenter"))
        monkeypatch.chdir(planted.parent)
        path = os.pathsep.join(["", ".", str(planted.parent), str(place.root / "linked")])
        assert "needs `bwrap`" in problem({"PATH": path}, [place.project])
        assert problem({"PATH": f"{path}:{place.env['PATH']}"}, [place.project]) is None
        assert not (place.root / "marker").exists()
