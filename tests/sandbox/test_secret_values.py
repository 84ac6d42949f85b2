"""Finding the values of a secret file, and taking tokens out of settings."""

import subprocess

import anyio
import pytest
from hypothesis import given
from hypothesis import strategies as st

from bridge.sandbox.settings import Prefix
from bridge.tools.tool import ToolOutput
from bridge.worksite.masks import Masks, values_in
from bridge.workspace import tokens
from bridge.workspace.git import Git
from tests.support.home import write

VALUES = st.from_regex(r"[A-Za-z0-9][A-Za-z0-9+_é-]{11,40}={0,2}", fullmatch=True)
FORMS = (
    "A={}",
    "\ufeffexport A = {} # why\r\n",
    'A="{}"',
    "A='{}'",
    "A=`{}`",
    "# A={}",
    "a:\n  - b: {}",
    '{{"a": 1, "b": "{}"}}',
    "URL=postgres://me:{}@db/app",
    "//npm.example.test/:_authToken={}",
    "machine a login b password {}",
    "db:5432:app:me:{}",
    "-----BEGIN PRIVATE KEY-----\n{}\n-----END PRIVATE KEY-----",
    'KEY="-----BEGIN PRIVATE KEY-----\\n{}\\n-----END PRIVATE KEY-----"',
    "define('DB_PASSWORD', '{}');",
)


@given(VALUES, st.sampled_from(FORMS), st.sampled_from(["", "B=short\n", "[part]\n\n"]))
def test_a_value_is_found_in_any_form(value, form, before):
    assert value in values_in(before + form.format(value))


@given(st.text("a=:\"'\\ #\n/@", max_size=80))
def test_no_short_value_is_masked(text):
    assert all(len(value) >= 12 for value in values_in(text))


def test_names_are_not_masked_and_escapes_are_undone():
    assert values_in('A_VERY_LONG_NAME=1\n{"another_long_name": 2}') == set()
    assert 'with a " in it' in values_in(r'A="with a \" in it"')


def test_a_value_that_is_committed_elsewhere_is_not_masked(place):
    write(place.project / "README", "Open http://localhost:3000")
    place.commit_all()
    secret = write(place.project / ".env", "URL=http://localhost:3000\nKEY=correct-horse-battery")
    masks = Masks(Git(place.env, [str(place.project)]), str(place.project), lambda: [str(secret)])
    output = anyio.run(masks.masked, ToolOutput(["http://localhost:3000 correct-horse-battery"]))
    assert output.text == "http://localhost:3000 [masked value from .env]"


@pytest.mark.parametrize(
    ("clean", "text"),
    [
        (tokens.gradle_without_tokens, "org.gradle.java.home=kept\nnexus=hush\norg.gradle.project.password=hush\n"),
        (tokens.maven_without_tokens, "<servers><server><a>hush</a></server></servers><url>https://me:hush@kept</url>"),
        (tokens.maven_without_tokens, "<!-- hush --><id>kept</id><gpg.passphrase><![CDATA[hush]]></gpg.passphrase>"),
    ],
)
def test_settings_lose_only_their_tokens(clean, text):
    assert "kept" in clean(text)
    assert "hush" not in clean(text)


@given(st.sampled_from(["hush", "'a hush'", '"a\\"\nhush"', "$(echo hush)", "`echo hush`", "a\\ hush"]), st.booleans())
def test_a_script_without_its_tokens_still_runs(value, exported):
    script = f"if true; then {'export ' * exported}API_TOKEN={value}; fi; A=kept; echo $A $API_TOKEN"
    assert subprocess.check_output(["bash", "-c", tokens.script_without_tokens(script)]) == b"kept\n"


def test_a_prefix_is_followed_only_through_the_users_own_files(tmp_path):
    write(tmp_path / "first", f". ~/first\n# . ~/old\nD={tmp_path}\nsource $D/.env; . ~/planted")
    write(tmp_path / ".env", "A=hush")
    write(tmp_path / "planted", ". ~/diary")
    prefix = Prefix(". ~/first", {"HOME": str(tmp_path)}, lambda path: not path.endswith("planted"))
    assert list(prefix.files) == [str(tmp_path / "first"), str(tmp_path / ".env")]
    assert (prefix.files[str(tmp_path / ".env")]("A=hush"), prefix.hidden_variables) == ("", ["A"])
