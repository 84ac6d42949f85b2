"""An approval, against everything that can happen while it is open."""

import anyio
import pytest

from bridge.session import rpi_requests
from tests.session.scripted import until

pytestmark = pytest.mark.anyio


async def answer_to(stage, request_id):
    return await until(lambda: dict(stage.rpi.plugin.answers).get(request_id))


@pytest.mark.parametrize(("kind", "answer"), [("allow_once", "allowed"), ("reject_once", "blocked")])
async def test_the_gate_gets_the_users_answer(stage, kind, answer):
    await stage.running_prompt()
    held = stage.rpi.hold()
    question = await stage.peer.question()
    assert not stage.rpi.plugin.answers
    question.choose(kind)
    assert await answer_to(stage, held) == answer


async def test_a_batch_is_asked_about_one_call_at_a_time(stage):
    await stage.running_prompt()
    held = [stage.rpi.hold(name) for name in ("first", "second", "third")]
    for number, kind in enumerate(("allow_once", "reject_once", "allow_once"), 1):
        question = await stage.peer.question()
        assert len(stage.peer.questions) == number
        question.choose(kind)
    assert [await answer_to(stage, each) for each in held] == ["allowed", "blocked", "allowed"]


async def test_an_allow_that_races_a_cancel_is_never_given_after_it(stage):
    for steps in range(30):
        prompt = await stage.running_prompt()
        held = stage.rpi.hold()
        (await stage.peer.question()).choose("allow_once")
        for _ in range(steps):
            await anyio.lowlevel.checkpoint()
        before = dict(stage.rpi.plugin.answers).get(held)
        stage.session.turns.cancel()
        assert await prompt.ended() == "cancelled"
        assert [answer for each, answer in stage.rpi.plugin.answers if each == held] == [before or "blocked"]


async def test_a_call_that_is_held_outside_its_turn_is_blocked_unasked(stage):
    prompt = await stage.running_prompt()
    stage.rpi.emit(type="tool_execution_start", toolCallId="late", toolName="deploy_tool", args={})
    await until(lambda: any(update.get("toolCallId") == "late" for update in stage.peer.updates))
    stage.session.turns.cancel()
    await prompt.ended()
    assert await answer_to(stage, stage.rpi.hold()) == "blocked"

    await stage.running_prompt()
    assert await answer_to(stage, stage.rpi.hold_late("late")) == "blocked"
    assert not stage.peer.questions


async def test_an_approval_that_nobody_answers_ends_the_turn(open_stage):
    stage = await open_stage(RPI_ACP_APPROVAL_TIMEOUT="1")
    prompt = await stage.running_prompt()
    held = stage.rpi.hold()
    assert await prompt.ended() == "end_turn"
    assert (await answer_to(stage, held), stage.rpi.running) == ("blocked", False)
    assert not stage.peer.questions[0].is_open


async def test_a_change_of_mode_answers_only_the_questions_that_it_settles(stage):
    await stage.running_prompt()
    held = stage.rpi.hold()
    question = await stage.peer.question()
    await stage.session.set_mode("acceptEdits")
    await anyio.wait_all_tasks_blocked()
    assert question.is_open
    await stage.session.set_mode("bypass")
    assert await answer_to(stage, held) == "allowed"
    assert [each.is_open for each in stage.peer.questions] == [False]


@pytest.mark.parametrize(("kind", "answer"), [("allow_always", "allowed"), ("reject_always", "blocked")])
async def test_always_answers_the_calls_that_wait_behind(stage, kind, answer):
    await stage.running_prompt()
    held = [stage.rpi.hold(), stage.rpi.hold()]
    (await stage.peer.question()).choose(kind)
    assert [await answer_to(stage, each) for each in held] == [answer, answer]
    assert len(stage.peer.questions) == 1


async def test_an_external_tool_that_ran_gives_its_result_however_late_rpi_asks(stage, monkeypatch):
    monkeypatch.setattr(rpi_requests, "_HAND_OVER_WAIT_S", 0)
    await stage.running_prompt()
    assert await answer_to(stage, stage.rpi.hold("update_plan")) == "allowed"
    await anyio.wait_all_tasks_blocked()
    stage.rpi.emit(type="external_tool_request", requestId="late", toolName="update_plan", arguments={})
    (response,) = await until(lambda: stage.rpi.got("external_tool_response"))
    assert "The user sees the new plan." in str(response)
