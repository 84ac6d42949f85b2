"""The queue of prompts, cancels at every moment, and an rpi that misbehaves."""

import logging

import anyio
import pytest

from bridge.errors import BridgeError
from bridge.host.tasks import background
from bridge.prompt.blocks import Block
from bridge.rpi import client, run
from tests.session.scripted import until
from tests.support.pictures import image_block, screenshot

pytestmark = pytest.mark.anyio


async def test_prompts_run_one_at_a_time_in_their_order(stage):
    prompts = [stage.prompt(text) for text in ("one", "two", "three")]
    for prompt in prompts:
        await until(lambda: stage.rpi.running)
        assert not prompt.outcome
        stage.rpi.settle()
        assert await prompt.ended() == "end_turn"
    assert [command["message"] for command in stage.rpi.got("prompt")] == ["one", "two", "three"]


async def test_a_failed_turn_lets_the_next_one_run(stage):
    first, second = await stage.running_prompt(), stage.prompt()
    stage.rpi.settle("failed")
    assert (await first.ended()).kind == "provider_error"
    await until(lambda: stage.rpi.running)
    stage.rpi.settle()
    assert await second.ended() == "end_turn"


async def test_a_cancel_ends_the_waiting_prompts_unsent(stage):
    prompts = [await stage.running_prompt(), stage.prompt(), stage.prompt()]
    await until(lambda: stage.session.turns.count == 3)
    stage.session.turns.cancel()
    assert [await prompt.ended() for prompt in prompts] == ["cancelled"] * 3
    assert len(stage.rpi.got("prompt")) == 1


async def test_a_cancel_at_any_step_leaves_rpi_idle(stage):
    await stage.whole_turn()
    for steps in range(60):
        prompt = stage.prompt()
        await until(lambda: stage.session.turns.busy)
        for _ in range(steps):
            await anyio.lowlevel.checkpoint()
        stage.session.turns.cancel()
        assert await prompt.ended() == "cancelled"
        assert not stage.rpi.running
    await stage.whole_turn()
    assert len(stage.rpis) == 1


@pytest.mark.parametrize("outcome", ["completed", "failed"])
async def test_a_cancel_outweighs_what_rpi_says_at_the_same_moment(stage, outcome):
    prompt = await stage.running_prompt()
    stage.rpi.settle(outcome)
    stage.session.turns.cancel()
    assert await prompt.ended() == "cancelled"


async def test_an_rpi_that_ignores_abort_is_replaced(stage, monkeypatch):
    monkeypatch.setattr(run, "ABORT_DEADLINE_S", 0.01)
    prompt = await stage.running_prompt()
    stage.refusals["abort"] = None
    stage.session.turns.cancel()
    assert await prompt.ended() == "cancelled"
    stage.rpi.running = False
    await stage.whole_turn()
    assert len(stage.rpis) == 2


async def test_an_rpi_that_does_not_answer_fails_the_prompt(stage, monkeypatch):
    monkeypatch.setattr(client, "COMMAND_DEADLINE_S", 0.01)
    stage.refusals["prompt"] = None
    assert "rpi did not answer prompt" in str(await stage.prompt().ended())


async def test_a_note_counts_as_sent_only_when_rpi_has_taken_it(stage):
    await stage.session.set_mode("plan")
    assert "Plan mode is on" in await stage.whole_turn()
    await stage.session.set_mode("ask")

    picture = Block("image", data=image_block(screenshot())["data"], mime_type="image/png")
    cancelled = stage.prompt("look", picture)
    await until(lambda: stage.session.agent.notes._on_their_way)  # The picture is being shrunk.
    stage.session.turns.cancel()
    assert await cancelled.ended() == "cancelled"

    stage.refusals["prompt"] = "no"
    assert isinstance(await stage.prompt().ended(), BridgeError)
    del stage.refusals["prompt"]

    assert "Plan mode is now off" in await stage.whole_turn()
    assert "Plan mode" not in await stage.whole_turn()


async def test_a_dialog_that_comes_with_ready_is_declined(open_stage):
    stage = await open_stage(with_ready=[{"type": "ui_dialog_request", "requestId": "d", "ui": {"kind": "confirm"}}])
    assert [answer["cancelled"] for answer in stage.rpi.got("ui_dialog_response")] == [True]


async def test_an_extension_command_that_fails_like_a_busy_rpi_runs_once(stage):
    stage.refusals["execute_command"] = "a deployment is already active"
    assert (await stage.prompt("/deploy").ended()).kind == "command_failed"
    assert len(stage.rpi.got("execute_command")) == 1


async def test_a_session_that_dies_fails_its_prompts_with_the_cause(stage):
    async def fail():
        raise OSError("the disk is on fire")

    prompts = [await stage.running_prompt(), stage.prompt()]
    await until(lambda: stage.session.turns.count == 2)
    stage.session.tasks.start_soon(fail)
    for prompt in prompts:
        assert "the disk is on fire" in str(await prompt.ended())
    with pytest.raises(BridgeError, match="the disk is on fire"):
        stage.sessions.get(stage.id)


async def test_the_later_errors_of_a_task_group_are_logged(caplog):
    async def fail(words):
        raise ValueError(words)

    with caplog.at_level(logging.WARNING), pytest.raises(ValueError, match="first"):
        async with background() as tasks:
            tasks.start_soon(fail, "first")
            tasks.start_soon(fail, "second")
            await anyio.sleep_forever()
    assert "second" in caplog.text


async def test_a_question_that_was_shown_as_text_does_not_make_the_model_end_its_next_turn(stage):
    prompt = await stage.running_prompt()
    stage.rpi.emit(type="ui_dialog_request", requestId="d", ui={"kind": "input", "question": "Which port?"})
    await until(lambda: stage.rpi.got("ui_dialog_response"))
    assert "End your turn now" in stage.rpi.got("queue_message")[0]["message"]
    stage.session.turns.cancel()
    await prompt.ended()
    assert "End your turn now" not in await stage.whole_turn()
