"""Going back from the editor's own controls. Every frame is checked against ACP's schema, the unstable parts too."""

import pytest

from tests.support.editor import ASK, blocks, choose, eventually
from tests.support.home import write
from tests.support.model import Pause, bash
from tests.support.undoing import next_request, say, turn


@pytest.fixture
def thread(start):
    return start(can={"session": {"cursors": {}}}).open()


def cursors_of(thread):
    return [update["cursorId"] for update in thread.updates("cursor_update")]


@pytest.fixture
def cursors(thread, model):
    found = []
    for number in (1, 2, 3):
        turn(thread, model, f"p{number}", f"echo {number} > a.txt")
        found += cursors_of(thread)
    return found


def test_each_prompt_has_one_cursor_which_a_replay_anchors_to_it(thread, start, cursors):
    loaded = thread.editor.load(thread)
    anchors = [update["anchor"]["messageId"] for update in loaded.updates("cursor_update")]
    assert cursors_of(loaded) == cursors
    assert anchors == [update["messageId"] for update in loaded.updates("user_message_chunk")]
    assert not cursors_of(start().load(thread))


@pytest.mark.parametrize("kept", [0, 2])
def test_a_fork_at_a_cursor_has_what_came_before_and_changes_no_file(thread, model, home, cursors, kept):
    fork = thread.editor.open("session/fork", sessionId=thread.id, cursorId=cursors[kept])
    assert say(fork, "/rewind").count("1 file changed") == kept
    assert next_request(fork, model) == ["p1", "p2"][:kept]
    assert (home.project / "a.txt").read_text() == "3\n"
    assert next_request(thread, model) == ["p1", "p2", "p3"]


def test_a_message_from_the_middle_of_a_turn_can_be_forked_at_but_not_rewound_to(thread, model, home, cursors):
    model.script([pause := Pause(), bash("touch b.txt")])
    request = thread.start("p4")
    assert pause.reached.wait(20)
    thread.editor.send("_session/steering", sessionId=thread.id, prompt=blocks("change course"))
    eventually(lambda: b"change course" in home.transcript(thread).read_bytes())
    pause.set()
    thread.finish(request)
    cursor = cursors_of(thread.editor.load(thread))[4]
    assert "middle of a turn" in thread.call("_session/rewind", cursorId=cursor)["reason"]
    fork = thread.editor.open("session/fork", sessionId=thread.id, cursorId=cursor)
    assert say(fork, "/rewind").count("1 file changed") == 4


def test_an_unknown_cursor_is_refused_and_leaves_no_fork(thread, home, cursors):
    where = {"sessionId": thread.id, "cursorId": "nowhere"}
    assert thread.editor.failure("session/fork", cwd=str(home.project), mcpServers=[], **where).code == -32602
    assert thread.editor.failure("_session/rewind", **where).code == -32602
    assert len(thread.editor.call("session/list")["sessions"]) == 1


def test_a_rewind_takes_files_back_and_can_be_redone(thread, model, home, cursors):
    assert thread.call("_session/rewind", cursorId=cursors[1]) == {"rewound": True}
    assert ((home.project / "a.txt").read_text(), thread.editor.load(thread).user_text) == ("1\n", "p1")
    say(thread, "/redo")
    assert ((home.project / "a.txt").read_text(), next_request(thread, model)) == ("3\n", ["p1", "p2", "p3"])


def test_a_rewind_says_why_it_did_nothing(thread, model, home, cursors):
    write(home.project / "a.txt", "mine")
    thread.editor.handlers[ASK] = choose("reject_once")
    assert thread.call("_session/rewind", cursorId=cursors[0]) == {
        "rewound": False,
        "reason": "You chose to change nothing.",
    }
    model.script([pause := Pause(), "done"])
    request = thread.start("p4")
    assert pause.reached.wait(20)
    assert "A turn is running" in thread.call("_session/rewind", cursorId=cursors[0])["reason"]
    pause.set()
    thread.finish(request)
    assert ((home.project / "a.txt").read_text(), len(next_request(thread, model))) == ("mine", 4)
