"""Models, thinking levels and system prompts."""

import json

import pytest

from tests.support.editor import blocks
from tests.support.home import files_holding, write
from tests.support.model import Pause, call

PLAIN = "gateway/org/plain"


def values(option):
    return [choice["value"] for entry in option["options"] for choice in entry.get("options", [entry])]


def test_the_options_of_a_new_session(thread):
    options = thread.options
    assert [(each["id"], each["category"]) for each in options.values()] == [
        ("mode", "mode"),
        ("model", "model"),
        ("thinkingLevel", "thought_level"),
    ]
    assert values(options["mode"]) == ["ask", "acceptEdits", "auto", "plan", "bypass"]
    assert [group["group"] for group in options["model"]["options"]] == ["fake", "gateway"]
    assert values(options["thinkingLevel"]) == ["off", "minimal", "low", "medium", "high"]
    assert options["thinkingLevel"]["_meta"]["@automatalabs/agentprism"]["recognizedValues"][-2:] == ["xhigh", "max"]


def test_levels_follow_the_model_and_are_clamped(thread, model, home):
    settings = (home.agent / "settings.json").read_bytes()
    assert thread.set("thinking", "max")["thinkingLevel"]["currentValue"] == "high"
    level = thread.set("model", PLAIN)["thinkingLevel"]
    assert (values(level), level["currentValue"]) == (["off"], "off")
    assert thread.set("model", "fake/m1")["thinkingLevel"]["currentValue"] == "high"
    thread.prompt("go")
    assert model.requests[-1]["reasoning_effort"] == "high"
    assert (home.agent / "settings.json").read_bytes() == settings


@pytest.mark.parametrize(
    ("option", "value", "kind"),
    [
        ("model", "fake/none", "invalid_model"),
        ("thinkingLevel", "huge", "invalid_config_value"),
        ("mode", "yolo", "invalid_config_value"),
        ("model", True, "invalid_config_type"),
        ("colour", "red", "unknown_config_option"),
    ],
)
def test_bad_choices_are_refused(thread, option, value, kind):
    failure = thread.editor.failure("session/set_config_option", sessionId=thread.id, configId=option, value=value)
    assert (failure.code, failure.kind) == (-32602, kind)


def test_enabled_models_come_first_and_restrict_nothing(start, home):
    home.settings(enabledModels=["gateway/*:high", "gone"])
    option = start().open().options["model"]
    assert values(option) == [PLAIN, "fake/m1"]
    discovery = option["_meta"]["@automatalabs/agentprism.modelDiscovery"]
    assert discovery == {"source": "enabledModels", "preferred": [PLAIN], "unmatched": ["gone"]}


def test_a_choice_during_a_turn_applies_to_the_next(thread, model):
    pause = Pause()
    model.script([pause, call("docs")], "done")
    request = thread.start("go")
    assert pause.reached.wait(20)
    assert thread.set("model", PLAIN)["model"]["currentValue"] == PLAIN
    pause.set()
    thread.finish(request)
    thread.prompt("next")
    assert [each["model"] for each in model.requests] == ["m1", "m1", "org/plain"]


@pytest.mark.parametrize(("mode", "restored"), [("acceptEdits", "acceptEdits"), ("bypass", "ask")])
def test_choices_survive_a_restart_except_bypass(start, model, mode, restored):
    thread = start("--model", PLAIN).open()
    for option, value in (("model", "fake/m1"), ("thinkingLevel", "low"), ("mode", mode)):
        thread.set(option, value)
    thread.editor.close()
    loaded = start("--model", PLAIN).load(thread)
    assert [each["currentValue"] for each in loaded.options.values()] == [restored, "fake/m1", "low"]
    loaded.prompt("go")
    assert (model.requests[-1]["model"], model.requests[-1]["reasoning_effort"]) == ("m1", "low")


def test_a_saved_level_of_off_wins_over_the_level_that_rpi_starts_with(start, model):
    thread = start("--thinking", "high").open()
    thread.set("thinkingLevel", "off")
    thread.editor.close()
    start("--thinking", "high").load(thread).prompt("go")
    assert "reasoning_effort" not in model.requests[-1]


def test_a_saved_model_that_is_gone_is_named(thread, model, home):
    thread.set("model", PLAIN)
    thread.call("session/close")
    models = home.agent / "models.json"
    models.write_text(models.read_text().replace("org/plain", "org/other"))
    loaded = thread.editor.load(thread)
    assert loaded.options["model"]["currentValue"] == "fake/m1"
    loaded.prompt("go")
    assert loaded.text.count(f"{PLAIN} is not available") == 1


@pytest.mark.parametrize("text", ["--help", "/etc/hostname", "long " * 100_000 + "."], ids=["flag", "file", "long"])
def test_an_appended_prompt_follows_the_users_own_and_is_not_stored(start, model, home, text):
    write(home.agent / "APPEND_SYSTEM.md", "the user's own")
    editor = start()
    thread = editor.open(systemPrompt={"mode": "append", "content": blocks(text)})
    thread.prompt("go")
    assert f"the user's own\n\n{text}" in model.system_prompt
    assert "bash" in model.system_prompt
    assert files_holding(home.sessions / thread.id, text) == []
    editor.load(thread).prompt("again")
    assert "the user's own" in model.system_prompt
    assert text not in model.system_prompt


@pytest.mark.parametrize("method", ["session/new", "session/load", "session/resume", "session/fork"])
@pytest.mark.parametrize(
    "params",
    [
        {"systemPrompt": {"mode": "override", "content": blocks("Be a poet.")}},
        {"_meta": {"systemPrompt": "Be a poet."}},
        {"_meta": {"systemPrompt": {"replace": "Be a poet.", "append": "Rhyme."}}},
    ],
)
def test_a_system_prompt_can_be_replaced(thread, model, method, params):
    thread.editor.open(method, sessionId=thread.id, **params).prompt("go")
    assert model.system_prompt.strip().startswith("Be a poet.")
    assert ("Rhyme." in model.system_prompt) == ("Rhyme." in str(params))
    assert "bash" not in model.system_prompt


def test_a_bad_setup_is_refused_before_anything_is_created(start, home):
    editor = start()
    for params, field in [
        ({"systemPrompt": {"mode": "prepend", "content": blocks("x")}}, "mode"),
        ({"systemPrompt": {"mode": "append", "content": [{"type": "image"}]}}, "content"),
        ({"_meta": {"systemPrompt": " "}}, "systemPrompt"),
        ({"_meta": {"systemPrompt": {"append": 3}}}, "append"),
        ({"_meta": {"systemPrompt": {"other": "x"}}}, "other"),
    ]:
        failure = editor.failure("session/new", cwd=str(home.project), **params)
        assert (failure.code, failure.kind, failure.data["field"]) == (-32602, "invalid_system_prompt", field)
    for params in ({"cwd": "project"}, {"cwd": "/no/such"}, {"cwd": str(home.project), "additionalDirectories": ["x"]}):
        assert editor.failure("session/new", **params).kind == "invalid_cwd"
    assert not home.sessions.exists()


def test_additional_directories_are_told_to_the_model(start, model, home):
    start().open(additionalDirectories=[str(home.temp)]).prompt("go")
    assert f"- {home.temp}" in model.system_prompt


def test_a_model_that_was_added_since_the_start_can_be_chosen(thread, model, home):
    file = home.agent / "models.json"
    models = json.loads(file.read_text())
    listed = models["providers"]["fake"]["models"]
    listed.append(listed[0] | {"id": "new"})
    write(file, models)
    assert thread.set("model", "fake/new")["model"]["currentValue"] == "fake/new"
    thread.prompt("go")
    assert model.requests[-1]["model"] == "new"
