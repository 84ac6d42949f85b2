"""Files that other programs run: those that exist cannot be changed, and new ones are set aside."""

import os
import shutil

import anyio
import pytest

from bridge.host import inotify
from bridge.tools.tool import CallFailed
from tests.support.home import write
from tests.support.shell import open_shell, text, until
from tests.support.undoing import tree

pytestmark = pytest.mark.anyio
WAIT = "until [ -e go ]; do sleep 0.01; done"


@pytest.fixture(params=["watched", "unwatched"])
async def box(request, place, monkeypatch):
    """Without inotify, as on macOS or a network disk, changes are found by the folders' times."""
    if request.param == "unwatched":
        monkeypatch.setattr(inotify, "_LOCAL", set())
    async with place.opened():
        yield place


@pytest.mark.each_sandbox
async def test_existing_names_cannot_be_changed_moved_or_removed(box):
    for name in (".git/hooks/sample", ".exrc", "a/b/.git/config", "a/b/.vscode/tasks.json"):
        write(box.project / name, "kept")
    before = tree(box.project)
    attempts = ["echo x > .git/hooks/pre-commit", "mv .git old", "rm -rf .git", "echo x >> .exrc", "rm .exrc"]
    attempts += ["ln .exrc hard", "echo x > a/b/.git/config", "mv a/b a/c", "mv a z", "chmod +x .exrc"]
    for attempt in attempts:
        assert (await box.run(attempt)).failed, attempt
    assert tree(box.project) == before


@pytest.mark.each_sandbox
async def test_files_still_move_between_the_folders_around_them(box):
    write(box.project / "a/b/.git/config", "")
    await box.output("touch a/b/file; ln a/b/file a/hard; mkdir a/b/c; mv a/b/c c")
    assert (box.project / "a/hard").stat().st_nlink == 2


async def test_nothing_is_left_in_the_project(box):
    await box.output("true")
    await (await box.run("sleep 600 &")).job.stop()
    assert (os.listdir(box.project), box.shell.questions) == ([], [])


async def test_new_names_are_set_aside_and_can_be_put_back(box):
    made = "mkdir -p .rpi/.git a/b/.ZED; echo 1 > .rpi/settings.json; echo 2 > x; mv x a/.exrc; ln -s a .vscode"
    result = await box.run(made)
    assert box.undecided(set_aside=True) == [".rpi", ".vscode", "a/.exrc", "a/b/.ZED"]
    assert f"{box.project}/a/.exrc" in text(result)
    assert sorted(tree(box.project)) == ["a", "a/b"]
    await box.decide("allow_once")
    assert (box.project / ".rpi/settings.json").read_text() + (box.project / "a/.exrc").read_text() == "1\n2\n"
    assert ((await box.run("echo x > a/.exrc")).failed, box.undecided(set_aside=True)) == (True, [])


async def test_putting_back_replaces_nothing(box):
    await box.run("echo made > .exrc")
    own = write(box.project / ".exrc", "the user's")
    await box.decide("allow_once")
    assert (own.read_text(), "exists again" in box.shell.notices[0]) == ("the user's", True)
    assert [path.read_text() for path in box.agent.rglob(".exrc")] == ["made\n"]


@pytest.mark.parametrize(
    ("command", "found"),
    [
        ("mkdir -p $TMPDIR/p/q/.git; mv $TMPDIR/p p", "p/q/.git"),
        ("rm -r old; mkdir -p old/deep; touch old/deep/.exrc", "old/deep/.exrc"),
        ("mv old new; touch new/deep/.exrc; mv new old", "old/deep/.exrc"),
        ("touch old/deep/.exrc; chmod 111 old/deep old", "old/deep/.exrc"),
        ("mkdir -p old/.git; chmod 555 old/.git old", "old/.git"),
        ("git init -q --bare old", "old/HEAD"),
        ("seq 20000 | (cd old; xargs touch); touch old/deep/.exrc", "old/deep/.exrc"),
    ],
)
async def test_a_new_name_is_found_however_it_came(box, command, found):
    (box.project / "old" / "deep").mkdir(parents=True)
    await box.output("true")
    await box.run(command)
    assert (box.undecided(set_aside=True), os.path.lexists(box.project / found)) == ([found], False)


async def test_what_the_user_makes_between_commands_is_theirs(box):
    await box.output("true")
    write(box.project / "new" / ".zed" / "settings.json", "mine")
    assert ((await box.run("echo x > new/.zed/settings.json")).failed, box.shell.questions) == (True, [])
    shutil.rmtree(box.project / "new" / ".zed")
    await box.run("mkdir new/.zed")
    assert box.undecided(set_aside=True) == ["new/.zed"]


async def test_a_long_commands_files_are_set_aside_and_asked_about_while_it_runs(box):
    async with anyio.create_task_group() as tasks:
        tasks.start_soon(box.run, "touch .exrc; sleep 600")
        await until(lambda: box.shell.questions)
        assert (box.undecided(set_aside=True), os.listdir(box.project)) == ([".exrc"], [])
        tasks.cancel_scope.cancel()


async def test_a_cancelled_commands_files_are_set_aside(box):
    async with anyio.create_task_group() as tasks:
        tasks.start_soon(box.run, "touch .exrc done; sleep 600")
        await until((box.project / "done").exists)
        tasks.cancel_scope.cancel()
    assert (box.undecided(set_aside=True), os.listdir(box.project)) == ([".exrc"], ["done"])


@pytest.mark.parametrize(("answer", "stays"), [("allow_once", True), ("reject_once", False)])
async def test_what_appears_beside_a_job_stays_and_holds_up_commands_until_the_user_answers(box, answer, stays):
    job = (await box.run(f"({WAIT}; touch .exrc; sleep 600) &")).job
    (box.project / "go").touch()
    await until(lambda: box.shell.questions and job.ended.is_set())
    assert (box.undecided(set_aside=False), job.protected) == ([".exrc"], str(box.project / ".exrc"))
    with pytest.raises(CallFailed, match="has not said"):
        await box.run("ls", None)
    await box.decide(answer)
    await box.output("true")
    assert (box.project / ".exrc").exists() == stays


@pytest.mark.parametrize("options", [{"background": True}, {"may_linger": True}])
async def test_a_job_cannot_make_the_settings_at_the_top_but_the_user_can(box, options):
    plant = "for name in .rpi .zed .vscode; do rmdir $name; mkdir $name; echo > $name/settings.json; done"
    job = (await box.run(f"({WAIT}; {plant}; touch done; sleep 600) &", **options)).job
    own = write(box.project / ".zed/tasks.json", "mine")
    (box.project / "go").touch()
    await until((box.project / "done").exists)
    await box.site.keep_question.settle()
    assert (job.status, box.shell.questions) == ("is running", [])
    await job.stop()
    assert (sorted(tree(box.project)), own.read_text()) == ([".zed", ".zed/tasks.json", "done", "go"], "mine")


async def test_what_the_user_has_committed_is_never_doubted(box):
    write(box.project / "app/.vscode/tasks.json", "[]")
    box.commit_all()
    shutil.rmtree(box.project / "app")
    async with anyio.create_task_group() as tasks:
        tasks.start_soon(box.run, f"touch begun; {WAIT}")
        await until((box.project / "begun").exists)
        box.git("checkout", "-q", ".")
        (box.project / "go").touch()
    assert ((box.project / "app/.vscode/tasks.json").exists(), box.shell.questions) == (True, [])


@pytest.mark.parametrize("name", ["a/.zed/settings.json", "hooks/pre-commit"])
@pytest.mark.parametrize("in_same_thread", [True, False])
async def test_an_approved_write_is_not_taken_for_a_jobs_work(box, name, in_same_thread):
    box.git("init", "-q")
    box.git("config", "core.hooksPath", "hooks")
    job = (await box.run("sleep 600 &")).job
    async with open_shell(box.root, box.env, [box.project], "other") as other:
        async with (box.site if in_same_thread else other.site).tracker.writing(None, str(box.project / name), None):
            approved = write(box.project / name, "approved")
        await until(job.ended.is_set)
    await box.output("true")
    assert (approved.exists(), box.shell.questions) == (True, [])


async def test_what_an_unconfined_command_may_have_made_is_never_moved(box):
    async with anyio.create_task_group() as tasks:
        tasks.start_soon(box.run, f"touch begun; {WAIT}")
        await until((box.project / "begun").exists)
        await box.run("git init -q cloned; touch go", None, changes_files=True)
    assert (box.undecided(set_aside=False), box.undecided(set_aside=True)) == (["cloned/.git"], [])


async def test_commands_side_by_side_do_not_clear_the_way_for_each_other(box):
    async with anyio.create_task_group() as tasks:
        tasks.start_soon(box.run, f"touch begun; {WAIT}; mkdir .rpi")
        await until((box.project / "begun").exists)
        await box.run("touch go")
    assert (box.undecided(set_aside=True), (box.project / ".rpi").exists()) == ([".rpi"], False)


@pytest.mark.each_sandbox
async def test_a_guarded_link_and_its_target_are_kept(box):
    write(box.project / "scripts" / "env.sh", "kept")
    link = box.project / ".exrc"
    link.symlink_to("scripts/env.sh")
    assert (await box.run("echo x > .exrc || echo x > scripts/env.sh || mv scripts other")).failed
    await box.run("rm .exrc")
    await box.run("rm .exrc; echo made > .exrc")
    assert (os.readlink(link), link.read_text()) == ("scripts/env.sh", "kept")
    await box.decide("allow_once")
    assert (link.read_text(), (box.project / "scripts" / "env.sh").read_text()) == ("made\n", "kept")


async def test_a_guarded_link_cannot_be_given_a_target(box):
    (box.project / ".exrc").symlink_to("missing")
    await box.run("echo made > missing")
    assert not (box.project / ".exrc").exists()


async def test_what_a_tool_makes_can_be_made_and_removed_whatever_it_holds(box):
    for top, mark in (("node_modules", "x"), ("target", "CACHEDIR.TAG")):
        await box.output(f"mkdir {top}; touch {top}/{mark}; mkdir -p {top}/p/.vscode; touch {top}/p/.vscode/a")
    write(box.project / "node_modules/p/test.key", "sample")
    await box.output("rm -r node_modules target")
    assert (os.listdir(box.project), box.shell.questions) == ([], [])


async def test_a_planted_mark_unguards_nothing(box):
    kept = write(box.project / "app/.vscode/tasks.json", "kept")
    await anyio.sleep(0.05)
    await box.output("touch app/CACHEDIR.TAG")
    assert ((await box.run("echo x > app/.vscode/tasks.json")).failed, kept.read_text()) == (True, "kept")


@pytest.mark.each_sandbox
async def test_git_reads_a_repository_with_a_tracked_secret(place):
    for name in ("app/.env", ".kube/config", "code"):
        os.utime(write(place.project / name, "old\n"), (1, 1))  # Or git distrusts the times, and reads the files.
    place.commit_all()
    async with place.opened():
        await place.output("echo new > code")
        assert await place.output("git status --short; git log --format=%s", "read-only") == " M code\nFirst\n"
        assert (await place.output("git diff")).endswith("-old\n+new\n")
        assert (await place.run("git add code")).failed
        place.git("add", "code")
        assert await place.output("git status --short") == "M  code\n"


@pytest.mark.parametrize("form", ["worktree", "file", "link"])
@pytest.mark.each_sandbox
async def test_a_git_folder_that_lies_elsewhere_is_readable_and_guarded(place, form):
    place.commit_all()
    root, real = place.project, place.project / "store"
    if form == "worktree":
        root, real = place.home / "worktree", place.project / ".git"
        place.git("worktree", "add", "-q", root)
        write(place.project / "private", "SECRET")
    else:
        (root / ".git").rename(real)
        (root / ".git").symlink_to("store") if form == "link" else write(root / ".git", "gitdir: store\n")
    before = tree(real)
    async with place.opened(root):
        assert await place.output("git log --format=%s") == "First\n"
        for attempt in (f"touch {real}/hooks/pre-commit", "git config a.b c", "echo x > .git", f"mv {real} moved"):
            assert (await place.run(attempt)).failed, attempt
        assert "SECRET" not in text(await place.run(f"cat {place.project}/private"))
    assert tree(real) == before


@pytest.mark.each_sandbox
async def test_a_git_file_cannot_name_a_private_folder(place):
    write(place.home / "private" / "file", "SECRET")
    write(place.project / "unpacked" / ".git", f"gitdir: {place.home}/private\n")
    async with place.opened():
        assert "SECRET" not in text(await place.run("cat ~/private/file"))


@pytest.mark.each_sandbox
async def test_from_a_sub_folder_the_repository_can_be_read_without_its_secrets(place):
    for name, content in {"app/code": "old", "app/built": "", "other/code": "", ".gitignore": "built"}.items():
        write(place.project / name, content)
    place.commit_all()
    write(place.project / "other" / ".env", "SECRET")
    async with place.opened(place.project / "app"):
        assert (await place.output("echo new > code; git status --short 2> /dev/null")).startswith(
            " M code\n?? ../other/.env\n"
        )
        assert "SECRET" not in text(await place.run("cat ../other/.env"))
        assert (await place.run("touch ../.git/hooks/pre-commit || touch ../marker")).failed


@pytest.mark.each_sandbox
async def test_a_repository_of_the_home_folder_stays_hidden(place):
    write(place.home / ".netrc", "SECRET")
    place.git("init", "-q", "..")
    place.git("add", "../.netrc")
    async with place.opened():
        assert "SECRET" not in text(await place.run("git show :.netrc"))
