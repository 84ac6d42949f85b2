"""What the bridge tells the model: why a call was refused, and the standing note."""

import time

from tests.support.editor import ASK, choose, shown_text
from tests.support.model import HttpError, bash, call, text_of
from tests.support.turns import results


def test_each_refusal_of_a_batch_says_which_kind_it_is(thread, model, home):
    answers = iter(["reject_always", "reject_once", "allow_once"])
    thread.editor.handlers[ASK] = lambda params: choose(next(answers))(params)
    results(thread, model, bash("npm publish"))
    batch = [bash("npm publish"), *(call("write", path=name, content="x") for name in "ab")]
    rule, user, allowed = results(thread, model, batch)
    assert "a standing rule" in rule
    assert "the user did not allow it. Do not retry" in user
    assert (allowed, [file.name for file in home.project.iterdir()]) == ("Successfully wrote to b", ["b"])
    tool_calls = thread.tool_calls

    thread.set("mode", "plan")
    assert "plan mode is on" in results(thread, model, call("write", path="c", content="x"))[0]
    tool_calls += thread.tool_calls
    assert [shown_text(each) for each in thread.editor.load(thread).tool_calls[1:]] == [
        shown_text(each) for each in tool_calls
    ]


def test_the_standing_note_is_stable_and_survives_compaction(start, model, home):
    home.settings(compaction={"keepRecentTokens": 10})
    thread = start().open()
    thread.set("mode", "plan")
    results(thread, model, call("read", path="missing"))
    thread.prompt("two " * 500)
    note = model.system_prompt
    assert all(words in note for words in (time.strftime("%Y-%m-"), "the system is", "Plan mode is on"))
    assert note.count("The mode is") == 1
    for earlier, later in zip(model.requests, model.requests[1:], strict=False):  # So the provider's cache holds.
        assert later["messages"][: len(earlier["messages"])] == earlier["messages"]
        assert later["tools"] == earlier["tools"]

    thread.prompt("/compact")
    thread.prompt("three " * 500)
    assert "Plan mode" not in "".join(model.heard("user"))
    assert model.system_prompt == note

    model.script(HttpError(400, "This model's maximum context length is 8 tokens"))
    thread.prompt("four")
    assert "compacted" in model.heard("user")[-1]
    assert model.system_prompt == note

    thread.set("mode", "ask")
    thread.prompt("five")
    assert "The mode is `ask`" in text_of(model.requests[-1]["messages"][0])


def test_the_standing_note_follows_an_editors_own_system_prompt(start, model):
    thread = start().open(_meta={"systemPrompt": "Be brief."})
    assert results(thread, model, bash("echo hi")) == ["hi\n"]
    assert model.system_prompt.startswith("Be brief.")
    assert ("The mode is `ask`" in model.system_prompt, thread.asked) == (True, [])
