"""What a killed bridge's commands have left is found by the next thread in that workspace."""

import os
import subprocess
import sys

import pytest

from bridge.tools.tool import CallFailed
from bridge.workspace import neighbours
from tests.support.home import write
from tests.support.shell import survivors, until
from tests.support.tools import ROOT
from tests.support.undoing import tree

pytestmark = pytest.mark.anyio

# It is killed before it can sweep.
BRIDGE = """
import anyio, pathlib, sys
from bridge.worksite import confinement
from tests.sandbox.conftest import Place
confinement._SETTLING_S = 600
async def main():
    place = Place(pathlib.Path(sys.argv[1]))
    async with place.opened(session="killed"):
        await place.run("sleep 600", background=True)
        await place.run("touch .exrc sub/.exrc made; sleep 600")
anyio.run(main)
"""


@pytest.fixture
async def kill_bridge(place):
    """Another bridge, whose command has made two guarded files beside one of the user's."""
    write(place.project / "sub" / ".zed" / "tasks.json", "the user's")
    with subprocess.Popen([sys.executable, "-c", BRIDGE, place.root], cwd=ROOT) as bridge:

        async def kill():
            bridge.kill()
            bridge.wait()
            await until(lambda: not survivors(place.root))

        try:
            await until((place.project / "made").exists)
            yield kill
        finally:
            bridge.kill()


@pytest.mark.parametrize("confinement", [None, "read-only", "workspace"])
async def test_a_thread_asks_before_its_next_command_but_not_while_the_other_lives(place, kill_bridge, confinement):
    async with place.opened():
        await place.run("true", confinement)
        assert place.shell.questions == []
        await kill_bridge()
        with pytest.raises(CallFailed):
            await place.run("ls -A", confinement)
        assert place.undecided(set_aside=False) == [".exrc", "sub/.exrc"]
        await place.decide("reject_once")
    assert sorted(tree(place.project)) == ["made", "sub", "sub/.zed", "sub/.zed/tasks.json"]


async def test_threads_in_other_folders_leave_the_rest_for_later(place, kill_bridge):
    await kill_bridge()
    (place.home / "other").mkdir()
    for root, found in ((place.home / "other", []), (place.project / "sub", ["sub/.exrc"]), (place.project, [".exrc"])):
        async with place.opened(root, session=root.name):
            await place.site.keep_question.settle()
            assert place.undecided(set_aside=False) == found
            await place.decide("allow_once")


async def test_what_the_user_made_after_the_kill_is_not_doubted(place, kill_bridge, monkeypatch):
    await kill_bridge()
    (report,) = (place.agent / "acp" / "running").glob("*.json")
    end = max(os.lstat(place.project / name).st_ctime for name in (".exrc", "sub/.exrc"))
    monkeypatch.setattr(neighbours, "_DYING_S", 0.001)
    os.utime(report, (end, end))
    await until(lambda: write(place.project / ".mcp.json", "{}").stat().st_ctime > end + 0.01)
    async with place.opened():
        await place.site.keep_question.settle()
    assert place.undecided(set_aside=False) == [".exrc", "sub/.exrc"]


async def test_what_release_1_1_set_aside_is_still_asked_about(place):
    old = place.agent / "acp/sessions/session/.sandbox/set-aside"
    write(old / "tmpabc/.exrc", "made")
    write(old / "tmpabc.waiting", str(place.project / ".exrc"))
    async with place.opened():
        await place.decide("allow_once")
    assert (place.project / ".exrc").read_text() == "made"


@pytest.mark.parametrize("content", ["", "[[", "[1, 2]", "null", '{"roots": ["/"], "confined": 1}'])
async def test_a_damaged_report_stops_nothing(place, content):
    write(place.agent / "acp" / "running" / "a.json", content)
    write(place.project / ".exrc", "")
    async with place.opened():
        assert await place.output("ls -A") == ".exrc\n"
