"""The parts that need no sandbox program."""

import os
import shutil
import subprocess
import tempfile
from contextlib import closing, suppress
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from bridge.host.inotify import FolderWatch
from bridge.sandbox.environment import confined_environment
from bridge.sandbox.git_index import assume_unchanged
from bridge.workspace.survey import Survey
from tests.support.home import write

SECRET_NAMES = "ANTHROPIC_API_KEY GH_TOKEN AWS_SECRET_ACCESS_KEY PGPASSWORD MYSQL_PWD DB_PASS SSH_AUTH_SOCK apiKey"
SECRET_NAMES += " SSHPASS DBPASS DBPWD SMTPPASS ROOTPW"
PLAIN_NAMES = "PATH PWD OLDPWD GIT_AUTHOR_NAME TOKENIZERS_PARALLELISM GOPRIVATE KEYTIMEOUT LANG CARGO_HOME BYPASS"


def test_variables_that_look_secret_are_dropped():
    secret = dict.fromkeys(SECRET_NAMES.split(), "x")
    secret |= {"A": "https://me:pw@example.com", "B": "ghp_" + "a" * 36, "C": "Server=db;Password=x"}
    plain = dict.fromkeys(PLAIN_NAMES.split(), "/opt/task-runner-of-a-long-name/bin") | {
        "URL": "http://localhost:1/a@b"
    }
    env = confined_environment(
        secret | plain | {"NPM_CONFIG_CACHE": "/home/me/.npm"}, "/t", {"npm_config_cache": "/c"}, {}
    )
    assert plain.items() <= env.items()
    assert env.keys().isdisjoint([*secret, "NPM_CONFIG_CACHE"])


FOLDERS = st.sampled_from(["a", "b", "a/a", "a/b", "b/a", "a/a/a", "a/.zed", ".git"])
FILES = st.builds("{}/{}".format, FOLDERS | st.just("."), st.sampled_from([".env", ".envrc", "plain"]))
STEPS = st.one_of(
    st.tuples(st.just(os.makedirs), FOLDERS),
    st.tuples(st.just(shutil.rmtree), FOLDERS),
    st.tuples(st.just(os.rename), FOLDERS, FOLDERS),
    st.tuples(st.just(os.rename), FILES, FILES),
    st.tuples(st.just(lambda path: write(path, "")), FILES),
    st.tuples(st.just(os.unlink), FILES),
)


def found_by(survey, root):
    survey.refresh([root], limit=None)
    return sorted(survey.paths("guarded") + survey.paths("secret_file"))


@given(st.lists(st.lists(STEPS, min_size=2, max_size=8), min_size=3, max_size=8))
def test_a_survey_that_is_kept_up_equals_a_fresh_one(rounds):
    kept, fresh = (Survey(lambda path: False, FolderWatch(wanted=wanted)) for wanted in (True, False))
    with tempfile.TemporaryDirectory() as root, closing(kept.watch):
        for steps in rounds:
            for change, *paths in steps:
                with suppress(OSError):
                    change(*(Path(root, path) for path in paths))
            fresh.refresh([], limit=None)
            assert found_by(kept, root) == found_by(fresh, root)


@pytest.mark.parametrize("version", ["3", "4"])
@pytest.mark.parametrize("digest", ["sha1", "sha256"])
def test_an_edited_index_is_sound_and_marks_only_the_named_files(place, digest, version):
    names = [".env", "a/.env", "a/.env.example", "b" * 200, *("c" * length for length in range(1, 9)), "é/.env"]
    for name in names:
        write(place.project / name, "")
    place.git("init", "-q", f"--object-format={digest}")
    place.git("add", "--intent-to-add", ".env")  # This entry has more flags.
    place.git("add", *names[1:])
    place.git("update-index", "--index-version", version)
    index = place.project / ".git" / "index"
    index.write_bytes(assume_unchanged(index.read_bytes(), lambda path, _: path.endswith(b"/.env")))
    place.git("fsck")
    listed = subprocess.check_output(["git", "ls-files", "-vz"], cwd=place.project, env=place.env).decode()
    assert listed.split("\0")[:-1] == [f"{'h' if name.endswith('/.env') else 'H'} {name}" for name in names]


@given(st.integers(2, 4), st.integers(0, 255), st.binary(max_size=300))
def test_a_damaged_index_does_no_harm(version, count, rest):
    index = b"DIRC" + bytes([0, 0, 0, version, 0, 0, 0, count]) + rest
    assert len(assume_unchanged(index, lambda path, _: True)) == len(index)
