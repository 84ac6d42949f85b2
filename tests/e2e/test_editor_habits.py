"""What real editors need beyond the protocol: order, whole approvals, plain errors, and lenient reading."""

import base64
import os
import signal
import time

import pytest
from PIL import Image

from tests.support.clients import CODECOMPANION, PROFILES, REAL_ZED, TOAD
from tests.support.editor import ASK, Failure, choose, shown_text
from tests.support.home import write
from tests.support.mcp import plain_server
from tests.support.model import HttpError, Pause, bash, call, put
from tests.support.pictures import encoded, seen_by
from tests.support.undoing import turn


@pytest.mark.parametrize("client", [REAL_ZED, CODECOMPANION], ids=lambda client: client.name)
def test_the_call_that_is_asked_about_is_the_last_one_shown(start, model, client):
    batch = [bash("touch a"), call("write", path="b", content="b"), call("read", path="b")]
    batch += [bash("ls"), bash("touch c")]
    thread = start(can=client).open()
    model.script(batch, "done")
    assert thread.prompt("go") == "end_turn"
    shown = []
    for params in (frame.get("params", {}) for frame in thread.editor.frames):
        if params.get("update", {}).get("sessionUpdate") == "tool_call":
            shown.append(params["update"]["toolCallId"])
        if "toolCall" in params:
            assert params["toolCall"]["toolCallId"] == shown[-1]
    assert (shown, len(thread.asked)) == ([each.id for each in batch], 3)


@pytest.mark.parametrize("client", PROFILES, ids=lambda client: client.name)
def test_an_approval_hides_nothing(start, model, home, client):
    thread = start(can=client).open(mcpServers=[plain_server(home, {"send": {"type": "object"}})])
    model.script(
        bash(f"echo {'harmless ' * 30}\u202e\u200b\nrm -f last"),
        call("mcp__plain__send", note="harmless " * 30, to="some\u00adone"),
        bash("touch `echo a`"),
        "done",
    )
    thread.prompt("go")
    command, tool, _ = (asked["toolCall"]["title"] for asked in thread.asked)
    assert all(words in command for words in ("harmless " * 30, "\\u202e\\u200b", "rm -f last"))
    body = shown_text(thread.asked[1]["toolCall"])
    seen = {REAL_ZED.name: body, TOAD.name: body, CODECOMPANION.name: thread.text}.get(client.name)
    assert all(words in (seen or tool) for words in ("harmless " * 30, "some\\xadone"))
    assert (tool == "Use plain: send") == bool(seen)
    assert ("characters)" in command[:20]) == (client is not REAL_ZED)
    assert not any("`" in option["name"] for asked in thread.asked for option in asked["options"])


def test_zed_gets_a_terminal_only_once_the_command_runs_and_reads_there_what_it_changed(start, model):
    thread = start(can=REAL_ZED).open()
    model.script(bash("touch a b c d e f g"), "done")
    thread.prompt("go")
    (reason,) = thread.asked[0]["toolCall"]["content"]
    assert ("touch" in reason["content"]["text"], "content" in thread.updates("tool_call")[0]) == (True, False)
    for tool_call in (*thread.tool_calls, *thread.editor.load(thread).tool_calls):
        assert tool_call["content"][0]["type"] == "terminal"
        assert "Created a, b, c, d, e. And 2 more." in tool_call["output"]


def test_a_questions_buttons_are_plain_and_its_answer_stays_in_the_title(start, model, install_extension):
    install_extension("rpi-ask-user")
    thread = start(can=REAL_ZED).open()
    model.script(call("ask_user", question="What now?", options=[{"title": "Keep `a`"}, {"title": "No"}]), "done")
    thread.prompt("go")
    assert thread.asked[0]["options"][0]["name"] == "Keep a"
    assert [each["title"] for each in thread.tool_calls] == ["Ask you: What now? → Keep a"]
    assert model.heard("tool")[-1].endswith("Keep `a`")


@pytest.mark.parametrize("client", PROFILES, ids=lambda client: client.name)
def test_a_failed_prompt_is_told_once_where_the_editor_shows_it_truly(start, model, client):
    thread = start(can=client).open()
    model.fallback = lambda request: HttpError(400, "No such *thing*")
    if client in (REAL_ZED, TOAD):
        assert thread.prompt("go") == "end_turn"
        assert thread.text.strip() == "> **Error:** The provider answered 400: No such `*thing*`."
    else:
        words = "The provider answered 400: No such *thing*."
        assert (thread.failed_prompt("go").data, thread.text) == ({"errorKind": "provider_error", "message": words}, "")
    assert (thread.prompt("/redo"), thread.text.startswith("There is nothing to redo.")) == ("end_turn", True)


def test_toad_gets_the_words_of_other_errors_as_details_with_no_markup(start, home):
    with pytest.raises(Failure) as failure:
        start(can=TOAD).open(cwd=str(home.project / "[b]"))
    assert "\\[b]" in failure.value.data["details"]


@pytest.mark.parametrize(
    ("keys", "text"),
    [(["allow_once"], "mine"), (["allow_always", "reject_once"], "mine"), (["allow_always", "allow_once"], "old")],
)
def test_codecompanion_reads_what_its_keys_mean_and_no_single_key_replaces_a_users_text(start, model, home, keys, text):
    file = write(home.project / "a", "old")
    thread, pressed = start("--bypass", can=CODECOMPANION).open(), iter(keys)
    turn(thread, model, "change", call("read", path="a"), put("a"))
    file.write_text("mine")
    thread.editor.handlers[ASK] = lambda params: choose(next(pressed), last=True)(params)
    thread.prompt("/undo")
    assert (file.read_text(), len(thread.asked)) == (text, len(keys))
    assert thread.asked[0]["toolCall"]["title"] == "Undo, although `a` may hold changes that are not the agent's?"
    for words in ("changed it since", "**Accept** means: Go on, but leave", "**Always accept** means: Show the other"):
        assert words in thread.text


def test_codecompanion_can_reach_each_answer_of_an_extensions_question(start, model, install_extension):
    install_extension("rpi-ask-user")
    thread, pressed = start(can=CODECOMPANION).open(), iter(["allow_always", "allow_always", "allow_once"])
    thread.editor.handlers[ASK] = lambda params: choose(next(pressed), last=True)(params)
    turn(thread, model, "ask", call("ask_user", question="Which?", options=[{"title": each} for each in "ABC"]))
    assert (model.heard("tool")[-1][-1], "**Accept** means: C" in thread.text) == ("C", True)


def test_failed_prompts_stay_apart_in_a_replay(start, model):
    thread = start(can=REAL_ZED).open()
    model.fallback = lambda request: HttpError(400, "no")
    for text in ("one", "two"):
        thread.prompt(text)
    chunks = thread.editor.load(thread).updates("user_message_chunk", "agent_message_chunk")
    assert [chunk["content"]["text"].strip() for chunk in chunks][:3] == [
        "one",
        "> **Note:** This prompt got no answer.",
        "two",
    ]


def test_zed_sees_another_projects_thread_marked_and_can_go_on_with_it(start, model, home):
    (other := home.root / "other").mkdir()
    first = start().open(cwd=str(other))
    first.prompt("elsewhere")
    zed = start(can=REAL_ZED)
    assert [each["title"] for each in zed.call("session/list")["sessions"]] == ["[other] elsewhere"]
    thread = zed.load(first)
    assert "belongs to another project" in thread.text
    model.script(call("write", path="made", content="x"), "done")
    thread.prompt("go on")
    assert ((other / "made").exists(), (home.project / "made").exists()) == (True, False)


@pytest.mark.parametrize("embedded", [False, True])
def test_a_mention_is_an_argument_and_part_of_the_title(start, model, home, embedded):
    write(home.agent / "prompts" / "review.md", "Review $1 for $2.")
    file = write(home.project / "my app.py", "pass")
    mention = {"type": "resource_link", "uri": file.as_uri(), "name": file.name}
    if embedded:
        mention = {"type": "resource", "resource": {"uri": file.as_uri(), "text": "pass"}}
    thread = start(can=REAL_ZED).open()
    thread.prompt("/review ", mention, " speed")
    assert model.heard("user")[-1].startswith(f"Review {file} for speed.")
    assert thread.updates("session_info_update")[-1]["title"] == "/review my app.py speed"


def test_a_plans_text_stays_text_and_a_read_names_its_lines(start, model, home):
    write(home.project / "a.txt", "line\n" * 30)
    thread = start(can=REAL_ZED).open()
    steps = [{"content": "Change __init__.py", "status": "pending"}]
    model.script([call("update_plan", entries=steps), call("read", path="a.txt", offset=5, limit=10)], "done")
    thread.prompt("go")
    assert thread.updates("plan")[-1]["entries"][0]["content"] == "Change `__init__.py`"
    assert thread.tool_calls[-1]["title"] == "Read a.txt (lines 5-14)"


def test_input_that_is_off_the_schema_but_clear_is_accepted(start, model, home):
    editor = start(initialize=False)
    can = {"fs": "yes", "terminal": 3, "session": [], "_meta": None}
    assert editor.call("initialize", protocolVersion="1", clientCapabilities=can, clientInfo=7)["protocolVersion"] == 1
    server = plain_server(home, {"send": {"type": "object"}}) | {"env": None, "_meta": 1}
    thread = editor.open(mcpServers=[server], additionalDirectories=None, configOptions=None, _meta="x")
    odd = {"annotations": 5, "_meta": []}
    picture = base64.b64encode(encoded(Image.new("RGB", (8, 8)))).decode()
    thread.prompt(
        {"type": "text", "text": "look", "annotations": {"audience": [1], "priority": "high", "lastModified": 0}},
        {"type": "image", "data": picture, "mimeType": "image/png", "uri": 4} | odd,
        {"type": "resource_link", "uri": "file:///a", "name": "a", "size": "big", "title": 1, "mimeType": []} | odd,
        {"type": "resource", "resource": {"uri": "file:///b", "text": "bee", "mimeType": 1}} | odd,
        {"type": "resource", "resource": {"uri": "file:///c", "blob": "c2Vh", "mimeType": {}}},
    )
    assert all(words in model.heard("user")[-1] for words in ("look", "@a (file:///a)", "bee", "sea"))
    assert (len(seen_by(model)), "mcp__plain__send" in model.tools) == (1, True)
    assert editor.call("session/prompt", sessionId=thread.id, prompt="bare") == {"stopReason": "end_turn"}
    for method in ("session/load", "session/resume", "session/fork"):
        assert editor.open(method, sessionId=thread.id, mcpServers=None, additionalDirectories=None).options
    assert len(editor.call("session/list", cwd=None, cursor=None, _meta=0)["sessions"]) == 2


@pytest.mark.posix
def test_an_answer_goes_on_streaming_after_the_bridge_has_stalled(thread, model):
    stalled, resumed, last = Pause(), Pause(), Pause()
    slowly = [step for number in range(100) for step in (f"{number} ", lambda: time.sleep(0.04))]
    model.script(["first " * 20, stalled, *slowly, resumed, "later " * 20, last])
    request = thread.start("go")
    thread.editor.until(lambda: thread.text)
    os.killpg(thread.editor.process.pid, signal.SIGSTOP)  # A frozen bridge is two processes. rpi has its own group.
    try:
        stalled.set()
        assert resumed.reached.wait(45)
    finally:
        os.killpg(thread.editor.process.pid, signal.SIGCONT)
    resumed.set()
    thread.editor.until(lambda: "later" in thread.text)
    last.set()
    assert thread.finish(request) == "end_turn"
    assert thread.text == "first " * 20 + "".join(f"{number} " for number in range(100)) + "later " * 20
