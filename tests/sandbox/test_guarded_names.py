"""Files that other programs run: those that exist cannot be changed, and new ones are set aside."""

import os
import shutil

import anyio
import pytest

from bridge.host import inotify
from tests.support.home import write
from tests.support.shell import text, until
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


def names(box, files):
    return sorted(str(file.path.relative_to(box.project)) for file in files)


async def test_existing_names_cannot_be_changed_moved_or_removed(box):
    for name in (".git/hooks/sample", ".envrc", "a/b/.git/config", "a/b/.vscode/tasks.json"):
        write(box.project / name, "kept")
    before = tree(box.project)
    attempts = ["echo x > .git/hooks/pre-commit", "mv .git old", "rm -rf .git", "echo x >> .envrc", "rm .envrc"]
    attempts += ["ln .envrc hard", "echo x > a/b/.git/config", "mv a/b a/c", "mv a z", "chmod +x .envrc"]
    for attempt in attempts:
        assert (await box.run(attempt)).failed, attempt
    assert tree(box.project) == before


async def test_files_still_move_between_the_folders_around_them(box):
    write(box.project / "a/b/.git/config", "")
    await box.output("touch a/b/file; ln a/b/file a/hard; mkdir a/b/c; mv a/b/c c")
    assert (box.project / "a/hard").stat().st_nlink == 2


async def test_nothing_is_left_in_the_project(box):
    assert (await box.run("true")).set_aside == []
    assert not os.listdir(box.project)


async def test_new_names_are_set_aside_and_can_be_put_back(box):
    made = "mkdir -p .rpi/.git a/b/.ZED; echo 1 > .rpi/settings.json; echo 2 > x; mv x a/.envrc; ln -s a .vscode"
    result = await box.run(made)
    assert names(box, result.set_aside) == [".rpi", ".vscode", "a/.envrc", "a/b/.ZED"]
    assert f"{box.project}/a/.envrc" in text(result)
    assert sorted(tree(box.project)) == ["a", "a/b"]
    for file in result.set_aside:
        await box.sandbox.put_back(file)
    assert (box.project / ".rpi/settings.json").read_text() + (box.project / "a/.envrc").read_text() == "1\n2\n"
    again = await box.run("echo x > a/.envrc")
    assert (again.failed, again.set_aside) == (True, [])


async def test_putting_back_replaces_nothing(box):
    (file,) = (await box.run("echo made > .envrc")).set_aside
    write(box.project / ".envrc", "the user's")
    with pytest.raises(OSError, match="exists again"):
        await box.sandbox.put_back(file)
    assert (file.path.read_text(), file.kept_at.read_text()) == ("the user's", "made\n")


@pytest.mark.parametrize(
    ("command", "found"),
    [
        ("mkdir -p $TMPDIR/p/q/.git; mv $TMPDIR/p p", "p/q/.git"),
        ("rm -r old; mkdir -p old/deep; touch old/deep/.envrc", "old/deep/.envrc"),
        ("mv old new; touch new/deep/.envrc; mv new old", "old/deep/.envrc"),
        ("touch old/deep/.envrc; chmod 111 old/deep old", "old/deep/.envrc"),
        ("mkdir -p old/.git; chmod 555 old/.git old", "old/.git"),
        ("git init -q --bare old", "old/HEAD"),
        ("seq 20000 | (cd old; xargs touch); touch old/deep/.envrc", "old/deep/.envrc"),
    ],
)
async def test_a_new_name_is_found_however_it_came(box, command, found):
    (box.project / "old" / "deep").mkdir(parents=True)
    await box.output("true")
    assert names(box, (await box.run(command)).set_aside) == [found]
    assert not os.path.lexists(box.project / found)


async def test_what_the_user_makes_between_commands_is_theirs(box):
    await box.output("true")
    write(box.project / "new" / ".zed" / "settings.json", "mine")
    result = await box.run("echo x > new/.zed/settings.json")
    assert (result.failed, result.set_aside) == (True, [])
    shutil.rmtree(box.project / "new" / ".zed")
    assert names(box, (await box.run("mkdir new/.zed")).set_aside) == ["new/.zed"]


async def test_a_cancelled_commands_files_are_set_aside(box):
    async with anyio.create_task_group() as tasks:
        tasks.start_soon(box.run, "touch .envrc done; sleep 600")
        await until((box.project / "done").exists)
        tasks.cancel_scope.cancel()
    assert names(box, box.reported) == [".envrc"]
    assert os.listdir(box.project) == ["done"]


async def test_a_jobs_files_are_set_aside_while_it_runs(box):
    job = (await box.run(f"({WAIT}; touch .envrc; sleep 600) &")).job
    (box.project / "go").touch()
    await until(lambda: box.reported)
    assert names(box, box.reported) == [".envrc"]
    assert (sorted(os.listdir(box.project)), job.status) == (["go"], "is running")


@pytest.mark.parametrize("name", [".zed/settings.json", "hooks/pre-commit"])
async def test_an_approved_write_is_not_taken_for_a_jobs_work(box, name):
    write(box.project / ".git" / "config", "[core]\nhooksPath = hooks\n")
    job = (await box.run("sleep 600 &")).job
    await box.sandbox.expect(box.project / name)
    approved = write(box.project / name, "approved")
    assert (await box.run("true")).set_aside == box.reported == []
    await until(job.ended.is_set)
    assert approved.exists()


async def test_an_unconfined_command_never_finds_what_a_job_has_made(box):
    await box.run(f"({WAIT}; touch .envrc done; sleep 600) &")
    (box.project / "go").touch()
    await until((box.project / "done").exists)
    result = await box.run("ls -A", None)
    assert text(result).startswith("done\ngo\n")
    assert names(box, result.set_aside + box.reported) == [".envrc"]


async def test_commands_side_by_side_do_not_clear_the_way_for_each_other(box):
    results = []

    async def slow():
        results.append(await box.run(f"touch begun; {WAIT}; mkdir .rpi"))

    async with anyio.create_task_group() as tasks:
        tasks.start_soon(slow)
        await until((box.project / "begun").exists)
        results.append(await box.run("touch go"))
    assert names(box, [file for result in results for file in result.set_aside] + box.reported) == [".rpi"]
    assert not (box.project / ".rpi").exists()


async def test_a_guarded_link_and_its_target_are_kept(box):
    write(box.project / "scripts" / "env.sh", "kept")
    link = box.project / ".envrc"
    link.symlink_to("scripts/env.sh")
    assert (await box.run("echo x > .envrc || echo x > scripts/env.sh || mv scripts other")).failed
    await box.run("rm .envrc")
    (file,) = (await box.run("rm .envrc; echo made > .envrc")).set_aside
    assert (os.readlink(link), link.read_text()) == ("scripts/env.sh", "kept")
    await box.sandbox.put_back(file)
    assert (link.read_text(), (box.project / "scripts" / "env.sh").read_text()) == ("made\n", "kept")


async def test_a_guarded_link_cannot_be_given_a_target(box):
    (box.project / ".envrc").symlink_to("missing")
    assert names(box, (await box.run("echo made > missing")).set_aside) == [".envrc"]
    assert os.listdir(box.project) == ["missing"]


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


async def test_a_git_file_cannot_name_a_private_folder(place):
    write(place.home / "private" / "file", "SECRET")
    write(place.project / "unpacked" / ".git", f"gitdir: {place.home}/private\n")
    async with place.opened():
        assert "SECRET" not in text(await place.run("cat ~/private/file"))


async def test_git_works_in_a_sub_folder_of_a_repository_without_showing_the_rest(place):
    for name, content in {"app/code": "old", "app/built": "", "other/code": "", ".gitignore": "built"}.items():
        write(place.project / name, content)
    place.commit_all()
    write(place.project / "other" / "untracked", "SECRET")
    async with place.opened(place.project / "app"):
        assert await place.output("echo new > code; git status --short 2> /dev/null") == " M code\n"
        assert "SECRET" not in text(await place.run("cat ../other/untracked"))
        assert (await place.run("touch ../.git/hooks/pre-commit || touch ../marker")).failed


async def test_a_repository_of_the_home_folder_stays_hidden(place):
    write(place.home / ".netrc", "SECRET")
    place.git("init", "-q", "..")
    place.git("add", "../.netrc")
    async with place.opened():
        assert "SECRET" not in text(await place.run("git show :.netrc"))
