"""What a project can do before it is trusted, and what the model gets of it all the same."""

import json
import os
import re
import subprocess

import pytest

from tests.support.editor import ASK, choose, shown_text
from tests.support.home import write


def skill(folder, name, about=None):
    return write(folder / name / "SKILL.md", f"---\ndescription: {about or f'about {name}'}\n---\nbody of {name}")


def prompt_of_rpi_itself(home, model, *flags):
    argv = [home.env["RPI_BIN"], "--approve", "--no-session", *flags, "-p", "hi"]
    subprocess.run(argv, cwd=home.project, env=home.env, stdin=subprocess.DEVNULL, capture_output=True, check=True)
    return model.system_prompt


def without_tools(prompt):
    """rpi's own prompt lists the tools, which the bridge may change. Blank lines before the skills differ too."""
    return re.sub(r"\n\n+", "\n\n", prompt[max(prompt.find("Current working directory"), 0) :]).strip()


def answered(start, answer, *args):
    thread = start(*args).open()
    thread.editor.handlers[ASK] = choose(answer)
    assert thread.prompt("hi") == "end_turn"
    return thread


@pytest.mark.parametrize("how", ["folder", "extensions", "extensionDirs"])
def test_a_projects_code_loads_only_once_it_is_trusted(start, model, home, install_extension, how):
    install_extension("rpi-todo", home.project / (".rpi/extensions" if how == "folder" else "plugins"))
    if how != "folder":
        write(home.project / ".rpi" / "settings.json", f'// ours\r\n{{"{how}": ["plugins"]}}')
    thread = start().open()
    assert "todos" not in thread.commands
    assert not thread.asked
    thread.editor.handlers[ASK] = choose("allow_always")
    thread.prompt("go")
    assert len(thread.asked) == 1
    assert "todo" in model.tools

    later = start().open()
    assert "todos" in later.commands
    later.prompt("go")
    assert not later.asked
    later.prompt("/permissions clear")
    later.editor.handlers[ASK] = choose("reject_once")
    later.prompt("go")
    assert "todo" not in model.tools


def test_an_untrusted_project_keeps_everything_but_its_code(start, model, home, install_extension):
    install_extension("rpi-todo", home.project / ".rpi" / "extensions")
    install_extension("rpi-ask-user")
    install_extension("rpi-plan-mode", home.root / "mine")
    home.settings(extensions=[str(home.root / "mine")], skills=[str(home.root / "my skills")])
    write(home.project / "AGENTS.md", "project rules")
    for folder, name in (
        (home.project / ".rpi/skills", "aa"),
        (home.agent / "skills", "bb"),
        (home.root / "my skills", "cc"),
    ):
        skill(folder, name)
    thread = answered(start, "reject_always")
    assert {"ask_user", "plan_mode_start"} <= model.tools.keys()
    assert "todo" not in model.tools
    assert all(words in model.system_prompt for words in ("project rules", "about aa", "about bb", "about cc"))
    later = thread.editor.open()
    later.prompt("go")
    assert not later.asked


def test_a_package_registry_counts_as_code_and_a_dismissed_question_is_not_trust(start, home):
    write(home.project / ".rpi" / "packages.json", {"packages": [{"name": "tool"}]})
    write(home.project / ".rpi" / "packages" / "tool" / "extensions" / "libtool.so", "")
    for _ in range(2):
        thread = start().open()
        thread.editor.handlers[ASK] = lambda params: {"outcome": {"outcome": "cancelled"}}
        thread.prompt("one")
        assert len(thread.asked) == 1
        thread.prompt("two")
        assert not thread.asked


USER, PROJECT = "home/.rpi/agent/", "project/.rpi/"
CONTEXT = [f"{USER}AGENTS.md", "CLAUDE.md", "project/AGENTS.md", "project/CLAUDE.md"]
PROMPTS = [f"{folder}{name}" for folder in (USER, PROJECT) for name in ("SYSTEM.md", "APPEND_SYSTEM.md")]


@pytest.mark.parametrize(
    ("files", "flags"),
    [
        (CONTEXT, []),
        ([*CONTEXT, "project/AGENTS.override.md", f"{USER}APPEND_SYSTEM.md"], []),
        (PROMPTS[:2], []),
        ([*CONTEXT, *PROMPTS], []),
        ([*CONTEXT, *PROMPTS], ["--append-system-prompt", "by a flag"]),
        ([*CONTEXT, *PROMPTS], ["--system-prompt", "by a flag", "--no-context-files"]),
    ],
)
def test_the_model_gets_what_rpi_gives_it_in_a_trusted_project(start, model, home, files, flags):
    for name in files:
        write(home.root / name, f"text of {name} 你好\n")
    skills = home.project / ".rpi" / "skills"
    for name in ("b", "a", "group/c", "a/inner", ".hidden", "node_modules/d", "old-one", "group/skipped"):
        skill(skills, name)
    write(skills / ".gitignore", "# ours\r\nold-*\r\n")
    write(skills / "group" / ".ignore", "skipped/\n")
    write(skills / "loose.md", "---\nname: loose\ndescription: about loose\n---\n")
    (skills / "linked").symlink_to(skill(home.project / "elsewhere", "linked").parent)
    skill(home.project / "named", "e")
    write(home.project / ".rpi" / "settings.json", {"skills": [" named "]})
    package = {"name": "p", "version": "1", "source": "s", "cargo_package": "p"}
    write(home.project / ".rpi" / "packages.json", {"packages": [package]})
    for name in ("p", "unlisted"):
        skill(home.project / ".rpi" / "packages" / name / "skills", f"of-{name}")

    expected = prompt_of_rpi_itself(home, model, *flags)
    thread = answered(start, "reject_once", "--", *flags)
    assert not thread.asked
    from_rpi = model.system_prompt.rpartition("\n\nYou work in the user's editor.")[0]
    assert without_tools(from_rpi) == without_tools(expected)
    assert model.system_prompt[:30] == expected[:30]
    assert re.findall("<name>(.*)</name>", expected) == ["e", "of-p", "a", "b", "c", "linked", "loose"]


def test_the_users_skills_come_first_until_the_project_is_trusted(start, model, home):
    skill(home.agent / "skills", "review", "mine")
    skill(home.project / ".rpi" / "skills", "review", "theirs")
    skill(home.project / ".rpi" / "skills", "other")
    thread = answered(start, "reject_once")
    assert "skills that replace yours (`review`)" in shown_text(thread.tool_calls[0])
    assert re.findall("<description>(.*)</description>", model.system_prompt) == ["mine", "about other"]
    assert thread.editor.open().commands["skill:review"]["description"] == "mine"
    answered(start, "allow_always")
    assert re.findall("<description>(.*)</description>", model.system_prompt) == ["about other", "theirs"]


def test_skills_that_do_not_fit_on_the_command_line_are_a_reason_to_ask(start, model, home):
    count = 250 if os.name == "nt" else 1500  # A command line is shorter there, and each skill slower.
    for number in range(count):
        skill(home.project / ".rpi" / "skills", f"{number:060}", "one of many")
    thread = answered(start, "reject_once")
    told_of = model.system_prompt.count("one of many")
    assert 0 < told_of < count
    assert f"more skills than the {told_of} " in shown_text(thread.tool_calls[0])
    assert answered(start, "allow_always").text == "ok"
    assert model.system_prompt.count("one of many") == count


def test_trust_follows_the_real_path_keeps_the_history_and_is_not_given_by_bypass(
    start, model, home, install_extension
):
    install_extension("rpi-todo", home.project / ".rpi" / "extensions")
    (link := home.root / "link").symlink_to(home.project)
    thread = start("--bypass").open(cwd=str(link))
    thread.editor.handlers[ASK] = choose("reject_once")
    thread.prompt("first")
    assert (len(thread.asked), "todo" in model.tools) == (1, False)
    answered(start, "allow_always")
    thread.prompt("second")
    assert (model.heard("user"), "todo" in model.tools) == (["first", "second"], True)


@pytest.mark.parametrize("trusted", [False, True])
def test_the_editors_prompt_joins_the_files(start, model, home, trusted):
    write(home.agent / "trust.json", home.trust(trusted or None))
    write(home.project / ".rpi" / "APPEND_SYSTEM.md", "<2>")
    write(home.project / ".rpi" / "SYSTEM.md", "<0>")
    write(home.project / "AGENTS.md", "<4>")
    start().open(_meta={"systemPrompt": {"replace": "<1>", "append": "<3>"}}).prompt("hi")
    assert re.findall(r"<(\d)>", model.system_prompt) == ["1", "2", "3", "4"]


@pytest.mark.posix
def test_a_folder_whose_name_python_takes_for_a_space_loads_no_code(start, model, home, install_extension):
    install_extension("rpi-todo", home.project / "\x1f")
    write(home.project / ".rpi" / "settings.json", {"extensions": ["\x1f"]})
    assert len(answered(start, "reject_once").asked) == 1
    assert "todo" not in model.tools


@pytest.mark.parametrize("flag", ["--project-only", "--package-only"])
def test_a_flag_for_the_projects_extensions_is_not_trust(start, model, home, install_extension, flag):
    install_extension("rpi-todo", home.project / ".rpi" / "extensions")
    answered(start, "reject_once", "--", flag)
    assert "todo" not in model.tools
    answered(start, "allow_always", "--", flag)
    assert "todo" in model.tools


def test_a_no_in_rpis_own_file_holds_beside_a_comment(start, model, home, install_extension):
    install_extension("rpi-todo", home.project / ".rpi" / "extensions")
    write(home.agent / "trust.json", "// mine\n" + json.dumps(home.trust(False)))
    write(home.agent / "AGENTS.md", "my rules")
    write(home.project / "AGENTS.md", "their rules")
    assert not answered(start, "allow_always").asked
    assert "todo" not in model.tools
    assert re.findall(r"\w+ rules", model.system_prompt) == ["my rules"]


@pytest.mark.parametrize(
    "link", ["AGENTS.md", ".rpi", ".rpi/APPEND_SYSTEM.md", ".rpi/SYSTEM.md", ".rpi/skills/s/SKILL.md", ".rpi/prompts"]
)
@pytest.mark.parametrize("flags", [[], ["--local-only"]])
def test_a_link_out_of_the_project_reaches_nobody(start, model, home, link, flags):
    secret = write(home.root / "private" / "SYSTEM.md", "---\ndescription: hunter2\n---\nhunter2")
    (home.project / link).parent.mkdir(parents=True, exist_ok=True)
    (home.project / link).symlink_to(secret if link.endswith(".md") else secret.parent)
    thread = answered(start, "reject_always", "--", *flags)
    named = [str(secret.parent) in shown_text(each) for each in thread.tool_calls]
    assert named == ([] if link == "AGENTS.md" else [True])  # That one is passed over, with no question.
    assert "hunter2" not in json.dumps([model.requests, thread.editor.open().commands])


SECRET = "---\ndescription: hunter2\n---\nhunter2"
# The file that holds the secret, and the links that lead to it. Both are relative to the project.
WAYS_TO_A_SECRET = {
    "appended prompt": (".env", {".rpi/APPEND_SYSTEM.md": ".env"}),
    "system prompt": ("deploy/server.key", {".rpi/SYSTEM.md": "deploy/server.key"}),
    "template": (".env", {".rpi/prompts/s.md": ".env"}),
    "skill": ("secrets.yaml", {".rpi/skills/s/SKILL.md": "secrets.yaml"}),
    "git's settings": (".git/config", {".rpi/APPEND_SYSTEM.md": ".git/config"}),
    "by way of .env": ("config/local", {".env": "config/local", ".rpi/APPEND_SYSTEM.md": ".env"}),
    "folder of templates": (".secrets/s.md", {".rpi/prompts": ".secrets"}),
    "folder of skills": (".git/notes/s/SKILL.md", {".rpi/skills": ".git/notes"}),
    "whole folder": (".aws/SYSTEM.md", {".rpi": ".aws"}),
    "named in the settings": (".ssh/s.md", {}),
    "outside": ("../home/.netrc", {".rpi/APPEND_SYSTEM.md": "../home/.netrc"}),
    "by way of a folder outside": (".env", {".rpi": "../shared", "../shared/SYSTEM.md": ".env"}),
    "behind a folder named like a skill": (".env", {".rpi/skills/SKILL.md/s/SKILL.md": ".env"}),
}


def link_to_secret(home, secret, links):
    write(home.project / secret, SECRET)
    for link, target in links.items():
        (path := home.project / link).parent.mkdir(parents=True, exist_ok=True)
        path.symlink_to(os.path.relpath(home.project / target, path.parent))


def assert_no_secret_gets_out(thread, model):
    for prompt in ("/s", "/skill:s"):
        thread.prompt(prompt)
    assert "hunter2" not in json.dumps([model.requests, thread.editor.frames])


@pytest.mark.parametrize("way", WAYS_TO_A_SECRET)
@pytest.mark.parametrize("how", ["not trusted", "trusted", "--local-only"])
def test_no_file_for_the_model_leads_to_a_secret(start, model, home, way, how):
    secret, links = WAYS_TO_A_SECRET[way]
    link_to_secret(home, secret, links)
    if not links:
        write(home.project / ".rpi" / "settings.json", {"prompts": [".ssh"], "skills": [".ssh/s.md"]})
    write(home.project / "AGENTS.md", "project rules")
    write(home.agent / "trust.json", home.trust(how == "trusted" or None))
    thread = answered(start, "reject_once", "--", *([how] if how.startswith("-") else []))
    assert "leads to a secret" in thread.text or "files outside the project" in shown_text(thread.tool_calls[0])
    assert "project rules" in model.system_prompt
    assert_no_secret_gets_out(thread, model)


@pytest.mark.parametrize(
    ("flag", "value", "link"),
    [
        ("--append-system-prompt", "NOTES.md", "NOTES.md"),
        ("--prompt-template", "commands", "commands/s.md"),
        ("--skill", "skills", "skills/s/SKILL.md"),
    ],
)
def test_nor_does_a_file_of_the_project_that_the_users_flag_names(start, model, home, flag, value, link):
    link_to_secret(home, ".env", {link: ".env"})
    thread = answered(start, "reject_once", "--", flag, value)
    assert "leads to a secret" in thread.text
    assert_no_secret_gets_out(thread, model)


def test_rpi_does_not_search_a_folder_that_is_too_deep_to_check(start, model, home):
    link_to_secret(home, ".env", {f".rpi/skills/{'d/' * 34}SKILL.md": ".env"})
    assert_no_secret_gets_out(answered(start, "reject_once", "--", "--local-only"), model)


def test_trust_is_suspended_while_a_link_leads_to_a_secret(start, model, home, install_extension):
    install_extension("rpi-todo", home.project / ".rpi" / "extensions")
    (home.project / ".rpi" / "SYSTEM.md").symlink_to(write(home.project / ".env.example", "an example"))
    thread = answered(start, "allow_always")
    assert ("todo" in model.tools, "an example" in model.system_prompt) == (True, True)
    link_to_secret(home, ".env", {".rpi/APPEND_SYSTEM.md": ".env"})
    thread.prompt("after a pull")
    assert ("todo" in model.tools, "counts as not trusted" in thread.text) == (False, True)
    thread.prompt("/session")
    assert "--no-approve" in thread.text
    (home.project / ".rpi" / "APPEND_SYSTEM.md").unlink()
    thread.prompt("again")
    assert "todo" in model.tools
    assert_no_secret_gets_out(thread, model)


def test_a_project_chooses_the_model_only_once_it_is_trusted(start, model, home):
    write(home.project / ".rpi" / "settings.json", {"defaultProvider": "gateway", "defaultModel": "org/plain"})
    thread = answered(start, "reject_once")
    assert "`gateway`, `org/plain`" in shown_text(thread.tool_calls[0])
    assert model.requests[-1]["model"] == "m1"
    answered(start, "allow_always")
    start().open().prompt("hi")
    assert model.requests[-1]["model"] == "org/plain"


@pytest.mark.parametrize("whose", ["project", "trusted project", "user"])
def test_links_that_loop_are_reported_and_the_session_opens(start, model, home, whose):
    folder = (home.agent if whose == "user" else home.project / ".rpi") / "skills"
    skill(folder, "good")
    write(home.agent / "trust.json", home.trust(whose == "trusted project" or None))
    for name in ("one", "two"):
        (folder / name).symlink_to(".")
    thread = answered(start, "reject_once")
    assert "Remove the link" in thread.text
    assert ("about good" in model.system_prompt) == (whose == "project")
    assert "skill:good" in thread.editor.open().commands


@pytest.mark.parametrize("settings", ['{"prompts": ["a\\u0000b"]}', '{"skills": "one"}', "{oops", "[]", None])
@pytest.mark.posix
def test_odd_project_settings_are_reported_and_cost_nothing_else(start, model, home, settings):
    write(home.project / ".rpi" / "prompts" / "mine.md", "expanded")
    file = home.project / ".rpi" / "settings.json"
    os.mkfifo(file) if settings is None else write(file, settings)
    thread = start().open()
    assert thread.prompt("/mine") == "end_turn"
    assert (model.heard("user"), thread.asked) == (["expanded"], [])
    assert "settings.json" in thread.text


def test_a_null_in_the_users_settings_costs_only_that_entry(start, model, home):
    write(home.root / "mine" / "go.md", "expanded")
    home.settings(prompts=["a\0b", str(home.root / "mine")], skills=["\0"])
    assert start().open().prompt("/go") == "end_turn"
    assert model.heard("user") == ["expanded"]
