"""No mount covers a file that appears after a command has started, so a command that could reach one is stopped."""

import os

import anyio
import pytest

from bridge.host import inotify
from tests.support.home import write
from tests.support.shell import text, until

pytestmark = [pytest.mark.anyio, pytest.mark.each_sandbox]
WAIT = "until [ -e go ]; do sleep 0.01; done"


def rename_over(path):
    os.replace(write(path.with_name("draft"), "SECRET"), path)


def remove_and_write(path):
    """The new file is likely to get the old one's inode."""
    path.unlink()
    write(path, "SECRET")


def add(path):
    write(path, "SECRET")


async def start_job(box, confinement="workspace"):
    return (await box.run("sleep 600 &", confinement)).job


@pytest.mark.parametrize(
    ("name", "save", "confinement"),
    [
        (".env", rename_over, "workspace"),
        (".env", remove_and_write, "read-only"),
        (".exrc", rename_over, "workspace"),
        (".exrc", remove_and_write, "workspace"),
        ("script.sh", remove_and_write, "workspace"),
        ("new/deep/.env", add, "workspace"),
        (".vscode/server.key", add, "read-only"),
        (".aws/config", add, "read-only"),
    ],
)
async def test_a_job_is_stopped_when_the_user_adds_or_replaces_a_file(box, name, save, confinement):
    for existing in (".env", ".exrc", "script.sh", ".vscode/tasks.json"):
        write(box.project / existing, "old")
    (box.project / ".vscode" / "linked").symlink_to("../script.sh")
    job = await start_job(box, confinement)
    save(box.project / name)
    await until(job.ended.is_set)
    assert job.protected == str(box.project / name.removesuffix("/config"))
    assert ((box.project / name).read_text(), box.shell.questions) == ("SECRET", [])


async def test_a_job_is_stopped_without_inotify_too(place, monkeypatch):
    monkeypatch.setattr(inotify, "_LOCAL", set())
    secret = write(place.project / ".env", "old")
    async with place.opened():
        job = await start_job(place)
        rename_over(secret)
        await until(job.ended.is_set)


async def test_a_job_goes_on_while_its_mounts_hold(box):
    for name in (".env", ".exrc", ".vscode/tasks.json", ".aws/config", "code", "gone.key"):
        write(box.project / name, "old")
    writer = await start_job(box)
    write(box.project / ".env", "changed in place")
    (box.project / "gone.key").unlink()
    for name in (".vscode/tasks.json", ".aws/config", ".aws/new.key", "code", ".env.example"):
        await box.site.confinement.make_way([str(box.project / name)], known_guarded=False)
        rename_over(box.project / name)
    await box.output("mkfifo pipe; touch $TMPDIR/.env")
    assert (writer.protected, writer.status) == (None, "is running")
    reader = await start_job(box, "read-only")
    rename_over(box.project / ".exrc")
    await until(writer.ended.is_set)
    assert (reader.protected, reader.status) == (None, "is running")


async def test_a_command_may_use_a_key_that_it_made_but_a_job_may_not_keep_one(box):
    async def go_on_after_a_check():
        await until((box.project / "test.key").exists)
        await box.site.confinement.sweep()
        (box.project / "go").touch()

    async with anyio.create_task_group() as tasks:
        tasks.start_soon(go_on_after_a_check)
        assert await box.output(f"echo made > test.key; {WAIT}; cat test.key") == "made\n"
    job = (await box.run("touch .env; sleep 600 &")).job  # The user is about to fill it in.
    await until(job.ended.is_set)
    assert job.protected == str(box.project / ".env")


async def test_a_job_that_makes_its_own_key_is_told_a_remedy_that_works(box):
    serve = "echo made > {0}/tls.key && cat {0}/tls.key && {{ sleep 600 & }}"
    job = (await box.run(serve.format("."))).job
    await until(job.ended.is_set)
    assert "have it make the file in $TMPDIR" in job.why_protected
    assert (await box.run(serve.format("."))).failed
    result = await box.run(serve.format("$TMPDIR"))
    await box.site.confinement.sweep()
    assert (text(result).splitlines()[0], result.job.protected) == ("made", None)


async def test_a_command_that_is_stopped_says_why(box):
    secret = write(box.project / ".env", "old")

    async def save():
        await until((box.project / "begun").exists)
        rename_over(secret)

    async with anyio.create_task_group() as tasks:
        tasks.start_soon(save)
        result = await box.run("touch begun; sleep 600")
    assert result.failed
    assert f"{str(secret)!r} was added or replaced" in text(result)


@pytest.mark.parametrize("name", [".env", "a/.ssh/config", ".zed/settings.json", "linked"])
async def test_a_job_has_ended_before_an_approved_write(box, name):
    (box.project / ".env.local").symlink_to(write(box.project / "linked", "SECRET"))
    job = await start_job(box)
    await box.site.confinement.make_way([str(box.project / name)], known_guarded=False)
    assert (job.ending is not None, job.protected) == (True, str(box.project / name))


async def test_a_job_that_may_write_has_ended_before_a_file_is_put_back(box):
    await box.run("git init -q --bare .")
    writer, reader = await start_job(box), await start_job(box, "read-only")
    await box.decide("allow_once")
    assert (writer.ending is not None, reader.ending) == (True, None)
