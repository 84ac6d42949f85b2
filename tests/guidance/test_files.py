"""Reading definitions and imports, however they are written."""

import pytest
from hypothesis import given
from hypothesis import strategies as st

from bridge.guidance.files import markdown_files, read_markdown
from bridge.guidance.instructions import mentions
from bridge.guidance.kinds import AgentKind, kind_from
from bridge.rpi.messages import Model
from bridge.rpi.reader import Reader, Unusable
from tests.support.home import write

ALL = "read write edit bash stop_job web_fetch mcp__git__log mcp__github__issue"


def kind_in(folder, text):
    return kind_from(read_markdown(write(folder / "a.md", text), Reader()), is_trusted=True)


@pytest.mark.parametrize(
    ("front", "tools"),
    [
        ("", ALL),
        ("tools:", ALL),
        ("tools: '*'", ALL),
        ("tools: *", ALL),
        ("tools: []", ""),
        ("tools: Read, Write  # no Edit", "read write"),
        ('tools: ["Read", WebFetch]', "read web_fetch"),
        ("tools:\n- Read\n\n- MultiEdit", "read edit"),
        ("tools: Read Bash(git commit, write:*)", "read bash stop_job"),
        ("tools: read, grep, find, ls", "read bash stop_job"),
        ("tools: mcp__git", "mcp__git__log"),
        ("tools: mcp__github__*", "mcp__github__issue"),
        ("disallowedTools: Bash, Write, mcp__*", "read edit web_fetch"),
    ],
)
def test_the_tools_of_a_definition(tmp_path, front, tools):
    kind = kind_in(tmp_path, f"---\n{front}\ndescription: d\n---\n")
    assert " ".join(filter(kind.has_tool, ALL.split())) == tools


@pytest.mark.parametrize(
    "description",
    [
        "Prüft den Code: gründlich",
        '"Prüft den Code: gründlich"',
        ">\n  Prüft den Code:\n\n  gründlich",
        "Prüft den Code:\n  gründlich",
        '\tPrüft den Code: gründlich\n\n<example>\nContext: A change\nuser: "Look" [at it\n</example>',
    ],
)
@pytest.mark.parametrize("line_end", ["\n", "\r\n"])
def test_front_matter_that_is_not_yaml_as_a_whole(tmp_path, description, line_end):
    text = f"\ufeff---\nname: check\n# note\ndescription: {description}\nmodel: opus\ntools: Read\n---\n\nBody\n"
    kind = kind_in(tmp_path, text.replace("\n", line_end))
    assert (kind.name, kind.description, kind.prompt) == ("check", "Prüft den Code: gründlich", "Body")
    assert (kind.model, kind.tools) == ("opus", ("read",))


@pytest.mark.parametrize("front", ["maxTurns: 0", "maxTurns: many", "tools:\n  write: false", "tools: [[a]]"])
def test_a_limit_that_cannot_be_read_is_not_taken_for_none(tmp_path, front):
    with pytest.raises(Unusable, match="must be a"):
        kind_in(tmp_path, f"---\n{front}\n---\n")


@pytest.mark.parametrize(
    ("named", "chosen"),
    [
        ("inherit", "a/sonnet-4"),
        ("gpt", "a/sonnet-4"),
        ("b/gpt", "b/gpt"),
        ("3-5-haiku-20241022", "a/3-5-haiku-20241022"),
        ("haiku", "a/haiku-4-5"),
        ("sonnet", "a/sonnet-4"),
        ("opus", "a/sonnet-4"),
    ],
)
def test_only_a_whole_name_chooses_another_provider(named, chosen):
    keys = "a/sonnet-4 a/sonnet-5 a/3-5-haiku-20241022 a/haiku-4-5 b/gpt b/opus"
    models = [Model(*reversed(key.split("/"))) for key in keys.split()]
    assert AgentKind("", "", model=named).model_among(models, models[0]).key == chosen


def test_any_front_matter_gives_a_definition_or_a_reason(tmp_path):
    words = [
        "name: ",
        "tools: ",
        "description: ",
        "maxTurns: ",
        "\n",
        "  ",
        "- ",
        "[",
        '"',
        "\\ud800",
        "&a ",
        "*a",
        "!!",
    ]

    @given(st.lists(st.sampled_from(words) | st.text(max_size=3), max_size=12))
    def check(pieces):
        document = read_markdown(write(tmp_path / "a.md", f"---\n{''.join(pieces)}\n---\nbody"), reader := Reader())
        try:
            kind = document and kind_from(document, is_trusted=False)
        except Unusable:
            return
        assert reader.problems or "\n" not in (kind.name + kind.description).encode().decode()

    check()


@given(
    st.lists(
        st.sampled_from(["a@b.c", "`@no`", "``a ` @no``", "\n```\n@no\n```\n", "\n~~~~\n~~~\n@no\n~~~~\n", "@yes"])
    )
)
def test_only_a_mention_outside_code_is_an_import(pieces):
    assert list(mentions(" ".join(pieces))) == ["yes"] * pieces.count("@yes")


@pytest.mark.parametrize("piece", ["`", "`` ` ", "` ", "@", " ", "(@"])
def test_a_long_line_is_read_in_one_pass(piece):
    assert "a" in list(mentions(f"@a {piece * 300_000}"))


@pytest.mark.posix
def test_a_link_in_a_circle_is_followed_once(tmp_path):
    file = write(tmp_path / "a" / "b.md", "")
    (tmp_path / "a" / "again").symlink_to(tmp_path)
    assert list(markdown_files([tmp_path], Reader(tmp_path))) == [(tmp_path, file)]
