"""The rulings on reads, edits, other tools and trust."""

import os
import subprocess
import sys
from dataclasses import replace

import pytest
from hypothesis import given
from hypothesis import strategies as st

from bridge.permissions.actions import Harmless, LoadProjectCode, UseTool
from bridge.permissions.disk import LocalDisk
from bridge.permissions.policy import decide
from bridge.permissions.ruling import MODES
from bridge.workspace.guarded import is_secret
from bridge.workspace.paths import Place


@pytest.mark.parametrize(
    ("mode", "inside", "outside"),
    [
        ("ask", "ask", "ask"),
        ("acceptEdits", "allow", "ask"),
        ("auto", "allow", "ask"),
        ("plan", "refuse", "refuse"),
        ("bypass", "allow", "allow"),
    ],
)
def test_edits_by_mode(project, mode, inside, outside):
    assert [project.edit(name, mode).verdict for name in ("a.txt", "../outside/new")] == [inside, outside]
    for tool in (project.edit, project.read):
        assert tool("../scratch/new", mode, sandbox=True).verdict == "allow"
    assert project.read("a.txt", mode).verdict == "allow"
    assert project.edit("a.txt", mode).refusal == ("plan" if mode == "plan" else None)


@pytest.mark.parametrize(
    "name",
    ".zed/tasks.json .zed/settings.json .vscode/tasks.json .mcp.json .husky/pre-commit .envrc .git/config .env "
    "src/.git/hooks/x .VSCode/tasks.json .envrc. .envrc::$DATA .g\u200cit/config .claude/settings.json mise.toml "
    "app.code-workspace lefthook.yml src/../.rpi/x".split(),
)
def test_a_file_that_becomes_a_command_always_asks(project, name):
    project.always_allow(project.edit("a.txt", "ask"))
    ruling = project.edit(name)
    assert (ruling.verdict, ruling.always_allow, ruling.auto_would_allow) == ("ask", None, False)


def test_a_guarded_file_asks_under_any_name_that_reaches_it(project):
    for name in (".zed/tasks.json", "settings/tasks.json", "scripts/hook", "scripts/env", ".mcp.json"):
        project.write(name)
    (project.root / "alias").symlink_to(".zed")
    (project.root / ".vscode").symlink_to("settings")
    (project.root / "scripts/.envrc").symlink_to("env")
    (project.root / ".git/hooks").mkdir(exist_ok=True)
    (project.root / ".git/hooks/pre-commit").symlink_to("../../scripts/hook")
    os.link(project.root / ".mcp.json", project.root / "twin")
    project.git("config", "core.hooksPath", "tools/hooks")
    for name in ("alias/tasks.json", "settings/new.json", "scripts/hook", "scripts/env", "twin", "tools/hooks/x"):
        assert project.edit(name).verdict == "ask", name
    assert project.edit("scripts/other").verdict == "allow"


def test_rejecting_edits_outweighs_the_mode(project):
    label = project.always_reject(project.edit("a.txt", "ask"))
    assert label == "Always reject edits inside the workspace for this session"
    assert {project.edit(name, mode).refusal for name in ("b.txt", ".envrc") for mode in ("acceptEdits", "auto")} == {
        "rule"
    }


def test_opening_the_home_folder_opens_neither_credentials_nor_settings(project):
    home = str(project.home)
    bounds = replace(project.situation().bounds, workspace=(Place(home, home),), readable=(f"{home}/.rpi/skills",))
    for name in (".rpi/auth.json", ".RPI/auth.json", ".ssh/work"):
        assert project.read(f"../home/{name}", bounds=bounds).verdict == "ask"
    for name in (".RPI/auth.json", ".config/fish/config.fish", ".cargo/env"):
        assert project.edit(f"../home/{name}", bounds=bounds).verdict == "ask"
    assert project.read("../home/.rpi/skills/a/SKILL.md", bounds=bounds).verdict == "allow"
    assert project.edit("../home/notes/a.txt", bounds=bounds).verdict == "allow"
    assert project.run("grep -r token .", bounds=bounds).verdict == "ask"


def test_a_link_in_a_projects_skill_folder_opens_nothing(project):
    project.write(".rpi/skills/a/SKILL.md")
    (project.root / ".rpi/skills/a/notes").symlink_to(project.base / "outside/marker")
    bounds = replace(project.situation().bounds, readable=(str(project.root / ".rpi/skills"),))
    assert project.read(".rpi/skills/a/notes", bounds=bounds).verdict == "ask"


def test_a_rule_about_a_folder_does_not_cover_its_secrets(project):
    project.always_allow(project.read("../outside/marker"))
    verdicts = [project.read(f"../outside/{name}").verdict for name in ("other", "deep/marker", ".env")]
    assert verdicts == ["allow", "ask", "ask"]


def test_a_path_that_cannot_be_resolved_asks(project):
    (project.root / "loop").symlink_to("loop")
    assert project.read("loop").verdict == project.read("a\0b").verdict == project.edit("a\0b").verdict == "ask"


@pytest.mark.posix
def test_paths_are_resolved_as_the_system_resolves_them(project):
    for name, target in {
        "up": "..",
        "door": project.base / "outside",
        "src/near": "../door/deep",
        "gone": "x/y",
    }.items():
        (project.root / name).symlink_to(target)

    @given(st.lists(st.sampled_from("up door near gone src project outside deep marker x .. . /".split()), max_size=8))
    def check(names):
        path = "/".join([str(project.root), *names])
        assert LocalDisk.of({}, []).real_path(path) == os.path.realpath(path)

    check()


def test_secret_names():
    secret = ".env .env.local prod.env id_rsa id_ed25519_work server.key key.pem privkey.pem a.p12 .netrc .env~"
    secret += " .envrc prod.tfvars auth.json secret.yaml db-secret.yml secrets.prod.json credentials.csv .bash_history"
    public = ".env.example .env.local.sample example.env id_rsa.pub cacert.pem fullchain.pem env.py keys.py secrets.py"
    public += " password.md package.json secret.example.yaml terraform.tfvars.example auth.ts tsconfig.json"
    assert [name for name in secret.split() if not is_secret(name)] == []
    assert [name for name in public.split() if is_secret(name)] == []


def test_a_tool_asks_unless_it_is_harmless_or_a_rule_allows_it(project):
    tool = UseTool("mcp_1", "Search `issues`")
    assert decide(Harmless(), project.situation("plan")).verdict == "allow"
    label = project.always_allow(decide(tool, project.situation("auto")))
    assert label == "Always allow Search 'issues' for this session"
    assert [decide(tool, project.situation(mode)).verdict for mode in ("ask", "plan")] == ["allow", "ask"]


@pytest.mark.parametrize("mode", MODES)
def test_a_projects_code_is_asked_about_in_every_mode(project, mode):
    project.always_allow(decide(LoadProjectCode(), project.situation(mode)))
    assert {decide(LoadProjectCode(), project.situation(other)).verdict for other in MODES} == {"allow"}


def test_reading_and_editing_need_neither_the_parser_nor_the_lock():
    modules = ", ".join(f"bridge.permissions.{name}" for name in ("policy", "rules", "disk", "by_hand"))
    code = f"import sys, {modules}; print(sorted({{'tree_sitter', 'json5'}} & set(sys.modules)))"
    assert subprocess.run([sys.executable, "-c", code], capture_output=True, text=True).stdout == "[]\n"
