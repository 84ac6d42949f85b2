"""An editor that reads more slowly than rpi writes."""

import anyio
import pytest

from tests.session.scripted import until

pytestmark = pytest.mark.anyio


async def test_a_slow_editor_gets_all_that_an_extensions_command_made_the_model_say(stage):
    await stage.whole_turn()
    caught_up = anyio.Event()
    stage.peer.drained = caught_up.wait
    stage.refusals["execute_command"] = None
    prompt = stage.prompt("/deploy")
    (command,) = await until(lambda: stage.rpi.got("execute_command"))
    for word in ("first", "second"):
        stage.rpi.emit(type="message_end", messageId=word, message={"role": "assistant", "content": word})
        await anyio.wait_all_tasks_blocked()
    looks = len(stage.rpi.got("get_state"))
    stage.rpi.emit(type="response", id=command["id"], success=True, data={})
    await until(lambda: stage.rpi.got("get_state")[looks:])
    await anyio.wait_all_tasks_blocked()
    caught_up.set()
    assert await prompt.ended() == "end_turn"
    assert "second" in str(stage.peer.updates)
