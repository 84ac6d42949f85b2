"""A full context is not a dead end."""

import pytest

from tests.support.editor import ZED
from tests.support.model import HttpError, Reply, bash
from tests.support.undoing import next_request, say

TOO_LONG = HttpError(400, "This model's maximum context length is 200000 tokens. However, you sent 234567 tokens.")
REPLY_COST = 0.0045


@pytest.fixture
def thread(start, home):
    home.settings(compaction={"keepRecentTokens": 1})
    thread = start(can=ZED).open()
    thread.prompt("one")
    thread.prompt("two")
    return thread


def compactions(thread):
    return [update["status"] for update in thread.updates("compaction_update")]


def is_summary_request(request):
    return not request.get("tools")


def test_a_turn_is_compacted_and_goes_on_without_repeating_its_work(thread, model, home):
    model.script(bash("echo ran >> a.txt"), TOO_LONG)
    assert thread.prompt("three") == "end_turn"
    assert (compactions(thread), thread.text) == (["in_progress", "completed"], "ok")
    assert "one" not in model.heard("user")
    assert (home.project / "a.txt").read_text() == "ran\n"
    assert thread.editor.load(thread).user_text == "onetwothree"
    say(thread, "/undo")
    assert (list(home.project.iterdir()), next_request(thread, model)) == ([], ["one", "two"])


@pytest.mark.parametrize("summary_fits", [False, True])
def test_it_is_tried_once_and_then_the_advice_works(thread, model, summary_fits):
    model.fallback = lambda request: "summary" if summary_fits and is_summary_request(request) else TOO_LONG
    failure = thread.failed_prompt("three")
    assert "Switch to a model with a larger context" in str(failure)
    assert sum(not is_summary_request(request) for request in model.requests[2:]) == 1 + summary_fits
    assert "{" not in str([update.get("error") for update in thread.updates("compaction_update")])
    say(thread, "/undo")
    model.fallback = lambda request: "ok"
    assert next_request(thread, model) == ["one", "two"]


def test_compact_gives_the_advice_too(thread, model):
    model.fallback = lambda request: TOO_LONG
    assert "Switch to a model with a larger context" in str(thread.failed_prompt("/compact"))


def test_a_prompt_is_not_lost_when_rpis_own_compaction_fails(thread, model):
    model.script(Reply(["full"], prompt_tokens=195_000))
    thread.prompt("three")
    model.script(TOO_LONG)
    assert thread.prompt("four") == "end_turn"
    assert compactions(thread)[:4] == ["in_progress", "failed", "in_progress", "completed"]
    assert model.heard("user")[-2] == "four"


def test_rpis_own_compaction_is_shown_while_it_runs_and_is_paid_for(thread, model):
    model.script(Reply(["full"], prompt_tokens=195_000))
    thread.prompt("three")
    cost, requests = thread.updates("usage_update")[-1]["cost"]["amount"], len(model.requests)
    model.script(lambda request: thread.editor.until(lambda: compactions(thread) == ["in_progress"]) and "summary")
    thread.prompt("four")
    assert compactions(thread) == ["in_progress", "completed"]
    cost += REPLY_COST * (len(model.requests) - requests)
    assert thread.updates("usage_update")[-1]["cost"]["amount"] == pytest.approx(cost)
    thread.call("session/close")
    assert thread.editor.load(thread).updates("usage_update")[-1]["cost"]["amount"] == pytest.approx(cost)


def test_no_compaction_is_announced_once_an_undo_has_made_room(thread, model):
    model.script(Reply(["full"], prompt_tokens=195_000))
    thread.prompt("three")
    thread.prompt("/undo")
    requests = len(model.requests)
    thread.prompt("four")
    assert (compactions(thread), len(model.requests) - requests) == ([], 1)


def test_no_compaction_is_announced_if_rpi_is_told_to_make_none(start, home, model):
    home.settings(compaction={"enabled": False})
    thread = start(can=ZED).open()
    model.script(Reply(["full"], prompt_tokens=195_000))
    thread.prompt("one")
    thread.prompt("two")
    assert compactions(thread) == []


@pytest.mark.parametrize(("can", "warnings"), [({}, 1), (ZED, 0)])
def test_an_editor_with_no_meter_is_warned_once(start, model, can, warnings):
    thread = start(can=can).open()
    for tokens in (100_000, 165_000, 170_000):
        model.script(Reply(["ok"], prompt_tokens=tokens))
        thread.prompt("go")
    assert str(thread.editor.frames).count("% full") == warnings


def test_settings_that_leave_a_small_context_no_room_are_named_once_with_a_remedy(start, run, home):
    models = home.agent / "models.json"
    models.write_text(models.read_text().replace("200000", "8192"))
    remedy, thread = '"compaction": {"reserveTokens": 1024, "keepRecentTokens": 1024}', start().open()
    assert (remedy in say(thread, "one"), remedy in say(thread, "two")) == (True, False)
    assert remedy in run("--doctor").stdout
    home.settings(compaction={"reserveTokens": 1024, "keepRecentTokens": 1024})
    assert (say(start().open(), "one"), "context:" in run("--doctor").stdout) == ("ok", False)
