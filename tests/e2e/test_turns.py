"""Prompts, streams, stop reasons and cancelling."""

import json
import os
import random
import time

import pytest

from tests.support.editor import ASK, LATER, ZED, Failure, blocks, eventually, selected
from tests.support.model import Call, HttpError, Pause, Reply, Think, bash, call
from tests.support.processes import rpis


def test_text_streams_before_the_turn_ends_and_has_a_message_id(thread, model):
    pause = Pause()
    model.script([Think("hm"), "first " * 20, pause, "second"])
    request = thread.start("hi")
    thread.editor.until(lambda: thread.text)
    pause.set()
    assert thread.finish(request) == "end_turn"
    assert (thread.thoughts, thread.text) == ("hm", "first " * 20 + "second")
    assert len({update["messageId"] for update in thread.updates("agent_message_chunk", "agent_thought_chunk")}) == 1


@pytest.mark.parametrize("tokens", [20_000, 100_000])
def test_a_long_answer_at_full_speed_arrives_exactly(thread, model, tokens):
    words = [f"w{number}é " for number in range(tokens)]
    model.script(words)
    assert thread.prompt("go") == "end_turn"
    assert thread.text == "".join(words)


def test_blocks_reach_the_model_in_order(thread, model):
    thread.prompt(
        "before",
        {"type": "resource_link", "name": "a.py", "uri": "file:///a.py"},
        {"type": "resource", "resource": {"uri": "file:///b.py#L1:2", "text": "x = 1"}},
        {"type": "resource", "resource": {"uri": "file:///empty.py"}},
        "half \ud83d and whole 😀",
    )
    assert model.heard("user") == [
        'before\n@a.py (file:///a.py)\n<file uri="file:///b.py#L1:2">\nx = 1\n</file>\n@file:///empty.py\n'
        "half \ufffd and whole 😀"
    ]


def test_an_empty_prompt_is_refused(thread, model):
    assert thread.failed_prompt(" \n").kind == thread.failed_prompt().kind == "empty_prompt"
    assert not model.requests


def test_the_output_limit_is_max_tokens(thread, model):
    model.script(Reply(["cut"], "length"))
    assert thread.prompt("go") == "max_tokens"


@pytest.mark.parametrize(
    ("status", "words", "code", "kind"),
    [
        (401, "Incorrect key", -32000, "auth_error"),
        (402, "Add funds", -32603, "billing_error"),
        (404, "The model `m1` does not exist", -32602, "invalid_model"),
        (429, "Slow down", -32603, "rate_limit"),
        (400, "Something\nodd", -32603, "provider_error"),
    ],
)
def test_a_failed_turn_is_an_error_with_the_providers_words(thread, model, status, words, code, kind):
    model.fallback = lambda request: HttpError(status, words)
    failure = thread.failed_prompt("go")
    assert (failure.code, failure.kind) == (code, kind)
    assert words.replace("\n", " ") in str(failure)
    model.fallback = lambda request: "better"
    assert (thread.prompt("again"), thread.text) == ("end_turn", "better")


@pytest.mark.parametrize("reply", [[], [" \n"], [{"refusal": "I cannot help with that."}]])
def test_an_empty_or_refused_answer_is_named(thread, model, reply):
    model.script(Reply(reply))
    assert thread.prompt("go") == "end_turn"
    assert "empty answer, or declined" in thread.text


@pytest.mark.parametrize(
    ("reply", "kind", "words"),
    [
        (Reply(["Well"], finish="content_filter"), "provider_error", "content filter"),
        (HttpError(429, "Slow down, or add a card on the billing page"), "rate_limit", "Slow down"),
    ],
)
def test_a_filter_and_a_rate_limit_are_named(thread, model, reply, kind, words):
    model.fallback = lambda request: reply
    failure = thread.failed_prompt("go")
    assert (failure.kind, words in str(failure)) == (kind, True)


def test_a_retry_is_visible_and_the_abandoned_text_is_marked(start, model):
    for can in (None, ZED):
        model.script(Reply(["wrong start"], finish=None), "right answer")
        thread = start(can=can).open()
        assert thread.prompt("go") == "end_turn"
        abandoned, rest = thread.text.split("is not part of the answer.")
        assert abandoned.startswith("wrong start")
        assert rest.endswith("right answer")
        assert "Trying again" in (thread.updates("notice")[0]["title"] if can else rest)


def test_retries_for_one_cause_are_told_once(thread, model):
    model.script(HttpError(503, "Overloaded"), HttpError(503, "Overloaded"), "done")
    thread.prompt("go")
    assert (thread.text.count("Trying again"), thread.text.count("Overloaded"), len(model.requests)) == (1, 1, 3)


def test_a_prompt_during_a_turn_waits_for_it(thread, model):
    pause = Pause()
    model.script([pause, "one"], "two")
    first = thread.start("1")
    assert pause.reached.wait(20)
    second = thread.editor.send("session/prompt", sessionId=thread.id, prompt=blocks("2"))
    pause.set()
    assert thread.finish(first) == thread.finish(second) == "end_turn"
    frames = [json.dumps(frame) for frame in thread.editor.frames]
    places = [next(at for at, frame in enumerate(frames) if mark in frame) for mark in ('"one"', "end_turn", '"two"')]
    assert places == sorted(places)


def test_sessions_do_not_block_one_another_and_each_has_its_cwd(start, model, home):
    editor, pause, elsewhere = start(), Pause(), home.root / "other place"
    elsewhere.mkdir()
    slow, quick = editor.open(), editor.open(cwd=str(elsewhere))
    model.script([pause, "slow"], bash("pwd"), "quick")
    waiting = slow.start("1")
    assert pause.reached.wait(20)
    assert (quick.prompt("2"), quick.text) == ("end_turn", "quick")
    assert model.heard("tool") == [f"{elsewhere}\n"]
    pause.set()
    assert (slow.finish(waiting), slow.text) == ("end_turn", "slow")


@pytest.mark.parametrize("how", ["session/cancel", "$/cancel_request", "session/close"])
def test_cancelling_stops_a_running_command(thread, model, home, how):
    model.script(bash("touch began; sleep 600"))
    request = thread.start("go")
    eventually((home.project / "began").exists)
    if how == "session/close":
        assert thread.call(how) == {}
        assert thread.editor.answered(request)
        assert not rpis(thread.editor)
        assert thread.failed_prompt("more").code == -32002
    else:
        thread.editor.notify(how, sessionId=thread.id, requestId=request)
    assert thread.finish(request) == "cancelled"
    assert len(model.requests) == 1


def test_cancel_ends_the_prompts_that_wait_too(thread, model):
    pause = Pause()
    model.script([pause])
    requests = [thread.start("1"), thread.start("2")]
    assert pause.reached.wait(20)
    thread.cancel()
    assert [thread.finish(request) for request in requests] == ["cancelled"] * 2
    assert (thread.prompt("3"), model.heard("user")) == ("end_turn", ["1", "3"])


def test_cancel_during_a_retry_delay_is_still_cancelled(start, model, home):
    home.settings(retry={"maxRetries": 3, "baseDelayMs": 30_000})
    model.script(HttpError(500, "busy"))
    thread = start().open()
    request = thread.start("go")
    thread.editor.until(lambda: "Trying again" in thread.text)
    thread.cancel()
    assert thread.finish(request) == "cancelled"


def test_an_allow_after_a_cancel_runs_nothing(thread, model, home):
    editor = thread.editor
    editor.handlers[ASK] = lambda params: LATER
    model.script(bash("touch ran"))
    request = thread.start("go")
    question = thread.wait_for_question()
    cancel = {"jsonrpc": "2.0", "method": "session/cancel", "params": {"sessionId": thread.id}}
    allow = {"jsonrpc": "2.0", "id": question["id"], "result": selected("allow_once")}
    editor.write(f"{json.dumps(cancel)}\n{json.dumps(allow)}\n".encode())
    assert thread.finish(request) == "cancelled"
    assert thread.prompt("next") == "end_turn"
    assert not (home.project / "ran").exists()
    assert len(model.requests) == 2


def test_200_cancels_at_random_moments(thread, model):
    chance = random.Random(7)

    def reply(request):
        number = [each for each in request["messages"] if each["role"] == "user"][-1]["content"]
        words = [step for _ in range(5) for step in (f"<{number}>" * 20, lambda: time.sleep(0.002))]
        return words if request["messages"][-1]["role"] == "tool" else [*words, bash(f": {number}")]

    model.fallback = reply
    reasons = []
    for number in range(200):
        request = thread.start(str(number))
        time.sleep(chance.random() ** 2 * 0.08)
        thread.cancel()
        reasons.append(thread.finish(request))
        assert not thread.text.replace(f"<{number}>", "")
        assert [
            each for each in thread.tool_calls if each.get("rawInput") not in ({}, {"command": f": {number}"})
        ] == []
    assert "cancelled" in reasons
    assert thread.prompt("200") == "end_turn"


def test_a_reused_call_id_gets_a_tool_call_of_its_own_live_and_replayed(thread, model, home):
    thread.editor.handlers[ASK] = lambda params: selected(answers.pop(0))
    answers = ["reject_once", "allow_once"]
    model.script(*(Call("bash", {"command": f"touch {name}"}, "call_0") for name in "ab"), "done")
    thread.prompt("go")
    live = [(each["toolCallId"], each["status"]) for each in thread.tool_calls]
    assert live == [("call_0", "failed"), ("call_0#2", "completed")]
    assert [file.name for file in home.project.iterdir()] == ["b"]
    assert [(each["toolCallId"], each["status"]) for each in thread.editor.load(thread).tool_calls] == live


def test_a_batch_of_300_calls_ends_with_300_true_statuses(thread, model, home):
    (home.project / "a.txt").write_text("a")
    model.script(["Reading.", *(call("read", path="a.txt", limit=number + 1) for number in range(300))], " Done.")
    assert (thread.prompt("go"), thread.text) == ("end_turn", "Reading. Done.")
    assert [each["status"] for each in thread.tool_calls] == ["completed"] * 300


def test_a_dead_rpi_fails_the_prompt_and_the_next_one_restarts_it(start, model, home):
    thread = start(can=ZED).open()
    thread.set("model", "gateway/org/plain")
    thread.prompt("remember me")
    model.script(bash("touch began; sleep 600"), bash("touch again"), "back")
    request = thread.start("go")
    eventually((home.project / "began").exists)
    rpis(thread.editor)[0].kill()
    with pytest.raises(Failure, match="signal 9" if os.name == "posix" else "status 15") as caught:
        thread.finish(request)
    assert (caught.value.kind, thread.tool_calls[0]["status"]) == ("agent_exited", "failed")

    assert (thread.prompt("again"), thread.text, len(thread.asked)) == ("end_turn", "back", 1)
    assert model.heard("user") == ["remember me", "go", "again"]
    assert model.requests[-1]["model"] == "org/plain"
    assert {"update_plan", "stop_job"} <= model.tools.keys()


def test_usage_follows_every_reply_and_the_cost_adds_up(thread, model):
    model.script(Reply([call("docs")], prompt_tokens=1000), Reply(["done"], prompt_tokens=3000))
    thread.prompt("go")
    usage = [(each["used"], each["size"], each["cost"]["amount"]) for each in thread.updates("usage_update")]
    assert usage == [(1100, 200_000, 0.0045), (3100, 200_000, 0.015)]


@pytest.mark.parametrize("arguments", ['{"command": "true", "x": 1e999}', '{"command": 5}', "[1]", "{broken", ""])
def test_odd_arguments_neither_hang_a_turn_nor_block_its_history(thread, model, arguments):
    names = ("bash", "edit", "write", "read", "update_plan")
    calls = [
        {"index": at, "id": name, "function": {"name": name, "arguments": arguments}} for at, name in enumerate(names)
    ]
    model.script({"tool_calls": calls}, "done")
    assert (thread.prompt("go"), len(thread.tool_calls)) == ("end_turn", len(names))
    assert thread.editor.load(thread).text == "done"
