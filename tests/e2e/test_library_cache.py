"""The cache of libraries, which macOS uses unasked. Linux goes the same way when a folder is named."""

import os
import shutil

import pytest

from tests.support.home import paths_below, write
from tests.support.mcp import plain_server
from tests.support.model import bash, call
from tests.support.pictures import image_block, screenshot

pytestmark = [pytest.mark.frozen, pytest.mark.posix]


@pytest.fixture
def cache(home):
    home.env["RPI_ACP_CACHE_DIR"] = str(home.root / "cache")
    return home.root / "cache"


def use_every_library(editor, model, home):
    thread = editor.open(mcpServers=[plain_server(home, {"t": {"type": "object"}})])
    model.script([bash("echo ran"), call("mcp__plain__t")], "done")
    assert thread.prompt("go", image_block(screenshot())) == "end_turn"
    assert [each["status"] for each in thread.tool_calls] == ["completed", "completed"]


def stamps(cache):
    return {path: (path.stat().st_ino, path.stat().st_ctime_ns) for path in paths_below(cache) if path.is_file()}


def test_libraries_are_written_once_and_a_changed_one_is_replaced_before_it_is_loaded(start, model, home, cache):
    use_every_library(start(), model, home)
    first, (folder,) = stamps(cache), cache.iterdir()
    assert folder.stat().st_mode & 0o777 == 0o700
    (pictures,), (checks,) = paths_below(home.temp, "_imaging.*"), paths_below(cache, "_pydantic_core.*")
    assert pictures.resolve() in first

    original = checks.read_bytes()
    os.replace(write(home.root / "changed", original[:-1] + bytes([original[-1] ^ 1])), checks)
    use_every_library(start(), model, home)
    assert checks.read_bytes() == original
    assert [path for path, stamp in stamps(cache).items() if first.get(path) != stamp] == [checks]


def test_bridges_that_start_together_share_it_and_outlive_it(start, model, home, cache):
    editors = [start(initialize=False) for _ in range(3)]
    for editor, request in [(each, each.send("initialize", protocolVersion=1)) for each in editors]:
        editor.result(request)
    threads = [editor.open() for editor in editors]
    assert threads[0].prompt("go") == "end_turn"
    shutil.rmtree(cache)
    use_every_library(editors[0], model, home)


@pytest.mark.parametrize("fault", ["open to others", "a link", "no folder"])
def test_a_cache_that_is_not_private_is_passed_over(start, model, home, cache, fault):
    start().open().prompt("go")
    (folder,) = cache.iterdir()
    shutil.rmtree(folder)
    (home.root / "elsewhere").mkdir(mode=0o700)
    if fault == "open to others":
        folder.mkdir()
        folder.chmod(0o777)
    elif fault == "a link":
        folder.symlink_to(home.root / "elsewhere")
    else:
        folder.touch()
    use_every_library(start(), model, home)
    assert paths_below(folder) == []


def test_the_libraries_of_a_version_that_is_no_longer_used_are_removed(start, cache):
    for name in ("libraries-old", "libraries-recent", "other"):
        write(cache / name / "file", "")
    for name in ("libraries-old", "other"):
        os.utime(cache / name, (0, 0))
    start().open().editor.close()
    assert [(cache / name).exists() for name in ("libraries-old", "libraries-recent", "other")] == [False, True, True]
