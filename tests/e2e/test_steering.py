"""`_session/steering`."""

from tests.support.editor import blocks, eventually
from tests.support.model import HttpError, Pause

NOT_TAKEN = {"outcome": "promptRequired", "reason": "noRunningTurn"}


def steer_at(pause, thread, home):
    assert pause.reached.wait(20)
    steering = thread.editor.send("_session/steering", sessionId=thread.id, prompt=blocks("turn left"))
    eventually(lambda: any(b"turn left" in file.read_bytes() for file in home.sessions.glob("*/*/*.jsonl")))
    return steering


def test_a_running_turn_takes_the_message(thread, model, home):
    pause = Pause()
    model.script([pause, "straight on. "], "left it is")
    request = thread.start("drive")
    steering = steer_at(pause, thread, home)
    pause.set()
    assert thread.editor.result(steering) == {"outcome": "injected"}
    assert (thread.finish(request), thread.text) == ("end_turn", "straight on. left it is")
    assert model.heard("user") == ["drive", "turn left"]


def test_an_idle_session_takes_nothing(thread, model):
    assert thread.call("_session/steering", prompt=blocks("turn left")) == NOT_TAKEN
    thread.prompt("next")
    assert model.heard("user") == ["next"]


def test_a_cancelled_turn_leaves_nothing_queued(thread, model, home):
    pause = Pause()
    model.script([pause])
    request = thread.start("drive")
    steering = steer_at(pause, thread, home)
    thread.cancel()
    assert (thread.finish(request), thread.editor.result(steering)) == ("cancelled", NOT_TAKEN)
    thread.prompt("next")
    assert model.heard("user") == ["drive", "next"]


def test_a_failed_turn_leaves_nothing_queued(thread, model, home):
    pause = Pause()

    def fail_after_the_pause(request):
        pause.reached.set()
        pause.wait(20)
        return HttpError(400, "no")

    model.script(fail_after_the_pause)
    request = thread.start("drive")
    steering = steer_at(pause, thread, home)
    pause.set()
    assert thread.editor.result(steering) == NOT_TAKEN
    thread.editor.until(lambda: thread.editor.answered(request))
    thread.prompt("next")
    assert model.heard("user") == ["drive", "next"]


def test_a_killed_turn_leaves_nothing_queued(thread, start, model, home):
    pause = Pause()
    model.script([pause])
    thread.start("drive")
    steer_at(pause, thread, home)
    thread.editor.kill()
    start().load(thread).prompt("next")
    assert model.heard("user") == ["drive", "next"]
