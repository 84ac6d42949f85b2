"""A guarded file that a killed bridge could not set aside is set aside by the next thread in that workspace."""

import json
import os
import subprocess
import sys

import pytest

from bridge.sandbox import journal
from tests.support.home import write
from tests.support.shell import survivors, text, until
from tests.support.tools import ROOT

pytestmark = pytest.mark.anyio

# No sweep is made while an unconfined command runs.
BRIDGE = """
import anyio, pathlib, sys
from tests.sandbox.conftest import Place
async def main():
    place = Place(pathlib.Path(sys.argv[1]))
    async with place.opened(session="killed"):
        await place.run("(until [ -e go ]; do sleep 0.01; done; touch .envrc sub/.envrc made; sleep 600) &")
        await place.run("touch go; sleep 600", None)
anyio.run(main)
"""


@pytest.fixture
async def kill_bridge(place):
    """Another bridge, whose job has made two guarded files beside one of the user's."""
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


def paths(files):
    return sorted(file.path for file in files)


async def test_another_thread_catches_up_before_it_runs_any_command(place, kill_bridge):
    await kill_bridge()
    async with place.opened(ready=False):
        await until(lambda: place.reported)
    assert paths(place.reported) == [place.project / ".envrc", place.project / "sub/.envrc"]
    assert os.listdir(place.project / "sub") == [".zed"]
    assert not os.listdir(place.agent / "running")


@pytest.mark.parametrize("confinement", [None, "read-only", "workspace"])
async def test_an_open_thread_catches_up_at_its_next_command_but_not_while_the_other_lives(
    place, kill_bridge, confinement
):
    async with place.opened():
        assert (await place.run("true", confinement)).set_aside == []
        await kill_bridge()
        result = await place.run("ls -A", confinement)
    assert text(result).startswith("go\nmade\nsub\n")
    assert paths(result.set_aside) == [place.project / ".envrc", place.project / "sub/.envrc"]


async def test_threads_in_other_folders_leave_the_rest_for_later(place, kill_bridge):
    await kill_bridge()
    (place.home / "other").mkdir()
    for root, found in (
        (place.home / "other", []),
        (place.project / "sub", ["sub/.envrc"]),
        (place.project, [".envrc"]),
    ):
        async with place.opened(root, session=root.name):
            result = await place.run("true")
        assert paths(result.set_aside + place.reported) == [place.project / name for name in found]
        place.reported.clear()


async def test_what_the_user_made_after_the_kill_stays(place, kill_bridge, monkeypatch):
    await kill_bridge()
    (note,) = (place.agent / "running").iterdir()
    end = max(os.lstat(place.project / name).st_ctime for name in (".envrc", "sub/.envrc"))
    monkeypatch.setattr(journal, "_DYING_S", 0.001)
    os.utime(note, (end, end))
    await until(lambda: write(place.project / ".mcp.json", "{}").stat().st_ctime > end + 0.01)
    async with place.opened():
        await until(lambda: place.reported)
    assert paths(place.reported) == [place.project / ".envrc", place.project / "sub/.envrc"]


async def test_a_note_in_the_sessions_own_folder_still_counts(place):
    users, planted = write(place.project / ".mcp.json", "{}"), write(place.project / ".envrc", "")
    note = write(place.agent / "session/set-aside/running.json", json.dumps([[str(place.project)], {str(users): ""}]))
    async with place.opened():
        await until(lambda: place.reported)
    assert (paths(place.reported), note.exists()) == ([planted], False)


@pytest.mark.parametrize("content", ["", "\n[[", "[1, 2]", "null", '\n[["/"], {}, "soon"]'])
async def test_a_damaged_note_stops_nothing(place, content):
    write(place.agent / "running" / "a.jsonl", content)
    write(place.project / ".envrc", "")
    async with place.opened():
        assert await place.output("ls -A") == ".envrc\n"
