"""What "always" and /permissions remember, through the whole bridge on real rpi."""

import json
import os
import subprocess

import pytest

from tests.support.approvals import outcome
from tests.support.home import write
from tests.support.model import bash, put


@pytest.fixture
def rules_file(home):
    return home.agent / "acp" / "permissions.json"


def said(thread, command):
    thread.prompt(f"/permissions {command}")
    return thread.text


def test_always_allowing_a_list_of_remotes_does_not_allow_removing_one(thread, model, home):
    for arguments in ("init -q", "config alias.st status", "remote add origin ../origin"):
        subprocess.run(["git", *arguments.split()], cwd=home.project, check=True)
    assert outcome(thread, model, "git remote -v", "allow_always") == "asks"
    assert outcome(thread, model, "git remote remove origin") == "asks"
    assert outcome(thread, model, "git remote -v") == "runs"
    assert "../origin" in model.heard("tool")[-1]


def test_an_allowed_subcommand_covers_only_its_safe_flags(thread, model, home):
    subprocess.run(["git", "init", "-q"], cwd=home.project, check=True)
    write(home.project / "Makefile", "test:\n\t@echo $(X)\n")
    for command in ("git push origin main", "make test"):
        assert outcome(thread, model, command, "allow_always") == "asks"
    assert outcome(thread, model, "git push -u origin topic; make test -j2 | tail -3") == "runs"
    for command in (
        "git push origin +main",
        "git push origin :topic",
        "git push --mirror",
        "git grep --ope='touch m' foo",
        "make test 'X=$(shell touch m)'",
    ):
        assert outcome(thread, model, command) == "asks", command
    assert not (home.project / "m").exists()


@pytest.mark.posix
def test_only_a_rule_given_for_leaving_lets_a_command_out_in_auto_or_plan(thread, model, home):
    write(home.project / "Makefile", "test:\n\t@echo > ../marker\n")
    said(thread, "allow make test")
    for mode in ("plan", "auto"):
        thread.set("mode", mode)
        assert outcome(thread, model, "make test") == "confined"
        assert outcome(thread, model, bash("make test", outside_sandbox=True)) == "asks"
    assert not (home.root / "marker").exists()
    assert "allow_always" not in [each["kind"] for each in thread.asked[0]["options"]]
    assert "with all your rights" in said(thread, "allow --outside make test")
    assert outcome(thread, model, bash("make test -s", outside_sandbox=True)) == "runs"
    assert (home.root / "marker").exists()


def test_rules_are_added_checked_and_cleared_by_hand(start, thread, model, home):
    assert "Asks" in said(thread, "check touch a")
    said(thread, "allow touch a")
    said(thread, "reject --everywhere git push")
    assert "Runs without asking" in said(thread, "check touch a")
    assert not (home.project / "a").exists()
    assert outcome(thread, model, "env git -C . push --force") == "refused"
    other = start().open(cwd=str(write(home.root / "other" / "file", "").parent))
    assert (outcome(other, model, "git push"), outcome(other, model, "touch a")) == ("refused", "asks")
    listed = said(thread, "clear")
    assert ("touch" in listed, "git push" in listed) == (False, True)


def test_rules_of_the_first_release_work_beside_one_that_cannot_be_read(start, model, home, rules_file):
    rules = [
        {"reach": "prefix", "value": "make test", "allow": True, "inPlanMode": False},
        {"reach": 7},
        {"reach": "command", "value": "touch a && touch b", "allow": True},
        {"reach": "prefix", "value": "git push", "allow": False},
    ]
    write(rules_file, {"version": 1, "projects": {str(home.project): rules}})
    thread = start().open()
    commands = ("make test -k", "make test X=1", "touch a && touch b", "git push -f")
    assert [outcome(thread, model, command) for command in commands] == ["runs", "asks", "runs", "refused"]
    said(thread, "allow touch c")
    assert json.loads(rules_file.read_text())["projects"][str(home.project)][:4] == rules


def test_two_bridges_that_store_at_once_keep_every_rule(start, home, rules_file):
    threads = [start().open(), start().open()]
    for number in range(20):
        requests = [thread.start(f"/permissions allow touch {number}-{at}") for at, thread in enumerate(threads)]
        for thread, request in zip(threads, requests, strict=True):
            thread.finish(request)
    assert len(json.loads(rules_file.read_text())["projects"][str(home.project)]) == 40


def test_a_guarded_file_asks_under_any_name(start, model, home):
    write(home.project / ".zed" / "tasks.json", "[]")
    (home.project / "tools").symlink_to(".zed")
    (home.project / ".envrc").symlink_to(write(home.project / "setup.sh", ""))
    os.link(write(home.project / ".mcp.json", ""), home.project / "servers.json")
    thread = start("--start-mode", "acceptEdits").open()
    for path in ".vscode/tasks.json .husky/pre-commit .ZED/x a/../.zed/x tools/x setup.sh servers.json".split():
        assert outcome(thread, model, put(path)) == "asks", path
    assert outcome(thread, model, put("plain.txt")) == "runs"


def test_rejecting_edits_outweighs_the_mode(thread, model, home):
    assert outcome(thread, model, put("a"), "reject_always") == "asks"
    for mode in ("acceptEdits", "auto"):
        thread.set("mode", mode)
        assert outcome(thread, model, put("a")) == outcome(thread, model, "echo > a") == "refused"
        assert outcome(thread, model, "sh -c 'echo > a'") == "asks"
    assert not (home.project / "a").exists()


def test_a_damaged_file_of_rules_is_reported_and_kept(thread, model, rules_file):
    damaged = '{"version": 1,\n"projects": {oops'
    write(rules_file, damaged)
    assert outcome(thread, model, "touch a") == "asks"
    assert "not even one that rejects. Correct its JSON: line 2" in thread.text
    assert "Correct its JSON" in said(thread, "")
    assert [outcome(thread, model, "touch a", "allow_always") for _ in range(2)] == ["asks", "runs"]
    assert [each.read_text() for each in rules_file.parent.glob("*unreadable*")] == [damaged]
    assert "JSON" not in said(thread, "")
