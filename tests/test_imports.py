"""A thread opens fast only while slow modules are imported late."""

import re
import subprocess
import sys
from collections import Counter

import pytest

from build import late_files
from tests.support.home import write
from tests.support.tools import ROOT


def imported_by(script, *args):
    argv = [sys.executable, "-c", f"import sys\n{script}\nprint(*sys.modules)", *args]
    return set(subprocess.check_output(argv, cwd=ROOT, text=True).split())


def test_initialize_is_answered_without_the_heavy_imports():
    imported = imported_by("import bridge.cli.main, bridge.cli.greet")
    assert {"anyio", "asyncio", "argparse", "logging", "bridge.config"} & imported == set()
    assert "bridge.server.handshake" in imported


def test_the_server_is_imported_without_what_only_a_prompt_needs():
    imported = imported_by("import bridge.cli.event_loop as loop; loop.import_event_loop(); import bridge.cli.serve")
    later = {"_ssl", "hashlib", "unicodedata", "tree_sitter", "PIL", "mcp", "bridge.session.assembly"}
    later |= {"bridge.store.fork", "bridge.store.listing"}
    if sys.platform != "win32":  # There asyncio imports them.
        later |= {"tempfile", "shutil"}
    assert later & imported == set()
    if sys.platform == "linux":  # Only there are the other native modules unpacked late.
        assert late_files.EARLY - imported == set()


@pytest.mark.posix
def test_late_unpacking_needs_no_native_module_itself():
    """On macOS, the executable has only PyInstaller's own until then."""
    script = (
        "import sys; from bridge.frozen import bundle, late, leftovers\n"
        "print(*(name for name, each in sys.modules.items() if getattr(each, '__file__', '').endswith('.so')))"
    )
    native = subprocess.check_output([sys.executable, "-S", "-c", script], cwd=ROOT, text=True).split()
    assert set(native) - late_files.FOR_THE_LAUNCHER == set()


def test_what_runs_before_a_session_opens_imports_no_slow_library(tmp_path):
    write(tmp_path / ".rpi" / "skills" / "a" / "SKILL.md", "---\ndescription: a\n---\n")
    script = (
        "import anyio, bridge.config, bridge.rpi.project, bridge.store.folder as store\n"
        "config = bridge.config.configure(env={'HOME': sys.argv[1], 'USERPROFILE': sys.argv[1]})\n"
        "bridge.rpi.project.inspect_project(config, sys.argv[1])\n"
        "folder = anyio.run(store.SessionFolder.create, config.session_dir, sys.argv[1])\n"
        "folder.prepare_start(); anyio.run(lambda: folder.save(title='t'))"
    )
    assert "yaml" not in imported_by(script, tmp_path)


def test_a_class_name_means_one_thing():
    files = (
        file for file in (ROOT / "bridge").rglob("*.py") if file.name != "windows.py"
    )  # It mirrors the POSIX side.
    names = Counter(name for file in files for name in re.findall(r"(?m)^class ([A-Z]\w*)", file.read_text("utf-8")))
    assert [name for name, count in names.items() if count > 1] == []
