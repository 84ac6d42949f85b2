"""What an undo and a redo bring back, what they doubt, and what they leave alone."""

import os

import pytest

from bridge.checkpoints import recording
from bridge.errors import BridgeError
from tests.checkpoints.support import names
from tests.support.undoing import tree

START = r"""
mkdir -p src/deep empty; printf 'one\r\ntwo' > a; printf '\0\377' > src/bin; echo x > src/deep/x; ln -s a link
chmod 640 a; chmod 4755 src/bin; chmod 2750 src/deep; echo KEY=1 > .env; echo .env > .gitignore
echo '* text eol=lf ident filter=none' > .gitattributes
"""
GIT = "git -c user.name=n -c user.email=n@example.com -c init.defaultBranch=main"


@pytest.mark.parametrize(
    "script",
    [
        "echo new > a",
        "rm -r src empty .env link",
        "chmod 600 a; chmod 700 src; chmod 755 src/bin",
        "mkdir -p new/deeper; echo y > new/deeper/y",
        "rm a; mkdir a; echo z > a/z",
        "rm -r src; echo file > src",
        "mv src moved; ln -s moved src",
        "rm link; echo text > link; rm a; ln -s nowhere a",
        "mkdir locked; echo x > locked/x; chmod 555 locked",
        r"""for n in ':(top)x' '-rf' '*' 'a ' '語' "$(printf 'a\nb')"; do mkdir ./"$n"; echo 1 > ./"$n/$n"; done""",
    ],
)
@pytest.mark.posix
def test_undo_and_redo_are_exact_across_restarts(agent, script):
    agent.shell(START)
    before = tree(agent.project)
    agent.do(script)
    after = tree(agent.project)
    agent.restart()
    plan = agent.undo()
    assert (tree(agent.project), plan.doubts, plan.cannot) == (before, [], [])
    agent.restart()
    assert agent.redo().doubts == []
    assert tree(agent.project) == after
    assert agent.moves == ["before-1", "leaf"]


@pytest.mark.linux  # Other systems refuse such a name.
def test_a_name_that_is_not_utf8(agent):
    agent.shell(r"""mkdir "$(printf '\377')"; echo 1 > "$(printf '\377/\376')" """)
    before = tree(agent.project)
    assert agent.do("rm -r ./*").files[0].path.endswith(r"\udcff/\udcfe")
    agent.restart()
    agent.undo()
    assert tree(agent.project) == before


def test_rewinding_takes_back_only_the_agents_changes(agent):
    agent.do("echo 1 > one")
    agent.do("mkdir made; echo 2 > made/two")
    agent.shell("echo mine > made/mine; echo mine > top")
    agent.do("echo 3 > three")
    assert [(turn.number, turn.title, turn.entry_id, turn.files) for turn in agent.ask("turns")] == [
        (n, f"Prompt {n}", f"prompt-{n}", 1) for n in (1, 2, 3)
    ]
    plan = agent.undo(2)
    assert (plan.titles, plan.navigate_to, plan.doubts) == (["Prompt 2", "Prompt 3"], "before-2", [])
    assert (names(plan.removes), names(plan.cannot)) == (["three", "two"], ["made"])
    assert sorted(tree(agent.project)) == ["made", os.path.join("made", "mine"), "one", "top"]


def test_a_later_change_is_a_doubt_and_redo_brings_it_back(agent):
    agent.do("echo agent > a; echo agent > b")
    agent.shell("echo user > a")
    assert names(agent.undo().doubts) == ["a"]
    assert tree(agent.project) == {}
    agent.redo()
    assert (agent.project / "a").read_text() == "user\n"


def test_a_change_between_two_of_the_agents_is_a_doubt(agent):
    agent.do("echo agent > a")
    agent.shell("echo user >> a")
    agent.do("echo more >> a")
    assert agent.ask("plan_undo").doubts == []
    assert names(agent.ask("plan_undo", 1).doubts) == ["a"]


def test_a_doubted_file_can_be_left(agent):
    agent.do("echo agent > a; echo agent > b")
    agent.shell("echo user > a")
    plan = agent.ask("plan_undo")
    agent.apply(plan, leave=[doubt.path for doubt in plan.doubts])
    assert list(tree(agent.project)) == ["a"]


def test_a_file_saved_while_the_user_was_being_asked_stays(agent):
    agent.shell("echo old > a")
    agent.do("echo agent > a; echo agent > b")
    plan = agent.ask("plan_undo")
    agent.shell("echo user > a; echo user > b")
    assert names(agent.apply(plan).failed) == ["a", "b"]
    assert [value[2] for value in tree(agent.project).values()] == [b"user\n"] * 2


@pytest.mark.parametrize("planned_first", [False, True])
@pytest.mark.posix
def test_nothing_is_written_through_a_link(agent, tmp_path, planned_first):
    agent.shell("mkdir src ../outside; echo old > src/a")
    agent.do("rm src/a")
    plan = agent.ask("plan_undo")
    agent.shell("rmdir src; ln -s ../outside src")
    if not planned_first:
        plan = agent.ask("plan_undo")
    assert names([*plan.cannot, *agent.apply(plan).failed]) == ["a"]
    assert tree(tmp_path / "outside") == {}


def test_a_long_command_is_sure_of_no_file_even_if_it_names_it(agent, monkeypatch):
    monkeypatch.setattr(recording, "BRIEF_S", 0)
    with agent.turn(), agent.during("command", "python3 app.py"):
        agent.shell("mkdir lib; echo 1 > app.py; echo 2 > lib/app.py; echo 3 > other")
    assert names(agent.ask("plan_undo").doubts) == ["app.py", "app.py", "other"]


def test_a_jobs_changes_count_within_turns_with_a_doubt(agent):
    with agent.turn():
        job = agent.during("job", "watch")
        job.__enter__()
        agent.shell("echo 1 > first")
        agent.write("written", b"sure")
    agent.shell("echo 2 > between")
    with agent.turn():
        agent.shell("echo 3 > second")
        job.__exit__(None, None, None)
        agent.shell("echo 4 > afterwards")
    assert names(agent.undo(1).doubts) == ["first", "second"]
    assert sorted(tree(agent.project)) == ["afterwards", "between"]


def test_another_thread_at_work_is_a_doubt_but_an_idle_one_is_not(agent, open_thread):
    other = open_thread("other")
    with agent.turn(), agent.during("command", "make"), other.turn():
        other.write("written", b"1")
        other.run("echo 1 > echoed")
        with other.during("job", "watch"):
            agent.shell("echo 1 > anybodys")
            agent.run("true")
    assert [(names([each]), "thread" in each.reason) for each in agent.ask("plan_undo").doubts] == [
        (["anybodys"], True)
    ]
    assert names(agent.diff().files) == ["anybodys"]
    with other.turn():
        other.run("echo 2 > theirs")
        agent.do("echo 1 > ours")
    plan = agent.ask("plan_undo")
    assert (names(plan.paths), plan.doubts) == (["ours"], [])


def test_calls_side_by_side_each_show_their_own_files(agent):
    agent.shell("echo 0 > c")
    before = tree(agent.project)
    with agent.turn(), agent.during("command", "make a") as one, agent.during("command", "make b") as two:
        agent.shell("echo 1 > a; echo 2 > b")
        agent.write("c", b"3")
        agent.write("c", b"4")
    assert (names(one.changes), names(two.changes)) == (["a"], ["b"])
    assert agent.undo().doubts == []
    assert tree(agent.project) == before


@pytest.mark.not_on_wine("it needs real git")
def test_nested_repositories_and_worktrees_are_covered(agent):
    agent.shell(
        f"{GIT} init -q inner; cd inner; echo 1 > a; {GIT} add a; {GIT} commit -qm one; {GIT} worktree add -q ../tree"
    )
    agent.do(f"echo 2 > inner/a; mkdir inner/new; cd tree; echo 2 > a; {GIT} commit -qam two", "unconfined")
    plan = agent.undo()
    assert (names(plan.paths), names(plan.warnings)) == (["a", "a", "new"], [])
    agent.shell("cd tree; git diff --quiet HEAD; test $(git rev-list --count HEAD) = 1")


def test_a_rename_is_undone_after_its_copy_was_pruned(agent):
    agent.shell("echo 1 > a")
    before = tree(agent.project)
    agent.do("mv a b")
    for copy in agent.store.glob("threads/*/objects/*/*"):
        copy.unlink()
    agent.undo()
    assert tree(agent.project) == before


@pytest.mark.parametrize(
    ("users", "left", "stays"),
    [("", ["a"], ["b"]), ("echo mine > a", ["a"], ["b"]), ("mkdir a; touch a/mine", [], ["b"]), ("cp b a", [], [])],
)
def test_a_renamed_file_stays_if_its_old_name_is_not_restored(agent, users, left, stays):
    agent.shell("echo 1 > a; echo 2 > other")
    agent.do("mv a b; mv other renamed")
    agent.shell(users)
    outcome = agent.apply(agent.ask("plan_undo"), leave=[str(agent.project / name) for name in left])
    assert (sorted({*os.listdir(agent.project)} - {"a"}), names(outcome.failed)) == ([*stays, "other"], left + stays)


def test_a_write_is_kept_without_git_ignored_or_outside(open_thread, tmp_path):
    agent = open_thread(PATH="")
    (tmp_path / "outside").write_bytes(b"old")
    (agent.project / "link").symlink_to(tmp_path / "outside")
    before = tree(agent.project)
    with agent.turn():
        agent.write("link", b"new")
        agent.write("node_modules/p/index.js", b"new")
    assert agent.unheld()
    assert "git was not found" in agent.notices[0]
    agent.undo()
    assert (tree(agent.project), (tmp_path / "outside").read_bytes()) == (before, b"old")


def test_a_folder_that_the_user_removed_is_made_again(agent):
    agent.shell("mkdir -p a/b; echo 1 > a/b/c")
    agent.do("rm a/b/c")
    agent.shell("rm -r a")
    assert names(agent.undo().restores) == ["a", "b", "c"]


def test_impossible_requests_change_nothing(agent):
    with pytest.raises(BridgeError, match="no turn to undo"):
        agent.undo()
    agent.do("echo 1 > a")
    with pytest.raises(BridgeError, match="from 1 to 1"):
        agent.undo(0)
    stale = agent.undo()
    agent.do("echo 2 > a")
    with pytest.raises(BridgeError, match="nothing to redo"):
        agent.redo()
    with pytest.raises(BridgeError, match="moved on"):
        agent.apply(stale)
    assert (agent.project / "a").read_text() == "2\n"


def test_an_undo_whose_conversation_did_not_move_can_be_finished(agent):
    async def fail(entry_id):
        raise ConnectionError

    agent.do("echo 1 > a")
    agent.do("echo 2 > a")
    with pytest.raises(ConnectionError):
        agent.ask("apply", agent.ask("plan_undo"), fail, leaf_id="leaf")
    assert agent.undo().resumes
    assert (agent.moves, (agent.project / "a").read_text()) == (["before-2"], "1\n")


def test_the_model_hears_of_each_outside_change_once(agent):
    agent.do("echo 1 > a; echo 1 > b; echo 1 > c")
    assert agent.ask("changed_by_others") == []
    agent.shell("echo 2 > a; rm b; touch c unrelated")
    assert [(os.path.basename(c.path), c.deleted) for c in agent.ask("changed_by_others")] == [
        ("a", False),
        ("b", True),
    ]
    agent.restart()
    assert agent.ask("changed_by_others") == []
    agent.shell("echo 1 > a")
    assert names(agent.ask("changed_by_others")) == ["a"]


@pytest.mark.posix
def test_the_root_itself_comes_back(agent):
    agent.shell("mkdir src; echo 1 > src/a")
    before = tree(agent.project)
    agent.do("cd ..; rm -r project")
    agent.undo()
    assert tree(agent.project) == before


@pytest.mark.parametrize("written", ["agent", "disk"])
def test_unsaved_text_that_a_write_replaced_comes_back(agent, written):
    agent.shell("echo disk > a; echo disk > failed")
    os.utime(agent.project / "a", (1, 1))
    with agent.turn():
        with agent.during("writing", agent.project / "a", b"unsaved"):
            agent.shell(f"echo {written} > a")
        with agent.during("writing", agent.project / "failed", b"unsaved"), agent.during("writing", "/no\0such"):
            pass
    assert names(agent.undo().paths) == ["a"]
    assert (agent.project / "a").read_text() == "unsaved"


def test_a_turn_that_never_reached_the_conversation_does_not_move_it(agent):
    agent.do("echo 1 > a")
    agent.undo()
    agent.ask("begin_turn", "Refused")
    agent.ask("end_turn")
    agent.redo()
    agent.ask("begin_turn", "Not placed")
    agent.run("echo 2 > a")
    agent.ask("end_turn")
    assert agent.undo().titles == ["Not placed"]
    assert agent.moves == ["before-1", "leaf"]


@pytest.mark.parametrize(
    ("text", "pushed"),
    [("git stash && git -C a --no-pager push", True), ("git stash push", False), ("git commit -m 'push it'", False)],
)
def test_pushes_are_noted(agent, text, pushed):
    with agent.turn(), agent.during("unconfined", text):
        pass
    assert agent.undo().pushed == pushed


@pytest.mark.posix
def test_a_file_in_a_read_only_folder_comes_back(agent):
    agent.shell("mkdir locked; echo 1 > locked/a; chmod 555 locked")
    before = tree(agent.project)
    agent.do("echo 2 > locked/a")
    assert names(agent.undo().restores) == ["a", "locked"]
    assert tree(agent.project) == before
