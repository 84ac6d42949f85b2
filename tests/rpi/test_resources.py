import pytest

from bridge.rpi.resources import read_resource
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
    ],
    ids=range(5),
)
def test_a_file_that_cannot_be_used_says_why(tmp_path, saved, words):
    assert words in read_resource(write(tmp_path / "a.md", saved), "a").problem
