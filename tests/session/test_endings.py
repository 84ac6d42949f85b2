"""Requests and questions that are under way when their turn or their session ends."""

import itertools

import anyio
import pytest

from bridge.acp import requests
from bridge.editor.client import Client
from bridge.errors import BridgeError
from bridge.host.tasks import background
from bridge.rpi.errors import Exited, Unavailable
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


async def turn_with_a_call(stage):
    """Plays rpi and the user through one whole turn, for as long as the bridge goes along."""
    rpi = await until(lambda: stage.rpi.running and stage.rpi)
    held = rpi.hold()
    (await stage.peer.question()).choose("allow_once")
    await until(lambda: held in dict(rpi.plugin.answers))
    rpi.settle()


@pytest.mark.parametrize("blow", ["rpi dies", "close", "delete"])
async def test_a_blow_at_any_exchange_of_a_turn_gets_one_answer_and_leaves_nothing_open(open_stage, blow):
    for number in itertools.count(1):
        stage = await open_stage()
        rpi, struck = stage.rpi, anyio.Event()

        async def strike(stage=stage, struck=struck):
            if blow == "rpi dies":
                stage.rpi.running = False
                stage.rpi.process.give_up(Exited(1, "boom", was_ready=True))
            else:
                await getattr(stage.sessions, blow)(stage.id)
            struck.set()

        exchanges = stage.at_exchange(number, strike)
        prompt = stage.prompt()
        async with background() as playing:
            playing.start_soon(turn_with_a_call, stage)
            outcome = await prompt.ended()
        if len(exchanges) < number:
            assert (outcome, number > 5) == ("end_turn", True)
            return
        await struck.wait()
        assert getattr(outcome, "kind", outcome) in ("end_turn", "agent_exited" if blow == "rpi dies" else "cancelled")
        assert not any(question.is_open for question in stage.peer.questions)
        statuses = {each["toolCallId"]: each["status"] for each in stage.peer.updates if "status" in each}
        assert set(statuses.values()) <= {"completed", "failed"}
        if blow == "rpi dies":
            await stage.whole_turn()
            await stage.sessions.close(stage.id)
        assert rpi.process.gone and stage.rpi.process.gone


async def test_a_closed_session_leaves_no_task(stage):
    await stage.whole_turn()
    await stage.sessions.close(stage.id)
    await anyio.wait_all_tasks_blocked()
    ours = [task.name for task in anyio.get_running_tasks() if task.name.startswith("bridge.")]
    assert [name for name in ours if "_sweep" not in name] == []
