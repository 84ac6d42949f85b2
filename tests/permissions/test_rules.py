"""Storing rules in permissions.json."""

import json
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from bridge.errors import BridgeError
from bridge.permissions.rules import Rules
from bridge.permissions.ruling import Rule

FORMATS = Path(__file__).parents[2] / "spec" / "formats"
MAKE = Rule("prefix", "make test", True)
STORED = {"reach": "prefix", "value": "make test", "allow": True}


@pytest.fixture
def file(tmp_path):
    return tmp_path / "permissions.json"


def test_the_published_formats_open(file):
    shutil.copy(FORMATS / "permissions-1.json", file)
    rules = Rules(file, "/src/app")
    assert rules.all() == [
        Rule("prefix", "cargo test", True),
        Rule("command", "rm -rf target", False),
        Rule("extensions", "", True),
    ]
    shutil.copy(FORMATS / "permissions-1-everywhere.json", file)
    assert rules.all() == [
        Rule("prefix", "git commit", True, outside_sandbox=True),
        Rule("prefix", "git push", False, everywhere=True),
    ]


def test_each_rule_lasts_as_long_as_it_says(tmp_path):
    file = tmp_path / "acp" / "permissions.json"
    session, everywhere = Rule("edits", "", True), Rule("prefix", "git push", False, everywhere=True)
    rules = Rules(file, "/a")
    rules.add([session])
    assert not file.parent.exists()
    rules.add([MAKE, everywhere, MAKE])
    assert rules.all() == [MAKE, everywhere, session]
    assert (Rules(file, "/a").all(), Rules(file, "/b").all()) == ([MAKE, everywhere], [everywhere])
    Rules(file, "/b").remove([everywhere, MAKE])
    rules.remove([session])
    assert rules.all() == [MAKE]


def test_two_bridges_that_answer_at_once_lose_nothing(file):
    code = """
import pathlib, sys
from bridge.permissions.rules import Rule, Rules
rules = Rules(pathlib.Path(sys.argv[1]), "/a")
print(flush=True), input()
for number in range(20):
    rules.add([Rule("command", f"{sys.argv[2]} {number}", True)])
"""
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    bridges = [subprocess.Popen([sys.executable, "-c", code, file, name], **pipes) for name in "ab"]
    for bridge in bridges:
        bridge.stdout.readline()
    for bridge in bridges:
        bridge.stdin.write(b"\n")
        bridge.stdin.flush()
    for bridge in bridges:
        bridge.communicate()
    assert len(Rules(file, "/a").all()) == 40


def test_what_cannot_be_read_costs_only_itself_and_is_kept(file):
    odd = [{"reach": "future", "value": "x", "allow": True}, 7, {"reach": "edits", "value": "", "allow": True}]
    document = {"version": 1, "note": "mine", "projects": {"/a": [*odd, STORED | {"by": "me"}], "/b": "?"}}
    file.write_text(json.dumps(document))
    rules, added = Rules(file, "/a"), Rule("command", "x", False)
    assert rules.all() == [MAKE]
    assert "cannot be read, and so does not hold: {'reach': 'future'" in rules.problem
    rules.add([added])
    rules.remove([added])
    assert json.loads(file.read_text()) == document


def test_a_file_edited_by_hand_opens(file):
    file.write_bytes(
        f'\ufeff// mine\r\n{{"version": 1, "projects": {{"/项目": [{json.dumps(STORED)},]}}}}\r\n'.encode()
    )
    assert Rules(file, "/项目").all() == [MAKE]


@pytest.mark.parametrize("value", [" make  test ", "make\u00a0test", "make test …"])
def test_a_prefix_typed_by_hand_is_understood(file, value):
    file.write_text(json.dumps({"version": 1, "projects": {"/a": [STORED | {"value": value}]}}))
    assert Rules(file, "/a").all() == [MAKE]


def test_a_later_version_allows_nothing_and_is_never_replaced(file):
    text = json.dumps({"version": 2, "projects": {"/a": [STORED]}})
    file.write_text(text)
    rules = Rules(file, "/a")
    assert rules.all() == []
    with pytest.raises(BridgeError, match=r"later version.*this session only"):
        rules.add([MAKE])
    assert rules.all() == [MAKE]
    rules.remove([MAKE])
    assert (rules.all(), file.read_text()) == ([], text)


@pytest.mark.parametrize(
    ("data", "remedy"),
    [
        (b"", "Correct its JSON"),
        (b'{"version": 1,\n"proj', "Correct its JSON: line 2"),
        ("{}".encode("utf-16"), "Save it as UTF-8"),
        (b"[]", "It must be an object"),
        (b'{"version": 1, "projects": []}', "It must be an object"),
    ],
)
def test_a_damaged_file_is_reported_and_set_aside(file, data, remedy):
    file.write_bytes(data)
    rules = Rules(file, "/a")
    assert rules.all() == []
    assert remedy in rules.problem
    rules.add([MAKE])
    assert (rules.all(), rules.problem) == ([MAKE], "")
    assert Rules(file, "/a").all() == [MAKE]
    assert [kept.read_bytes() for kept in file.parent.glob("*.unreadable-*")] == [data]


def test_the_file_is_read_again_only_when_it_has_changed(file, monkeypatch):
    rules = Rules(file, "/a")
    rules.add([MAKE])
    assert rules.all() == [MAKE]
    with monkeypatch.context() as patch:
        patch.delattr(Path, "read_bytes")
        assert rules.all() == [MAKE]
    file.unlink()
    assert rules.all() == []
