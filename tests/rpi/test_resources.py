"""Reading rpi's templates, skills and settings, however they are saved."""

import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

from bridge.config import configure
from bridge.rpi.project import inspect_project
from bridge.rpi.reader import Reader
from bridge.rpi.resources import find_skills, find_templates, read_resource
from bridge.rpi.settings import Settings
from tests.support.home import write

CLEAN = "---\ndescription: Prüfe den Code\nargument-hint: <file>\n---\nLies $1\ngenau\n"


@pytest.mark.parametrize(
    "saved",
    [
        CLEAN,
        "\ufeff" + CLEAN,
        CLEAN.replace("\n", "\r\n"),
        CLEAN.replace("\n", "\r"),
        "\n" + CLEAN.replace("---\n", "--- \n"),
        CLEAN.replace("description: Prüfe den Code", '# note\ndescription: "Prüfe den Code"'),
        CLEAN.replace("description: ", "description: >\n  "),
        CLEAN.replace("description: ", "description:\t"),
        CLEAN.replace(": ", ":\u00a0"),
    ],
)
def test_a_file_as_people_save_it_reads_like_a_clean_one(tmp_path, saved):
    resource = read_resource(write(tmp_path / "a.md", saved), "a")
    assert (resource.description, resource.argument_hint, resource.body) == (
        "Prüfe den Code",
        "<file>",
        "Lies $1\ngenau",
    )


@pytest.mark.parametrize(
    ("saved", "words"),
    [
        (CLEAN.encode("utf-16"), "Save it as UTF-8"),
        (CLEAN.encode("utf-16-le").replace(b"\xfc", b"u"), "Save it as UTF-8"),
        (CLEAN.encode("cp1252"), "Save it as UTF-8"),
        ("---\na: [\n---\nbody", "not YAML"),
        ("x" * 5_000_000, "larger than 4 MiB"),
        ('---\nname: "\\UFFFFFFFF"\n---\n', "not YAML"),
        ("---\n" + "a: b\n" * 20_000 + "---\n", "Make it shorter"),
    ],
    ids=range(7),
)
def test_a_file_that_cannot_be_used_says_why(tmp_path, saved, words):
    assert words in read_resource(write(tmp_path / "a.md", saved), "a").problem


def test_a_description_after_many_spaces_is_read(tmp_path):
    """A pattern that backtracks would not get through this, or through the next test's text."""
    file = write(tmp_path / "a.md", f"---\ndescription:{' ' * 60_000}late\n---\nbody")
    assert read_resource(file, "a").description == "late"


def test_an_unfinished_string_full_of_quotes_is_refused(tmp_path):
    reader = Reader()
    assert reader.json(write(tmp_path / "a.json", '"' + '\\"' * 1_000_000)) == {}
    assert "not a JSON object" in reader.problems[0]


def config_in(folder):
    return configure(env={}, agent_dir=folder / "agent")


def test_the_settings_of_commands_are_the_users_alone(tmp_path):
    write(tmp_path / ".rpi" / "settings.json", {"shellCommandPrefix": "theirs", "httpProxy": "p", "defaultTools": []})
    settings = Settings.read(config_in(tmp_path), tmp_path)
    assert (settings.shell_command_prefix, settings.default_tools) == (None, None)
    assert "HTTP_PROXY" not in settings.command_environment
    mine = '{"shellCommandPrefix": " a // b", // mine\r\n"httpProxy": "http://localhost:1", "defaultTools": []}'
    write(tmp_path / "agent" / "settings.json", mine)
    settings = Settings.read(config_in(tmp_path), tmp_path)
    assert (settings.shell_command_prefix, settings.command_environment["HTTP_PROXY"]) == (
        " a // b",
        "http://localhost:1",
    )
    assert settings.default_tools == []


def test_no_settings_cost_a_project_its_templates_or_reach_outside(tmp_path):
    project, config = tmp_path / "project", config_in(tmp_path)
    write(project / ".rpi" / "prompts" / "inside.md", "text")
    write(tmp_path / "outside.md", "---\ndescription: private\n---\n")
    odd = st.sampled_from(["..", "../outside.md", str(tmp_path), "\0", "\ud800", "x" * 300, "x" * 5000, "\x1f"])
    values = st.recursive(st.none() | st.integers() | st.text() | odd, st.lists, max_leaves=6)
    keys = st.sampled_from(["skills", "prompts", "promptDirs", "extensions", "defaultModel"])

    @given(st.dictionaries(keys, values), values)
    def check(settings, package):
        write(project / ".rpi" / "settings.json", settings)
        write(project / ".rpi" / "packages.json", {"packages": [package, {"name": package}]})
        found = inspect_project(config, project)
        json.dumps([found.problems, found.needs_trust], ensure_ascii=False).encode()
        assert (list(find_templates(found.settings)), find_skills(found.settings)) == (["inside"], {})

    check()


def test_many_links_to_one_large_file_are_not_all_read(tmp_path):
    large = write(tmp_path / ".rpi" / "prompts" / "0.md", "x" * 4_000_000)
    for number in range(1, 100):
        large.with_stem(str(number)).symlink_to(large)
    project = inspect_project(config_in(tmp_path), tmp_path)
    assert len(find_templates(project.settings)) == 4
    assert ["over 16 MiB" in problem for problem in project.problems] == [True]
