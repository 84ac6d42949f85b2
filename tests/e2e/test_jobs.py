"""Waiting for jobs, and what the model hears of them and after a compaction."""

import pytest

from tests.support.editor import eventually
from tests.support.home import paths_below
from tests.support.model import HttpError, Reply, bash, call
from tests.support.processes import running_with
from tests.support.turns import results

STEPS = [{"content": "Parse it", "status": "completed"}, {"content": "Test it", "status": "in_progress"}]


def job(command):
    return bash(command, background=True)


def wait(number=1, **more):
    return call("wait_job", job=number, **more)


def after(name):
    return f"until [ -e {name} ]; do sleep 0.01; done"


@pytest.fixture
def thread(start, home):
    home.settings(compaction={"keepRecentTokens": 1})
    return start("--bypass").open()


def test_each_wait_goes_on_from_the_last(thread, model):
    watcher = (
        f"echo 'ready 1'; {after('a')}; printf '\\033[1mrea'; sleep 0.1; echo 'dy 2'; {after('b')}; echo bye; exit 3"
    )
    steps = [[job(watcher), wait(until="ready")], wait(until="ready", timeout=0.1)]
    steps += [[bash("touch a"), wait(until="ready")], [bash("touch b"), wait(until="never")], wait(), wait(7)]
    _, first, early, _, second, _, ended, again, missing = results(thread, model, *steps)
    assert first == "ready 1\n\n\nJob 1 is running. It has printed that text."
    assert early == "Job 1 is running. It has not printed that text. The wait ended after 0.1s."
    assert second.startswith("ready 2")
    assert ended == "bye\n\n\nJob 1 exited with code 3. It has not printed that text."
    assert (again, "There is no job 7" in missing) == ("Job 1 exited with code 3.", True)
    assert thread.tool_calls[-1]["title"] == "Wait for job 7"


@pytest.mark.posix
def test_a_stop_does_not_repeat_what_a_wait_has_given(thread, model):
    server = "trap 'echo bye; exit' TERM; echo ready; sleep 600 & wait"
    *_, stopped = results(thread, model, job(server), wait(until="ready"), call("stop_job", job=1))
    assert stopped == "bye\n\n\nJob 1 was stopped."


def test_text_is_found_however_much_has_followed_it(thread, model):
    flood = "echo listening; seq 1000000; touch done; sleep 600"
    *_, found = results(thread, model, job(flood), bash(after("done")), wait(until="listening"))
    assert (found.endswith("It has printed that text."), len(found) < 60_000) == (True, True)


def test_the_call_after_a_wait_runs_after_it_and_the_end_is_told_once(thread, model):
    heard = results(thread, model, [job("sleep 1; echo built > f"), wait(), bash("cat f")])
    assert heard[1:] == ["Job 1 exited with code 0.", "built\n"]
    thread.prompt("next")
    assert model.heard("user") == ["go", "next"]


def test_a_cancel_ends_the_wait_but_not_the_job(thread, model, home):
    model.script(job("sleep 600"), wait())
    turn = thread.start("go")
    thread.editor.until(lambda: [each["status"] for each in thread.tool_calls] == ["completed", "in_progress"])
    thread.cancel()
    assert (thread.finish(turn), bool(running_with("600", home))) == ("cancelled", True)


@pytest.mark.parametrize("how", ["close", "kill"])
def test_the_model_hears_once_of_jobs_that_ended_with_an_earlier_bridge(thread, start, model, home, how):
    results(thread, model, job("sleep 600"), job(f"{after('go')}; exit 4"))
    (home.project / "go").touch()
    eventually(lambda: "code 4" in paths_below(home.sessions, "record.json")[0].read_text())
    getattr(thread.editor, how)()
    loaded = start("--bypass").load(thread)
    (started,) = results(loaded, model, job("sleep 601"))
    assert "as job 3" in started
    assert all(words in model.heard("user")[-1] for words in ("Job 1 (sleep 600) is gone", "Job 2 exited with code 4"))
    loaded.editor.close()
    start().load(thread).prompt("again")
    assert ("Job 3" in model.heard("user")[-1], "Job 1" in model.heard("user")[-1]) == (True, False)


@pytest.mark.parametrize("how", ["/compact", "before the prompt", "in the turn", "after a refusal"])
def test_running_jobs_and_the_plan_are_restated_after_a_compaction(thread, model, how):
    results(thread, model, job("sleep 600"), job("true"), call("update_plan", entries=STEPS))
    model.script(Reply(["ok"], prompt_tokens=195_000 if how == "before the prompt" else 1000))
    thread.prompt("two")
    replies = {
        "in the turn": [Reply([bash("true")], prompt_tokens=195_000), bash("true")],
        "after a refusal": [HttpError(400, "prompt is too long")],
    }.get(how, [])
    model.fallback = lambda request: replies.pop(0) if replies and request.get("tools") else "summary"
    if how == "/compact":
        thread.prompt("/compact")
    thread.prompt("three")
    heard = "\n".join(model.heard("user"))
    assert "summary" in heard
    assert (heard.count("Job 1 (sleep 600) is running"), heard.count("[in_progress] Test it")) == (1, 1)
    thread.prompt("four")
    assert model.heard("user")[-1] == "four"


def test_the_plan_is_restated_after_a_load_too(thread, start, model):
    results(thread, model, call("update_plan", entries=STEPS))
    for text in ("two", "/compact"):
        thread.prompt(text)
    start().load(thread).prompt("three")
    assert "[in_progress] Test it" in model.heard("user")[-1]


def test_the_plan_that_was_approved_in_this_turn_is_restated(thread, model):
    thread.prompt("one")
    thread.set("mode", "plan")
    model.script(call("propose_plan", plan="Rename the parser."), bash("ls"), HttpError(400, "prompt is too long"))
    thread.prompt("two")
    assert "approved:\nRename the parser." in model.heard("user")[-1]
