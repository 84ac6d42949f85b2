"""What users have written for other agents: nested instructions, imports, skills and commands."""

import json
import subprocess

import pytest

from tests.support import tools
from tests.support.home import write
from tests.support.model import agent, bash, call, edit, put
from tests.support.turns import results
from tests.support.undoing import say


def read(path):
    return call("read", path=str(path))


def skill(folder, name, about, more=""):
    return write(folder / name / "SKILL.md", f"---\nname: {name}\ndescription: {about}\n{more}---\nBody: {about}")


def told(model, words):
    return "\n".join(model.heard("user")).count(words)


def test_a_folders_instructions_come_once_with_its_first_file(start, model, home):
    files = {"AGENTS.md": "top rules", "a/AGENTS.md": "a rules", "a/CLAUDE.md": "unused", "a/b/f": "one"}
    files |= {"a/b/CLAUDE.md": "b rules @../../docs/more.md @../../AGENTS.md", "docs/more.md": "more rules"}
    files |= {f"{name}/AGENTS.md": f"{name} rules" for name in ("c", "d", "e", "node_modules/p")}
    for name, text in files.items():
        write(home.project / name, text)
    thread = start("--bypass").open()
    batch = [read("a/b/f"), put("c/new"), bash("touch d/new"), read("node_modules/p/AGENTS.md")]
    assert results(thread, model, batch)[0] == "one"
    assert len(model.requests) == 2  # They all come with the results, and cost no call of the model.
    note = model.heard("user")[-1]
    assert sorted(["b rules", "more rules", "a rules"], key=note.index) == ["a rules", "b rules", "more rules"]
    assert [told(model, f"\n{name} rules") for name in ("c", "d", "e", "node_modules/p", "top")] == [1, 1, 0, 0, 0]
    results(thread, model, edit("a/b/f", "one", "two"))
    loaded = start("--bypass").load(thread)
    results(loaded, model, read("a/b/f"))
    assert (told(model, "a rules"), told(model, "unused")) == (1, 0)
    assert "rules" not in start().load(thread).user_text


def test_an_added_folders_instructions_come_at_once(thread, model, home):
    write(home.home / "other/AGENTS.md", "other rules")
    thread.prompt("/add-dir ~/other")
    results(thread, model, read(write(home.home / "other/f", "one")))
    assert told(model, "other rules") == 1


@pytest.mark.parametrize("by", ["/compact", "/undo", "sub-agent"])
def test_they_come_again_to_a_context_that_lacks_them(start, model, home, by):
    home.settings(compaction={"keepRecentTokens": 1})
    write(home.project / "a/AGENTS.md", "a rules")
    thread = start().open()
    thread.prompt("one")
    results(thread, model, read("a/missing"))
    if by == "sub-agent":
        child = model.script_for("look", read("a/missing"))
        results(thread, model, agent("look"))
        assert told(child, "a rules") == 1
    else:
        thread.prompt(by)
        thread.prompt("two")
        assert told(model, "a rules") == 0
        results(thread, model, read("a/missing"))
    assert told(model, "a rules") == 1


def test_more_instructions_than_rpi_takes_at_once_go_to_a_file(thread, model, home):
    for number in range(12):
        write(home.project / str(number) / "AGENTS.md", f"rules {number} " + "x" * 99_000)
    write(home.project / "long" / "AGENTS.md", "x" * 100_001)
    results(thread, model, [read(f"{name}/missing") for name in (*range(12), "long")])
    assert ("Read all of it in" in model.heard("user")[-1], "is left out" in thread.text) == (True, True)


@pytest.mark.parametrize("trusted", [False, True])
def test_imports_of_the_users_and_the_projects_claude_md(start, model, home, trusted):
    write(home.agent / "trust.json", home.trust(True) if trusted else {})
    write(home.agent / "CLAUDE.md", "@~/notes/mine.md")
    write(home.root / "home/notes/mine.md", "my notes")
    text = "\ufeffSee @docs/a.md, and (@my\\ file.md). Ask @someone, or a@b.md.\r\n`@b.md`\r\n```\r\n@b.md\r\n```\r\n"
    files = {"CLAUDE.md": text, "docs/a.md": "text of a @0.md @../CLAUDE.md", "my file.md": "spaced", "b.md": "code"}
    for name, text in (files | {f"docs/{hop}.md": f"hop {hop} @{hop + 1}.md" for hop in range(6)}).items():
        write(home.project / name, text)
    thread = start().open()
    thread.prompt("hi")
    wanted = ("my notes", "text of a", "spaced", "hop 3", "See @docs", "hop 4", "\ncode")
    assert ([model.system_prompt.count(words) for words in wanted], thread.text) == ([1] * 5 + [0] * 2, "ok")


@pytest.mark.parametrize("trusted", [False, True])
@pytest.mark.parametrize("target", ["project/.env", "project/.git/config", "outside.md", "home/.rpi/agent/private.md"])
@pytest.mark.posix
def test_nothing_leads_to_a_secret_or_out_of_the_project(start, model, home, trusted, target):
    write(home.agent / "trust.json", home.trust(True) if trusted else {})
    secret = write(home.root / target, "---\ndescription: SECRET\n---\nSECRET")
    links = ("a/AGENTS.md", "link.md", ".claude/commands/c.md", ".claude/agents/a.md", ".agents/skills/s/SKILL.md")
    for name in links:
        (home.project / name).parent.mkdir(parents=True, exist_ok=True)
        (home.project / name).symlink_to(secret)
    for name in ("CLAUDE.md", "b/CLAUDE.md"):
        write(home.project / name, f"@{secret} @{home.project}/link.md")
    thread = start().open()
    results(thread, model, [read("a/f"), read("b/f")])
    assert thread.text.count("not read") == len(links) + 1
    for text in ("/c", "/skill:s", "/session"):
        thread.prompt(text)
    assert "SECRET" not in str([model.requests, thread.editor.frames])


def test_a_workspace_that_holds_the_home_folder_does_not_open_its_settings(start, model, home):
    write(home.root / "home/.config/tool/hosts.yml", "SECRET")
    write(home.root / "home/work/CLAUDE.md", "work rules @../.config/tool/hosts.yml")
    results(start().open(cwd=str(home.root / "home")), model, read("work/f"))
    assert (told(model, "work rules"), told(model, "SECRET")) == (1, 0)


@pytest.mark.parametrize("trusted", [False, True])
def test_skills_of_other_folders_come_after_rpis_own(start, model, home, trusted):
    write(home.agent / "trust.json", home.trust(True) if trusted else {})
    user = home.root / "home"
    skill(home.agent / "skills", "first", "of rpi")
    skill(home.project / ".claude/skills", "first", "shadowed")
    skill(home.project / ".agents/skills", "same", "of the project")
    skill(user / ".agents/skills", "same", "of the user")
    skill(home.project / ".claude/skills", "manual", "by hand", "disable-model-invocation: true\n")
    file = skill(user / ".claude/skills", "mine", "Use when: asked")
    write(user / ".claude/skills/titled/SKILL.md", "---\nname: A Long Title\ndescription: titled\n---\n")
    thread = start().open()
    assert "skill:titled" in thread.commands
    heard = results(thread, model, read(file), bash(f"cat '{file}'"))
    assert (heard, thread.asked) == ([file.read_text()] * 2, [])
    wanted = ("of rpi", f"mine ({file}): Use when: asked", "of the project", "of the user", "shadowed", "by hand")
    assert [words in model.system_prompt for words in wanted] == [True, True, trusted, not trusted, False, False]
    thread.prompt("/skill:manual now")
    assert "Body: by hand\n</skill>\n\nnow" in model.heard("user")[-1]


def test_a_command_is_only_a_prompt(thread, model, home):
    front = "---\nallowed-tools: Bash(touch:*)\nargument-hint: [issue]\ndescription: Fix it\n---\n"
    write(home.project / ".claude/commands/git/fix.md", f"{front}!`touch ran`\nFix $ARGUMENTS")
    write(home.root / "home/.claude/commands/same.md", "of Claude")
    write(home.agent / "prompts/same.md", "of rpi")
    model.script(bash("touch asked"))
    thread.prompt("/git:fix 12")
    assert (model.heard("user"), len(thread.asked)) == (["!`touch ran`\nFix 12"], 1)
    assert (thread.commands["git:fix"]["input"]["hint"], (home.project / "ran").exists()) == ("[issue]", False)
    thread.prompt("/same")
    assert model.heard("user")[-1] == "of rpi"


def fill(home):
    files = {"CLAUDE.md": "@more.md", "more.md": "THEIRS", "a/AGENTS.md": "THEIRS", ".claude/commands/go.md": "THEIRS"}
    files |= {".claude/agents/helper.md": "---\ndescription: Helps\n---\n", ".claude/agents/odd.md": b"\xff"}
    for name, text in files.items():
        write(home.project / name, text)
    skill(home.project / ".agents/skills", "tidy", "THEIRS")


@pytest.mark.parametrize("flags", [["--no-approve"], ["--no-context-files", "--no-skills", "--no-prompt-templates"]])
def test_rpis_flags_hold_for_these_files_too(start, model, home, flags):
    fill(home)
    thread = start(*flags).open()
    results(thread, model, read("a/f"))
    thread.prompt("/go")
    assert "THEIRS" not in str(model.requests)


def test_session_lists_what_was_loaded(thread, model, home):
    fill(home)
    results(thread, model, read("a/f"))
    listed = say(thread, "/session").replace("\\", "/")
    lines = ("`CLAUDE.md`", "`more.md`", "`a/AGENTS.md`", "`tidy` in `.agents/skills`", "`go` in `.claude/commands`")
    for line in (*lines, "`explore`", "`helper` in `.claude/agents`"):
        assert f"\n  - {line}\n" in listed
    assert "is not UTF-8" in listed.partition("Left out")[2]


@pytest.mark.parametrize("mode", ["auto", "plan"])
def test_the_system_prompt_and_the_tools_stay_under_3000_tokens(start, model, mode):
    """With spaces in the JSON, as the chat templates of local models write it."""
    start("--start-mode", mode).open().prompt("hi")
    script = (
        "console.log(require(process.argv[1]).getEncoding('cl100k_base').encode(fs.readFileSync(0, 'utf8')).length)"
    )
    argv = ["node", "-e", script, tools.need(tools.npm_package("js-tiktoken"))]
    text = model.system_prompt + json.dumps(model.requests[-1]["tools"])
    tokens = int(subprocess.check_output(argv, input=text.encode()))
    assert 1000 < tokens < 3000
