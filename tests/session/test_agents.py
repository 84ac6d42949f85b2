"""Two agents of one session share its worksite, and so one `/diff` and one `/undo`."""

import itertools
import os

import anyio
import pytest

from bridge.rpi import events
from tests.session.scripted import until
from tests.support.home import write
from tests.support.undoing import tree

pytestmark = [pytest.mark.anyio, pytest.mark.posix]

_ids = itertools.count(1_000_000)


async def use(rpi, name, **arguments):
    """rpi hands over a call of one of our tools, and gets its result."""
    rpi.process.deliver(events.PluginCall(request := next(_ids), f"call{request}", name, arguments))
    assert await until(lambda: dict(rpi.plugin.answers).get(request)) == "allowed"


async def test_two_agents_have_one_diff_and_one_undo(open_stage, tmp_path):
    stage = await open_stage(PATH=os.environ["PATH"], HOME=str(tmp_path / "home"))
    session, project = stage.session, tmp_path / "project"
    await session.set_mode("auto")
    write(project / "shared", "one\ntwo\n")
    before = tree(project)
    prompt, first = await stage.running_prompt(), stage.rpi
    worksite = (await session._path()).worksite
    async with anyio.create_task_group() as tasks:
        tasks.start_soon(lambda: use(first, "agent", description="help", prompt="Help me."))
        await until(lambda: stage.rpi is not first and stage.rpi.running)
        second = stage.rpi
        async with anyio.create_task_group() as calls:
            calls.start_soon(lambda: use(first, "bash", command="until [ -e go ]; do sleep 0.01; done; echo > built"))
            await until(lambda: any(work.mounts for work in worksite.running))
            await use(second, "write", path="go", content="")  # It does not wait for the other agent's command.
        async with anyio.create_task_group() as calls:
            for rpi, word in ((first, "one"), (second, "two")):
                calls.start_soon(lambda rpi=rpi, word=word: use(rpi, "edit", path="shared", oldText=word, newText="x"))
        second.settle()
    first.settle()
    assert (await prompt.ended(), (project / "shared").read_text()) == ("end_turn", "x\nx\n")

    await stage.prompt("/diff").ended()
    assert "has changed 3 files" in str(stage.peer.updates)
    undo = stage.prompt("/undo")
    if await until(lambda: undo.outcome or stage.peer.questions) != "end_turn":
        (await stage.peer.question()).choose("allow_once", last=True)  # On a busy machine the command is not brief.
        await undo.ended()
    assert tree(project) == before
