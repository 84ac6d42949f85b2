"""Requests and questions that are under way when their turn or their session ends."""

import anyio
import pytest

from bridge.acp import requests
from bridge.editor.client import Client
from bridge.errors import BridgeError
from bridge.rpi.errors import Unavailable
from bridge.server.methods import Methods
from tests.session.scripted import until

pytestmark = pytest.mark.anyio


@pytest.mark.parametrize("ending", ["close", "delete"])
async def test_a_request_that_waits_for_rpi_is_told_that_its_session_was_closed(stage, ending):
    methods, failures = Methods(stage.session.config, Client(), stage.sessions), []

    async def choose_level():
        with pytest.raises(BridgeError) as failure:
            await methods.set_option(requests.SetOption(stage.id, "thinkingLevel", "low"))
        failures.append(failure.value.kind)

    stage.refusals["get_available_thinking_levels"] = None
    stage.session.supervisor.latest.levels = []
    for _ in range(2):
        stage.tasks.start_soon(choose_level)
    await until(lambda: len(stage.rpi.got("get_available_thinking_levels")) == 2)
    await getattr(stage.sessions, ending)(stage.id)
    await until(lambda: len(failures) == 2)
    assert (failures, len(stage.rpis)) == (["unknown_session"] * 2, 1)


async def test_a_dead_session_that_was_deleted_is_not_said_to_be_loadable(stage):
    async def fail():
        raise OSError("the disk is on fire")

    stage.session.tasks.start_soon(fail)
    await until(lambda: not stage.sessions.all())
    await stage.sessions.delete(stage.id)
    with pytest.raises(BridgeError) as failure:
        stage.sessions.get(stage.id)
    assert failure.value.kind == "unknown_session"


@pytest.mark.parametrize("asked", ["before", "after"])
async def test_a_servers_question_ends_at_the_cancel_and_not_when_rpi_has_stopped(stage, asked):
    turns, allowed, answers = stage.session.turns, anyio.Event(), []

    async def question():
        await allowed.wait()
        return "allowed"

    async def ask():
        answers.append(await turns.within_turn(question()))

    prompt = await stage.running_prompt()
    stage.refusals["abort"] = None
    if asked == "after":
        turns.cancel()
    stage.tasks.start_soon(ask)
    await anyio.wait_all_tasks_blocked()
    turns.cancel()
    allowed.set()
    assert await until(lambda: answers) == [None]
    stage.rpi.process.give_up(Unavailable("gone"))
    assert await prompt.ended() == "cancelled"
