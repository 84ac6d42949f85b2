"""Whatever an approval is about, the turn ends when it has waited too long."""

import pytest

from tests.support.editor import ASK, LATER, choose
from tests.support.home import write
from tests.support.mcp import sdk_server
from tests.support.model import bash, call
from tests.support.undoing import diffs_by_file


def open_thread(start, **params):
    editor = start(env={"RPI_ACP_APPROVAL_TIMEOUT": "1"})
    editor.handlers[ASK] = lambda params: LATER
    return editor.open(**params)


def allow_only_the_first(thread):
    thread.editor.handlers[ASK] = lambda params: LATER if thread.asked[1:] else choose("allow_once")(params)


def check_expires(thread, model, *, model_requests):
    assert thread.prompt("go") == "end_turn"
    assert ("Nobody answered the approval in time" in thread.text, len(model.requests)) == (True, model_requests)


def test_unanswered_commands_end_the_turn_and_do_not_run(start, model, home):
    thread = open_thread(start)
    model.script([bash("touch a"), bash("touch b")])
    check_expires(thread, model, model_requests=1)
    assert not list(home.project.iterdir())


def test_a_servers_unanswered_request_for_the_model_ends_the_turn(start, model):
    thread = open_thread(start, mcpServers=[sdk_server()])
    allow_only_the_first(thread)
    model.script(call("mcp__sdk__haiku"))
    check_expires(thread, model, model_requests=1)
    assert thread.prompt("again") == "end_turn"


def test_an_unanswered_plan_ends_the_turn(start, model):
    thread = open_thread(start)
    thread.set("mode", "plan")
    model.script(call("propose_plan", plan="Do it."))
    check_expires(thread, model, model_requests=1)


def test_an_unanswered_question_of_trust_ends_the_turn_before_the_model_is_called(start, model, home):
    write(home.project / ".rpi" / "settings.json", {"defaultModel": "other"})
    check_expires(open_thread(start), model, model_requests=0)


@pytest.mark.posix
def test_an_unanswered_question_about_set_aside_files_comes_again_with_the_next_prompt(start, model, home):
    thread = open_thread(start)
    thread.set("mode", "auto")
    model.script(bash("sh -c 'echo > .envrc'"))
    check_expires(thread, model, model_requests=1)
    thread.editor.handlers[ASK] = choose("allow_once")
    thread.prompt("again")
    assert (home.project / ".envrc").exists()


def test_a_command_that_ran_beside_the_question_shows_what_it_changed(start, model, home):
    thread = open_thread(start)
    allow_only_the_first(thread)
    model.script([bash("echo a > a.txt; sleep 100"), bash("touch b.txt")])
    check_expires(thread, model, model_requests=1)
    assert diffs_by_file(thread) == {"a.txt": (None, "a\n")}
