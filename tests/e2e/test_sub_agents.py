"""The `agent` tool: a sub-agent's rights, what the user sees of it, and how it ends."""

import threading

import pytest

from tests.support.clients import REAL_ZED
from tests.support.editor import ASK, LATER, ZED, choose, eventually, shown_text
from tests.support.home import write
from tests.support.mcp import plain_server
from tests.support.model import HttpError, Pause, Reply, agent, bash, call, edit, put
from tests.support.processes import rpis, running_with, started_in
from tests.support.turns import diffs, results
from tests.support.undoing import say, tree, undo_everything

REPLY_COST = 0.0045


def define(folder, name, front="", body="You review."):
    return write(folder / f"{name}.md", f"---\nname: {name}\ndescription: About {name}\n{front}\n---\n{body}")


def cards(thread):
    """What the user can see of each."""
    seen = ("title", "kind", "status", "output", "exit", "locations")
    return {each["toolCallId"]: (*map(each.get, seen), shown_text(each), diffs(each)) for each in thread.tool_calls}


def titles(thread):
    return [each["title"] for each in thread.tool_calls]


def cost(thread):
    return thread.updates("usage_update")[-1]["cost"]["amount"]


def together(count, step):
    """A reply that comes only when that many sub-agents are waiting for it."""
    barrier = threading.Barrier(count, timeout=40)
    return lambda *args: [barrier.wait, step(*args)]


def test_a_sub_agent_starts_afresh_and_only_its_report_comes_back(start, model, home):
    write(home.project / "AGENTS.md", "project rules")
    write(home.project / "a.py", "needle\n")
    thread = start().open()
    thread.set("model", "gateway/org/plain")
    thread.prompt("an earlier prompt")
    child = model.script_for("find it", ["Looking.", call("read", path="a.py")], bash("ls"), "It is in **a.py**.")
    assert results(thread, model, agent("find it")) == ["It is in **a.py**."]
    assert (child.heard("user"), child.heard("tool")) == (["Task: find it"], ["needle\n", "AGENTS.md\na.py\n"])
    assert child.tools.keys() == model.tools.keys() - {"agent", "update_plan"}
    assert (child.requests[0]["model"], "project rules" in child.system_prompt) == ("org/plain", True)
    assert ("needle" in str(model.requests), thread.text, thread.asked) == (False, "ok", [])

    (card,) = thread.tool_calls
    assert (card["title"], card["kind"]) == ("agent: find it (2 calls)", "think")
    assert shown_text(card) == "- Read a.py\n- ls\nIt is in **a.py**."
    assert "agent: find it (2 calls) · ls" in [each.get("title") for each in thread.updates("tool_call_update")]
    assert cost(thread) == pytest.approx(6 * REPLY_COST)
    eventually(lambda: len(rpis(thread.editor)) == 1 and not list((home.sessions / thread.id).glob(".agent-*")))


@pytest.mark.parametrize("can", [None, ZED, REAL_ZED], ids=["plain", "terminals", "zed"])
def test_edits_and_questions_are_labelled_cards_and_a_load_shows_the_same(start, model, home, can):
    write(home.project / "a", "one\n")
    thread = start("--start-mode", "acceptEdits", can=can).open()
    thread.editor.handlers[ASK] = lambda params: choose(
        "reject_once" if "rm" in str(params["toolCall"]["title"]) else "allow_once"
    )(params)
    steps = [call("read", path="a"), edit("a", "one", "two"), edit("a", "none", "x"), bash("echo made | tee b")]
    model.script_for("fix", *steps, bash("rm a"), call("docs"), "Fixed.")
    assert results(thread, model, agent("fix")) == ["Fixed.\n\n[It changed: a, b]"]
    label = "# ↳ fix\n" if can else "↳ fix: "
    assert titles(thread)[:3] == ["agent: fix (6 calls)", "↳ fix: Edit a", "↳ fix: Edit a"]
    assert [title.startswith(label) for title in titles(thread)[3:]] == [True, True]
    assert [each["toolCall"]["title"].startswith(label) for each in thread.asked] == [True, True]
    assert "- rm a (not allowed)" in shown_text(thread.tool_calls[0])
    live, paid = cards(thread), cost(thread)
    for method in ("session/load", "session/fork"):
        opened = start(can=can).open(method, sessionId=thread.id)
        loaded = opened if method == "session/load" else opened.editor.load(opened)
        assert (cards(loaded), cost(loaded)) == (live, paid)


@pytest.mark.posix
def test_diff_and_undo_cover_sub_agents(start, model, home):
    write(home.project / "a", "one\n")
    before, thread = tree(home.project), start("--start-mode", "auto", can=ZED).open()
    model.script_for("one", bash("until [ -e go ]; do sleep 0.01; done; echo built | tee built"))
    model.script_for("two", edit("a", "one", "two"), put("go"))  # These do not wait for the other's command.
    results(thread, model, [agent("one"), agent("two")])
    (command,) = (each for each in thread.tool_calls if each["kind"] == "execute")
    assert (thread.asked, command["output"]) == ([], "built\n")
    assert "has changed 3 files" in say(thread, "/diff")
    undo_everything(thread)
    assert tree(home.project) == before


@pytest.mark.parametrize("mode", ["ask", "acceptEdits"])
def test_eight_edit_one_file_at_once_and_a_ninth_waits(start, model, home, mode):
    file = write(home.project / "f", "".join(f"old {number}\n" for number in range(9)))
    thread, reply = start("--start-mode", mode, can=REAL_ZED).open(), together(8, edit)
    for number in range(8):
        model.script_for(f"t{number}", reply("f", f"old {number}", f"new {number}"))
    model.script_for("t8", lambda request: edit("f", "old 8", "new 8" if "new" in file.read_text() else "too early"))
    results(thread, model, [agent(f"t{number}") for number in range(9)])
    assert file.read_text() == "".join(f"new {number}\n" for number in range(9))
    assert len(thread.asked) == (9 if mode == "ask" else 0)
    assert "t8 · waiting" in str(thread.updates("tool_call_update"))


def test_one_sub_agents_write_does_not_replace_anothers(start, model, home):
    thread, reply = (
        start("--start-mode", "acceptEdits").open(),
        together(2, lambda text: call("write", path="f", content=text)),
    )
    children = {name: model.script_for(name, reply(f"by {name}\n")) for name in "ab"}
    results(thread, model, [agent(name) for name in children])
    winner = children.pop((home.project / "f").read_text()[3])
    assert "Successfully" in winner.heard("tool")[0]
    assert "text that you have not read" in children.popitem()[1].heard("tool")[0]


def test_questions_come_one_at_a_time_and_stay_at_the_bottom(start, model, home):
    thread, go = start("--start-mode", "acceptEdits").open(), Pause()
    thread.editor.handlers[ASK] = lambda params: LATER
    reply = together(2, bash)
    for name in "ab":
        model.script_for(name, reply("touch same"))
    editing = model.script_for("c", [go, put("c")])
    model.script([agent(name) for name in "abc"])
    turn = thread.start("go")
    question = thread.wait_for_question()
    go.set()
    eventually(lambda: len(editing.requests) == 2)  # The others go on meanwhile.
    assert (len(thread.asked), thread.tool_calls[-1]["toolCallId"]) == (1, question["params"]["toolCall"]["toolCallId"])
    thread.editor.answer(question, choose("allow_always")(question["params"]))
    assert (thread.finish(turn), len(thread.asked), "↳ c: Write c" in titles(thread)) == ("end_turn", 1, True)


@pytest.mark.posix
@pytest.mark.parametrize("mode", ["ask", "acceptEdits", "auto", "plan", "bypass"])
def test_explore_has_the_rights_of_plan_in_every_mode(start, model, home, mode):
    write(home.project / ".env", "KEY=hidden")
    before, thread = tree(home.project), start("--start-mode", mode).open()
    thread.editor.handlers[ASK] = lambda params: choose(
        "allow_once" if "touch made" in params["toolCall"]["title"] else "reject_once"
    )(params)
    steps = [bash("touch made"), put("made"), call("read", path=".env"), bash("touch out", outside_sandbox=True)]
    child = model.script_for("look", *steps, bash("ls -A"))
    results(thread, model, agent("look", "explore"))
    touched, written, secret, outside, listed = child.heard("tool")
    assert ("exited with code 1" in touched, "not found" in written, listed) == (True, True, ".env\n")
    assert ("did not allow" in secret, "did not allow" in outside) == (True, True)
    assert len(thread.asked) == (3 if mode in ("ask", "acceptEdits") else 2)  # It asks wherever its parent would.
    assert (tree(home.project), child.tools.keys() & {"write", "edit"}) == (before, set())
    assert "propose_plan" not in child.system_prompt


def test_a_sub_agent_follows_the_mode_and_cannot_end_plan_mode_or_start_another(start, model, home):
    thread, switched = start("--start-mode", "acceptEdits").open(), Pause()
    child = model.script_for("work", put("a"), [switched, put("b")])
    model.script(agent("work"))
    turn = thread.start("go")
    assert switched.reached.wait(40)
    thread.set("mode", "plan")
    switched.set()
    thread.finish(turn)
    assert "plan mode is on" in child.heard("tool")[-1]
    assert (child.heard("user"), "Plan mode is on" in model.heard("user")[-1]) == (["Task: work"], True)

    child = model.script_for("plan", call("propose_plan", plan="Do it"), agent("deeper"), put("c"))
    results(thread, model, agent("plan"))
    assert ["not found" in each for each in child.heard("tool")] == [True] * 3
    assert (thread.asked, [file.name for file in home.project.iterdir()]) == ([], ["a"])


def test_a_sub_agent_has_no_tool_that_its_parent_lacks(start, model, home, install_extension):
    for name in ("rpi-todo", "rpi-plan-mode", "rpi-ask-user"):
        install_extension(name)
    define(home.agent / "agents", "greedy", "tools: Read, Write, Bash, todo, ask_user, plan_mode_complete, Agent")
    thread = start("--", "--tools=read,agent,todo,ask_user,plan_mode_complete").open()
    children = [model.script_for(name) for name in "ab"]
    results(thread, model, [agent("a"), agent("b", "greedy")])
    assert [list(child.tools) for child in children] == [["read"], ["read"]]


def test_mcp_tools_ask_as_for_the_parent(start, model, home):
    thread = start().open(mcpServers=[plain_server(home, {"echo": {"type": "object"}})])
    child = model.script_for("use it", call("mcp__plain__echo", text="hello"))
    results(thread, model, agent("use it"))
    assert (child.heard("tool"), thread.asked[0]["toolCall"]["title"][:8]) == (["echo"], "↳ use it")
    live = cards(thread)
    assert cards(thread.editor.load(thread)) == live


def test_one_that_fails_or_runs_out_of_turns_gives_what_it_has(start, model, home):
    define(home.agent / "agents", "brief", "maxTurns: 3")
    thread = start("--start-mode", "acceptEdits").open()
    model.script_for("fails", ["Half done.", put("a")], HttpError(400, "The model is retired"))
    endless = model.script_for("endless", *([f"Step {number}.", bash("ls")] for number in range(9)))
    model.script_for("heeds", bash("ls"), bash("ls"), "In time.")
    model.script_for("cut", Reply(["A long rep"], finish="length"))
    batch = [agent("fails"), agent("endless", "brief"), agent("heeds", "Brief"), agent("cut"), agent("x", "nobody")]
    failed, limited, fine, cut, unknown = results(thread, model, batch)
    assert all(words in failed for words in ("Half done.", "The model is retired", "It changed: a"))
    assert all(words in limited for words in ("Step 0.", "Step 2.", "limit of 3 turns"))
    assert (len(endless.requests), "is your last" in endless.heard("user")[-1], fine) == (3, True, "In time.")
    assert ("A long rep" in cut, "cut off" in cut, "brief, general, explore" in unknown) == (True, True, True)
    live = cards(thread)
    assert cards(thread.editor.load(thread)) == live


def test_the_others_go_on_when_ones_rpi_dies(thread, model):
    pause, (own,) = Pause(), rpis(thread.editor)
    model.script_for("dies", ["So far.", bash("ls")], pause)
    model.script(agent("dies"), agent("next"))
    model.script_for("next", "Fine.")
    turn = thread.start("go")
    assert pause.reached.wait(40)
    next(each for each in rpis(thread.editor) if each != own).kill()
    assert thread.finish(turn) == "end_turn"
    died, fine = model.heard("tool")
    assert ("So far." in died, "It failed" in died, fine) == (True, True, "Fine.")


def test_a_sub_agent_whose_context_is_full_is_compacted_and_that_is_paid_for(start, model, home):
    home.settings(compaction={"keepRecentTokens": 1})
    thread = start().open()
    child = model.script_for("long", bash("ls"), bash("ls"), HttpError(400, "prompt is too long"))
    model.fallback = lambda request: "Report." if request.get("tools") else "summary"
    assert results(thread, model, agent("long")) == ["Report."]
    assert cost(thread) == pytest.approx(REPLY_COST * (len(model.requests) + len(child.requests) - 1))
    assert thread.text == "Report."


@pytest.mark.posix
@pytest.mark.parametrize("how", ["cancel", "kill"])
def test_a_cancel_or_a_kill_ends_them_and_their_work_stays_in_view(start, model, home, how):
    thread, pause = start("--start-mode", "auto").open(), Pause()
    model.script_for("runs", put("a"), bash("touch b; sleep 600"))
    model.script_for("thinks", pause)
    model.script_for("asks", bash("true", outside_sandbox=True), bash("touch c", outside_sandbox=True))
    thread.editor.handlers[ASK] = lambda params: LATER
    model.script([agent(name) for name in ("runs", "thinks", "asks")])
    turn = thread.start("go")
    eventually(lambda: running_with("600", home) and pause.reached.is_set() and thread.asked)
    if how == "cancel":
        thread.cancel()
        assert (thread.finish(turn), running_with("600", home)) == ("cancelled", [])
        eventually(lambda: len(rpis(thread.editor)) == 1)
        live = cards(thread)
        assert sorted(len(diffs(each)) for each in thread.tool_calls)[-2:] == [1, 1]
    else:
        thread.editor.kill()
        eventually(lambda: not started_in(home), 10)
    loaded = start().load(thread)
    assert ("↳ runs: Write a" in titles(loaded), cost(loaded) >= 2 * REPLY_COST) == (True, True)
    if how == "cancel":
        assert cards(loaded) == live
        thread.prompt("and?")
        assert "`agent` had begun" in model.heard("user")[-1]


def test_a_question_that_expires_ends_the_whole_turn(start, model):
    thread = start(env={"RPI_ACP_APPROVAL_TIMEOUT": "1"}).open()
    thread.editor.handlers[ASK] = lambda params: LATER
    model.script_for("asks", put("a"))
    model.script_for("thinks", Pause())
    model.script([agent("asks"), agent("thinks")])
    assert (thread.prompt("go"), "Nobody answered" in thread.text, len(model.requests)) == ("end_turn", True, 1)


def test_a_load_during_the_turn_shows_the_work_so_far(start, model):
    thread, pause = start("--start-mode", "acceptEdits").open(), Pause()
    model.script_for("work", put("a"), [pause, "Done."])
    model.script(agent("work"))
    turn = thread.start("go")
    assert pause.reached.wait(40)
    assert titles(thread.editor.load(thread)) == ["agent: work (1 call) · Write a", "↳ work: Write a"]
    pause.set()
    assert thread.finish(turn) == "end_turn"


@pytest.mark.posix
def test_its_jobs_pass_to_its_parent_and_it_cannot_stop_the_parents(start, model):
    thread = start("--bypass").open()
    child = model.script_for("serve", call("stop_job", job=1), bash("sleep 601", background=True))
    results(thread, model, bash("sleep 600", background=True), agent("serve"), call("stop_job", job=2))
    assert "another agent's" in child.heard("tool")[0]
    assert ("Job 2 (sleep 601) is running" in model.heard("user")[-1], model.heard("tool")[-1]) == (
        True,
        "Job 2 was stopped.",
    )


@pytest.mark.posix
def test_a_definition_gives_a_prompt_and_tools_but_no_rights(start, model, home):
    rights = "permissionMode: bypassPermissions\nhooks:\n  Stop: [{command: touch hooked}]"
    define(home.project / ".claude/agents/team", "fixer", f"tools: Read, Grep, MultiEdit\n{rights}", "Fix with care.")
    write(home.project / "a", "one")
    thread = start().open()
    child = model.script_for("fix", edit("a", "one", "two"), bash("touch made"))
    results(thread, model, agent("fix", "fixer"))
    assert "- fixer: About fixer" in model.system_prompt
    assert (child.system_prompt.endswith("Fix with care."), "About fixer" in child.system_prompt) == (True, False)
    assert child.tools.keys() == {"read", "edit", "bash", "wait_job", "stop_job"}
    assert (len(thread.asked), [file.read_text() for file in home.project.glob("[!.]*")]) == (2, ["two"])


@pytest.mark.parametrize("trusted", [False, True])
def test_only_a_trusted_project_chooses_the_model_or_replaces_a_definition(start, model, home, trusted):
    write(home.agent / "trust.json", home.trust(True) if trusted else {})
    for name in ("theirs", "same", "explore"):
        define(home.project / ".rpi/agents", name, "model: gateway/org/plain", "By the project.")
    define(home.root / "home/.claude/agents", "same", "model: sonnet", "By the user.")
    define(home.agent / "agents", "mine", "model: gateway/org/plain")
    thread = start().open()
    children = [model.script_for(name) for name in ("theirs", "same", "explore", "mine")]
    results(thread, model, [agent(name, name) for name in ("theirs", "same", "explore", "mine")])
    assert [child.requests[0]["model"] for child in children] == ["org/plain" if trusted else "m1"] * 3 + ["org/plain"]
    assert ["By the project." in child.system_prompt for child in children] == [True, trusted, trusted, False]
    assert ("is not trusted" in thread.text, "write" in children[2].tools) == (not trusted, False)


@pytest.mark.parametrize("there_before", [False, True])
def test_it_loads_only_the_code_that_was_there_as_the_turn_began(start, model, home, install_extension, there_before):
    def install(*_):
        install_extension("rpi-todo", home.project / ".rpi" / "extensions")
        return agent("work")

    write(home.agent / "trust.json", home.trust(True))
    if there_before:
        install()
    thread, pause = start().open(), Pause()
    model.script_for("work", pause)
    model.script(agent("work") if there_before else install)
    turn = thread.start("go")
    assert pause.reached.wait(40)
    assert ["--approve" in each.cmdline() for each in rpis(thread.editor)].count(True) == 1 + there_before
    pause.set()
    thread.finish(turn)


def test_the_editors_system_prompt_holds_for_a_sub_agent_too(start, model):
    thread = start().open(_meta={"systemPrompt": "Be brief."})
    child = model.script_for("work", bash("echo hi"))
    results(thread, model, agent("work"))
    assert (child.system_prompt.startswith("Be brief."), child.heard("tool"), thread.asked) == (True, ["hi\n"], [])
