"""Lending the user's caches, and emptying a project's."""

import os

from bridge.sandbox import cache_limits
from bridge.sandbox.lending import Lending, Loan
from bridge.sandbox.unpacked_wheels import UnpackedWheels
from tests.support.home import write

LARGE = "x" * 100_000


def test_a_loan_follows_the_users_cache(tmp_path):
    theirs, ours = tmp_path / "theirs", write(tmp_path / "ours/part/own", "").parents[1]
    large = write(theirs / "part/large", LARGE)
    write(theirs / "token", "hush")
    lending = Lending(str(theirs), Loan("part"), str(ours), "", tmp_path / "note", "")
    lending.bring_up_to_date()
    assert lending.is_up_to_date()
    assert (ours / "part/large").readlink() == large
    large.unlink()
    write(theirs / "part/small", "new")
    os.utime(theirs / "part", ns=(1, 1))
    assert not lending.is_up_to_date()
    lending.bring_up_to_date()
    assert sorted(os.listdir(ours / "part")) == ["own", "small"]
    assert not (ours / "token").exists()


def test_lending_follows_no_link_that_a_command_has_left(tmp_path):
    theirs, ours, elsewhere = (tmp_path / name for name in ("theirs", "ours", "elsewhere"))
    write(theirs / "archive-v0/a/tiny-1.dist-info/METADATA", "")
    ours.mkdir()
    elsewhere.mkdir()
    (ours / "archive-v0").symlink_to(elsewhere)
    Lending(str(theirs), Loan(".*"), str(ours), "", tmp_path / "note", "").bring_up_to_date()
    UnpackedWheels(str(theirs), str(ours), "", tmp_path / "notes", "").lend("uv add tiny", [])
    assert not os.listdir(elsewhere)


def test_only_the_wheels_that_a_project_needs_are_lent(tmp_path):
    requires = "Requires-Dist: My.Helper>=1\nRequires-Dist: other; extra == 'all'\n"
    for name, text in {"app-1.0": requires, "app-2.0": "", "my_helper-1": "Requires-Dist: app", "other-1": ""}.items():
        write(tmp_path / f"theirs/archive-v0/{name}/{name}.dist-info/METADATA", text)
    (ours := tmp_path / "ours").mkdir()
    manifest = write(tmp_path / "requirements.txt", "App==1.0")
    UnpackedWheels(str(tmp_path / "theirs"), str(ours), "", tmp_path / "notes", "").lend("uv sync", [str(manifest)])
    assert sorted(os.listdir(ours / "archive-v0")) == ["app-1.0", "my_helper-1"]


def test_caches_are_emptied_when_too_large_or_long_unused_but_never_while_in_use(tmp_path, monkeypatch):
    monkeypatch.setattr(cache_limits, "MAX_BYTES", len(LARGE) // 2)
    files = {name: write(tmp_path / name / cache_limits.HELD / "go/file", LARGE) for name in ("own", "old", "recent")}
    for name, file in files.items():
        file.parent.chmod(0o555)
        cache_limits.in_use(tmp_path / name).close()
    os.utime(tmp_path / "old/lock", (0, 0))
    with cache_limits.in_use(tmp_path / "own"):
        cache_limits.trim(tmp_path / "own", lambda: False)
    assert [name for name, file in files.items() if file.exists()] == ["own", "recent"]
    os.utime(tmp_path / "own/looked", (0, 0))
    cache_limits.trim(tmp_path / "own", lambda: False)
    assert list(tmp_path.rglob("file")) == [files["recent"]]
