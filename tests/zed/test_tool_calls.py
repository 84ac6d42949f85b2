"""Each kind of tool call and question, in real Zed. Look at the screenshots after a change to what is shown."""

from tests.support.home import write
from tests.support.mcp import sdk_server
from tests.support.model import HttpError, Pause, Think, agent, bash, call, edit

PLAN = "## Plan\n\n1. Rename `greet` in `__init__.py`.\n2. Run the tests."


def test_five_commands_are_asked_about_one_at_a_time(zed, model, home):
    commands = [f"touch file-{number} && echo made {number}" for number in range(4)] + ["./missing.sh --now"]
    model.script([bash(each, description="Prepare a file") for each in commands], "Four are there.")
    zed.start().new_thread()
    zed.send("Make five files")
    for number, command in enumerate(commands):
        assert command in zed.question().params["toolCall"]["title"]
        assert len(zed.wire.tool_calls()) == number + 1  # So the buttons are the last thing in the thread.
        if number < 4:
            zed.answer("allow")
    zed.screenshot("asking")
    zed.click(720, 632)  # The offer of Auto has no key.
    assert zed.finish() == "end_turn"
    assert [each["status"] for each in zed.wire.tool_calls()] == ["completed"] * 4 + ["failed"]
    assert zed.wire.updates("current_mode_update")[-1]["currentModeId"] == "auto"
    zed.screenshot("done")


def test_a_plan_is_handed_off_and_undone(zed, model, home):
    file = write(home.project / "greet.py", 'def greet():\n    return "Hello"\n')
    steps = [{"content": "Change __init__.py", "status": "in_progress"}, {"content": "Test", "status": "pending"}]
    model.script(
        [Think("I should look first."), call("read", path="greet.py", offset=1, limit=2), bash("ls")],
        call("propose_plan", plan=PLAN),
        [call("update_plan", entries=steps), bash("sed -i s/greet/hail/ greet.py")],
        "It is renamed.",
    )
    zed.args = ["--start-mode", "plan"]
    zed.start().new_thread()
    zed.send("Rename greet")
    zed.question()
    zed.screenshot("proposed")
    zed.answer("allow")
    zed.answer("allow")
    assert (zed.finish(), "hail" in file.read_text()) == ("end_turn", True)
    zed.screenshot("carried out")
    assert zed.prompt("/diff ") == "end_turn"
    assert "hail" in zed.wire.tool_calls()[-1]["content"][0]["newText"]
    zed.screenshot("diff")
    assert (zed.prompt("/undo "), "greet" in file.read_text()) == ("end_turn", True)
    zed.screenshot("undone")


def test_an_mcp_call_a_question_and_errors(zed, model, install_extension):
    install_extension("rpi-ask-user")
    server = sdk_server()
    zed.settings["context_servers"] = {"sdk": {"command": server["command"], "args": server["args"]}}
    options = [{"title": "Keep `greet`"}, {"title": "Rename it", "description": "Callers must change too. " * 5}]
    model.script(
        call("mcp__sdk__echo", text="A long argument that must wrap. " * 5 + "\n  A second line."),
        call("ask_user", question="What should become of __init__.py?", options=options),
        call("read", path="missing.txt"),
        HttpError(400, "The model is retired"),
        HttpError(401, "Incorrect API key provided"),
    )
    zed.start().new_thread()
    zed.send("Echo it")
    for name in ("mcp", "question"):
        zed.question()
        zed.screenshot(name)
        zed.answer("allow")
    assert (zed.finish(), zed.wire.text(since=zed.turn).count("The model is retired")) == ("end_turn", 1)
    zed.screenshot("failed")
    zed.send("Again")
    assert zed.failure()["code"] == -32000
    assert "Incorrect API key provided" in zed.wire.text(since=zed.turn)
    zed.screenshot("wrong key")


def test_auto_mode_edits_freely_and_asks_about_an_installs_host_and_a_push(zed, model, home):
    """`docs/zed.png` is cut from its first screenshot, which has no terminal to show the project's path."""
    code = '"""Prices, in cents."""\n\n\ndef with_tax(cents, rate):\n    return int(cents * (1 + rate))\n'
    file = write(home.project / "price.py", code)
    model.script(
        call("read", path="price.py"),
        ["`int` drops the last cent.", edit("price.py", "int(", "round(")],
        bash("uv add --dev pytest", hosts=["pkgs.example.test"]),
        bash("git commit -am 'Round prices' && git push", description="Publish the fix"),
    )
    zed.args, zed.settings["theme"] = ["--start-mode", "auto"], "One Dark"
    zed.start().new_thread()
    zed.send("Totals are a cent too low. Fix that, and test it.")
    assert "pkgs.example.test" in zed.question().params["toolCall"]["title"]
    assert "round(" in file.read_text()
    zed.screenshot("readme")
    zed.answer("reject")
    assert "git push" in zed.question().params["toolCall"]["title"]
    zed.screenshot("push")


def test_sub_agents_are_one_card_each_also_after_a_load(zed, model, home):
    file, pause = write(home.project / "parse.py", "def parse(text):\n    return text\n"), Pause()
    model.script_for("Find the callers", bash("grep -rn parse ."), [pause, "Only `parse.py` has it."])
    model.script_for("Strip the text", edit("parse.py", "return text", "return text.strip()"), bash("sh test.sh"))
    write(home.project / "test.sh", "echo 3 passed")
    model.script([agent("Find the callers", "explore"), agent("Strip the text")], "Both are done.")
    zed.start().new_thread()
    zed.send("Strip what parse returns")
    for name in ("edit", "command"):
        assert "↳ Strip the text" in zed.question().params["toolCall"]["title"]
        zed.screenshot(name)
        zed.answer("allow")
    pause.set()
    assert (zed.finish(), "strip" in file.read_text()) == ("end_turn", True)
    zed.screenshot("done")
    live, mark = [each["title"] for each in zed.wire.tool_calls()], zed.wire.mark()
    zed.new_thread()
    zed.open_history()
    assert sorted(each["title"] for each in zed.wire.tool_calls(since=mark)) == sorted(live)
    zed.screenshot("loaded")
